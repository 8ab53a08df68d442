"""`consensor init`: a settings file to start from."""

import shlex
from importlib import resources
from pathlib import Path

import click

from consensor.errors import UserError


@click.command("init")
@click.argument("config", type=click.Path(path_type=Path), default="consensor.toml")
def command(config: Path) -> None:
    """Write a commented settings file to CONFIG, or consensor.toml. It never overwrites."""
    template = resources.files("consensor.settings").joinpath("template.toml").read_bytes()
    try:
        with config.open("xb") as file:
            file.write(template)
    except FileExistsError:
        raise UserError(f"{config} already exists; name another file") from None
    except OSError as error:
        raise UserError(f"{config}: {error.strerror}") from None
    path = shlex.quote(str(config))
    click.echo(f"Wrote {config}. Put in your classes and classifiers, then:")
    click.echo(f"  consensor check {path}")
    click.echo(f"  consensor worker {path}    # add --embedded-broker if you have no Kafka")
