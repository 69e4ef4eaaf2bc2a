"""Reads CSV, TSV and JSON Lines tables as people save them."""

from pipeline.tables.dates import (
    AmbiguousDateError,
    DateOrder,
    infer_date_order,
    needs_order,
    parse_date,
)
from pipeline.tables.reading import DEFAULT_ENCODING, read_plain_tsv, read_table
from pipeline.tables.rows import BadRow, Row

__all__ = [
    "DEFAULT_ENCODING",
    "AmbiguousDateError",
    "BadRow",
    "DateOrder",
    "Row",
    "infer_date_order",
    "needs_order",
    "parse_date",
    "read_plain_tsv",
    "read_table",
]
