"""How `auto` recovers when its best classifier turns random, with 10% labels 200 instances late.

python -m benchmarks.aggregator_drift DATA [--seeds 3] [--plots FOLDER]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks import vote_sets
from benchmarks.output import print_table, save_plot
from benchmarks.synthetic_votes import noisy_votes
from consensor.report import Plot, Series
from consensor_models.aggregators import Auto, Majority
from consensor_models.ensemble import Ensemble
from consensor_models.votes import Votes

SETS = ("api-audiomnist", "api-rafdb", "api-waimai", "api-yelp", "llm-mmlupro")
GRACE, SCORED = 5_000, 2_000
ELEC2_TRAINING = 5_000


def elec2(data):
    """The votes, in time order, of five models trained on the first rows of the stream."""
    arrays = np.load(data / "stream-elec2" / "data.npz")
    train, test = np.split(arrays["X"], [ELEC2_TRAINING])
    taught, truth = np.split(arrays["y"].astype(int), [ELEC2_TRAINING])
    models = {
        "logistic": LogisticRegression(C=100),
        "bayes": GaussianNB(),
        "tree": DecisionTreeClassifier(max_depth=6, random_state=0),
        "forest": RandomForestClassifier(20, random_state=0),
        "neighbours": KNeighborsClassifier(15),
    }
    soft = np.stack([each.fit(train, taught).predict_proba(test) for each in models.values()], 1)
    label = soft.argmax(axis=2)
    votes = Votes(label, np.zeros_like(label), soft.max(axis=2), label >= 0)
    return vote_sets.VoteSet("stream-elec2", Ensemble.of([0, 1], models), votes, truth)


def spoiled(world, change, seed):
    """From `change` on, the best classifier until then draws its labels at random."""
    label = world.votes.label.copy()
    best = (label[:change] == world.truth[:change, None]).mean(axis=0).argmax()
    random = np.random.default_rng([seed, change])
    label[change:, best] = random.integers(len(world.ensemble.classes), size=len(label) - change)
    return replace(world, votes=replace(world.votes, label=label))


def hits(world, kind, seed, start=0):
    """Who is right from instance `start` on, where a new aggregator begins."""
    votes, truth = world.votes[start:], world.truth[start:]
    answers = vote_sets.stream(kind(world.ensemble), votes, truth, rate=0.1, seed=seed)
    return vote_sets.credit(answers, truth)


def recovery(world, seed):
    """Hits from the change on: of `auto`, of one that starts at the change, and of majority."""
    change = min(len(world.truth) // 2, len(world.truth) - GRACE - SCORED)
    world = spoiled(world, change, seed)
    running = hits(world, Auto, seed)[change:]
    return running, hits(world, Auto, seed, change), hits(world, Majority, seed, change)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plots", type=Path)
    arguments = parser.parse_args()
    seeds, names = range(arguments.seeds), ("auto", "fresh auto", "majority")
    electricity = elec2(arguments.data)
    worlds = [noisy_votes(100_000, [0.95, 0.75, 0.7, 0.65, 0.6], 4), electricity]
    worlds += [vote_sets.load(arguments.data, name).shuffled(0) for name in SETS]
    curves = {each.name: np.mean([recovery(each, seed) for seed in seeds], 0) for each in worlds}
    rows = [
        (name, *curve[:, GRACE : GRACE + SCORED].mean(axis=1), *curve[:2, :GRACE].mean(axis=1))
        for name, curve in curves.items()
    ]
    print_table(("Set", *names, "first 5,000: auto", "first 5,000: fresh auto"), rows)

    untouched = [np.mean([hits(electricity, k, seed) for seed in seeds]) for k in (Auto, Majority)]
    row = "stream-elec2 as it is", *untouched, electricity.single_accuracies().max()
    print_table(("Set", "auto", "majority", "best single"), [row])

    steps = curves["api-yelp"][:, :6_000].reshape(3, -1, 250).mean(axis=2)
    series = [Series(n, np.arange(250, 6_001, 250), y) for n, y in zip(names, steps, strict=True)]
    plot = Plot("instances since the change", "accuracy on api-yelp", series, percent_y=True)
    save_plot(plot, arguments.plots, "auto-drift")


if __name__ == "__main__":
    main()
