"""Apache Kafka with TLS, every SASL mechanism and ACLs, and the certificates to reach it."""

import base64
import json
import subprocess
import time

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.support.kafka import ApacheKafka, free_port
from tests.support.prerequisites import require

PASSWORD = "correct-horse-9"
KEY_PASSWORD = "battery-staple-7"
USERS = ("worker", "classifier", "application")
"""Each has `PASSWORD`, under every mechanism, and no right until it is granted."""

_MODULES = "org.apache.kafka.common.security"


class SecureKafka(ApacheKafka):
    """`bootstrap_servers` is a plain port with every right; the other two ports are guarded."""

    def __init__(self):
        scram = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]"
            for bits in (256, 512)
            for user in USERS
        ]
        super().__init__(format_arguments=scram)
        self.listeners |= {"SASL_SSL": free_port(), "SSL": free_port()}
        self.sasl_servers = f"127.0.0.1:{self.listeners['SASL_SSL']}"
        self.mutual_tls_servers = f"127.0.0.1:{self.listeners['SSL']}"
        self._make_certificates()
        plain_users = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
        logins = {
            "plain": f"plain.PlainLoginModule required {plain_users}",
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            "oauthbearer": "oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker"',
        }
        self.settings |= {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "sasl.enabled.mechanisms": ",".join(logins).upper(),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.folder / "ca.pem",
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "listener.name.ssl.ssl.client.auth": "required",
            **{
                f"listener.name.sasl_ssl.{mechanism}.sasl.jaas.config": f"{_MODULES}.{login};"
                for mechanism, login in logins.items()
            },
        }

    def grant(self, user, rights):
        """`rights` are (kind, name or prefix*, operations)."""
        bindings = [
            AclBinding(
                ResourceType[kind.upper().replace("-", "_")],
                name.removesuffix("*"),
                ResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"],
                f"User:{user}",
                "*",
                AclOperation[operation.upper()],
                AclPermissionType.ALLOW,
            )
            for kind, name, operations in rights
            for operation in operations
        ]
        admin = AdminClient({"bootstrap.servers": self.bootstrap_servers})
        for creation in admin.create_acls(bindings).values():
            creation.result()

    def _make_certificates(self):
        """ca.pem; broker.pem with its key inside; worker.pem and its encrypted worker.key."""
        new = "req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        signed = f"{new} -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
        for arguments in (
            f"{new} -subj /CN=ca -addext keyUsage=keyCertSign -noenc -keyout ca.key -out ca.pem",
            f"{signed} -subj /CN=broker -addext subjectAltName=IP:127.0.0.1 -noenc "
            "-keyout broker.pem -out broker.pem",
            f"{signed} -subj /CN=worker -passout pass:{KEY_PASSWORD} "
            "-keyout worker.key -out worker.pem",
        ):
            command = [require("openssl"), *arguments.split()]
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


def unsigned_token(user):
    """A JSON web token that Kafka's built-in validator accepts."""
    parts = {"alg": "none"}, {"sub": user, "iat": time.time() - 60, "exp": time.time() + 3_600}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return "".join(f"{part.rstrip('=')}." for part in encoded)
