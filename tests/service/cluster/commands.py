"""Settings files and commands for tests of the cluster's side."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

from click.testing import CliRunner

from consensor.cli import main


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
def running(command, config, **environment):
    """A worker or a classifier as a process, which must end well. Yields its log's path."""
    log = config.with_suffix(f".{command}.log")
    arguments = [command, config, *(["--port", "0"] if command == "worker" else [])]
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "consensor", *arguments],
            cwd=config.parent,
            env=os.environ | environment,
            stdout=output,
            stderr=output,
        )
    try:
        yield log
        process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
        print(log.read_text())


def tail(config, role, count, **environment):
    """The first records of a topic, as soon as there are so many."""
    result = run("tail", config, role, "--count", count, **environment)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
