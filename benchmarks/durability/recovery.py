"""How soon output resumes after kill -9, and whether an outage of every worker costs a vote."""

import argparse
import json
import re
import tempfile
import threading
import time
from pathlib import Path

from consensor_streams.engine.events import keys_of
from tests.support.kafka import ApacheKafka
from tests.support.pipeline import Pipeline

SHARDS, DEADLINE_S = 8, 2
SETTINGS = f"""classes = ["ham", "spam"]
shards = {SHARDS}
deadline = "{DEADLINE_S}s"
classifiers = {{ a = {{}}, b = {{}}, c = {{}} }}
"""


def vote(pipeline, ids, classifiers="abc"):
    for id_ in ids:
        for name in classifiers:
            pipeline.send_raw(
                "predictions", json.dumps({"id": id_, "classifier": name, "label": "ham"})
            )
    pipeline.flush()


def takeover(pipeline, instances):
    """The survivor has never held the victim's shards, so it restores them from Kafka."""
    victim, survivor = pipeline.start_worker(), pipeline.start_worker()
    pipeline.wait(lambda: len(victim.shards) == len(survivor.shards) == SHARDS // 2)
    vote(pipeline, range(instances))
    pipeline.wait(lambda: len(pipeline.records("consensus")) >= instances)
    orphaned, stopping = set(victim.shards), threading.Event()

    def trickle():
        for batch in range(10**6):
            vote(pipeline, (f"{batch}/{n}" for n in range(40)))
            if stopping.wait(0.05):
                return

    (thread := threading.Thread(target=trickle)).start()
    time.sleep(1)
    victim.kill()
    killed_s, seen = time.time(), instances
    while orphaned:
        records = pipeline.records("consensus")
        for each in map(json.loads, (record.value() for record in records[seen:])):
            if each["time"] > killed_s * 1_000:
                orphaned.discard(int(keys_of([each["id"]])[0]) % SHARDS)
        seen = len(records)
        survivor.check_alive()
    print(f"Output of every shard resumed {time.time() - killed_s:.1f} s after kill -9.")
    stopping.set()
    thread.join()
    survivor.stop()


def cold_restore(pipeline):
    pipeline.state_dir = Path(pipeline.folder, "empty")
    pipeline.configure(SETTINGS)
    worker = pipeline.start_worker().wait_ready()
    seconds = float(re.search(r"restored in (\S+) s", worker.log)[1])
    instances = len(pipeline.read_to_end("consensus"))
    print(f"With no local store: {instances:,} instances in {seconds} s,", end=" ")
    print(f"{instances / seconds:,.0f} a second.")
    return worker


def outage(pipeline, worker):
    """Each instance's last vote comes half a deadline after its first."""
    before, batches = len(pipeline.read_to_end("consensus")), []
    for number in range(2 * 12):
        batches.append([f"outage/{number}/{n}" for n in range(200)])
        vote(pipeline, batches[-1], "ab")
        if number == 3:
            time.sleep(0.3)  # So that it dies with open instances committed.
            worker.kill()
        time.sleep(DEADLINE_S / 2)
        vote(pipeline, batches[-1], "c")
    pipeline.start_worker()
    total = sum(map(len, batches))
    pipeline.wait(lambda: len(pipeline.records("consensus")) >= before + total)
    own = [each for each in pipeline.read_to_end("consensus") if each["id"].startswith("outage")]
    missing = sum(bool(each["missing"]) for each in own)
    print(f"After ten deadlines with no worker: {len(own):,} of {total:,} closed,", end=" ")
    print(f"{missing} missing a vote.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=100_000)
    given = parser.parse_args()
    with (
        ApacheKafka() as broker,
        tempfile.TemporaryDirectory() as folder,
        Pipeline(broker, "recovery", folder, SETTINGS) as pipeline,
    ):
        takeover(pipeline, given.instances)
        outage(pipeline, cold_restore(pipeline))


if __name__ == "__main__":
    main()
