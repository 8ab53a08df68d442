"""A cascade on Apache Kafka, with classifier agents that call an HTTP server, beside its replay.

python -m benchmarks.cascades_kafka DATA [--set api-ferplus] [--in-flight 100 2000] [--workers 1]
"""

import argparse
import json
import tempfile
import threading
from contextlib import contextmanager, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from benchmarks.cascades import FEEDBACK_DELAY, options_for, recording_in
from benchmarks.output import print_table
from consensor.replay import Options, replay
from consensor.replay.scores import scores_of
from tests.support.agents import Deployment
from tests.support.kafka import ApacheKafka


@contextmanager
def serving(recording):
    """The recorded answers: post an instance's place to /<classifier's index>."""
    answers, classes = recording.answers, recording.ensemble.classes
    columns = answers.classifier, answers.instance, answers.label, answers.confidence
    replies = {
        (m, i): {"label": classes[label]} | ({} if np.isnan(sure) else {"confidence": sure})
        for m, i, label, sure in zip(*(column.tolist() for column in columns), strict=True)
        if label >= 0
    }

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            place = int(self.rfile.read(int(self.headers["Content-Length"])))
            reply = json.dumps(replies.get((int(self.path[1:]), place), {"label": None})).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def settings_for(ensemble, budget, address):
    lines = [
        f"classes = {json.dumps(ensemble.classes)}",
        f'learner = "cascade"\nbudget = {budget}\ndeadline = "2m"',
    ]
    for m, name in enumerate(ensemble.names):
        price = ensemble.prices[m, 0]
        lines.append(f'classifiers."{name}" = {{ cost = {price}, http.url = "{address}/{m}" }}')
    return "\n".join(lines)


def stream(pipeline, truth, in_flight):
    """Keep so many instances open, and give each label once 200 more are decided."""
    sent, judged, decided = 0, 0, []
    while len(decided) < len(truth):
        opened = range(sent, min(len(decided) + in_flight, len(truth)))
        pipeline.send("instances", *({"id": place, "data": place} for place in opened))
        sent += len(opened)
        decided = pipeline.messages("consensus", len(decided) + 1)
        due = [int(each["id"]) for each in decided[judged : max(len(decided) - FEEDBACK_DELAY, 0)]]
        pipeline.send("feedback", *({"id": place, "label": truth[place]} for place in due))
        judged += len(due)
    return sorted(decided, key=lambda each: int(each["id"]))


def through_kafka(kafka, recording, budget, in_flight, workers):
    """Whether each consensus was right, and what it cost."""
    truth = [recording.ensemble.classes[index] for index in recording.truth.classes[:, 0]]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(recording) as address,
        redirect_stdout(None),
        Deployment(kafka, f"cascade-{in_flight}", Path(folder)) as pipeline,
    ):
        pipeline.configure(settings_for(recording.ensemble, budget, address))
        pipeline.create_topics()
        started = [pipeline.start_worker() for _ in range(workers)]
        pipeline.agents()
        for worker in started:
            worker.wait_ready()
        decided = stream(pipeline, truth, in_flight)
    right = [each["label"] == label for each, label in zip(decided, truth, strict=True)]
    return np.array(right), np.array([each["cost"] for each in decided])


def row(name, right, cost):
    half = len(right) // 2
    return name, right.mean(), cost.mean(), right[half:].mean(), cost[half:].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", default="api-ferplus")
    parser.add_argument("--in-flight", type=int, nargs="+", default=[100, 2000])
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    recording = recording_in(arguments.data / arguments.set)
    budget = scores_of(replay(recording, Options(aggregator="majority"))).best_single.mean_cost / 2
    result = replay(recording, options_for(budget, rate=1.0, seed=0))
    rows = [row("replay", result.right, result.labels.cost)]
    with ApacheKafka() as kafka:
        for in_flight in arguments.in_flight:
            live = through_kafka(kafka, result.recording, budget, in_flight, arguments.workers)
            rows.append(row(f"Kafka, {in_flight:,} in flight", *live))
    print_table([f"budget {budget:g}", "accuracy", "mean cost", "second half", "its cost"], rows)


if __name__ == "__main__":
    main()
