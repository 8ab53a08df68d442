"""How long `consensor replay` takes, start to finish, on a CSV and on one ten times as long.

python -m benchmarks.replay_speed [--votes 1000000] [-- more options for replay]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

SKILLS = (0.9, 0.8, 0.75, 0.7, 0.6)
CLASSES = 4


def write_log(folder, votes):
    generator = np.random.default_rng(0)
    truth = generator.integers(CLASSES, size=votes // len(SKILLS))
    shape = len(truth), len(SKILLS)
    wrong = (truth[:, None] + generator.integers(1, CLASSES, size=shape)) % CLASSES
    labels = np.where(generator.random(shape) < SKILLS, truth[:, None], wrong)
    instance, classifier = np.indices(shape).reshape(2, -1)
    log = pl.DataFrame({"id": instance, "classifier": classifier, "label": labels.ravel()})
    log = log.with_columns(classifier=pl.format("model-{}", "classifier"))
    log.write_csv(folder / "votes.csv")
    pl.DataFrame({"id": np.arange(len(truth)), "label": truth}).write_csv(folder / "truth.csv")


def measure(folder, options):
    """Wall seconds, CPU seconds, peak memory in GiB, and the command's summary."""
    command = [sys.executable, "-m", "consensor", "replay", folder / "votes.csv", "--json"]
    started = time.perf_counter()
    with subprocess.Popen(
        [*command, "--truth", folder / "truth.csv", *options], stdout=subprocess.PIPE
    ) as process:
        summary = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - started
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, summary


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, default=1_000_000, help="of the smaller log")
    parser.add_argument("options", nargs="*", help="passed to replay")
    arguments = parser.parse_args()
    print("| Votes | Wall, s | CPU, s | Peak memory, GiB | Accuracy |\n" + "| --- " * 5 + "|")
    seconds = []
    for votes in (arguments.votes, 10 * arguments.votes):
        with tempfile.TemporaryDirectory() as folder:
            write_log(Path(folder), votes)
            wall, cpu, memory, summary = measure(Path(folder), arguments.options)
        seconds.append(cpu)
        figures = f"{wall:.1f} | {cpu:.1f} | {memory:.1f} | {summary['accuracy']:.3f}"
        print(f"| {summary['votes']:,} | {figures} |", flush=True)
    print(f"\nTen times the votes took {seconds[1] / seconds[0]:.1f} times the CPU time.")


if __name__ == "__main__":
    main()
