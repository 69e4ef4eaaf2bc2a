"""Finds JSON inside scripts and attributes, whatever code surrounds it."""

import json
import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any

_START = re.compile(r'\{\s*"|\[\s*[{"]|\[\d+,\s*"|\[\["|parse\((")')
_UNDEFINED = re.compile(r":\s*undefined(?=\s*[,}])")
_TRAILING_COMMA = re.compile(r",(?=\s*[}\]])")
_DECODER = json.JSONDecoder(strict=False)  # Publishers leave raw newlines in strings.
_MAX_FAILURES = 100  # Each costs a pass over the text, to work out a line number.
_MAX_REREADS = 5  # After a failure, the search goes on inside what failed.


def split_json(text: str) -> tuple[list[Any], str]:
    """The JSON values in a text, and the rest of the text."""
    values, rest = [], []
    position = taken = failures = reread_chars = 0
    while start := _START.search(text, position):
        begin = start.start(start.lastindex or 0)  # JSON.parse's argument is JSON too.
        try:
            value, position = _DECODER.raw_decode(text, begin)
        except (ValueError, RecursionError) as error:
            failures += 1
            reread_chars += getattr(error, "pos", len(text)) - begin
            if failures > _MAX_FAILURES or reread_chars > _MAX_REREADS * len(text):
                break
            if failures == 1:  # Not before: mending is slow, and also changes text in strings.
                text = text[:begin] + _TRAILING_COMMA.sub("", _UNDEFINED.sub(":null", text[begin:]))
            position = begin if failures == 1 else begin + 1
        else:
            values.append(value)
            rest.append(text[taken:begin])
            taken = position
    return values, " ".join([*rest, text[taken:]])


def scalar(value: Any) -> str:
    """A string, number or flag as text. Not an object or an array, which may be of any size."""
    return str(value) if isinstance(value, str | int | float) else ""


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def members(value: Any) -> Iterator[tuple[str, Any]]:
    """The keys and values of an object, or the items of an array with an empty key."""
    if isinstance(value, dict):
        return iter(value.items())
    return zip(repeat(""), value if isinstance(value, list) else ())
