"""Brings a restored ledger up to date with the snapshots, which may be newer than its backup."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

from crawlers.moments import unix_time
from pipeline import rules
from pipeline.ledger import USABLE, Article, Event, Ledger
from pipeline.ledger.spans import Position
from pipeline.ledger.transitions import PRESUMED_OPT_OUT
from pipeline.project import SETTINGS, Project
from pipeline.stages.pack.splits import BEFORE_ALL, Boundaries
from pipeline.stages.retention import PINS, get_pins
from shards import SPLITS, DatasetError, Manifest, Shard, SplitName
from shards.index import Entry
from shards.reader import Folder
from shards.recovery import rebuild_index_part
from shards.snapshots import list_snapshots
from shards.writer import readable_manifest

log = logging.getLogger(__name__)

MISSING_FROM_BACKUP = "missing_from_backup"


class Member(NamedTuple):
    """A sample of a shard, and the article in the ledger."""

    position: Position
    own_split: SplitName | None
    is_dated: bool  # Its date is known to decide its split. An import may have had its own.


class Reconciliation(NamedTuple):
    missing: list[Article]  # In a snapshot, but not in the backup.
    unpublished: list[Article]  # Packed in the backup, but not in the current snapshot.
    pinned_count: int
    presumed_opt_out_count: int


def reconcile_with_snapshots(project: Project) -> Reconciliation:
    ledger, dataset = project.ledger, Folder(project.dataset_dir)
    snapshots = list_snapshots(project.dataset_dir)
    current = readable_manifest(project.dataset_dir)
    manifests = [*snapshots, current] if current and current not in snapshots else snapshots
    missing: dict[str, Article] = {}

    @cache
    def read_members(shard: Shard) -> list[Member]:
        members = []
        for entry in _read_entries(project.dataset_dir, shard):
            position = Position(unix_time(entry.published) or 0, entry.key)
            if (article := ledger.articles.get(entry.key)) is None:
                article = missing[entry.key] = _create_placeholder(dataset, entry)
                ledger.articles.add(article)
            elif not article.ever_packed:  # Its date may have been corrected before it was packed.
                dates = {"published": entry.published, "published_s": position.published_s}
                ledger.articles.update(entry.key, ever_packed=True, **dates)
            is_dated = article.origin == "crawl" or not (article.split or entry.key in missing)
            members.append(Member(position, article.split, is_dated))
        return members

    def read_splits(manifest: Manifest) -> dict[SplitName, list[Member]]:
        """Without the future dates of old snapshots, which must not move a boundary."""
        latest_s = rules.get_latest_date_s()
        return {
            name: [
                member
                for shard in manifest.splits[name].shards
                for member in read_members(shard)
                if member.position.published_s <= latest_s
            ]
            for name in SPLITS
        }

    with ledger.transaction():
        for manifest in reversed(manifests):  # A placeholder gets the newest text.
            for shard in manifest.shards:
                read_members(shard)
        history = ((manifest.split_generation, read_splits(manifest)) for manifest in manifests)
        _restore_splits(ledger, history)
        # The backup does not know which of them were pinned after it.
        pins = {*get_pins(project), *(manifest.snapshot for manifest in snapshots)}
        ledger.remember(PINS, sorted(pins))
    newest = current or (snapshots[-1] if snapshots else None)
    newest_shards = newest.shards if newest else []
    published = {member.position.key for shard in newest_shards for member in read_members(shard)}
    unpublished = [
        article
        for article in ledger.articles.in_state(*USABLE)
        if article.ever_packed and article.key not in published
    ]
    # Neither a lost dataset nor an unreadable shard is evidence of an opt-out.
    shard_paths = {shard.path for shard in newest_shards}
    presumed = [
        article
        for article in (unpublished if newest else ())
        if article.origin == "crawl" and article.shard not in shard_paths
    ]
    _presume_opt_outs(ledger, presumed)
    return Reconciliation(list(missing.values()), unpublished, len(snapshots), len(presumed))


def _presume_opt_outs(ledger: Ledger, articles: list[Article]) -> None:
    detail = "presumed, since it left the dataset after the restored backup"
    with ledger.transaction():
        for article in articles:
            ledger.articles.apply(Event.OPT_OUT, article.key, PRESUMED_OPT_OUT, detail)
            ledger.presumed_opt_outs.add(article)


def _read_entries(root: Path, shard: Shard) -> list[Entry]:
    try:
        return Folder(root).index_of(shard)
    except DatasetError as error:
        if rebuild_index_part(root, shard.path):
            return Folder(root).index_part(shard.index_path)
        log.warning("warning: The samples of %s could not be checked: %s", shard.path, error)
        return []


def _create_placeholder(dataset: Folder, entry: Entry) -> Article:
    """It keeps the article's date, and lets `remove` and an opt-out find it in the snapshots."""
    abstract = body = None
    with suppress(DatasetError):
        metadata = dataset.read(entry).metadata
        abstract, body = metadata.abstract, metadata.body
    return Article(
        key=entry.key,
        state="failed",
        reason=MISSING_FROM_BACKUP,
        detail="it is newer than the restored backup",
        origin="crawl" if entry.site else "import",
        source_id=entry.source_id,
        url=entry.url,
        site=entry.site,
        site_language=entry.language,
        published=entry.published,
        title=entry.title,
        abstract=abstract,
        body=body,
        ever_packed=True,
    )


