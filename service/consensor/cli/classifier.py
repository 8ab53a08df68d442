"""`consensor classifier`."""

import logging

import click

from consensor.cli.options import with_settings
from consensor.settings import Settings


@click.command("classifier")
@with_settings
@click.argument("names", metavar="[NAME...]", nargs=-1)
def command(settings: Settings, names: tuple[str, ...]) -> None:
    """Run classifiers: call the variant that each assignment names, and publish its prediction.

    With no NAME, it runs every classifier that has a callable or a server in the settings.
    Processes that run the same classifier share its assignments.
    """
    from consensor.classifier import run_until_signalled  # Not for --help: Faust is slow to load.

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("consensor").setLevel(logging.INFO)
    run_until_signalled(settings, names, {})
