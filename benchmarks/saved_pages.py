"""The labelled pages of a folder that has a `cases.jsonl`."""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CASES = "cases.jsonl"


@dataclass(frozen=True, slots=True)
class Case:
    labels: dict[str, Any]
    html: bytes

    @property
    def served(self) -> tuple[bytes, str, str | None]:
        """The bytes, the address and the header's charset."""
        return self.html, self.labels["url"], self.labels["encoding"]


def read_cases(folder: Path) -> list[Case]:
    lines = map(json.loads, (folder / CASES).read_bytes().splitlines())
    return [Case(line, gzip.decompress((folder / line["file"]).read_bytes())) for line in lines]
