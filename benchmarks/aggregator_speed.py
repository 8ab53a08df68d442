"""CPU time of the aggregators alone, on arrays: each round is observed and then predicted.

python -m benchmarks.aggregator_speed [--crowd-kit PYTHON]

PYTHON is an interpreter that has crowd-kit, whose Dawid-Skene is then timed beside `auto`.
"""

import argparse
import subprocess
import tempfile
import time
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.output import print_table
from benchmarks.synthetic_votes import noisy_votes
from consensor_models.aggregators import AGGREGATORS

DAWID_SKENE = """
import sys, time, numpy, pandas
from crowdkit.aggregation import DawidSkene
votes = pandas.DataFrame(numpy.load(sys.argv[1]), columns=["task", "worker", "label"])
started = time.process_time()
DawidSkene().fit_predict(votes)
print(time.process_time() - started)
"""


class Case(NamedTuple):
    aggregator: str
    classifiers: int = 5
    variants: int = 1
    classes: int = 10
    labelled: float = 0.0
    round: int = 20_000
    instances: int = 1_000_000

    def world(self):
        accuracies = np.linspace(0.6, 0.9, self.classifiers)
        return noisy_votes(
            self.instances, accuracies, self.classes, variants=self.variants, missing=0.01
        )


CASES = (
    Case("auto"),
    Case("onlinecm"),
    Case("majority"),
    Case("auto", labelled=0.1),
    Case("auto", variants=3, labelled=0.1, round=1_000, instances=200_000),
    Case("auto", classifiers=50, variants=3, labelled=0.1, round=1_000, instances=200_000),
    Case("auto", classes=100, variants=3, labelled=0.1, round=1_000, instances=200_000),
    Case("auto", round=5, instances=10_000),
)
BESIDE_CROWD_KIT = Case("auto", instances=200_000)


def round_seconds(case):
    world = case.world()
    aggregator = AGGREGATORS[case.aggregator](world.ensemble)
    for start in range(0, case.instances, case.round):
        votes, truth = world.votes[start : start + case.round], world.truth[start:]
        started = time.process_time()
        aggregator.observe(votes)
        aggregator.predict(votes)
        if labelled := int(case.labelled * case.round):
            aggregator.learn(votes[:labelled], truth[:labelled])
        yield time.process_time() - started


def dawid_skene_seconds(python, case):
    label = case.world().votes.label
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, np.column_stack((*np.nonzero(label >= 0), label[label >= 0])))
        return float(subprocess.check_output([python, "-c", DAWID_SKENE, file.name]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crowd-kit", metavar="PYTHON")
    arguments = parser.parse_args()
    threadpool_limits(1)
    rounds = {case: np.array(list(round_seconds(case))) for case in CASES}
    rows = [
        (
            f"`{case.aggregator}`",
            f"{case.classifiers} x {case.variants} x {case.classes}",
            f"{case.labelled:.0%}",
            f"{case.round:,}",
            f"{case.instances / seconds.sum():,.0f}",
            f"{np.median(seconds) * 1000:.1f} ms",
            f"{seconds.max() * 1000:.0f} ms",
        )
        for case, seconds in rounds.items()
    ]
    shape = "Aggregator", "Classifiers x variants x classes", "Labels", "Round"
    print_table((*shape, "Instances a second", "Median round", "Longest round"), rows)
    if arguments.crowd_kit:
        theirs = dawid_skene_seconds(arguments.crowd_kit, BESIDE_CROWD_KIT)
        ours = sum(round_seconds(BESIDE_CROWD_KIT))
        print(f"crowd-kit: {theirs:.1f} s, {theirs / ours:.0f} times the {ours:.2f} s of auto")


if __name__ == "__main__":
    main()
