"""A join by id and a majority vote in Quix Streams, exactly once."""

import sys
from collections import Counter

from quixstreams import Application

CLASSIFIERS = 5


def vote(event, state):
    join = state.get("join") or {"seen": False, "votes": {}}
    if "classifier" in event:
        join["votes"][event["classifier"]] = event["label"]
    else:
        join["seen"] = True
    if not join["seen"] or len(join["votes"]) < CLASSIFIERS:
        state.set("join", join)
        return None
    state.delete("join")
    label = Counter(join["votes"].values()).most_common(1)[0][0]
    return {"id": event["id"], "label": label, "votes": join["votes"]}


def run(servers, name):
    app = Application(
        broker_address=servers,
        consumer_group=name,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        loglevel="WARNING",
    )
    instances, predictions, feedback = (
        app.dataframe(app.topic(f"{name}.{role}"))
        for role in ("instances", "predictions", "feedback")
    )
    feedback.filter(lambda _: False)
    results = instances.concat(predictions).apply(vote, stateful=True).filter(bool)
    results.to_topic(app.topic(f"{name}.consensus"))
    app.run()


if __name__ == "__main__":
    run(*sys.argv[1:])
