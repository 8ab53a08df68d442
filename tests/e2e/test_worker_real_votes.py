"""Commercial APIs' real predictions, through Kafka."""

import numpy as np
import pytest

from benchmarks import vote_sets
from consensor_models.labels import as_text
from tests.support.pipeline import ROOT, Pipeline

DATA = ROOT.parent / "shared" / "data"


def test_votes_with_a_fifth_missing_are_fused_as_well_as_by_majority(
    broker, pipeline_name, tmp_path
):
    if not (DATA / "api-ferplus").exists():
        pytest.skip(f"the votes are not in {DATA}")
    votes = vote_sets.load(DATA, "api-ferplus").without(0.2, seed=0)
    names, classes = votes.ensemble.names, [as_text(each) for each in votes.ensemble.classes]
    label, present = votes.votes.label, votes.votes.present
    settings = [f"classes = {classes}", *(f"classifiers.{name} = {{}}" for name in names)]

    with Pipeline(broker, pipeline_name, tmp_path, "\n".join(settings)) as pipeline:
        pipeline.create_topics()
        pipeline.send("instances", *({"id": row} for row in range(len(label))))
        predictions = [
            {"id": row, "classifier": names[m], "label": classes[label[row, m]]}
            for row, m in np.argwhere(present).tolist()
        ]
        pipeline.send("predictions", *predictions)
        worker = pipeline.start_worker()
        pipeline.read("consensus", len(label))
        worker.stop()
        results = sorted(pipeline.read_to_end("consensus"), key=lambda each: int(each["id"]))

    assert [each["id"] for each in results] == [str(row) for row in range(len(label))]
    absent = [[name for name, has in zip(names, row, strict=True) if not has] for row in present]
    assert [each["missing"] for each in results] == absent
    chosen = np.array([[each["label"] == name for name in classes] for each in results], float)
    tallies = (label[:, :, None] == np.arange(len(classes))).sum(axis=1)
    assert votes.accuracy(chosen) >= votes.accuracy(tallies)
