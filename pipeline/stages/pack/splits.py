"""Chronological splits, whose boundaries only move forward."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from typing import NamedTuple, Self

from pipeline.config import SplitSettings
from pipeline.errors import UserError
from pipeline.ledger import Ledger
from pipeline.ledger.spans import Position, Span, Spans
from shards import SplitName

BEFORE_ALL = Position(-(1 << 62), "")
MIN_SAMPLES = 3  # Fewer all go to train.


class Boundaries(NamedTuple):
    """The last position of train and of dev. What is later is test."""

    train_until: Position = BEFORE_ALL
    dev_until: Position = BEFORE_ALL

    @classmethod
    def recall(cls, ledger: Ledger) -> Self:
        return cls(*(Position(*fields) for fields in ledger.recall("boundaries") or ()))

    def remember(self, ledger: Ledger) -> None:
        ledger.remember("boundaries", [list(position) for position in self])

    def split_of(self, position: Position) -> SplitName:
        return (
            "train"
            if position <= self.train_until
            else "dev"
            if position <= self.dev_until
            else "test"
        )

    def cuts(self, span: Span) -> bool:
        return span.split is None and self.split_of(span.first) != self.split_of(span.last)


def wanted_sizes(samples: int, settings: SplitSettings) -> dict[SplitName, int]:
    shares: dict[SplitName, float] = {"dev": settings.dev_share, "test": settings.test_share}
    return {
        name: max(1, round(samples * share)) if share and samples >= MIN_SAMPLES else 0
        for name, share in shares.items()
    }


def advance(earlier: Boundaries, settings: SplitSettings, table: Spans) -> Boundaries:
    """The boundaries for the articles of today."""
    if settings.dev_from and settings.test_from:
        return _fixed(earlier, _start_of(settings.dev_from), _start_of(settings.test_from))

    sizes = wanted_sizes(table.count_dated(), settings)
    spans = [span for span in table.all() if span.split is None]
    exact = [
        table.nth_newest(n) or BEFORE_ALL for n in (sizes["dev"] + sizes["test"], sizes["test"])
    ]
    for train_until, dev_until in ([_shard_edge(p, spans, table) for p in exact], exact):
        train_until = max(train_until, earlier.train_until)
        moved = Boundaries(train_until, max(dev_until, train_until, earlier.dev_until))
        # Shards are rewritten only if leaving them whole would empty train or dev.
        if BEFORE_ALL < moved.train_until < moved.dev_until:
            break
    return moved


def _shard_edge(position: Position, spans: Sequence[Span], table: Spans) -> Position:
    """The nearest position, not later than this one, that cuts no shard."""
    while cut := [span.first for span in spans if span.first <= position < span.last]:
        position = table.nth_newest(0, before=min(cut)) or BEFORE_ALL
    return position


def _fixed(earlier: Boundaries, train_until: Position, dev_until: Position) -> Boundaries:
    if train_until < earlier.train_until or dev_until < earlier.dev_until:
        raise UserError(
            "split.dev_from or split.test_from lies before a boundary that is already in use, so a "
            "model may have been trained on its test set. Set later dates, unset both (as in "
            "--set split.dev_from=), or start afresh with `newsreel pack --resplit`."
        )
    return Boundaries(train_until, dev_until)


def _start_of(day: date) -> Position:
    return Position(int(datetime.combine(day, time(), UTC).timestamp()), "")
