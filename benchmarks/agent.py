"""The CPU time that `consensor classifier` spends on an assignment, with a model that does nothing.

python -m benchmarks.agent
"""

import argparse
import json
import resource
import tempfile
import time

from tests.support.agents import Deployment
from tests.support.kafka import ApacheKafka

MODELS = """
def plain(data):
    return True

async def asynchronous(data):
    return True

def batch(rows):
    return [True] * len(rows)

def probabilities(rows):
    return [{True: 0.9, False: 0.1}] * len(rows)
"""
IS_BATCH = {"plain": False, "asynchronous": False, "batch": True, "probabilities": True}


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def agent_cpu_s(kafka, model, count):
    """From the agent's start to its end."""
    name = f"{model}-{count}"
    with tempfile.TemporaryDirectory() as folder, Deployment(kafka, name, folder) as pipeline:
        (pipeline.folder / "idle.py").write_text(MODELS)
        variant = f'python = "idle:{model}"\nbatch = {json.dumps(IS_BATCH[model])}'
        pipeline.configure(f"classes = [false, true]\n[classifiers.model]\n{variant}")
        pipeline.create_topics()
        common = {"shard": 0, "step": 0, "variants": {"model": "default"}, "propensities": {}}
        common |= {"deadline": round((time.time() + 3_600) * 1_000), "data": {"text": "x" * 100}}
        pipeline.send("assignments", *({"id": str(n), "period": n} | common for n in range(count)))
        before_s, agent = children_cpu_s(), pipeline.start_agent()
        pipeline.wait(lambda: len(pipeline.records("predictions")) >= count)
        agent.stop()
        return children_cpu_s() - before_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assignments", type=int, default=50_000)
    count = parser.parse_args().assignments
    with ApacheKafka() as kafka:
        starting_s = agent_cpu_s(kafka, "batch", 1)
        print(f"Starting and stopping take {starting_s:.1f} s, which is left out.\n")
        print("| Model | CPU for each | Assignments a second, on one core |\n| --- | --- | --- |")
        for model in IS_BATCH:
            each_s = (agent_cpu_s(kafka, model, count) - starting_s) / count
            print(f"| {model} | {each_s * 1e6:.0f} µs | {round(1 / each_s, -2):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
