"""Rows from one JSON object a line."""

import json
from collections.abc import Iterable, Iterator

from pipeline.tables.rows import BadRow, Row, column_name, is_aside, make_row

# Numbers stay as they were written, and pandas writes a missing value as NaN.
_DECODER = json.JSONDecoder(
    strict=False, parse_int=str, parse_float=str, parse_constant=lambda _: None
)


def read_json_lines(lines: Iterable[str]) -> Iterator[Row | BadRow]:
    for line, text in enumerate(lines, 1):
        # Files that were joined carry a byte-order mark each, and lines cut from an array a comma.
        text = text.lstrip("\ufeff").strip().removesuffix(",")
        if text and not (text.startswith("#") or is_aside(text)):
            yield _read_object(line, text)


def _read_object(line: int, text: str) -> Row | BadRow:
    try:
        record = _DECODER.decode(text)
        if not isinstance(record, dict):
            return BadRow(line, "not a JSON object")
        names, cells = map(column_name, record), map(_cell, record.values())
        return make_row(line, zip(names, cells, strict=True))
    except json.JSONDecodeError as error:
        return BadRow(line, f"not valid JSON at column {error.colno} ({error.msg})")
    except RecursionError:
        return BadRow(line, "the JSON is nested too deeply")


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case list():  # Paragraphs, as scrapers store them.
            return "\n".join(map(_cell, value))
        case _:
            return json.dumps(value, ensure_ascii=False)
