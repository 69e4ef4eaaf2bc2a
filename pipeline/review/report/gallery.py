"""Samples to look at: cover, frames and the similarity curve of the MLASK paper's Figure 2."""

import math
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from itertools import islice
from random import Random

from pipeline.errors import ArticleError
from pipeline.ledger import Article
from pipeline.media.decode import read_frame
from pipeline.media.resample import StoredVideo
from pipeline.review.archive import Archive, Exhibit
from pipeline.review.outputs import Output, System
from pipeline.review.pictures import cover_jpeg, skim, to_jpeg
from pipeline.review.report.statistics import Entries
from shards import Dataset, DatasetError, Entry, SplitName

MATCH_FROM = 0.6  # docs/report.md has the similarities of matching and of foreign covers.
UNMATCHED_CARDS = 2
UNMATCHED_LISTED = 50
STRIP_FRAMES = 6
PICTURE_WIDTH_PX = 480
STRIP_HEIGHT_PX = 126

type Placed = tuple[SplitName, Entry]


@dataclass(frozen=True, slots=True)
class Frames:
    """JPEGs from a video, or why there are none."""

    strip: list[bytes] = field(default_factory=list)
    best_in_strip: int | None = None
    best: bytes | None = None
    chosen: bytes | None = None  # By the model.
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class Card:
    split: SplitName
    entry: Entry
    article: Article
    cover: bytes | None
    frames: Frames
    similarities: list[float]  # Of each frame row to the cover.
    damage: str | None  # Of its shard.
    output: Output | None

    @property
    def is_unmatched(self) -> bool:
        return _is_unmatched(self.entry)


@dataclass(frozen=True, slots=True)
class Gallery:
    cards: list[Future[Card]]
    labelled: int  # Samples whose cover was compared with their frames.
    unmatched: int
    worst_cards: list[Future[Card]]
    worst: list[Entry]
    is_untrained: bool  # A frame extractor behind the similarities is.
    match_from: float = MATCH_FROM


def gallery(
    dataset: Dataset,
    entries: Entries,
    archive: Archive,
    system: System | None,
    size: int,
    decoders: Executor,
) -> Gallery:
    """A seeded draw of `size` samples, and the covers that are least like their videos."""
    outputs = system.outputs if system else {}
    placed = [(split, entry) for split, each in entries.items() for entry in each]
    Random(0).shuffle(placed)
    unmatched = [(split, entry) for split, entry in placed if _is_unmatched(entry)]
    unmatched.sort(key=lambda each: each[1].best_label or 0)

    def still_there(candidates: Iterable[Placed], most: int) -> list[tuple[Placed, Exhibit]]:
        found = (
            (each, exhibit) for each in candidates if (exhibit := archive.exhibit(each[1].key))
        )
        return list(islice(found, most))

    def card(found: tuple[Placed, Exhibit]) -> Future[Card]:
        (split, entry), exhibit = found
        return decoders.submit(_card, dataset, split, entry, exhibit, outputs.get(entry.key))

    worst = still_there(unmatched, UNMATCHED_LISTED)
    flagged = worst[: min(size, UNMATCHED_CARDS)]
    shown = {entry.key for (_, entry), _ in flagged}
    others = [(split, entry) for split, entry in placed if entry.key not in shown]
    # At most three in four have a model's output, so that train is shown as well.
    drawn = still_there((each for each in others if each[1].key in outputs), size - size // 4)
    shown |= {entry.key for (_, entry), _ in drawn}
    drawn += still_there((each for each in others if each[1].key not in shown), size - len(drawn))
    return Gallery(
        cards=list(map(card, drawn)),
        labelled=sum(entry.best_label is not None for _, entry in placed),
        unmatched=len(unmatched),
        worst_cards=list(map(card, flagged)),
        worst=[entry for (_, entry), _ in worst],
        is_untrained=any(name.startswith("frame.") for name in dataset.manifest.untrained_features),
    )


def _is_unmatched(entry: Entry) -> bool:
    return entry.best_label is not None and entry.best_label < MATCH_FROM


def _card(
    dataset: Dataset, split: SplitName, entry: Entry, exhibit: Exhibit, output: Output | None
) -> Card:
    try:
        similarities, damage = list(map(float, dataset.read(entry).arrays.get("labels", ()))), None
    except DatasetError as error:
        similarities, damage = [], str(error)
    cover = cover_jpeg(exhibit.cover, PICTURE_WIDTH_PX) if exhibit.cover else None
    frames = _frames(exhibit.video, entry.best_frame, output.frame if output else None)
    return Card(split, entry, exhibit.article, cover, frames, similarities, damage, output)


def _frames(video: StoredVideo | None, best: int | None, chosen: int | None) -> Frames:
    if video is None:
        return Frames(problem="The video is no longer on disk.")
    try:
        strip = [
            to_jpeg(frame, PICTURE_WIDTH_PX) for frame in skim(video, STRIP_FRAMES, STRIP_HEIGHT_PX)
        ]
        # A video that was replaced since `pack` or `evaluate` may be too short for their frames.
        exact: dict[int | None, bytes] = {
            second: to_jpeg(read_frame(video, second), PICTURE_WIDTH_PX)
            for second in {best, chosen}
            if second is not None and second < video.duration_s
        }
    except ArticleError, ValueError:
        return Frames(problem="The video no longer decodes.")
    if not strip or best is None or best not in exact:
        return Frames(strip, chosen=exact.get(chosen))
    place = int((best + 0.5) / math.ceil(video.duration_s) * len(strip))
    strip[place] = exact[best]
    return Frames(strip, place, exact[best], exact.get(chosen))
