"""Settings files and commands for tests of the cluster's side."""

import json
import sys
import uuid
from contextlib import contextmanager

from click.testing import CliRunner

from consensor.cli import main
from tests.support.pipeline import WorkerProcess


def write_settings(path, name, servers, text=""):
    """Two classes and two shards; `text` has the classifiers."""
    common = f'name = "{name}"\nclasses = ["ham", "spam"]\nshards = 2\n'
    path.write_text(f"{common}kafka.bootstrap_servers = {json.dumps(servers)}\n{text}\n")
    return path


def run(*arguments, **environment):
    return CliRunner(env=environment, catch_exceptions=False).invoke(
        main, list(map(str, arguments))
    )


@contextmanager
def started(command, config):
    """A worker or a classifier, as a process."""
    arguments = [command, config, *(["--port", "0"] if command == "worker" else [])]
    log = config.with_suffix(f".{uuid.uuid4().hex}.log")
    process = WorkerProcess([sys.executable, "-m", "consensor", *arguments], log)
    try:
        yield process
    finally:
        process.kill()
        print(process.log)
