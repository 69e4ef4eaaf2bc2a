"""Tables 1 and 2 of the MLASK paper for this dataset, with the distributions behind them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean, pstdev
from typing import NamedTuple, Self

import numpy as np

from pipeline.review.archive import Archive
from pipeline.review.report.charts import Chart, histogram, timeline
from shards import Entry, SplitName

# Counting the words of all of a dataset of MLASK's size would take longer than all the rest.
COUNTED_ARTICLES = 4_000
TEXTS = ("title", "abstract", "body")

type Entries = Mapping[SplitName, Sequence[Entry]]


class Spread(NamedTuple):
    mean: float
    deviation: float
    first_quartile: float
    median: float
    third_quartile: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        quartiles = np.quantile(values, (0.25, 0.5, 0.75))
        return cls(fmean(values), pstdev(values), *quartiles)


class Corpus(NamedTuple):
    """A row of Table 2. Lengths are means."""

    name: str
    articles: int
    body_words: float | None
    abstract_words: float | None
    video_s: float
    languages: str


MLASK_LENGTHS = {
    "title": Spread(11.16, 2.78, 9, 11, 13),
    "abstract": Spread(33.40, 13.86, 22, 32, 43),
    "body": Spread(276.96, 191.74, 154, 231, 343),
}
PUBLISHED_CORPORA = (
    Corpus("MLASK", 41_243, 277, 33, 86, "cs"),
    Corpus("VMSMO", 184_920, 97, 11, 60, "zh"),
    Corpus("MM-AVS", 2_173, 685, 57, 109, "en"),
    Corpus("XMSMO-News", 4_891, 102, 12, 346, "en"),
)


@dataclass(frozen=True, slots=True)
class Statistics:
    counted: int  # Articles whose words were counted.
    lengths: dict[str, tuple[Spread, Spread]]  # By text: here, and in MLASK.
    whole: Corpus
    splits: list[Corpus]
    timeline: Chart
    histograms: list[Chart]
    others: tuple[Corpus, ...] = PUBLISHED_CORPORA


def statistics(
    entries: Entries, archive: Archive, count_words: Callable[[str], int]
) -> Statistics | None:
    """None for a dataset with no samples."""
    entries = {split: each for split, each in entries.items() if each}
    if not entries:
        return None
    drawn = _draw(entries)
    words: dict[str, dict[SplitName, list[int]]] = {}
    for split, key in drawn:
        article = archive.article(key)
        for name in TEXTS:
            if text := article and getattr(article, name):
                words.setdefault(name, {}).setdefault(split, []).append(count_words(text))

    def words_in(name: str, *splits: SplitName) -> list[int]:
        return [count for split in splits for count in words.get(name, {}).get(split, ())]

    def corpus(name: str, *splits: SplitName) -> Corpus:
        members = [entry for split in splits for entry in entries[split]]
        return _corpus(name, members, words_in("body", *splits), words_in("abstract", *splits))

    present = [name for name in TEXTS if name in words]
    durations = {split: [entry.duration_s for entry in each] for split, each in entries.items()}
    return Statistics(
        counted=len(drawn),
        lengths={
            name: (Spread.of(words_in(name, *entries)), MLASK_LENGTHS[name]) for name in present
        },
        whole=corpus("This dataset", *entries),
        splits=[corpus(split, split) for split in entries],
        timeline=timeline({s: [entry.published for entry in each] for s, each in entries.items()}),
        histograms=[
            *(histogram(f"{name.capitalize()}, words", words[name]) for name in present),
            histogram("Video, seconds", durations),
        ],
    )


def _draw(entries: Entries) -> list[tuple[SplitName, str]]:
    keys = [(split, entry.key) for split, each in entries.items() for entry in each]
    drawn = Random(0).sample(range(len(keys)), min(len(keys), COUNTED_ARTICLES))
    return [keys[number] for number in sorted(drawn)]


def _corpus(name: str, entries: list[Entry], bodies: list[int], abstracts: list[int]) -> Corpus:
    languages = Counter(entry.language for entry in entries if entry.language)
    names = [language for language, _ in languages.most_common()]
    return Corpus(
        name,
        len(entries),
        fmean(bodies) if bodies else None,
        fmean(abstracts) if abstracts else None,
        fmean(entry.duration_s for entry in entries),
        ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else ""),
    )
