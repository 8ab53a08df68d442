"""A join by id and a majority vote in Faust: one agent and an in-memory table, at least once."""

import sys
from collections import Counter

import faust
import uvloop

CLASSIFIERS = 5


async def run(servers, name):
    app = faust.App(
        name,
        broker=f"kafka://{servers}",
        topic_partitions=4,
        web_enabled=False,
        producer_linger=0.05,
        stream_buffer_maxsize=32_768,
    )
    inputs = app.topic(*(f"{name}.{role}" for role in ("instances", "predictions", "feedback")))
    consensus = app.topic(f"{name}.consensus", key_serializer="raw")
    joins = app.Table("joins")

    @app.agent(inputs)
    async def vote(events):
        async for event in events:
            if "data" not in event and "classifier" not in event:
                continue  # Feedback.
            id_ = event["id"]
            join = joins.get(id_) or {"seen": False, "votes": {}}
            if "classifier" in event:
                join["votes"][event["classifier"]] = event["label"]
            else:
                join["seen"] = True
            if join["seen"] and len(join["votes"]) == CLASSIFIERS:
                del joins[id_]
                label = Counter(join["votes"].values()).most_common(1)[0][0]
                result = {"id": id_, "label": label, "votes": join["votes"]}
                await consensus.send(key=id_.encode(), value=result)
            else:
                joins[id_] = join

    app.finalize()
    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    uvloop.run(run(*sys.argv[1:]))
