"""How each subject is started."""

import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.speed.processes import Processes
from tests.support.kafka import CACHE, VERSION, classpath

_PEERS = Path(__file__).parent / "peers"
_QUIX = "quixstreams==3.28.1"
_KAFKA_STREAMS = (f"org.apache.kafka:kafka-streams:{VERSION}", "org.slf4j:slf4j-simple:1.7.36")


def consensor(rig, workload, settings="", workers=1, profile=None):
    config = rig.folder / "pipeline.toml"
    common = f'name = "{rig.name}"\nkafka.bootstrap_servers = "{rig.servers}"'
    config.write_text(f"{common}\n{settings}\n{workload.settings()}\n")
    python = [sys.executable, *(["-m", "cProfile", "-o", profile] if profile else [])]
    worker = [*python, "-m", "consensor", "worker", config, "--port", 0]
    return Processes([worker] * workers, rig.folder)


def kafka_streams(rig):
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    java = ["java", "-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", quiet]
    return _peer(rig, *java, "-cp", classpath(_KAFKA_STREAMS), _PEERS / "MajorityVote.java")


def quix_streams(rig):
    return _peer(rig, _quix_python(), _PEERS / "quix_streams.py")


def plain_faust(rig):
    return _peer(rig, sys.executable, _PEERS / "plain_faust.py")


def bare_read(rig):
    return _peer(rig, sys.executable, _PEERS / "bare_read.py")


def _peer(rig, *command):
    return Processes([[*command, rig.servers, rig.name]], rig.folder)


def _quix_python():
    """It has an environment of its own, as it pins its own confluent-kafka and rocksdict."""
    folder = CACHE / _QUIX.replace("==", "-")
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", _QUIX], check=True)
        installed.touch()
    return python
