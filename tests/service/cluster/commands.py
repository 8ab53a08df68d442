"""Settings files and commands for tests of the cluster's side."""

import json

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
