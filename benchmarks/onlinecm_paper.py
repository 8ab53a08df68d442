"""The OnlineCM paper's experiments on mnist and covtype: accuracy as votes go missing, and time.

python -m benchmarks.onlinecm_paper DATA [--plots FOLDER]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.output import print_table, save_plot
from benchmarks.synthetic_votes import noisy_votes
from benchmarks.vote_sets import VoteSet, stream
from consensor.report import Plot, Series
from consensor_models.aggregators import Auto, Majority, OnlineCM
from consensor_models.aggregators.batch import bgcm, incremental_cm
from consensor_models.ensemble import Classifier, Concept, Ensemble
from consensor_models.votes import Votes

MISSING_RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
STREAM_LENGTHS = (1_000, 10_000, 100_000)
METHODS = {
    "BGCM": lambda ensemble, votes: bgcm(ensemble, votes)[0],
    "OnlineCM": lambda ensemble, votes: stream(OnlineCM(ensemble), votes),
    "OnlineCM, no imputation": lambda e, votes: stream(OnlineCM(e, impute=False), votes),
    "IncrementalCM": incremental_cm,
    "Majority": lambda ensemble, votes: stream(Majority(ensemble), votes),
    "auto": lambda ensemble, votes: stream(Auto(ensemble), votes),
}


def split(data, name):
    """Features and classes of the last 10,000 rows, to stream, and of the rest, to train on."""
    arrays = np.load(data / f"raw-{name}" / "data.npz")
    features, truth = arrays["X"].astype(np.float32), np.unique(arrays["y"], return_inverse=True)[1]
    if name == "mnist":
        reduction = PCA(40, random_state=0)
    else:
        order = np.random.default_rng(0).permutation(len(truth))
        features, truth, reduction = features[order], truth[order], StandardScaler()
    features = reduction.fit(features[:-10_000]).transform(features).astype(float)
    return features[:-10_000], truth[:-10_000], features[-10_000:], truth[-10_000:]


def base_models(data, name):
    """The votes of six classifiers and two clusterers."""
    train, taught, test, truth = split(data, name)
    classes = truth.max() + 1
    classifiers = {
        "logistic": LogisticRegression(),
        "discriminant": LinearDiscriminantAnalysis(),
        "bayes": GaussianNB(var_smoothing=0.01),
        "tree": DecisionTreeClassifier(random_state=0),
        "forest": RandomForestClassifier(20, random_state=0),
        "neighbours": KNeighborsClassifier(),
    }
    clusterers = {
        "k-means": KMeans(classes, random_state=0),
        "mixture": GaussianMixture(classes, covariance_type="diag", random_state=0),
    }
    models = classifiers | clusterers
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        label = np.column_stack([each.fit(train, taught).predict(test) for each in models.values()])
    members = (Classifier(each, clusters=classes if each in clusterers else 0) for each in models)
    ensemble = Ensemble((Concept(tuple(range(classes))),), tuple(members))
    votes = Votes(label, np.zeros_like(label), np.full(label.shape, np.nan), label >= 0)
    return VoteSet(name, ensemble, votes, truth).shuffled(0)


def accuracy_as_votes_go_missing(votes, plots):
    thinned = [votes.without(rate, seed=1) for rate in MISSING_RATES]
    curves = {
        name: [each.accuracy(method(each.ensemble, each.votes)) for each in thinned]
        for name, method in METHODS.items()
    }
    header = (f"{votes.name}, missing", *(f"{rate:.0%}" for rate in MISSING_RATES))
    print_table(header, [(name, *curve) for name, curve in curves.items()])
    rates = 100 * np.array(MISSING_RATES)
    series = [Series(name, rates, curve, "line and points") for name, curve in curves.items()]
    plot = Plot("votes missing (%)", f"accuracy on {votes.name}", series, percent_y=True)
    save_plot(plot, plots, f"onlinecm-{votes.name}")


def time_for_one_more(plots, repeats=2_000):
    """Milliseconds of CPU to label one new instance. OnlineCM's include its solving."""
    online, batch = [], []
    for length in STREAM_LENGTHS:
        world = noisy_votes(length + repeats, np.linspace(0.6, 0.9, 5), 10)
        aggregator = OnlineCM(world.ensemble)
        aggregator.observe(world.votes[:length])
        started = time.process_time()
        stream(aggregator, world.votes[length:], largest_round=1)
        online.append((time.process_time() - started) * 1000 / repeats)
        started = time.process_time()
        bgcm(world.ensemble, world.votes[: length + 1])
        batch.append((time.process_time() - started) * 1000)
    curves = {"OnlineCM": online, "BGCM": batch}
    rows = [(name, *(f"{ms:.2f} ms" for ms in curve)) for name, curve in curves.items()]
    print_table(("Instances so far", *(f"{length:,}" for length in STREAM_LENGTHS)), rows)
    series = [Series(name, STREAM_LENGTHS, ms, "line and points") for name, ms in curves.items()]
    plot = Plot("instances so far", "ms for one more", series, log_x=True, log_y=True)
    save_plot(plot, plots, "onlinecm-time")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plots", type=Path)
    arguments = parser.parse_args()
    for name in ("mnist", "covtype"):
        accuracy_as_votes_go_missing(base_models(arguments.data, name), arguments.plots)
    time_for_one_more(arguments.plots)


if __name__ == "__main__":
    main()
