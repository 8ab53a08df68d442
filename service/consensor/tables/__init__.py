"""Users' CSV, JSON Lines and Parquet files, as spreadsheets, programs and people save them."""

from consensor.tables.numbers import PLACEHOLDERS
from consensor.tables.reading import read_table
from consensor.tables.table import Row, Table, plain_name

__all__ = ["PLACEHOLDERS", "Row", "Table", "plain_name", "read_table"]
