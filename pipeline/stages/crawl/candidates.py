"""Decides whether a candidate revision's text, video and cover may replace the stored ones."""

from collections.abc import Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from pipeline.config import FilterSettings
from pipeline.duplicates import texts, video_lookup, videos
from pipeline.duplicates.footage import read_footage
from pipeline.errors import ArticleError
from pipeline.featurizer import MIN_FRAMES
from pipeline.ledger import Article
from pipeline.media.pictures import to_cover
from pipeline.media.resample import FPS
from pipeline.project import Project
from pipeline.rules import Rejection, check_article, check_duration, count_words
from pipeline.stages.contents import decode_glimpses
from pipeline.stages.crawl.raw import Download, MediaKind
from pipeline.store import GLIMPSES, DamagedFileError, Store

MIN_LENGTH_FRACTION = 0.75  # Of the stored body or video. Less is a teaser or a preview.


def is_same_story(stored: Article, candidate: Article) -> bool:
    """Whether one text is largely in the other: a story may have grown, or been cut."""
    if not (stored.body and candidate.body):
        # Each must agree: a soft 404 has the site's description, which may be the abstract too.
        pairs = [(stored.title, candidate.title), (stored.abstract, candidate.abstract)]
        agreements = [_have_same_words(old, new) for old, new in pairs if old and new]
        return bool(agreements) and all(agreements)
    is_revision = texts.is_revision(texts.read_story(stored.body), texts.read_story(candidate.body))
    return _have_same_words(stored.body, candidate.body) if is_revision is None else is_revision


def check_text(stored: Article, candidate: Article, settings: FilterSettings) -> Rejection | None:
    """Why a text of the same story must not replace the stored one."""
    parts = ("title", "abstract", "body")
    if lost := [name for name in parts if getattr(stored, name) and not getattr(candidate, name)]:
        return Rejection("parts_missing", f"no {', '.join(lost)}")
    if rejection := check_article(candidate, settings):
        return rejection
    old_count, new_count = (count_words(each.body or "") for each in (stored, candidate))
    if new_count < MIN_LENGTH_FRACTION * old_count:
        return Rejection("body_shortened", f"{new_count} of {old_count} words")
    return None


def check_media(
    project: Project, downloads: Mapping[MediaKind, Download], protected: Article | None
) -> Rejection | None:
    """Why these files are unusable, or lack the footage of `protected`. It reads no ledger."""
    try:
        if cover := downloads.get("cover"):
            to_cover(cover.path)
        if video := downloads.get("video"):
            return _check_video(project, video.path, protected)
    except ArticleError as error:
        return Rejection(error.reason, error.detail)
    return None


def _have_same_words(old: str, new: str) -> bool:
    """One changed word alters most runs of a short text, so its words are compared."""
    old_words, new_words = (texts.split_tokens(text)[:200] for text in (old, new))
    matcher = SequenceMatcher(a=old_words, b=new_words, autojunk=False)
    return matcher.ratio() >= texts.MIN_SHARE_OF_REVISION


def _check_video(project: Project, path: Path, protected: Article | None) -> Rejection | None:
    frame_count, glimpses = decode_glimpses(path)
    if frame_count < MIN_FRAMES:
        return Rejection("video_too_short", f"{frame_count} frames, minimum {MIN_FRAMES}")
    if rejection := check_duration(frame_count / FPS, project.config.filter.max_video_s):
        return rejection
    if protected is None or (stored_glimpses := _read_stored_glimpses(project, protected)) is None:
        return None
    stored, candidate = read_footage(stored_glimpses), read_footage(glimpses)
    stored_sketch, stored_hashes = video_lookup.sign(stored)
    if protected.reason == "duplicate_video" and not (protected.ever_packed or stored_hashes):
        return None  # A still picture that other articles have too is itself a slate.
    offsets = video_lookup.likely_offsets(stored_sketch, video_lookup.sign(candidate)[0])
    if not (offsets and videos.duplicate_share(stored, candidate, offsets)):
        return Rejection("different_video", "it does not show the footage of the stored video")
    if len(candidate) < MIN_LENGTH_FRACTION * len(stored):
        return Rejection("video_shortened", f"{len(candidate) / len(stored):.0%} of the stored one")
    return None


def _read_stored_glimpses(project: Project, article: Article) -> NDArray[np.uint8] | None:
    """None if the stored video is gone or unusable."""
    if article.video_digest:
        with suppress(DamagedFileError):
            return Store(project.root).array(GLIMPSES, article.video_digest)
    if article.raw_video is None:
        return None
    try:
        with TemporaryDirectory(prefix="newsreel-") as directory:
            path = project.source(article.raw_video).fetch(Path(directory), "video")
            frame_count, glimpses = decode_glimpses(path)
        return glimpses if frame_count >= MIN_FRAMES else None
    except ArticleError as error:
        if error.reason.startswith("decoder_"):  # The file may be intact.
            raise
        return None
