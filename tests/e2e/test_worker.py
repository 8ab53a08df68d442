"""One worker process, fed through Kafka by plain clients."""

import json
import time
import uuid
from collections import Counter

import pytest
from aiokafka.partitioner import murmur2
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from consensor_streams import limits
from tests.support.pipeline import TIMEOUT_S, Pipeline

VOTERS = ("a", "b", "c")
SETTINGS = """
classes = ["ham", "spam"]
classifiers = { a = {}, b = {}, c = {} }
deadline = "1s"
orphan_wait = "1s"
feedback_window = "3s"
shards = 3
"""
PATIENT_SETTINGS = """
classes = ["ham", "spam"]
classifiers.a = { variants = { small = {}, large = { cost = 0.1 } } }
classifiers.b = { chooses = "self", variants = { x = {}, y = {} } }
classifiers.c = { topic = "NAME.of-c" }
deadline = "1m"
start = "latest"
shards = 2
"""
YEAR_MS = 365 * 86_400_000
ANY_TIMESTAMP = {"message.timestamp.after.max.ms": 2 * YEAR_MS, "retention.ms": -1}


def new_name():
    return f"test-{uuid.uuid4().hex[:12]}"


def vote(id_, voter, label="spam"):
    return {"id": id_, "classifier": voter, "label": label}


def about(pipeline, role, id_):
    """All the messages about an id so far, once there is one."""
    return pipeline.wait(
        lambda: [m for m in pipeline.read(role) if m["id"] == id_], f"{role} {id_}"
    )


@pytest.fixture(scope="module")
def pipeline(broker, tmp_path_factory):
    """Nobody is assigned. On Apache Kafka its input topics have 5, 3 and 1 partitions."""
    with Pipeline(broker, new_name(), tmp_path_factory.mktemp("worker"), SETTINGS) as running:
        if not broker.embedded:
            counts = {"instances": 5, "predictions": 3, "feedback": 1}
            topics = [NewTopic(running.settings.topic(role), n) for role, n in counts.items()]
            admin = AdminClient(running.client_config)
            for creation in admin.create_topics(topics).values():
                creation.result()
        running.start_worker().wait_ready()
        yield running


@pytest.fixture(scope="module")
def patient(broker, tmp_path_factory):
    """It assigns, has a deadline of a minute, and starts after an instance "old"."""
    name = new_name()
    settings = PATIENT_SETTINGS.replace("NAME", name)
    with Pipeline(broker, name, tmp_path_factory.mktemp("worker"), settings) as running:
        running.create_topics()
        running.send("instances", {"id": "old"})
        running.start_worker().wait_ready()
        yield running


def answer(patient, id_):
    patient.send("predictions", vote(id_, "a"), vote(id_, "b") | {"variant": "y"})
    patient.producer.produce(
        patient.topics.classifiers["c"], json.dumps({"id": id_, "label": "ham"})
    )
    patient.flush()


def test_votes_meet_whatever_their_partitions_and_keys(pipeline):
    for partition, key in enumerate([None, "", '"scattered"']):
        value = json.dumps(vote("scattered", VOTERS[partition]))
        pipeline.send_raw("predictions", value, key=key, partition=partition)
    for voter, key in zip(VOTERS, ["7", '"7"', "7.0"], strict=True):
        pipeline.send_raw("predictions", json.dumps({"classifier": voter, "label": "ham"}), key=key)
    pipeline.flush()

    (scattered,), (keyed,) = (about(pipeline, "consensus", id_) for id_ in ("scattered", "7"))
    assert scattered["votes"] == dict.fromkeys(VOTERS, "spam")
    assert keyed["votes"] == dict.fromkeys(VOTERS, "ham")


def test_clients_with_different_partitioners_agree_and_outputs_follow_javas(pipeline):
    ids = [f"both-{number}" for number in range(50)]
    java = Producer(pipeline.client_config | {"partitioner": "murmur2"})
    java.list_topics(pipeline.topics.predictions, TIMEOUT_S)
    for id_ in ids:
        java.produce(pipeline.topics.predictions, json.dumps(vote(id_, "a")), id_)
    assert java.flush(TIMEOUT_S) == 0
    pipeline.send("predictions", *(vote(id_, voter) for id_ in ids for voter in "bc"))
    pipeline.send("instances", *({"id": id_} for id_ in ids))

    for id_ in ids:
        assert [len(each["votes"]) for each in about(pipeline, "consensus", id_)] == [3]
    for record in pipeline.records("consensus"):
        assert record.partition() == (murmur2(record.key()) & 0x7FFFFFFF) % 4


@pytest.mark.parametrize("shift_ms", [0, -YEAR_MS, YEAR_MS])
def test_silence_closes_at_the_deadline_whatever_the_timestamps(pipeline, shift_ms):
    id_, sent_ms = f"quiet{shift_ms}", int(time.time() * 1_000)
    if shift_ms and not pipeline.broker.embedded:
        pipeline.configure_topic("predictions", ANY_TIMESTAMP)
    for voter in "ab":
        pipeline.send_raw("predictions", json.dumps(vote(id_, voter)), timestamp=sent_ms + shift_ms)
    pipeline.flush()

    (consensus,) = about(pipeline, "consensus", id_)
    assert (consensus["closed_by"], consensus["missing"]) == ("deadline", ["c"])
    assert sent_ms + 1_000 <= consensus["time"] <= time.time() * 1_000


