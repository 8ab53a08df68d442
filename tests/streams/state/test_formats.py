"""Packs and changelog entries: any size, and samples of every released version."""

from pathlib import Path

import msgspec
import pytest

from consensor_models.shares import NewerFormatError
from consensor_streams import limits
from consensor_streams.state import chunks
from consensor_streams.state.changelog import CHECKPOINT_KEY, Checkpoint, EntryReader, encode_entry
from consensor_streams.state.packs import (
    PACK_BYTES,
    Original,
    Part,
    decode_pack,
    encode_packs,
    encode_part,
)
from consensor_streams.state.versions import DamagedError

SAMPLES = Path(__file__).parent / "samples"
DECODERS = [
    decode_pack,
    Checkpoint.decode,
    EntryReader().add,
    lambda data: EntryReader().add(*chunks.split(data)),
]


def packs_of(values, through_ms):
    events = [(offset, "id", None, value, None) for offset, value in enumerate(values)]
    return encode_packs(encode_part(Part("in/0", "instances", None, events)), through_ms)


def test_the_first_version_of_a_pack_is_read():
    pack = decode_pack((SAMPLES / "pack-1.msgpack").read_bytes())
    refused = Original(b"\0", 1, "not_json", "why")
    events = [(5, "7", b"key", b'{"label":1}', None), (6, "", None, None, refused)]
    assert pack.parts == [Part("in/2", "predictions", "a", events)]
    assert pack.through_ms == {"in/2": 1000}


def test_the_first_version_of_the_changelog_is_read():
    changes = EntryReader().add((SAMPLES / "changelog-1.msgpack").read_bytes())
    assert Checkpoint.decode(changes.pop(CHECKPOINT_KEY)) == Checkpoint(9, {"in/2": 7})
    assert changes == {"7": b"row", "8": None}


@pytest.mark.parametrize("decode", DECODERS)
def test_a_newer_version_is_refused_whatever_its_shape(decode):
    with pytest.raises(NewerFormatError, match="version 99"):
        decode(msgspec.msgpack.encode({"version": 99, "parts": 1, "position": "far"}))


@pytest.mark.parametrize("decode", DECODERS)
def test_a_strangers_record_is_named_as_such(decode):
    with pytest.raises(DamagedError, match="not written by Consensor"):
        decode(b'{"id": 7}')


def test_packs_are_cut_by_bytes_in_order_and_only_the_last_tells_the_time():
    values = [bytes(size) for size in [10, 400_000, 400_000, *[1_000] * 2_000, 300_000]]
    encoded = packs_of(values, {"in/0": 5})
    packs = list(map(decode_pack, encoded))
    assert max(map(len, encoded)) < PACK_BYTES + 100
    assert [event[3] for pack in packs for part in pack.parts for event in part.events] == values
    assert [pack.through_ms for pack in packs] == [{}] * (len(packs) - 1) + [{"in/0": 5}]


def test_a_record_at_the_limit_travels_whole_and_one_past_it_is_refused():
    packs = packs_of([bytes(limits.RECORD_BYTES + extra) for extra in (0, 1)], {})
    whole, cut = (decode_pack(pack).parts[0].events[0] for pack in packs)
    assert (len(whole[3]), whole[4]) == (limits.RECORD_BYTES, None)
    assert (cut[3], cut[4].reason, cut[4].size) == (None, "too_large", limits.RECORD_BYTES + 1)


def test_an_entry_may_be_larger_than_any_record():
    changes = {"lesson": bytes(range(256)) * 20_000, "gone": None}
    values, reader = encode_entry(changes), EntryReader()
    assert max(map(len, values)) < chunks.CHUNK_BYTES + 100
    assert list(map(reader.add, values)) == [None] * (len(values) - 1) + [changes]
