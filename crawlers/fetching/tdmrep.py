"""The paths that a site reserves in /.well-known/tdmrep.json."""

import json
import re
from urllib.parse import unquote, urlsplit

type Rule = tuple[str, bool]  # A pattern, and whether what it matches is reserved.

_MEMBER = re.compile(r'"(location|tdm-reservation)"\s*:\s*"?([^"\s,]*)')


def read_rules(content: bytes) -> list[Rule]:
    try:
        entries = json.loads(content)
    except ValueError, RecursionError:
        entries = _salvage(content.decode(errors="replace"))
    rules = []
    for entry in entries if isinstance(entries, list) else [entries]:
        match entry:
            case {"location": str(location), "tdm-reservation": 0 | 1 | "0" | "1" as value}:
                rules.append((unquote(location), bool(int(value))))
    return rules


def _salvage(text: str) -> list[dict[str, str]]:
    """The entries of a mistyped or cut file. Most often it is the site's error page instead."""
    entries = [] if text.lstrip().startswith("<") else text.replace("\\/", "/").split("}")
    return [dict(_MEMBER.findall(entry)) for entry in entries]


def is_reserved(rules: list[Rule], url: str) -> bool:
    """The first rule that matches wins, not the longest as in robots.txt."""
    parts = urlsplit(url)
    path = unquote(f"{parts.path}?{parts.query}" if parts.query else parts.path)
    return next((reserved for pattern, reserved in rules if _matches(pattern, path)), False)


def _matches(pattern: str, path: str) -> bool:
    """A prefix in which `*` is any text and a final `$` the end. It never backtracks."""
    first, *others = pattern.removesuffix("$").split("*")
    if not path.startswith(first):
        return False
    position = len(first)
    for piece in others:
        if (position := path.find(piece, position)) < 0:
            return False
        position += len(piece)
    if pattern.endswith("$"):
        return path.endswith(others[-1]) if others else path == first
    return True
