"""Reads the data in JavaScript without parsing it: braces nest, and literals have keys."""

import re
from typing import Any

from crawlers.reading.embedded_json import split_json
from crawlers.reading.video.addresses import MENTION

_ESCAPE = re.compile(r"\\(?:u00([0-7][0-9a-fA-F])|x([0-7][0-9a-fA-F])|(?=[/\"]))")
_KEY = r"""(?<!\w)(\w{1,40})["']?\s{0,9}[:=]\s{0,9}"""
_KEY_OF_OBJECT = re.compile(rf"{_KEY}\[?\s*$")
_LITERAL = re.compile(
    rf"(?:{_KEY})?"
    r"""(?:"([^"\n]{0,4000})"|'([^'\n]{0,4000})'|`([^`\n]{0,4000})`|(?<![\w.])(true|!0|\d+)\b)"""
)
_TITLE_KEY = re.compile("title|headline")
_MAX_KEY_CHARS = 80  # With the spaces after it.
_MAX_DEPTH = 30  # Braces in strings leave code unbalanced.

type Record = dict[str, Any]


def read_code(code: str) -> list[Any]:
    """The JSON values in the code, and the objects of the rest if that mentions a video."""
    values, rest = split_json(code)
    if MENTION.search(rest):
        values.append(_read_objects(_ESCAPE.sub(_unescape, rest)))
    return values


def _read_objects(code: str) -> Record:
    stack: list[tuple[str, Record]] = [("", {})]
    closed_key, pieces = "", re.split("([{}])", f"{code}}}")
    for piece, brace in zip(pieces[::2], pieces[1::2], strict=False):
        record = stack[-1][1]
        if MENTION.search(piece) or _TITLE_KEY.search(piece):
            for key, *literals in _LITERAL.findall(piece):
                _add(record, key, "".join(literals))
        if brace == "{":
            named = _KEY_OF_OBJECT.search(piece[-_MAX_KEY_CHARS:])
            is_next_item = piece.strip() == ","
            key = named[1] if named else closed_key if is_next_item else ""
            del stack[_MAX_DEPTH:]
            stack.append((key, _add(stack[-1][1], key, {})))
        elif len(stack) > 1:
            closed_key, _ = stack.pop()
    return stack[0][1]


def _add(record: Record, key: str, value: Any) -> Any:
    """A key that is missing or taken gets a number."""
    record[key if key and key not in record else f"{key} {len(record)}"] = value
    return value


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1] or escape[2], 16)) if escape.lastindex else ""
