"""Everything that `extract` does for one article. It sees no ledger, so it can run anywhere."""

import shutil
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.errors import ArticleError
from pipeline.featurizer import Featurizer
from pipeline.media.probe import probe
from pipeline.media.resample import StoredVideo, resampled_duration_s
from pipeline.rules import check_duration
from pipeline.storage import Source, download
from pipeline.store import Store, transcript_recipe


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    key: str
    video: Source
    video_digest: str | None  # Known from an earlier run, which spares reading the file.
    required_digest: str | None = None  # Of a download, which must not have changed since.
    resampled: Source | None  # Where an earlier run put it, unless the video conforms.
    cover: Source | None
    cover_digest: str | None
    needs_cover: bool
    max_video_s: float | None
    transcribe: bool
    language: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Extracted:
    video: StoredVideo
    video_digest: str
    cover_digest: str | None
    computed: bool  # False if every array was there already.


def extract_article(
    featurizer: Featurizer, job: Job, advance: Callable[[float], None] = lambda _: None
) -> Extracted:
    """Raises ArticleError. A video over the job's limit is resampled but gets no features."""
    with TemporaryDirectory(prefix="newsreel-") as scratch:
        finished = _find_finished_video(featurizer, job)
        digest, video, home = finished or prepare_video(featurizer, job, Path(scratch))
        cover_digest = _store_cover(featurizer, job, Path(scratch))
        computed = False
        if not check_duration(video.duration_s, job.max_video_s):
            try:
                with featurizer.extracting_cover(cover_digest) if cover_digest else nullcontext():
                    computed = featurizer.extract_video(digest, video, advance)
            except ArticleError as error:
                if error.reason == "video_corrupt" and home != job.video.path:
                    video.path.unlink()  # Our own copy: the next attempt makes it again.
                    raise ArticleError("resampled_video_damaged", error.detail) from error
                raise
            if job.transcribe:
                featurizer.transcribe(digest, video, job.language)
    video = replace(video, path=home)
    return Extracted(video=video, video_digest=digest, cover_digest=cover_digest, computed=computed)


def prepare_video(featurizer: Featurizer, job: Job, scratch: Path) -> tuple[str, StoredVideo, Path]:
    """The digest, the video to read, and its own path: what is on S3 is read from `scratch`."""
    source, digest = job.video.path, job.video_digest
    if not (digest and featurizer.store.stored_video(digest, source)):
        if digest and job.resampled and (video := _fetch_back(digest, job.resampled, scratch)):
            return digest, video, job.resampled.path
        if job.video.is_remote:
            source = job.video.fetch(scratch, "video")
            _check_length(source, job.max_video_s)
    digest, video = featurizer.prepare(source, digest, required_digest=job.required_digest)
    return digest, video, job.video.path if video.path == source else video.path


def _find_finished_video(featurizer: Featurizer, job: Job) -> tuple[str, StoredVideo, Path] | None:
    """As `prepare_video`, if nothing is left to compute: the file may then be out of reach."""
    store, digest = featurizer.store, job.video_digest
    if not (digest and featurizer.has_video_arrays(digest)):
        return None
    transcript = transcript_recipe(featurizer.settings.transcript_model, job.language)
    if job.transcribe and not store.has_array(transcript, digest):
        return None
    video = store.read_video_record(digest, job.video.path)
    can_be_resampled_again = video and job.video.path.is_file() and not video.path.is_file()
    return (digest, video, video.path) if video and not can_be_resampled_again else None


def _fetch_back(digest: str, resampled: Source, scratch: Path) -> StoredVideo | None:
    """A video that has moved to S3, in a store of its own, so that DATA does not fill up again."""
    record = resampled.path.with_suffix(".json")
    if not (resampled.address and resampled.is_remote and record.is_file()):
        return None
    copy = Store(scratch).video_path(digest)
    if not download(resampled.address, copy):
        return None
    shutil.copy(record, copy.parent)
    return Store(scratch).stored_video(digest, None)


def _check_length(video: Path, max_s: float | None) -> None:
    """`filter` fetches nothing, so a video from S3 is measured here, before it is resampled."""
    if rejection := check_duration(resampled_duration_s(probe(video)), max_s):
        raise ArticleError(rejection.reason, rejection.detail)


def _store_cover(featurizer: Featurizer, job: Job, scratch: Path) -> str | None:
    if job.cover_digest and featurizer.store.has_cover(job.cover_digest):
        return job.cover_digest
    try:
        cover = job.cover.fetch(scratch, "cover") if job.cover else None
        if cover is None or not cover.is_file():
            raise ArticleError("cover_file_missing", f"there is no file {cover}")
        return featurizer.store.add_cover(cover)
    except ArticleError:
        if job.needs_cover:
            raise
        return None
