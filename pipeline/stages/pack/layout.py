"""Decides which shards are rewritten, and which articles share a new one."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby

from pipeline.ledger.spans import Position, Span
from pipeline.stages.pack.splits import Boundaries

SMALL_SHARE = 0.25  # Of a full shard.
SMALL_SHARDS_TO_MERGE = 32
SHARDS_PER_HELD_OUT_SPLIT = 4  # At least, so that a boundary can move in steps of a quarter.


def to_dissolve(spans: Sequence[Span], boundaries: Boundaries, max_bytes: float) -> list[Span]:
    """Shards that a boundary cuts, and the small ones of train once there are many."""
    small = [
        span
        for span in spans
        if (span.split or boundaries.split_of(span.last)) == "train"
        and span.shard.bytes < SMALL_SHARE * max_bytes
    ]
    cut = [span for span in spans if boundaries.cuts(span)]
    return cut + small if len(small) >= SMALL_SHARDS_TO_MERGE else cut


def runs_by_date(
    positions: Sequence[Position], spans: Sequence[Span], boundaries: Boundaries, held_out: int
) -> Iterator[Sequence[Position]]:
    """Cut sorted positions so that no run crosses a boundary, or an edge that may become one."""
    edges = sorted(
        span.last for span in spans if span.split is None and span.last > boundaries.train_until
    )
    step = max(1, held_out // SHARDS_PER_HELD_OUT_SPLIT)
    for (split, _), group in groupby(
        positions, lambda p: (boundaries.split_of(p), bisect_left(edges, p))
    ):
        run = list(group)
        if split == "train":
            yield run
        else:
            yield from (run[start : start + step] for start in range(0, len(run), step))
