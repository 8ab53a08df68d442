"""CSV and its kin: any of four separators, with whatever people put above the header."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice, zip_longest
from typing import Final

import polars as pl

from consensor.errors import UserError
from consensor.tables.table import Table, plain_name
from consensor_streams import limits

_SEPARATORS: Final = ",;\t|"
_SAMPLE_ROWS: Final = 100
_SAMPLE_CHARACTERS: Final = 2**18
_ROWS_AT_ONCE: Final = 4_096
_COLUMNS: Final = 16_384
"""As many as a spreadsheet holds."""
_LINE: Final = "\0line"


def read_delimited(source: str, text: str, expected: Collection[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
    samples = {separator: _sample(text, separator) for separator in _SEPARATORS}
    separator = max(samples, key=lambda each: _fit(samples[each], expected))
    records = _records(source, text, separator)
    above = _header_place(samples[separator], expected)
    line, *header = next(islice(records, above, None), ["1"])
    header = [name.strip() for name in header]
    if len(header) > _COLUMNS:
        raise UserError(f"{source} has {len(header):,} columns; the limit is {_COLUMNS:,}")
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UserError(f"{source}, line {line}: two columns are named {repeated[0]!r}")

    names = [name or f"column {place}" for place, name in enumerate(header, 1)]
    cells = pl.exclude(_LINE)
    frame = _frame(source, records, names).with_columns(cells.str.strip_chars().replace("", None))
    # Files that were joined end to end repeat their header.
    again = [pl.nth(place).eq_missing(name) for place, name in enumerate(header, 1) if name]
    if again:
        frame = frame.filter(pl.any_horizontal(cells.is_not_null()), ~pl.all_horizontal(again))
    unnamed = [name for name, given in zip(names, header, strict=True) if not given]
    body = frame.drop(_LINE, *(name for name in unnamed if frame[name].is_null().all()))
    lines = frame[_LINE].cast(pl.Int64).to_numpy()
    return Table(source, body, lines, lambda: body.iter_rows(named=True), is_text=True)


def _sample(text: str, separator: str) -> list[list[str]]:
    start = io.StringIO(text[:_SAMPLE_CHARACTERS], newline="")
    return list(islice(csv.reader(start, delimiter=separator, skipinitialspace=True), _SAMPLE_ROWS))


def _reach(row: list[str]) -> int:
    """How many columns it takes to hold a row's filled cells."""
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def _known(row: list[str], expected: Collection[str]) -> int:
    return sum(plain_name(cell) in expected for cell in row) if _reach(row) > 1 else 0


def _fit(rows: list[list[str]], expected: Collection[str]) -> tuple[bool, int, int]:
    """The right separator shows known names, and cuts the most rows as it cuts the header."""
    header = rows[_header_place(rows, expected)] if rows else []
    alike = sum(len(row) == len(header) > 1 for row in rows)
    return _known(header, expected) > 0 and alike > 0, alike, len(header)


def _header_place(rows: list[list[str]], expected: Collection[str]) -> int:
    """The first row that is as wide as the table; a title or a comment is narrower.

    Of several such rows before an empty one, or with known names, the table's own is preferred.
    """
    reaches = list(map(_reach, rows))
    usual = Counter(filter(None, reversed(reaches))).most_common(1)
    wide = [
        place
        for place, (row, reach) in enumerate(zip(rows, reaches, strict=True))
        if reach and (reach >= usual[0][0] or _known(row, expected) > 1)
        if not row[0].startswith("#") or _known(row, expected)
    ]
    named = (place for place in wide[:10] if _known(rows[place], expected))
    return next(named, wide[0] if wide else 0)


def _records(source: str, text: str, separator: str) -> Iterator[list[str]]:
    """Each row, behind the number of the line that it starts on."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for row in reader:
            if reader.line_num > start:
                _refuse_open_quote(source, start, row, text, lines.tell())
            yield [str(start), *row]
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{source}, line {start}: {error}; is a quote left open?") from None


def _refuse_open_quote(source: str, line: int, row: list[str], text: str, read: int) -> None:
    """A quote that never closes swallows the rest of the file into one cell."""
    if read == len(text) and text.endswith('"' + row[-1].replace('"', '""')):
        raise UserError(f"{source}, line {line}: a quote is opened and never closed")


def _frame(source: str, records: Iterator[list[str]], names: list[str]) -> pl.DataFrame:
    schema = dict.fromkeys([_LINE, *names], pl.String)
    if len(schema) <= len(names):
        raise UserError(f"{source}: give every column a name of its own")
    parts = [pl.DataFrame(schema=schema)]
    while rows := list(islice(records, _ROWS_AT_ONCE)):
        if max(map(len, rows)) > len(schema):
            for row in rows:
                if (reach := _reach(row[1:])) > len(names):
                    problem = f"{reach} cells, but the header has {len(names)}"
                    advice = "put quotes around a cell that holds the separator"
                    raise UserError(f"{source}, line {row[0]}: {problem}; {advice}")
        columns = list(islice(zip_longest(*rows), len(schema)))
        columns += [(None,) * len(rows)] * (len(schema) - len(columns))
        parts.append(pl.DataFrame(dict(zip(schema, columns, strict=True)), schema=schema))
    return pl.concat(parts, rechunk=True)
