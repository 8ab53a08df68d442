import asyncio
import itertools
import subprocess
import sys

import numpy as np
import pytest

from consensor import Client, ClusterError, Consensus, UserError
from tests.support.kafka import free_port

PLAIN = """
classes = ["ham", "spam"]
deadline = "30s"
classifiers.rules = {}
classifiers.vendor = {}
"""


def test_the_package_imports_nothing_heavy_and_the_client_no_faust():
    check = (
        "import sys, consensor\n"
        "assert not {'numpy', 'pydantic', 'confluent_kafka'} & set(sys.modules)\n"
        "[getattr(consensor, name) for name in consensor.__all__]\n"
        "assert not {'faust', 'polars', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)


def test_from_predictions_to_consensus_and_feedback(deployment):
    deployment.configure(PLAIN)
    deployment.start_worker()
    with deployment.client as client:
        client.send_instance(np.int64(7), {"pixels": np.eye(2)}, context="web")
        client.send_prediction(7, "rules", "SPAM", confidence=np.float32(0.75))
        client.send_prediction("7", "vendor", probabilities={"spam": 0.9}, cost=0.5)
        client.send_feedback(7, "spam")
    consensus = next(client.consensus())
    assert isinstance(consensus, Consensus)
    assert (consensus.id, consensus.label, consensus.cost) == ("7", "spam", 0.5)
    assert consensus.votes == {"rules": "spam", "vendor": "spam"}
    assert deployment.messages("instances", 1)[0]["data"] == {"pixels": [[1, 0], [0, 1]]}
    deployment.wait(lambda: deployment.messages("regret", 1)[-1]["accuracy"] == 1)

    from_now_on = client.consensus(start="latest")
    for id_, name in itertools.product("abc", ["rules", "vendor"]):
        client.send_prediction(id_, name, None)
    assert {each.id for each in itertools.islice(from_now_on, 3)} == set("abc")

    cut_short = client.consensus(group="billing")
    done, in_hand = next(cut_short).id, next(cut_short).id
    cut_short.close()
    rest = [each.id for each in client.consensus(group="billing", idle_s=0.1)]
    assert in_hand in rest
    assert sorted([done, *rest]) == ["7", "a", "b", "c"]


@pytest.mark.parametrize(
    ("send", "message"),
    [
        (lambda c: c.send_prediction(1, "rules", "eggs"), "'eggs' is not one of: ham, spam"),
        (lambda c: c.send_prediction(1, "rule", "ham"), "did you mean rules"),
        (lambda c: c.send_prediction(1, "rules"), "needs a label"),
        (lambda c: c.send_prediction(1, "rules", "ham", confidence=2), "confidence"),
        (lambda c: c.send_feedback(1, "ham", reward=1), "exactly one of"),
        (lambda c: c.send_instance(None), "there is no id"),
        (lambda c: c.send_instance(1, object()), "not JSON"),
        (lambda c: c.send_instance(1, "x" * 2**20), "the limit is"),
        (lambda c: c.classifier("rules", variant="big"), "must be one of: default"),
        (lambda c: c.run(), "no function has been decorated"),
    ],
)
def test_mistakes_raise_before_anything_is_sent(send, message, tmp_path):
    (config := tmp_path / "p.toml").write_text(f'name = "p"\n{PLAIN}')
    client = Client(config, bootstrap_servers=f"127.0.0.1:{free_port()}")
    with pytest.raises(UserError, match=message):
        send(client)
    with pytest.raises(ClusterError, match="cannot connect"):
        client.send_instance(1)


def test_a_script_that_never_flushes_loses_nothing(deployment):
    deployment.configure(PLAIN)
    script = "import sys, consensor; consensor.Client(sys.argv[1]).send_instance('last')"
    subprocess.run([sys.executable, "-c", script, deployment.config], check=True)
    assert deployment.messages("instances", 1)[0]["id"] == "last"


@pytest.mark.parametrize("is_assigned", [False, True])
async def test_a_decorated_function_is_a_classifier(is_assigned, deployment):
    deployment.configure(PLAIN + "classifiers.llm.variants = { a = {}, b = {} }" * is_assigned)
    client = deployment.client

    @client.classifier("rules")
    def rules(text):
        return "spam" if "prize" in text else "ham"

    @client.classifier("vendor", batch=True)
    async def vendor(texts):
        return [{rules(text): 0.9} for text in texts]

    for variant in "ab" * is_assigned:
        client.classifier("llm", variant=variant)(rules)

    deployment.start_worker()
    serving = asyncio.create_task(client.serve(stopping := asyncio.Event()))
    client.send_instance("won", "a prize")
    client.send_instance("met", "at noon")
    decided = await asyncio.to_thread(deployment.messages, "consensus", 2)
    stopping.set()
    await serving
    assert {each["id"]: each["label"] for each in decided} == {"won": "spam", "met": "ham"}
    assert [len(each["votes"]) for each in decided] == [2 + is_assigned] * 2
