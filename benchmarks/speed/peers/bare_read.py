"""aiokafka reading the input topics and doing nothing with them. It prints its count so far."""

import gc
import sys

import uvloop
from aiokafka import AIOKafkaConsumer


async def read(servers, name):
    topics = [f"{name}.{role}" for role in ("instances", "predictions", "feedback")]
    consumer = AIOKafkaConsumer(
        *topics,
        bootstrap_servers=servers,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=100,
    )
    count = 0
    async with consumer:
        while True:
            count += sum(map(len, (await consumer.getmany(timeout_ms=1_000)).values()))
            print(f"read {count}.", flush=True)


if __name__ == "__main__":
    # With its default thresholds, the collector would cost as much as the reading.
    gc.freeze()
    gc.set_threshold(100_000)
    uvloop.run(read(*sys.argv[1:]))