def _restore_splits(
    ledger: Ledger, history: Iterator[tuple[int, dict[SplitName, list[Member]]]]
) -> None:
    """`history` gives each snapshot's split generation and members, oldest first."""
    boundaries, generation = Boundaries.recall(ledger), ledger.recall("split_generation") or 0
    trained: dict[str, Member] = {}
    for snapshot_generation, splits in history:
        if snapshot_generation < generation:
            continue  # The ledger has seen the splits start afresh since.
        held_out = [*splits["dev"], *splits["test"]]
        if snapshot_generation > generation:
            generation = snapshot_generation
            if any(m.is_dated and m.position <= boundaries.train_until for m in held_out):
                boundaries, trained = Boundaries(), {}  # `pack --resplit`.
            for member in held_out:
                trained.pop(member.position.key, None)
        train_until = max(boundaries.train_until, _find_last_position(splits["train"], held_out))
        dev_until = _find_last_position(splits["dev"], splits["test"])
        boundaries = Boundaries(train_until, max(boundaries.dev_until, train_until, dev_until))
        trained |= {member.position.key: member for member in splits["train"]}
    for key, member in trained.items():  # An import has moved it to train since the backup.
        if (member.own_split or boundaries.split_of(member.position)) != "train":
            if shard := ledger.articles.require(key).shard:
                ledger.spans.dissolve(shard)
            ledger.articles.update(key, split="train")
    boundaries.remember(ledger)
    ledger.remember("split_generation", generation)
    _advance_split_dates(ledger, boundaries)


def _find_last_position(members: list[Member], later_members: list[Member]) -> Position:
    """Of the members whose date can have put them before `later_members`."""
    limit = min((member.position for member in later_members if member.is_dated), default=None)
    positions = (member.position for member in members if member.own_split is None)
    return max((each for each in positions if not limit or each < limit), default=BEFORE_ALL)


def _advance_split_dates(ledger: Ledger, boundaries: Boundaries) -> None:
    """`pack` refuses remembered dates that lie before the boundaries."""
    settings = ledger.recall(SETTINGS) or {}
    for name, boundary in zip(("dev_from", "test_from"), boundaries, strict=True):
        if (text := settings.get("split", {}).get(name)) is None or boundary == BEFORE_ALL:
            continue
        first_day = datetime.fromtimestamp(boundary.published_s, UTC).date()
        first_day += timedelta(days=1 if boundary.key else 0)  # A fixed boundary has no key.
        if date.fromisoformat(text) < first_day:
            log.warning("warning: split.%s is now %s, to match the snapshots.", name, first_day)
            settings["split"][name] = first_day.isoformat()
            ledger.remember(SETTINGS, settings)
