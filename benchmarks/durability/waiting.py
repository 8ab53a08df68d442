"""Ten million instances wait for feedback: memory, restart time, and the cost of new input."""

import argparse
import random
import tempfile
import time

from benchmarks.durability.measures import disk_mb, memory_mb, metric
from benchmarks.speed.processes import cpu_s
from tests.support.kafka import ApacheKafka
from tests.support.pipeline import Pipeline

# Five classifiers make a row of the usual width; four are sparse, so that one vote can fill it.
SETTINGS = """classes = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
[classifiers]
a = {}
""" + "".join(f"{name} = {{ sparse = true }}\n" for name in "bcde")
CHUNK, PROBE = 500_000, 200_000
CLOSED = "consensor_consensus_total"


def id_of(number):
    """In no order, as a store that is filled in order has an easy time."""
    return b"%016x" % (number * 0x9E3779B97F4A7C15 % 2**64)


def write(pipeline, role, values):
    produce, topic = pipeline.producer.produce, pipeline.settings.topic(role)
    for count, value in enumerate(values):
        produce(topic, value)
        if count % 50_000 == 0:
            pipeline.flush()
    pipeline.flush()


def votes(numbers, classifiers):
    vote = b'{"id":"%s","classifier":"%c","label":%d}'
    return (vote % (id_of(n), name, n % 10) for n in numbers for name in classifiers)


def wait_closed(pipeline, worker, count):
    pipeline.wait(lambda: time.sleep(0.2) or metric(worker, CLOSED) >= count)


def probe(pipeline, first):
    """A new worker on a backlog with five votes each and feedback for a tenth, of any age."""
    numbers = range(first, first + PROBE)
    write(pipeline, "predictions", votes(numbers, b"bcdea"))
    lucky = random.Random(0).sample(range(numbers.stop), PROBE // 10)
    write(pipeline, "feedback", (b'{"id":"%s","label":%d}' % (id_of(n), n % 10) for n in lucky))
    began_s, worker = time.monotonic(), pipeline.start_worker()
    worker.get("/healthz")
    before_s = cpu_s(worker.process.pid)
    wait_closed(pipeline, worker, 1)
    first_s = time.monotonic() - began_s
    wait_closed(pipeline, worker, PROBE)
    rate = 5.1 * PROBE / (cpu_s(worker.process.pid) - before_s)
    print(f"With {first:,} waiting: first output {first_s:.1f} s after the start,", end=" ")
    print(f"{rate:,.0f} events a CPU second", flush=True)
    return worker, rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=10_000_000)
    total = parser.parse_args().instances
    with (
        ApacheKafka(jvm=("-Xmx1g",)) as broker,
        tempfile.TemporaryDirectory() as folder,
        Pipeline(broker, "waiting", folder, SETTINGS) as pipeline,
    ):
        pipeline.create_topics()
        worker, empty = probe(pipeline, 0)
        for start in range(PROBE, total, CHUNK):
            write(pipeline, "predictions", votes(range(start, min(start + CHUNK, total)), b"a"))
            wait_closed(pipeline, worker, start - CHUNK)
        wait_closed(pipeline, worker, total)
        print(
            f"{total:,} waiting: {memory_mb(worker, 'VmHWM'):.0f} MB resident at the most,", end=" "
        )
        print(f"{disk_mb(pipeline.state_dir):,.0f} MB on disk", flush=True)

        worker.stop()
        _, full = probe(pipeline, total)
        print(f"The full store's rate is {full / empty:.0%} of the empty one's")


if __name__ == "__main__":
    main()
