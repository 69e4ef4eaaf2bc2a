"""Counts in bins, by split. The template draws them as stacked columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from shards import SplitName

HISTOGRAM_BINS = 24
TIMELINE_BINS = 100
_PERIODS = {"day": "D", "month": "M", "year": "Y"}


@dataclass(frozen=True, slots=True)
class Column:
    label: str
    counts: dict[SplitName, int]

    @property
    def total(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    columns: list[Column]
    ends: tuple[str, str]  # The labels of the axis.

    @property
    def peak(self) -> int:
        return max(column.total for column in self.columns)


def histogram(title: str, values: Mapping[SplitName, Sequence[float]]) -> Chart:
    """Bins of a round width from zero. The last also takes the top 1%, however far it reaches."""
    everything = np.concatenate(list(values.values()))
    top = np.quantile(everything, 0.99, method="higher")
    widths = (step * 10**power for power in count() for step in (1, 2, 5))
    width = next(width for width in widths if top < width * HISTOGRAM_BINS)
    last = int(top // width)
    labels = [f"{n * width:,} to under {(n + 1) * width:,}" for n in range(last + 1)]
    end = f"{(last + 1) * width:,}"
    if everything.max() >= (last + 1) * width:
        labels[-1], end = f"{last * width:,} or more", f"{end}+"
    bins = {split: np.minimum(np.array(each) // width, last) for split, each in values.items()}
    return Chart(title, _columns(labels, bins), ("0", end))


def timeline(published: Mapping[SplitName, Sequence[str]]) -> Chart:
    """By the shortest period that fits the page, from ISO 8601 dates."""
    days = {
        split: np.array([date[:10] for date in dates], "datetime64[D]")
        for split, dates in published.items()
    }
    everything = np.concatenate(list(days.values()))
    for period, unit in _PERIODS.items():  # noqa: B007 (the last period is the one used)
        dtype = np.dtype(f"datetime64[{unit}]")
        step = np.int64(1).astype(f"timedelta64[{unit}]")
        first, last = everything.min().astype(dtype), everything.max().astype(dtype)
        periods = np.arange(first, last + step, step)
        if len(periods) <= TIMELINE_BINS:
            break
    labels = list(map(str, periods))
    bins = {split: each.astype(dtype) - periods[0] for split, each in days.items()}
    return Chart(f"Articles per {period}", _columns(labels, bins), (labels[0], labels[-1]))


def _columns(labels: list[str], bins: Mapping[SplitName, NDArray[np.generic]]) -> list[Column]:
    counts = {
        split: np.bincount(each.astype(int), minlength=len(labels)) for split, each in bins.items()
    }
    return [
        Column(label, {split: int(each[number]) for split, each in counts.items()})
        for number, label in enumerate(labels)
    ]
