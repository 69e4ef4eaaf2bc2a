"""The articles that a model trains on or is scored on, by key."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from operator import attrgetter
from typing import Any, Protocol

from numpy.typing import NDArray

from pipeline.errors import UserError
from pipeline.training.settings import TrainSettings
from shards import SPLITS, Dataset, Entry, SplitName
from shards.holds import hold_snapshot

log = logging.getLogger(__name__)

# The parts that some samples may lack, and what to do if all do.
_HOW_TO_MAKE = {
    "body": "For a headline dataset use `--set train.preset=grammo`.",
    "abstract": "For a headline dataset use `--set train.preset=grammo`.",
    "transcript": "Make transcripts with `newsreel features --set extract.transcript=true`, "
    "or read the body with `--set train.source=body`.",
    "cover": "To do without covers, use `--set 'train.frame=[]'`.",
}


@dataclass(frozen=True, slots=True)
class Article:
    key: str
    source: str
    target: str
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)


class Corpus(Protocol):
    @property
    def lengths(self) -> Mapping[str, int]:
        """The characters of each article's source, by key."""

    def read(self, key: str) -> Article: ...


class ShardCorpus:
    def __init__(self, dataset: Dataset, entries: Sequence[Entry], settings: TrainSettings) -> None:
        # A run's record protects its snapshot too, but it is written later, and only in its DATA.
        hold_snapshot(dataset)
        self._dataset = dataset
        self._settings = settings
        self._entries = {entry.key: entry for entry in entries}
        length = attrgetter(f"{settings.source}_chars")
        self.lengths = {entry.key: length(entry) or 0 for entry in entries}

    def read(self, key: str) -> Article:
        sample = self._dataset.read(self._entries[key])
        source = getattr(sample.metadata, self._settings.source) or ""
        return Article(key, source, getattr(sample.metadata, self._settings.target), sample.arrays)


class MemoryCorpus:
    def __init__(self, articles: Iterable[Article]) -> None:
        self._articles = {article.key: article for article in articles}
        self.lengths = {key: len(article.source) for key, article in self._articles.items()}

    def read(self, key: str) -> Article:
        return self._articles[key]


def open_split(dataset: Dataset, split: SplitName, settings: TrainSettings) -> ShardCorpus:
    return ShardCorpus(dataset, usable_entries(dataset, split, [settings]), settings)


def usable_entries(
    dataset: Dataset, split: SplitName, readers: Sequence[TrainSettings]
) -> list[Entry]:
    """The samples of a split that have every part that these settings need."""
    if not (entries := dataset.entries(split)):
        raise UserError(
            f"The {split} split of snapshot {dataset.manifest.snapshot} is empty. Add articles "
            "(three fill every split) or change the split.* settings, then run `newsreel features`."
        )
    return _complete(dataset, entries, f"the {split} split", readers)


def _complete(
    dataset: Dataset, entries: list[Entry], name: str, readers: Sequence[TrainSettings]
) -> list[Entry]:
    for part, advice in _HOW_TO_MAKE.items():
        if not any(part in settings.needed_parts for settings in readers):
            continue
        if not (kept := [entry for entry in entries if _has(part, entry, dataset)]):
            raise UserError(f"The samples of {name} have no {part}. {advice}")
        if lacking := len(entries) - len(kept):
            log.warning(
                "Left out %d of %d samples of %s, with no %s.", lacking, len(entries), name, part
            )
        entries = kept
    return entries


def _has(part: str, entry: Entry, dataset: Dataset) -> bool:
    match part:
        case "transcript":  # An empty one is there: nobody speaks.
            return entry.transcript_chars is not None
        case "cover":  # Training makes its own labels, so it needs only the cover's features.
            return entry.best_frame is not None or any(
                name.startswith("cover.") for name in dataset.read(entry).arrays
            )
        case _:
            return getattr(entry, f"{part}_chars") > 0


def outside_span(texts: Iterable[tuple[date, Article]], dataset: Dataset) -> MemoryCorpus:
    """The texts that cannot be in the dataset, going by their dates (MLASK, section 6.3)."""
    days = [entry.published[:10] for split in SPLITS for entry in dataset.entries(split)]
    first, last = min(days), max(days)
    dated = list(texts)
    kept = [article for day, article in dated if not first <= day.isoformat() <= last]
    if not kept:
        raise UserError(
            f"No text of train.text_table lies outside the dataset's span, {first} to {last}. "
            "Pre-training needs older or newer texts, with all three columns."
        )
    log.info(
        "Left out %d of %d texts dated %s to %s.", len(dated) - len(kept), len(dated), first, last
    )
    return MemoryCorpus(kept)


def without_held_out(other: Dataset, dataset: Dataset, settings: TrainSettings) -> ShardCorpus:
    """All of another dataset, less what duplicates this one's dev or test."""
    held_out = {
        mark for entry in dataset.entries("dev") + dataset.entries("test") for mark in _marks(entry)
    }
    entries = [entry for split in SPLITS for entry in other.entries(split)]
    kept = [entry for entry in entries if held_out.isdisjoint(_marks(entry))]
    if not kept:
        raise UserError("train.video_dataset holds nothing but this dataset's dev and test.")
    log.info("Left out %d of %d videos as duplicates.", len(entries) - len(kept), len(entries))
    return ShardCorpus(other, _complete(other, kept, "train.video_dataset", [settings]), settings)


def _marks(entry: Entry) -> set[str]:
    title = "".join(filter(str.isalnum, entry.title.casefold()))
    return {mark for mark in (entry.key, entry.url, title) if mark}
