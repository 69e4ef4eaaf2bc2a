"""Takes articles and their copies out for good: from every snapshot, the files and the ledger."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from crawlers.addresses import page_address
from pipeline.duplicates.fingerprints import Match
from pipeline.errors import UserError
from pipeline.ledger import Article, Event, Ledger
from pipeline.progress import progress
from pipeline.project import Project
from pipeline.stages import contents
from pipeline.stages.deletion import run_deletion
from pipeline.stages.erased_content import create_fingerprints, has_content, load_fingerprints
from pipeline.stages.recipes import Recipes
from pipeline.stages.removal_log import Removal, append_to_log, get_log_size, read_log
from pipeline.stages.removed_copies import bar_copy, hash_crawled_url
from pipeline.store import Store

log = logging.getLogger(__name__)

MAX_LISTED_KEPT = 20
_APPLIED_LOG_BYTES = "removal_log_bytes"
# What a record keeps of an article's row.
_IDENTITY_FIELDS = {
    *("key", "origin", "source_id", "url", "site", "published", "raw_video", "raw_stamp")
}

type _Matches = dict[str, Match]  # By the key of the article that matches.


@dataclass(slots=True)
class RemovalSummary:
    """`copies` and `kept` give each key's URL or source id."""

    keys: set[str] = field(default_factory=set)
    copies: dict[str, str] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)  # These share content, but are no copies.

    def __str__(self) -> str:
        lines = [f"Articles removed: {len(self.keys):,}"]
        if self.copies:
            lines.append(f"Copies erased: {len(self.copies):,}")
            lines += [f"  {key}  {name}" for key, name in self.copies.items()]
        if self.kept:
            lines.append(
                f"Articles kept: {len(self.kept):,}. They share only a stock video or text, or are "
                "of the MLASK release. Name them to remove them too."
            )
            lines += [f"  {key}  {name}" for key, name in self.kept.items()][:MAX_LISTED_KEPT]
            if len(self.kept) > MAX_LISTED_KEPT:
                lines.append(f"  and {len(self.kept) - MAX_LISTED_KEPT:,} more")
        return "\n".join(lines)


def remove(project: Project, names: Sequence[str]) -> RemovalSummary:
    """Remove the articles with these keys, URLs or imported ids, and erase their copies."""
    ledger = project.ledger
    keys = _resolve_names(ledger, names)
    replay_removals(project)
    removals = [
        removal
        for key in sorted(keys)
        if not ledger.removals.list_records(key)
        for removal in _create_removals(project, ledger.articles.require(key))
    ]
    summary = _commit_removals(project, removals)
    run_deletion(project)
    return replace(summary, keys=keys)


def replay_removals(project: Project) -> int:
    """Apply the logged removals that the ledger lacks, and return the number of their articles.

    It also logs those that only the ledger has. It reads no log that is already applied.
    """
    ledger = project.ledger
    if ledger.recall(_APPLIED_LOG_BYTES) == get_log_size(project.root):
        return 0
    applied_names = ledger.removals.list_names()
    logged = {removal.name: removal for removal in read_log(project.root)}
    unapplied = [removal for name, removal in logged.items() if name not in applied_names]
    unlogged = [
        Removal.model_validate_json(ledger.removals.get_record(name))
        for name in sorted(applied_names - logged.keys())
    ]
    summary = _commit_removals(project, unlogged, logged=unapplied)
    for name in summary.copies.values():
        log.warning("Erasing %s, a copy of a removed article.", name)
    if summary.keys:
        run_deletion(project)
    return len({removal.key for removal in unapplied})


def _resolve_names(ledger: Ledger, names: Sequence[str]) -> set[str]:
    urls = {name: page_address(name) or name for name in names}
    found = ledger.erasure.find([*urls, *urls.values()])
    keys: set[str] = set()
    for name, url in urls.items():
        if matching_keys := found.get(name, set()) | found.get(url, set()):
            keys |= matching_keys
            continue
        imported_keys = ledger.removals.find_imported_keys(name)
        if not imported_keys:
            raise UserError(
                f"No article has the key, address or id {name!r}, so nothing was removed. "
                "`newsreel status --items` lists them."
            )
        if len(imported_keys) > 1:
            raise UserError(
                f"{len(imported_keys)} articles have the id {name!r}, so nothing was removed. "
                f"Name one by its key: {', '.join(imported_keys)}."
            )
        keys.update(imported_keys)
    return keys


