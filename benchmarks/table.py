"""A row of the benchmark table: one job on one input, beside a peer or a floor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from benchmarks.measuring import Cost

HEADER = ("Job", "Input", "Time", "Peak MB", "Growth", "Beside", "Its time", "Ratio", "Note")


@dataclass(frozen=True, slots=True)
class Peer:
    """What a user would otherwise run. The aim is to be `aim` times as fast."""

    name: str
    cost: Cost
    aim: float = 2

    def compare(self, ours: Cost) -> tuple[str, bool]:
        ratio = self.cost.seconds / ours.seconds
        return f"{ratio:.2f}x as fast", ratio >= self.aim


@dataclass(frozen=True, slots=True)
class Floor:
    """The part of the job that no program can skip. The aim is at most `aim` times its time."""

    name: str
    cost: Cost
    aim: float = 1.5

    def compare(self, ours: Cost) -> tuple[str, bool]:
        ratio = ours.seconds / self.cost.seconds
        return f"{ratio:.2f}x the floor", ratio <= self.aim


@dataclass(frozen=True, slots=True)
class Row:
    job: str
    size: float
    unit: str  # Follows the size: "pages", "s of 4K".
    cost: Cost
    beside: Peer | Floor
    note: str = ""


def markdown(rows: Iterable[Row]) -> Iterator[str]:
    """Each line as soon as it is measured. Growth is against the same job at a tenth the size."""
    yield _line(HEADER)
    yield _line("---:" if name in ("Time", "Peak MB", "Its time") else "---" for name in HEADER)
    seconds: dict[tuple[str, str, float], float] = {}
    for row in rows:
        seconds[row.job, row.unit, row.size] = row.cost.seconds
        tenth_s = seconds.get((row.job, row.unit, row.size / 10))
        ratio, met = row.beside.compare(row.cost)
        yield _line(
            (
                row.job,
                f"{row.size:,.10g} {row.unit}",
                _duration(row.cost.seconds),
                f"{row.cost.peak_mb:,.0f}" if row.cost.peak_mb else "",
                f"{row.cost.seconds / tenth_s:.1f}x" if tenth_s else "",
                row.beside.name,
                _duration(row.beside.cost.seconds),
                ratio if met else f"**{ratio}**",
                row.note,
            )
        )


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:,.{2 if seconds < 10 else 1 if seconds < 100 else 0}f} s"
