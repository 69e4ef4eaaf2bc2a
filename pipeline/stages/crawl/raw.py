"""Downloads an article's media, and files it under the SHA-256 of its content."""

import asyncio
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from crawlers.errors import DeniedError, FetchError, TransientError
from crawlers.media import MediaFetcher, Stream
from crawlers.media.downloads import read_version
from crawlers.media.sniffing import suffix_of
from crawlers.space import require_space
from pipeline.errors import ArticleError
from pipeline.ledger import Article
from pipeline.media.ffmpeg import stop_signal
from pipeline.media.hls import join_segments
from pipeline.project import Project
from pipeline.stages.crawl.batches import Batch
from shards.atomic import commit

type MediaKind = Literal["video", "cover"]

# The cover is small and likelier to fail, so the video is seldom downloaded in vain.
MEDIA_KINDS: tuple[MediaKind, ...] = ("cover", "video")
UNVERSIONED = ""  # Of a stream, whose playlist's ETag changes with the signatures in it.


@dataclass(frozen=True, slots=True)
class Download:
    """A complete file in the article's incoming directory."""

    path: Path
    digest: str
    version: str | None
    duration_s: float | None = None  # As a stream's playlist gives it.


class DownloadError(Exception):
    def __init__(self, kind: MediaKind, cause: FetchError) -> None:
        super().__init__(kind, cause)
        self.kind = kind
        self.cause = cause
        self.detail = f"cover: {cause.detail}" if kind == "cover" else cause.detail


async def download_media(
    project: Project, article: Article, media: MediaFetcher, kinds: Iterable[MediaKind]
) -> dict[MediaKind, Download]:
    """Raises DownloadError. The headline profile goes on without a cover that is gone."""
    directory = project.incoming_dir / article.key
    directory.mkdir(parents=True, exist_ok=True)
    downloads: dict[MediaKind, Download] = {}
    for kind in kinds:
        try:
            if kind == "video" and article.video_url:
                downloads[kind] = await _download_video(
                    project, article.video_url, media, directory
                )
            elif kind == "cover" and article.cover_url:
                path = await media.cover(article.cover_url, directory)
                downloads[kind] = Download(path, await _hash_file(path), read_version(path))
        except FetchError as error:
            is_optional = kind == "cover" and project.config.filter.profile == "headline"
            if is_optional and not article.raw_cover and not _is_worth_waiting_for(error):
                continue
            if not isinstance(
                error, TransientError
            ):  # A finished file would not be requested again.
                delete_incoming(project, article.key)
            raise DownloadError(kind, error) from error
    return downloads


def store_downloads(
    project: Project, article: Article, downloads: Mapping[MediaKind, Download], batch: Batch
) -> Article:
    """Move the files to `raw`, and return the article that names them. The caller saves it."""
    paths = {
        kind: get_raw_path(project, each.digest, suffix_of(each.path))
        for kind, each in downloads.items()
    }
    for kind, path in paths.items():
        project.ledger.erasure.track_file(f"raw_{kind}", project.stored(path), article.key)
    batch.commit()
    for kind, download in downloads.items():
        commit(download.path, paths[kind])
        fields: dict[str, Any] = {
            f"raw_{kind}": project.stored(paths[kind]),
            f"{kind}_version": download.version,
        }
        article = replace(article, duration_s=download.duration_s or article.duration_s, **fields)
    return article


def get_raw_path(project: Project, digest: str, suffix: str = "") -> Path:
    return project.raw_dir / digest[:2] / f"{digest}{suffix}"


def is_missing(project: Project, stored: str | None) -> bool:
    source = project.source(stored) if stored else None
    return not (source and (source.address or source.path.exists()))


def delete_incoming(project: Project, key: str) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(project.incoming_dir / key)


def sweep_incoming(project: Project) -> None:
    """Delete the unfinished downloads that no later visit will resume."""
    for directory in project.incoming_dir.glob("*/"):
        if not project.ledger.pages.is_pending(directory.name):
            delete_incoming(project, directory.name)


async def run_cancellable[T](function: Callable[..., T], *args: Any) -> T:
    """Run `function` in a thread. Cancelling the crawl ends the ffmpeg that it has started."""
    stop_signal.set(stop := threading.Event())
    try:
        return await asyncio.to_thread(function, *args)
    finally:
        stop.set()


def _is_worth_waiting_for(error: FetchError) -> bool:
    return isinstance(error, TransientError) and not isinstance(error, DeniedError)


async def _download_video(
    project: Project, url: str, media: MediaFetcher, directory: Path
) -> Download:
    video = await media.video(url, directory, project.config.filter.max_video_s)
    if not isinstance(video, Stream):
        return Download(video, await _hash_file(video), read_version(video))
    size = sum(path.stat().st_size for path in (*video.video, *video.audio))
    require_space(directory, project.config.crawl, 2 * size)
    joined = directory / "joined"
    try:
        await run_cancellable(join_segments, video.video, video.audio, video.duration_s, joined)
    except ArticleError as error:
        kind = TransientError if error.reason.startswith("decoder_") else FetchError
        raise kind(error.reason, error.detail) from error
    return Download(joined, await _hash_file(joined), UNVERSIONED, video.duration_s)


async def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        hashed, _ = await asyncio.gather(
            asyncio.to_thread(hashlib.file_digest, file, "sha256"),
            asyncio.to_thread(os.fsync, file),  # So `commit` has nothing to wait for.
        )
    return hashed.hexdigest()
