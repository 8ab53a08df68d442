"""From what is on a user's topics to the JSON of our messages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

import msgspec

from consensor_streams.engine.identity import identify
from consensor_streams.engine.reader import Rejection
from consensor_streams.engine.vocabulary import InvalidRecordError
from consensor_streams.kafka.formats_mapping import FieldMapping
from consensor_streams.kafka.formats_registry import RegistryUnavailableError, SchemaRegistry

__all__ = ["Formats", "RegistryUnavailableError", "Translation"]

_HEADER_BYTES: Final = 5
"""Confluent's frame: a zero byte, which no JSON begins with, and a schema's id."""

_decode_raw = msgspec.json.Decoder(msgspec.Raw).decode


class Translation(NamedTuple):
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    refused: list[Rejection]
    """These records are left as they came."""


@dataclass(frozen=True)
class Formats:
    mappings: Mapping[str, FieldMapping] = field(default_factory=dict)
    """By topic."""
    registry: SchemaRegistry | None = None

    def moves_fields(self, topic: str) -> bool:
        return topic in self.mappings and self.mappings[topic].moves_fields

    async def translate(
        self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes | None]
    ) -> Translation:
        """Records that need nothing done come back in the very same lists.

        Raises `RegistryUnavailableError`, after which the same records should be tried again.
        """
        mapping = self.mappings.get(topic)
        if not (self.moves_fields(topic) or _any_framed(values) or _any_framed(keys)):
            return Translation(keys, values, [])
        new_keys, new_values, refused = list(keys), list(values), []
        for position, (key, value) in enumerate(zip(keys, values, strict=True)):
            try:
                if value:
                    translated = await self._translate(key, value, mapping)
                    new_keys[position], new_values[position] = translated
            except InvalidRecordError as error:
                refused.append(Rejection(position, error.reason, str(error)))
        return Translation(new_keys, new_values, refused)

    async def _translate(
        self, key: bytes | None, value: bytes, mapping: FieldMapping | None
    ) -> tuple[bytes | None, bytes]:
        if framed := _is_framed(value):
            value = await self._unframe(value)
        if mapping and (mapping.moves_fields or framed):
            value = mapping.apply(value)
        # A key that is not needed is not looked at: Java's numbers begin with zero bytes too.
        if key and _is_framed(key) and not identify([None], [value])[0]:
            try:
                key = await self._unframe(key)
            except InvalidRecordError as error:
                problem = "the value has no id, and the key is binary, not text"
                raise InvalidRecordError(error.reason, f"{problem}: {error}") from None
        return key, value

    async def _unframe(self, framed: bytes) -> bytes:
        schema_id, payload = int.from_bytes(framed[1:_HEADER_BYTES]), framed[_HEADER_BYTES:]
        # A short Avro value may be JSON by chance, as 25 is "2"; a whole JSON object cannot be.
        if self.registry and not (payload.startswith(b"{") and _is_json(payload)):
            return await self.registry.to_json(schema_id, payload)
        if _is_json(payload):
            return payload
        raise InvalidRecordError(
            "unknown_format",
            f"the record has a header for schema {schema_id} and is not JSON; "
            "Avro needs `inputs.schema_registry`, and Protobuf is not supported",
        )


def _is_framed(data: bytes) -> bool:
    return data[0] == 0 and len(data) >= _HEADER_BYTES


def _any_framed(column: Sequence[bytes | None]) -> bool:
    return min(filter(None, column), default=b" ")[0] == 0


def _is_json(payload: bytes) -> bool:
    try:
        _decode_raw(payload)
    except (ValueError, RecursionError):
        return False
    return True
