"""Finds video addresses in JSON and JavaScript, each with the way that leads down to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crawlers.reading.document import MAX_ADDRESS_CHARS
from crawlers.reading.embedded_json import members, split_json
from crawlers.reading.video.addresses import MENTION, is_video_file, unescape_address
from crawlers.reading.video.code import read_code

_MAX_DEPTH = 60


@dataclass(slots=True, eq=False)
class Step:
    key: str  # Empty for an item of a list.
    value: Any


type Trail = tuple[Step, ...]  # Ends at the address.


def find_trails(root: Any) -> Iterator[Trail]:
    """In source order. `root` is JSON or code, and strings within it may be JSON or code again."""
    trail: list[Step] = []
    pending = [iter([("", root)])]  # The members still to be seen, for the root and for each step.
    seen: dict[int, Any] = {}  # Holds the values, so that no id is used again.
    while pending:
        for key, value in pending[-1]:
            if isinstance(value, str):
                if not MENTION.search(value):
                    continue
                address = unescape_address(value) if len(value) <= MAX_ADDRESS_CHARS else ""
                if is_video_file(address) and ("/" in address or " " not in address):
                    yield (*trail, Step(key, address))
                    continue
            elif not isinstance(value, (dict, list)):
                continue
            if len(pending) < _MAX_DEPTH and id(value) not in seen:
                seen[id(value)] = value
                trail.append(Step(key, value))
                pending.append(members(read_code(value) if isinstance(value, str) else value))
                break
        else:
            pending.pop()
            del trail[-1:]


def revive_nuxt(code: str) -> Any:
    """Nuxt stores its state as a flat table, in which a number stands for another entry."""
    match split_json(code)[0]:
        case [list() as table] if table:
            for entry in table:
                keys = range(len(entry)) if isinstance(entry, list) else ()
                for key in entry if isinstance(entry, dict) else keys:
                    if type(entry[key]) is int and 0 <= entry[key] < len(table):
                        entry[key] = table[entry[key]]
            return table[0]
    return None
