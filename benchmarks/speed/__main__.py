"""python -m benchmarks.speed [CASE...]"""

import gc
import sys
from pathlib import Path

import click

from benchmarks.speed import report
from benchmarks.speed.cases import CASES, Size, measure
from tests.support.kafka import ApacheKafka, missing_tools


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--events", default=2_000_000, show_default=True, help="In a full-size backlog.")
@click.option("--seconds", default=20.0, show_default=True, help="Of each run at a steady rate.")
@click.option("--profile", type=click.Path(path_type=Path), help="Save the worker's cProfile here.")
def main(cases, events, seconds, profile):
    """Measure some CASES, or all, on an Apache Kafka of their own. It needs Linux.

    docs/benchmarks/speed.md describes the cases. The targets are meant for the default sizes.
    """
    if reason := missing_tools():
        raise click.ClickException(reason)
    gc.disable()  # A pause of ours would count as the subject's latency.
    size, results = Size(events, seconds, profile and profile.resolve()), {}
    with ApacheKafka(jvm=("-Xmx1g", "-XX:TieredStopAtLevel=1")) as kafka:
        for name in cases or CASES:
            results[name] = measure(name, kafka, size)
            for figure in results[name]:
                print(report.describe(name, figure), file=sys.stderr)
    print(report.tables(results))


main()
