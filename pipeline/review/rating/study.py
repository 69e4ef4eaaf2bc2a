"""The plan of a study, drawn once as in section 7.2 of the MLASK paper and then left alone."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from random import Random

from pydantic import BaseModel

from pipeline.errors import UserError
from pipeline.review.archive import Archive, Exhibit
from pipeline.review.outputs import System
from pipeline.review.rating.scales import Kind
from shards import Dataset, SplitName

ARTICLES = 300
BATCH_ARTICLES = 30
CONTROL_BATCH = 0
SHOWN = 3
# In brackets, which the name of a run's folder is unlikely to have.
REFERENCE, RANDOM = "(reference)", "(random frame)"


class Candidate(BaseModel, frozen=True):
    system: str
    frame: int | None = None


class Item(BaseModel, frozen=True):
    """An article to rate. It holds none of its content, which `newsreel remove` must erase."""

    key: str
    batch: int
    candidates: tuple[Candidate, ...]
    fingerprint: str


class Study(BaseModel, frozen=True):
    kind: Kind
    snapshot: str
    split: SplitName
    runs: tuple[str, ...]
    size: int  # As asked for; a small split gives fewer items.
    created: datetime
    items: tuple[Item, ...]

    @cached_property
    def batches(self) -> dict[int, list[int]]:
        """The numbers of the items in each."""
        batches: dict[int, list[int]] = {}
        for number, item in enumerate(self.items):
            batches.setdefault(item.batch, []).append(number)
        return batches

    def order(self, rater: int, item: int) -> list[int]:
        """Which candidate a rater sees in each place: shuffled, and the same on every visit."""
        numbers = range(len(self.items[item].candidates))
        return Random(f"{self.created.timestamp()} {rater} {item}").sample(numbers, len(numbers))


def draw_study(
    kind: Kind,
    dataset: Dataset,
    split: SplitName,
    archive: Archive,
    systems: Mapping[str, System],
    size: int = ARTICLES,
) -> Study:
    rng = Random(0)
    keys = [entry.key for entry in dataset.entries(split)]
    rng.shuffle(keys)
    found = (archive.exhibit(key) for key in keys if _all_answer(kind, systems, key))
    usable = (each for each in found if each and can_show(kind, each))
    items = []
    for number, exhibit in enumerate(islice(usable, size)):
        batch = number // BATCH_ARTICLES
        reference, *others = _candidates(kind, exhibit, systems, rng)
        kept = [reference] if batch == CONTROL_BATCH else []
        rest = others if kept else [reference, *others]
        shown = (*kept, *rng.sample(rest, min(len(rest), SHOWN - len(kept))))
        items.append(
            Item(
                key=exhibit.article.key,
                batch=batch,
                candidates=shown,
                fingerprint=fingerprint(kind, exhibit, shown, systems),
            )
        )
    if not items:
        needs = ["its video on disk", *(["a cover"] if kind == "covers" else [])]
        needs += [f"an output of {name}" for name in systems]
        raise UserError(
            f"None of the {len(keys):,} samples of the {split} split has {' and '.join(needs)}. "
            "Choose another with --split, or other runs with --run."
        )
    return Study(
        kind=kind,
        snapshot=dataset.manifest.snapshot,
        split=split,
        runs=tuple(systems),
        size=size,
        created=datetime.now(UTC),
        items=tuple(items),
    )


def can_show(kind: Kind, exhibit: Exhibit) -> bool:
    return bool(exhibit.video and (exhibit.cover or kind == "headlines"))


def offers(kind: Kind, system: System) -> bool:
    """Whether the system makes what a study of this kind rates."""
    return any(_answers(kind, system, key) for key in system.outputs)


def headline(candidate: Candidate, exhibit: Exhibit, systems: Mapping[str, System]) -> str | None:
    if candidate.system == REFERENCE:
        return exhibit.article.title
    system = systems.get(candidate.system)
    output = system.outputs.get(exhibit.article.key) if system else None
    return output.text if output else None


def fingerprint(
    kind: Kind, exhibit: Exhibit, candidates: Sequence[Candidate], systems: Mapping[str, System]
) -> str:
    """Changes with the things that are rated, so that all raters judge the same ones."""
    if kind == "covers":
        rated = [exhibit.article.cover_digest]
    else:
        rated = [headline(candidate, exhibit, systems) for candidate in candidates]
    parts = (part or "" for part in (exhibit.article.video_digest, *rated))
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def _answers(kind: Kind, system: System, key: str) -> bool:
    if (output := system.outputs.get(key)) is None:
        return False
    if kind == "covers":
        return output.frame is not None
    return system.writes_titles and output.text is not None


def _all_answer(kind: Kind, systems: Mapping[str, System], key: str) -> bool:
    return all(_answers(kind, system, key) for system in systems.values())


def _candidates(
    kind: Kind, exhibit: Exhibit, systems: Mapping[str, System], rng: Random
) -> list[Candidate]:
    """The reference comes first."""
    if kind == "headlines":
        return [Candidate(system=name) for name in (REFERENCE, *systems)]
    assert exhibit.video is not None
    key, rows = exhibit.article.key, range(math.ceil(exhibit.video.duration_s))
    random_rows = rng.sample(rows, 1 if systems else SHOWN - 1)
    return [
        Candidate(system=REFERENCE),
        *(Candidate(system=RANDOM, frame=row) for row in random_rows),
        *(Candidate(system=name, frame=each.outputs[key].frame) for name, each in systems.items()),
    ]
