"""What every part of the benchmarks is given."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Bench:
    folder: Path  # Empty, and deleted afterwards.
    footage: Path  # Real videos. Without the folder, a part uses test patterns or has no rows.
    pages: Path  # Saved pages. Without the folder, a part skips the rows that need them.
    device: str
