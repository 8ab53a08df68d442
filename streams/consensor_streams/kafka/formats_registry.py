"""Avro, with its schemas from a registry that speaks Confluent's API."""

import asyncio
import io
import time
from typing import Any, Final
from urllib.parse import quote

import msgspec

from consensor_streams.engine.vocabulary import InvalidRecordError
from consensor_streams.errors import ClusterError
from consensor_streams.kafka.endpoint import Endpoint

_JSON: Final = object()
"""Stands for any JSON Schema, as JSON is read without one."""

_OK: Final = 200
_NO_SUCH_SCHEMA: Final = 40403
_REFUSALS_KEPT: Final = 1_000
_REFUSAL_LIFE_S: Final = 5.0


class RegistryUnavailableError(ClusterError):
    """Nothing is known to be wrong with the record: try it again later."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename={"kind": "schemaType"}):
    schema: str | None = None
    kind: str = "AVRO"
    references: list[_Reference] | None = None
    error_code: int | None = None


class SchemaRegistry:
    """Raises `ClusterError` without the `avro` extra."""

    def __init__(self, endpoint: Endpoint) -> None:
        try:
            import fastavro
        except ImportError:
            problem = "`inputs.schema_registry` needs the avro extra: pip install 'consensor[avro]'"
            raise ClusterError(problem) from None
        self._avro = fastavro
        self._endpoint = endpoint
        self._schemas: dict[int, Any] = {}
        self._refusals: dict[int, tuple[float, str]] = {}

    async def to_json(self, schema_id: int, payload: bytes) -> bytes:
        """Raises `InvalidRecordError` or `RegistryUnavailableError`."""
        schema = self._schemas.get(schema_id) or await self._learn(schema_id)
        if schema is _JSON:
            return payload
        try:
            return msgspec.json.encode(self._avro.schemaless_reader(io.BytesIO(payload), schema))
        except Exception as error:  # Whatever the bytes happen to trip: EOF, index, overflow...
            problem = f"the record is not Avro of schema {schema_id}: {type(error).__name__}"
            raise InvalidRecordError("not_avro", problem) from None

    def check(self) -> None:
        """Blocks, and raises `RegistryUnavailableError`."""
        self._ask("/schemas/ids/0")

    async def _learn(self, schema_id: int) -> Any:
        until_s, problem = self._refusals.get(schema_id, (0.0, ""))
        if time.monotonic() >= until_s:
            try:
                self._schemas[schema_id] = await asyncio.to_thread(self._fetch, schema_id)
                return self._schemas[schema_id]
            except InvalidRecordError as error:
                problem = str(error)
            if len(self._refusals) >= _REFUSALS_KEPT:
                self._refusals.clear()
            self._refusals[schema_id] = (time.monotonic() + _REFUSAL_LIFE_S, problem)
        raise InvalidRecordError("unknown_format", problem)

    def _fetch(self, schema_id: int) -> Any:
        answer = self._ask(f"/schemas/ids/{schema_id}")
        if answer.schema is None:
            problem = f"the registry has no schema {schema_id}"
        elif answer.kind == "JSON":
            return _JSON
        elif answer.kind != "AVRO":
            problem = f"schema {schema_id} is {answer.kind}; only JSON and Avro are supported"
        else:
            try:
                return self._parse(answer, {})
            except RegistryUnavailableError:
                raise
            except Exception as error:
                problem = f"schema {schema_id} is not valid Avro: {error!s:.200}"
        raise InvalidRecordError("unknown_format", problem)

    def _parse(self, answer: _Answer, named: dict[str, Any]) -> Any:
        """`named` gathers the types that are defined, by it and by the schemas it refers to."""
        for reference in answer.references or []:
            if reference.name not in named:
                path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                self._parse(self._ask(f"{path}?deleted=true"), named)
        return self._avro.parse_schema(msgspec.json.decode(answer.schema or ""), named)

    def _ask(self, path: str) -> _Answer:
        """Only the registry's own "no such schema" is an answer: a proxy's 404 is an outage."""
        try:
            status, body = self._endpoint.request(path)
        except OSError as error:
            raise self._unavailable(str(error)) from None
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except ValueError:
            answer = _Answer()
        if (status == _OK and answer.schema is not None) or answer.error_code == _NO_SUCH_SCHEMA:
            return answer
        raise self._unavailable(f"it answered {status} with no schema")

    def _unavailable(self, cause: str) -> RegistryUnavailableError:
        return RegistryUnavailableError(f"schema registry {self._endpoint.url}: {cause}")
