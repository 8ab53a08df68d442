"""What a shard makes of its packs."""

from consensor_models.aggregators import Majority
from consensor_models.ensemble import Ensemble
from consensor_streams.engine import Plan
from consensor_streams.engine.clock import NEVER
from consensor_streams.kafka.unpacking import Unpacker
from consensor_streams.state.changelog import Checkpoint
from consensor_streams.state.packs import Original, Part, encode_packs, encode_part

PLAN = Plan(Ensemble.of(["ham", "spam"], ["rules"]), Majority, shards=2)


def packs(source, events, through_ms=None):
    return encode_packs(encode_part(Part(source, "instances", None, events)), through_ms or {})


def instances(offsets):
    return [(offset, str(offset), None, b"{}", None) for offset in offsets]


def test_events_that_intake_sends_again_in_other_packs_are_dropped_one_by_one():
    checkpoint = Checkpoint(sources={"in/0": 2})
    unpacker = Unpacker(PLAN, {0: checkpoint})
    news = [unpacker.add(0, packs("in/0", instances(o))) for o in ([1, 2, 5], [2, 5], [5, 8])]
    unpacker.add(0, packs("in/1", instances([0])))
    assert news == [True, False, True]
    assert unpacker.take()[0].instances.ids == ("2", "5", "8", "0")
    assert checkpoint.sources == {"in/0": 9, "in/1": 1}


def test_a_shards_time_is_that_of_its_slowest_source():
    unpacker = Unpacker(PLAN, {0: Checkpoint(), 1: Checkpoint()})
    unpacker.add(0, encode_packs([], {"in/0": 30, "in/1": 20, "other/0": 10}))
    unpacker.add(1, encode_packs([], {"in/0": 30}))
    assert unpacker.through_ms(["in/0", "in/1"]).tolist() == [20, NEVER]


def test_dead_letters_carry_the_bytes_from_before_translation():
    events = [
        (0, "", b"k0", None, Original.of(b"avro 0", "unknown_schema", "no such schema")),
        (1, "1", b"k1", b'{"context": []}', Original.of(b"avro 1")),
        (2, "2", b"k2", b"{}", Original.of(b"avro 2")),
    ]
    unpacker = Unpacker(PLAN, {0: Checkpoint()})
    unpacker.add(0, packs("in/0", events))
    taken, letters = unpacker.take()
    assert (taken.instances.ids, taken.invalid) == (("2",), {"instances": 2})
    assert [(each.key, each.value, each.refusal.reason) for each in letters] == [
        (b"k0", b"avro 0", "unknown_schema"),
        (b"k1", b"avro 1", "invalid_field"),
    ]
