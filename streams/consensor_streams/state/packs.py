"""The records of the events topic: many input records for one shard, and the time read through."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Final

import msgspec
from msgspec.structs import replace

from consensor_streams import limits
from consensor_streams.engine.events import Role
from consensor_streams.state.versions import Format

FORMAT_VERSION: Final = 1
PACK_BYTES: Final = 2**19
"""A pack is cut at this size, unless it holds a single event."""

KEPT_VALUE_BYTES: Final = 900 * 1024
KEPT_KEY_BYTES: Final = 64 * 1024
"""Of a record that is refused: with these, its dead letter fits Kafka's default limit."""


class Original(msgspec.Struct, array_like=True, gc=False):
    """The value as it was on the input topic, if intake translated or refused it."""

    value: bytes | None
    size: int
    """Before any cut."""
    reason: str = ""
    """Why intake refused it, if it did."""
    message: str = ""

    @classmethod
    def of(cls, value: bytes | None, reason: str = "", message: str = "") -> "Original":
        return cls(value and value[:KEPT_VALUE_BYTES], len(value or b""), reason, message)


Event = tuple[int, str, bytes | None, bytes | None, Original | None]
"""Offset, id, key, JSON value and original. A plain tuple is the cheapest to make and decode."""


class Part(msgspec.Struct, array_like=True, gc=False):
    """Events from one input partition, in the order of their offsets."""

    source: str
    """As `source_name` gives it."""
    role: Role
    classifier: str | None
    """Whose own topic it is."""
    events: list[Event]


class Pack(msgspec.Struct, gc=False):
    version: int
    parts: list[Part]
    through_ms: dict[str, int]
    """By source: all that was written by this time is in this pack or an earlier one."""


decode_pack: Final = Format("a record of the events topic", Pack, FORMAT_VERSION).decode
_encode = msgspec.msgpack.Encoder().encode


def source_name(topic: str, partition: int) -> str:
    return f"{topic}/{partition}"


def encode_packs(pieces: Iterable[bytes], through_ms: Mapping[str, int]) -> list[bytes]:
    """One shard's packs of one round, from `encode_part`. Only the last may tell the time."""
    groups: list[list[msgspec.Raw]] = [[]]
    size = 0
    for piece in pieces:
        if groups[-1] and size + len(piece) > PACK_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(msgspec.Raw(piece))
        size += len(piece)
    clocks = [*[{}] * (len(groups) - 1), through_ms]
    return [
        _encode({"version": FORMAT_VERSION, "parts": group, "through_ms": clock})
        for group, clock in zip(groups, clocks, strict=True)
    ]


def encode_part(part: Part) -> Iterator[bytes]:
    """In as many pieces as it takes to fit packs."""
    encoded, events = _encode(part), part.events
    if len(encoded) <= PACK_BYTES:
        yield encoded
    elif len(events) == 1:
        yield _encode(replace(part, events=[_within_limits(*events)]))
    else:
        length = max(len(events) * PACK_BYTES // len(encoded) * 3 // 4, 1)
        for start in range(0, len(events), length):
            yield from encode_part(replace(part, events=events[start : start + length]))


def _within_limits(event: Event) -> Event:
    offset, id_, key, value, original = event
    if value and len(value) > limits.RECORD_BYTES:
        problem = f"the record has {len(value):,} bytes; the limit is {limits.RECORD_BYTES:,}"
        original = replace(original or Original.of(value), reason="too_large", message=problem)
        value = None
    # One byte more than is kept shows that the key was cut.
    return offset, id_, key and key[: KEPT_KEY_BYTES + 1], value, original
