"""Recognises the content of removed articles in what a crawl, an import or an extraction brings."""

import logging
from pathlib import Path

from pipeline.duplicates.fingerprints import Content
from pipeline.duplicates.hashing import lookup_hash
from pipeline.ledger import Article, Event, Ledger
from pipeline.ledger.transitions import COPY_OF_REMOVED
from pipeline.project import Project
from pipeline.stages import contents
from pipeline.stages.recipes import Recipes
from pipeline.stages.removal_log import Removal
from pipeline.store import Store

log = logging.getLogger(__name__)


def hash_crawled_url(article: Article | Removal) -> set[int]:
    """Empty for an import, whose rows may all name one URL."""
    is_crawled = article.origin == "crawl"
    return {lookup_hash("url", article.url.encode())} if is_crawled and article.url else set()


def find_removed_original(
    project: Project, article: Article, video_digest: str | None = None
) -> str | None:
    """The key of a removed article with this article's text, or with this video file."""
    if project.ledger.removals.is_empty():
        return None
    return _find_original(project.ledger, article, contents.create_content(article, video_digest))


def find_original_of_row(ledger: Ledger, root: Path, article: Article) -> str | None:
    """As `find_removed_original`, for an imported article, whose video is already on disk."""
    if ledger.removals.is_empty():
        return None
    video_digest = contents.find_video_digest(
        root, article, lambda value: bool(ledger.removals.find_records([value]))
    )
    return _find_original(ledger, article, contents.create_content(article, video_digest))


def has_removed_words(ledger: Ledger, key: str, article: Article) -> bool:
    """Whether the removed article `key` had exactly this article's text, however short."""
    words_digest = contents.create_content(article, None).words_digest
    removals = map(Removal.model_validate_json, ledger.removals.list_records(key))
    return words_digest is not None and any(
        removal.fingerprint.words_digest == words_digest for removal in removals
    )


def bar_extracted_copies(project: Project) -> None:
    """Check the articles that await packing, whose footage and transcript are known only now."""
    ledger = project.ledger
    if ledger.removals.is_empty():
        return
    store, recipes = Store(project.root), Recipes.recall(ledger)
    for article in ledger.articles.in_state("extracted"):
        content = contents.read_extracted_content(article, article.video_digest, store, recipes)
        if original_key := _find_original(ledger, article, content):
            log.warning("Erasing %s, a copy of the removed %s.", article.source_id, original_key)
            with ledger.transaction():
                bar_copy(ledger, article.key, original_key)
                ledger.erasure.begin([article.key])
        elif content.footage is None:  # Its glimpses are damaged, so it has not been compared.
            ledger.articles.apply(Event.EXTRACT_AGAIN, article.key)


def bar_copy(ledger: Ledger, key: str, original_key: str) -> None:
    detail = f"{original_key} was removed"
    ledger.articles.apply(Event.BAR_COPY, key, COPY_OF_REMOVED, detail, original_key)


def _find_original(ledger: Ledger, article: Article, content: Content) -> str | None:
    if article.origin == "release":
        return None
    url_hashes = hash_crawled_url(article)
    for record in ledger.removals.find_records(content.hashes | url_hashes):
        removal = Removal.model_validate_json(record)
        match = removal.fingerprint.compare(content)
        if (match and removal.fingerprint.is_copy(match)) or url_hashes & hash_crawled_url(removal):
            return removal.key
    return None
