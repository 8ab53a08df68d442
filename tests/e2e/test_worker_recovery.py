"""Workers that share shards, die, and come back, on Apache Kafka."""

import itertools
import shutil
from collections import Counter

from tests.support.pipeline import Pipeline

SETTINGS = """
classes = ["ham", "spam"]
classifiers = { a = {}, b = {} }
deadline = "5m"
shards = 4
"""


def send_votes(pipeline, voter, ids):
    pipeline.send("predictions", *({"id": n, "classifier": voter, "label": "ham"} for n in ids))


def test_killing_one_of_two_workers_loses_and_repeats_nothing(kafka, pipeline_name, tmp_path):
    with Pipeline(kafka, pipeline_name, tmp_path, SETTINGS) as pipeline:
        victim, survivor = pipeline.start_worker(), pipeline.start_worker()
        pipeline.wait(lambda: len(victim.shards) == len(survivor.shards) == 2, "two shards each")
        starts = itertools.count(0, 100)

        def feed_until(condition):
            """Each instance's second vote comes a batch later, so some are always open."""

            def feed():
                start = next(starts)
                send_votes(pipeline, "a", range(start, start + 100))
                send_votes(pipeline, "b", range(max(start - 100, 0), start))
                return condition()

            pipeline.wait(feed)

        feed_until(lambda: len(pipeline.records("consensus")) >= 2_000)
        victim.kill()
        feed_until(lambda: len(survivor.shards) == 4)
        total = next(starts)
        send_votes(pipeline, "b", range(total - 100, total))

        pipeline.read("consensus", total)
        survivor.stop()
        counts = Counter(each["id"] for each in pipeline.read_to_end("consensus"))
        assert counts == dict.fromkeys(map(str, range(total)), 1)
        assert pipeline.read_to_end("regret")[-1]["instances"] == total

        # With no local store, the instances come back from Kafka to meet their feedback.
        shutil.rmtree(pipeline.state_dir)
        pipeline.send("feedback", *({"id": n, "label": "ham"} for n in range(total)))
        pipeline.start_worker()
        pipeline.wait(lambda: pipeline.read("regret")[-1]["rewards"] >= total, "every reward")
        last = pipeline.read("regret")[-1]
        assert (last["instances"], last["rewards"], last["accuracy"]) == (total, total, 1)


def test_a_backlog_of_wide_instances_is_taken_in_small_rounds(kafka, pipeline_name, tmp_path):
    crowd = "".join(f"classifiers.w{n} = {{ sparse = true }}\n" for n in range(1_000))
    settings = f'classes = ["ham", "spam"]\nshards = 2\nclassifiers.a = {{}}\n{crowd}'
    with Pipeline(kafka, pipeline_name, tmp_path, settings) as pipeline:
        pipeline.create_topics()
        send_votes(pipeline, "a", range(3_000))
        worker = pipeline.start_worker()
        pipeline.read("consensus", 3_000)
        worker.stop()
        consensus = pipeline.read_to_end("consensus")
    assert sorted(int(each["id"]) for each in consensus) == [*range(3_000)]
    assert max(Counter(each["time"] for each in consensus).values()) < 400
