"""The table that `evaluate` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from pipeline.training.prediction import Prediction
from pipeline.training.scoring import Estimate, Scorer, estimate

_FRACTIONS = {"CosSim", "R@5", "R@10", "KC", "PC"}  # The other columns are percentages.


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    runs: tuple[str, ...]  # Empty for a baseline.
    scores: Mapping[str, Estimate | None]

    @classmethod
    def score(
        cls,
        name: str,
        scorer: Scorer,
        seeds: Sequence[Sequence[Prediction]],
        runs: Sequence[str] = (),
    ) -> Self:
        measured = [scorer.measure(predictions) for predictions in seeds]
        scores = {column: estimate([seed[column] for seed in measured]) for column in measured[0]}
        return cls(name, tuple(runs), scores)


@dataclass(frozen=True, slots=True)
class Results:
    split: str
    snapshot: str
    samples: int
    rouge_mode: str
    rows: Sequence[Row]
    departures: Sequence[str]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        heading = (
            f"The {self.split} split of snapshot {self.snapshot}: {self.samples:,} samples. "
            "Under each mean is its 95% interval."
        )
        departures = [f"- {line}" for line in self.departures]
        paragraphs = [
            [heading],
            self._table(),
            self._notes(),
            ["Departures from the paper:", *departures] if departures else [],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _table(self) -> list[str]:
        columns = list(dict.fromkeys(column for row in self.rows for column in row.scores))
        lines = [["", *columns]]
        for row in self.rows:
            cells = [_cell(column, row.scores.get(column)) for column in columns]
            means, intervals = zip(*cells, strict=True)
            lines += [[row.name, *means], ["", *intervals]]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return [
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
            for name, *cells in lines
        ]

    def _notes(self) -> list[str]:
        notes = []
        for row in self.rows:
            if len(row.runs) > 1:
                notes.append(
                    f"{row.name}: the mean of {len(row.runs)} seeds, {', '.join(row.runs)}."
                )
            if "KC" in row.scores:
                left_out = score.undefined if (score := row.scores["KC"]) else self.samples
                if left_out:
                    notes.append(
                        f"{row.name}: KC and PC leave out {left_out:,} samples whose frames all "
                        "score the same."
                    )
        return notes


def _cell(column: str, score: Estimate | None) -> tuple[str, str]:
    if score is None:
        return "-", ""
    digits = 3 if column in _FRACTIONS else 2
    return f"{score.mean:.{digits}f}", f"{score.low:z.{digits - 1}f}..{score.high:z.{digits - 1}f}"