def test_bad_records_become_dead_letters_between_good_ones(pipeline):
    before, bad = pipeline.outcomes(), [b"not json", b'{"id": "\xff"}', b"[]", None]
    for value in [b'{"id": "before"}', *bad, b'{"id": "after"}']:
        pipeline.send_raw("instances", value, key=b"key", partition=0)
    pipeline.flush()

    assert len(about(pipeline, "consensus", "before") + about(pipeline, "consensus", "after")) == 2
    letters = pipeline.wait(lambda: len(found := dead_letters(pipeline, b"key")) == 4 and found)
    assert [letter["value"] for letter in letters] == bad
    assert {letter["topic"] for letter in letters} == {pipeline.topics.instances}
    assert all(letter["reason"] and letter["message"] for letter in letters)
    pipeline.wait_for_outcomes(before, {("instances", "applied"): 2, ("instances", "invalid"): 4})
    last_offset = int(letters[-1]["offset"]) + 1
    pipeline.wait(lambda: pipeline.committed_offset("instances", 0) > last_offset)


def test_a_record_past_the_limit_is_cut_and_marked(pipeline):
    if pipeline.broker.embedded:
        pytest.skip("the embedded broker keeps too little for a record this large")
    pipeline.configure_topic("instances", {"max.message.bytes": 2**24})
    value = json.dumps({"id": "huge", "data": "x" * 5 * limits.RECORD_BYTES}).encode()
    producer = Producer(pipeline.client_config | {"message.max.bytes": 2**24})
    producer.produce(pipeline.topics.instances, value, b"huge")
    assert producer.flush(TIMEOUT_S) == 0

    (letter,) = pipeline.wait(lambda: dead_letters(pipeline, b"huge"))
    assert (letter["reason"], letter["truncated"]) == ("too_large", "true")
    assert value.startswith(letter["value"])


def dead_letters(pipeline, key):
    return [
        {name.removeprefix("__consensor.errors."): text.decode() for name, text in r.headers()}
        | {"value": r.value()}
        for r in pipeline.records("dead-letters")
        if r.key() == key
    ]


def test_feedback_for_an_unseen_or_forgotten_id_is_unknown(pipeline):
    pipeline.send("predictions", *(vote("forgotten", voter) for voter in VOTERS))
    about(pipeline, "consensus", "forgotten")
    pipeline.wait(lambda: not any(pipeline.metric("consensor_instances").values()), "all to expire")
    before = pipeline.outcomes()
    pipeline.send("feedback", {"id": "forgotten", "label": "ham"}, {"id": "unseen", "label": "ham"})

    pipeline.wait_for_outcomes(before, {("feedback", "unknown"): 2})
    counts = Counter(each["id"] for each in pipeline.read_to_end("consensus"))
    assert (counts["forgotten"], counts["unseen"]) == (1, 0)


def test_an_aborted_vote_is_not_read_and_an_open_one_holds_the_deadline(pipeline):
    if pipeline.broker.embedded:
        pytest.skip("the embedded broker does not isolate transactions")
    producer = Producer(pipeline.client_config | {"transactional.id": new_name()})
    producer.init_transactions(TIMEOUT_S)
    for voter, end in [("a", producer.abort_transaction), ("b", None)]:
        producer.begin_transaction()
        producer.produce(pipeline.topics.predictions, json.dumps(vote("held", voter)), partition=0)
        assert producer.flush(TIMEOUT_S) == 0
        if end:
            end(TIMEOUT_S)
    pipeline.send("instances", {"id": "held"})
    pipeline.wait(lambda: pipeline.metric("consensor_instances")[("open",)] == 1)
    overdue = time.monotonic() + 3
    pipeline.wait(lambda: time.monotonic() > overdue, "three deadlines to pass")
    producer.commit_transaction(TIMEOUT_S)

    (consensus,) = about(pipeline, "consensus", "held")
    assert consensus["votes"] == {"b": "spam"}


def test_an_idle_worker_passes_its_probes(pipeline):
    (worker,) = pipeline.workers
    assert worker.get("/healthz") == worker.get("/readyz") == (200, "ok")


def test_a_complete_instance_does_not_wait_for_its_deadline(patient):
    patient.send("instances", {"id": "prompt", "data": {"text": "hello"}})
    (assignment,) = about(patient, "assignments", "prompt")
    answer(patient, "prompt")

    (consensus,) = about(patient, "consensus", "prompt")
    assert assignment["data"] == {"text": "hello"}
    assert consensus["votes"] == {"a": "spam", "b": "spam", "c": "ham"}
    assert consensus["closed_by"] == "complete"
    assert consensus["time"] < assignment["deadline"]


def test_all_sent_twice_counts_once(patient):
    before = patient.outcomes()
    for _ in range(2):
        patient.send("instances", {"id": "twice"})
        about(patient, "assignments", "twice")
        answer(patient, "twice")
        about(patient, "consensus", "twice")
        patient.send("feedback", {"id": "twice", "label": "spam"})

    once = {"instances": 1, "predictions": 3, "feedback": 1}
    expected = {(role, o): n for role, n in once.items() for o in ("applied", "duplicate")}
    patient.wait_for_outcomes(before, expected)
    for role in ("assignments", "consensus", "rewards"):
        assert [each["id"] for each in patient.read_to_end(role)].count("twice") == 1
    patient.wait(lambda: patient.read("regret", 1)[-1]["rewards"] == 1, "the regret message")


def test_a_pipeline_that_starts_at_the_latest_skips_only_once(patient):
    patient.workers[-1].stop()
    patient.send("instances", {"id": "while-down"})
    patient.start_worker()

    about(patient, "assignments", "while-down")
    assert "old" not in [each["id"] for each in patient.read_to_end("assignments")]
