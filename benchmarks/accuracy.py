"""The aggregators on recorded votes, through `replay`: shuffled, scored from the first instance.

python -m benchmarks.accuracy DATA [--seeds 3] [--sets NAME ...]
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import vote_sets
from benchmarks.output import print_table
from consensor.replay import Options, load_recording, replay
from consensor.replay.scores import scores_of

COLUMNS = (
    "Majority",
    "Best single",
    "`onlinecm`",
    "`auto`",
    "`auto`, 10% labels",
    "Its calibration error",
    "Balanced: majority",
    "Balanced: `auto`",
)


def measure(recording, seed):
    def scores(aggregator, feedback_rate=0.0):
        options = Options(
            aggregator=aggregator,
            feedback_rate=feedback_rate,
            feedback_delay=200,
            shuffle=True,
            seed=seed,
        )
        return scores_of(replay(recording, options))

    alone, taught = scores("auto"), scores("auto", 0.1)
    return (
        alone.majority.accuracy,
        alone.best_single.accuracy,
        scores("onlinecm").consensus.accuracy,
        alone.consensus.accuracy,
        taught.consensus.accuracy,
        taught.calibration_error,
        alone.majority.balanced_accuracy,
        alone.consensus.balanced_accuracy,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="+")
    arguments = parser.parse_args()
    rows = {}
    for name in arguments.sets or vote_sets.names(arguments.data):
        folder = arguments.data / name
        recording = load_recording(folder / "votes.csv", folder / "truth.csv")
        rows[name] = np.mean([measure(recording, seed) for seed in range(arguments.seeds)], axis=0)
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print_table(("Set", *COLUMNS), [(name, *row) for name, row in rows.items()])


if __name__ == "__main__":
    main()
