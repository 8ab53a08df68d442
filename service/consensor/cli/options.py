"""Arguments that several subcommands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from consensor.settings import load_settings

bootstrap_servers_option = click.option(
    "--bootstrap-servers", metavar="HOST:PORT,...", help="Kafka's brokers; overrides the settings."
)


def with_settings(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command CONFIG and --bootstrap-servers, and hand it the `Settings` first."""

    @click.argument("config", type=click.Path(path_type=Path))
    @bootstrap_servers_option
    @wraps(function)
    def command(config: Path, bootstrap_servers: str | None, **others: Any) -> None:
        function(load_settings(config, {"kafka.bootstrap_servers": bootstrap_servers}), **others)

    return command