def _create_removals(project: Project, article: Article) -> Iterator[Removal]:
    """A record for the article, and one for each of its earlier or erased revisions."""
    erased = load_fingerprints(project.ledger, article.key)
    fingerprints = [*create_fingerprints(project, article), *erased]
    identity = {name: getattr(article, name) for name in _IDENTITY_FIELDS}
    if article.origin == "crawl":
        identity["raw_video"] = None
    for index, fingerprint in enumerate(fingerprints):
        yield Removal(name=f"{article.key}/{index}", fingerprint=fingerprint, **identity)


def _commit_removals(
    project: Project, unlogged: Sequence[Removal], logged: Sequence[Removal] = ()
) -> RemovalSummary:
    """Append `unlogged` to the log, then apply both to the ledger and begin the erasures."""
    ledger = project.ledger
    matches = _find_matches(project, [*unlogged, *logged])
    marked = [_mark_stock(removal, matches[removal.name]) for removal in unlogged]
    append_to_log(project.root, marked)
    removals = [*marked, *logged]
    summary = RemovalSummary(keys={removal.key for removal in removals})
    with ledger.transaction():
        for removal in removals:
            _apply_removal(ledger, removal)
        for removal in removals:
            _bar_copies(ledger, removal, matches[removal.name], summary)
        ledger.erasure.begin([*summary.keys, *summary.copies])
        ledger.remember(_APPLIED_LOG_BYTES, get_log_size(project.root))
    return summary


def _find_matches(project: Project, removals: Sequence[Removal]) -> dict[str, _Matches]:
    """By the name of each removal, the stored articles that have its text or its video."""
    ledger = project.ledger
    matches: dict[str, _Matches] = {removal.name: {} for removal in removals}
    by_hash = defaultdict(list)
    for removal in removals:
        for value in removal.fingerprint.hashes:
            by_hash[value].append(removal)
    if not by_hash:
        return matches
    store, recipes = Store(project.root), Recipes.recall(ledger)
    keys = ledger.twins.list_possible_matches(by_hash)
    with progress("Finding copies", "articles", len(keys)) as advance:
        for article in map(ledger.articles.require, keys):
            advance(1)
            if article.phase in ("removed", "barred") and not has_content(article):
                continue
            video_digest = contents.find_video_digest(project.root, article, by_hash.__contains__)
            content = contents.read_extracted_content(article, video_digest, store, recipes)
            hits = {each.name: each for value in content.hashes for each in by_hash.get(value, ())}
            for name, removal in hits.items():
                if removal.key != article.key and (match := removal.fingerprint.compare(content)):
                    matches[name][article.key] = match
    return matches


def _mark_stock(removal: Removal, matches: _Matches) -> Removal:
    fingerprint = removal.fingerprint.mark_stock(list(matches.values()))
    return removal.model_copy(update={"fingerprint": fingerprint})


def _apply_removal(ledger: Ledger, removal: Removal) -> None:
    # A restored ledger may predate the article.
    ledger.articles.add(Article(state="found", **removal.model_dump(include=_IDENTITY_FIELDS)))
    ledger.articles.apply(Event.REMOVE, removal.key)
    hashes = {*removal.fingerprint.hashes, *hash_crawled_url(removal)}
    ledger.removals.add(removal.name, removal.key, removal.model_dump_json(), hashes)


def _bar_copies(
    ledger: Ledger, removal: Removal, matches: _Matches, summary: RemovalSummary
) -> None:
    for key, match in matches.items():
        article = ledger.articles.require(key)
        if article.state == "removed" or key in summary.copies:
            continue
        name = article.url or article.source_id
        if article.origin != "release" and removal.fingerprint.is_copy(match):
            bar_copy(ledger, key, removal.key)
            summary.copies[key] = name
            summary.kept.pop(key, None)
        else:
            summary.kept[key] = name
