"""Reads an article's text and video in the form in which they are compared."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np

from extractors.checkpoints import sha256_of
from pipeline.duplicates.fingerprints import Content, hash_video_size
from pipeline.duplicates.footage import read_footage
from pipeline.errors import ArticleError
from pipeline.ledger import Article
from pipeline.media.decode import Glimpses, Pixels, decode
from pipeline.project import Project
from pipeline.stages.recipes import Recipes
from pipeline.store import GLIMPSES, DamagedFileError, Store, transcript_recipe

log = logging.getLogger(__name__)


def read_text(article: Article, store: Store, recipes: Recipes | None) -> str:
    """The body, or else the transcript. Raises DamagedFileError."""
    model = recipes and recipes.transcript_model
    if article.body or article.transcript is not None or not (model and article.video_digest):
        return article.body or article.transcript or ""
    return str(store.array(transcript_recipe(model, article.language), article.video_digest))


def create_content(article: Article, video_digest: str | None) -> Content:
    """From the article's fields, without reading a file."""
    return Content(
        title=article.title,
        abstract=article.abstract,
        text=article.body or article.transcript or "",
        video_digest=video_digest,
    )


def read_extracted_content(
    article: Article, video_digest: str | None, store: Store, recipes: Recipes | None
) -> Content:
    """With the footage and the transcript, as far as `store` has them."""
    content = create_content(article, video_digest)
    with suppress(DamagedFileError):
        content = replace(content, text=read_text(article, store, recipes))
    if video_digest:
        with suppress(DamagedFileError):
            content = replace(content, footage=read_footage(store.array(GLIMPSES, video_digest)))
    return content


def add_raw_video(project: Project, article: Article, content: Content) -> Content:
    """`content` with the digest and footage of a video that has not been extracted."""
    if article.raw_video is None:
        return content
    try:
        with TemporaryDirectory(prefix="newsreel-") as directory:
            path = project.source(article.raw_video).fetch(Path(directory), "video")
            if not path.is_file():
                raise ArticleError("video_file_missing", f"there is no file {path}")
            content = replace(content, video_digest=content.video_digest or sha256_of(path))
            _, glimpses = decode_glimpses(path)
    except ArticleError as error:
        log.warning("Edited copies of the video of %s cannot be recognised: %s", article.key, error)
        return content
    return replace(content, footage=read_footage(glimpses))


def decode_glimpses(path: Path) -> tuple[int, Pixels]:
    """A raw video's frame count and glimpses as extraction gives them, storing nothing in DATA.

    Raises ArticleError.
    """
    with TemporaryDirectory(prefix="newsreel-") as directory:
        video = Store(Path(directory)).add_video("video", path)
        if not video.frames:
            raise ArticleError("video_too_short", "0 frames")
        with closing(decode(video, [Glimpses()])) as arrays:
            return video.frames, np.stack([pixels for _, pixels in arrays])


def get_video_size(root: Path, article: Article) -> int | None:
    """In bytes. None unless the raw video is a local file."""
    if article.raw_video:
        with suppress(OSError):
            return (root / article.raw_video).stat().st_size
    return None


def find_video_digest(
    root: Path, article: Article, is_known_hash: Callable[[int], bool]
) -> str | None:
    """An imported file is read only if `is_known_hash` accepts the lookup hash of its size."""
    if article.video_digest or article.raw_video is None:
        return article.video_digest
    if Project.is_own_media(article.raw_video):
        return PurePosixPath(article.raw_video).stem
    if (size_bytes := get_video_size(root, article)) and is_known_hash(hash_video_size(size_bytes)):
        with suppress(OSError):
            return sha256_of(root / article.raw_video)
    return None
