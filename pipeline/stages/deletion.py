"""The only module that deletes an article's text or files. Every writing command runs it.

It deletes:
- the articles in the ledger's `erasures`: those that `remove` named, their copies, and those whose
  opt-out a crawl has confirmed after the grace period;
- files that no article has used for the grace period;
- downloads that `refresh.drop_raw_video` gives up.

Every step can be repeated, so a run also completes what a killed one began.
"""

import shutil
import time
from contextlib import suppress

from extractors.checkpoints import sha256_of
from pipeline.errors import ArticleError
from pipeline.ledger import Article
from pipeline.ledger.backups import erase_from_backups
from pipeline.ledger.erasure import RAW_COLUMNS
from pipeline.project import Project
from pipeline.stages.announce import announce
from pipeline.stages.erased_content import save_fingerprints
from pipeline.stages.upload import erase_uploaded
from pipeline.store import Store
from shards.atomic import sweep_drafts
from shards.snapshots import replace_shards, rewrite_without
from shards.writer import readable_manifest


def run_deletion(project: Project) -> int:
    """Delete whatever is due, and return the number of articles that were erased."""
    ledger = project.ledger
    if keys := ledger.erasure.pending():
        articles = list(filter(None, map(ledger.articles.get, keys)))
        _erase_from_shards(project, keys)
        Store(project.root).sweep()
        project.report_file.unlink(missing_ok=True)  # Its gallery may show them.
        with ledger.transaction():
            for article in articles:
                save_fingerprints(project, article)
        erase_from_backups(project.backup_dir, articles, ledger.erased_fingerprints)
        with ledger.transaction():
            for article in articles:
                _erase_from_ledger(project, article)
    _delete_expired_files(project)
    if keys and (manifest := readable_manifest(project.dataset_dir)):
        announce(project, manifest)
    return len(keys)


def drop_raw_videos(project: Project) -> None:
    """Delete the downloads of packed articles. Their resampled videos take their place."""
    with project.ledger.transaction():
        project.ledger.erasure.release_spare_raw()
    _delete_expired_files(project)


def _erase_from_shards(project: Project, keys: set[str]) -> None:
    sweep_drafts(project.dataset_dir)
    successors = rewrite_without(project.dataset_dir, keys)
    with project.ledger.transaction():
        for path, successor in successors.items():
            project.ledger.spans.succeed(path, successor)
    replace_shards(project.dataset_dir, successors)


def _erase_from_ledger(project: Project, article: Article) -> None:
    ledger = project.ledger
    # If it failed half-way, the ledger has yet to hear of the files that were made from it.
    if article.video_digest is None and article.raw_video:
        ledger.articles.update(article.key, video_digest=_find_digest(project, article.raw_video))
    if article.cover_digest is None and article.raw_cover:
        with suppress(ArticleError):
            digest = Store(project.root).add_cover(project.locate(article.raw_cover))
            ledger.articles.update(article.key, cover_digest=digest)
    shutil.rmtree(project.incoming_dir / article.key, ignore_errors=True)
    ledger.erasure.finish(article)


def _find_digest(project: Project, stored: str) -> str | None:
    path = project.locate(stored)
    if project.is_own_media(stored):  # Named for it, and maybe on S3 by now.
        return path.stem
    return sha256_of(path) if path.is_file() else None


def _delete_expired_files(project: Project) -> None:
    erasure, store = project.ledger.erasure, Store(project.root)
    expired = erasure.list_expired_files(time.time() - project.config.refresh.grace_s)
    if not expired:
        return
    raw = [name for column, name in expired if column in RAW_COLUMNS]
    digests = [name for column, name in expired if column not in RAW_COLUMNS]
    erase_uploaded(project, [*raw, *(project.stored(store.video_path(each)) for each in digests)])
    for digest in digests:
        store.erase(digest)
    for path in map(project.locate, raw):
        if path.is_relative_to(project.raw_dir):
            path.unlink(missing_ok=True)
    with project.ledger.transaction():
        erasure.forget_files(expired)
