"""From the rows of a user's file to the messages of an input topic."""

import contextlib
import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, Final

import msgspec
import polars as pl

from consensor.errors import UserError
from consensor.settings import Settings
from consensor.tables import Table, plain_name
from consensor.tables.numbers import PLACEHOLDERS, AmbiguousNumberError, parse_numbers
from consensor_models.labels import folded
from consensor_streams.engine.events import Role
from consensor_streams.messages import Feedback, Instance, Prediction

FIELDS: Final = {
    "instances": Instance.__struct_fields__,
    "predictions": Prediction.__struct_fields__,
    "feedback": Feedback.__struct_fields__,
}
_NUMBERS: Final = frozenset({"confidence", "score", "cost", "reward", "weight"})
_JSON: Final = frozenset({"probabilities", "concepts", "data"})
_ANSWERS: Final = frozenset({"label", "probabilities", "score", "error"})
_YES_OR_NO: Final = {
    **dict.fromkeys(("true", "yes", "y", "t", "1"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0"), False),
}
_PLAIN_NUMBER: Final = r"^-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][+-]?\d{1,2})?$"
"""Not 007 or a long serial number: those are text."""

Record = dict[str, Any]


class Rows:
    """A column is a field of the message; other columns may be an instance's data, or votes."""

    def __init__(self, table: Table, role: Role, settings: Settings) -> None:
        self._table, self._role = table, role
        self._columns = {field: name for field in FIELDS[role] if (name := table.find(field))}
        if "id" not in self._columns and len(table):
            raise UserError(f"{table.source} has no id column, only: {', '.join(table.names):.200}")
        others = [name for name in table.names if name not in self._columns.values()]
        self._data = others if role == "instances" and "data" not in self._columns else []
        is_wide = role == "predictions" and not self._columns.keys() & _ANSWERS
        named = {plain_name(name): name for name in settings.classifiers if is_wide}
        self._voters = {c: named[plain_name(c)] for c in others if plain_name(c) in named}
        self.ignored = [name for name in others if name not in {*self._data, *self._voters}]
        self._null = "label" if role == "predictions" else None
        """The one field whose null says something: that the classifier abstains."""
        concepts = [each.classes for each in settings.concepts.values()] or [settings.classes or []]
        self._no_value = set(PLACEHOLDERS) - {folded(c) for classes in concepts for c in classes}

    def messages(self) -> Iterator[tuple[int, Record]]:
        """Each with the index of its row."""
        for index, cells in enumerate(self._cells()):
            given = {field: cells[name] for field, name in self._columns.items() if name in cells}
            message = {
                field: x for field, x in given.items() if x is not None or field == self._null
            }
            if self._data:
                message["data"] = {name: cells[name] for name in self._data if name in cells}
            if not self._voters:
                yield index, message
            for column, classifier in self._voters.items():
                if cells.get(column) is not None:
                    yield index, {**message, "classifier": classifier, "label": cells[column]}

    def _cells(self) -> Iterator[Record]:
        if not self._table.is_text:
            return (row.cells for row in self._table.rows())
        typed = {name: self._field(field, name) for field, name in self._columns.items()}
        typed |= {name: self._feature(name) for name in self._data}
        typed |= {name: self._field("label", name) for name in self._voters}
        return (dict(zip(typed, row, strict=True)) for row in zip(*typed.values(), strict=True))

    def _field(self, field: str, name: str) -> list[Any]:
        if field == "time":
            return [_milliseconds(x) if isinstance(x, str) else x for x in self._numbers(name)]
        if field in _NUMBERS:
            return self._numbers(name)
        if field in _JSON:
            return self._each(name, _json_or_text)
        if field == "correct":
            return self._each(name, lambda cell: _YES_OR_NO.get(folded(cell), cell))
        if field == "label":
            return self._each(name, lambda cell: None if folded(cell) in self._no_value else cell)
        return self._table.text[name].to_list()

    def _feature(self, name: str) -> list[Any]:
        """Numbers if the whole column is plainly numbers, and otherwise text."""
        cells = self._table.text[name]
        if not cells.str.contains(_PLAIN_NUMBER).all():
            return cells.to_list()
        if cells.str.contains("[.,eE]").any():
            return self._numbers(name)
        return cells.cast(pl.Int64).to_list()

    def _numbers(self, name: str) -> list[Any]:
        """What is no number stays as text, for the check of the message to name."""
        cells = self._table.text[name]
        try:
            values, unreadable = parse_numbers(cells)
        except AmbiguousNumberError as error:
            raise self._table.error(error.row, f"{name} {error}") from None
        parsed = zip(cells, values.tolist(), unreadable.tolist(), strict=True)
        return [cell if bad else None if math.isnan(x) else x for cell, x, bad in parsed]

    def _each(self, name: str, convert: Callable[[str], Any]) -> list[Any]:
        return [None if cell is None else convert(cell) for cell in self._table.text[name]]


def _json_or_text(cell: str) -> Any:
    if cell.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(cell)
    return cell


def _milliseconds(cell: str) -> int | str:
    """From ISO 8601, the one spelling of a date that cannot be misread; UTC if it has no zone."""
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return cell
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1_000)
