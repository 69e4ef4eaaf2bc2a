"""From a video file to arrays: resample, decode once, and feed every network that has work."""

import io
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from extractors.backends import Rows
from extractors.checkpoints import sha256_of
from extractors.pictures import fit_picture
from extractors.specs import FrameSpec, Spec
from pipeline.config import ExtractSettings
from pipeline.errors import ArticleError
from pipeline.media.decode import Glimpses, decode, read_audio
from pipeline.media.ffmpeg import find_program
from pipeline.media.resample import StoredVideo
from pipeline.networks import Networks, network_inputs, view_of
from pipeline.store import GLIMPSES, Store, transcript_recipe
from shards import Feature

if TYPE_CHECKING:
    from extractors.speech import Transcriber

log = logging.getLogger(__name__)

MIN_FRAMES = 32


@dataclass(frozen=True, slots=True)
class VideoFeatures:
    video: StoredVideo
    arrays: dict[str, NDArray[np.float16]]  # "clip.<name>" and "frame.<name>": rows by width.
    transcript: str | None


class Featurizer:
    """Call it from several threads, one per video, and their clips share batches.

    What it makes is kept in `store` (by default a temporary folder) and never made twice.
    `calibration` is the folder of an int8 calibration, by default the store's own.
    """

    def __init__(
        self,
        settings: ExtractSettings | None = None,
        device: str = "auto",
        store: Path | None = None,
        *,
        calibration: Path | None = None,
    ) -> None:
        find_program("ffmpeg")
        self.settings = settings or ExtractSettings()
        self._resources = ExitStack()
        root = store or Path(self._resources.enter_context(TemporaryDirectory(prefix="newsreel-")))
        self.store = Store(root)
        self.networks = Networks(self.settings, device, calibration or root / "calibration")
        self._resources.callback(self.networks.close)
        self.spent_s: dict[str, float] = defaultdict(float)  # By step, summed over threads.
        self._transcriber: Transcriber | None = None
        self._lock = threading.Lock()
        self._locks_by_digest = WeakValueDictionary[str, Any]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def features(self) -> dict[str, Feature]:
        return self.networks.features

    def video(self, path: Path | str, language: str | None = None) -> VideoFeatures:
        """Raises ArticleError for a file that gives no features."""
        digest, video = self.prepare(Path(path))
        self.networks.calibrate([video])
        self.extract_video(digest, video)
        recipes = self.networks.recipes
        arrays = {member: self.store.array(recipe, digest) for member, recipe in recipes.items()}
        transcript = self.transcribe(digest, video, language) if self.settings.transcript else None
        return VideoFeatures(video, arrays, transcript)

    def prepare(
        self, source: Path, digest: str | None = None, *, required_digest: str | None = None
    ) -> tuple[str, StoredVideo]:
        """The digest of a video file, and the video at 25 fps and 1280x720."""
        video = self.store.stored_video(digest, source) if digest else None
        # A file that is used in place may have been overwritten since `digest` was computed.
        if not (digest and video and video.path == self.store.video_path(digest)):
            if not source.is_file():
                raise ArticleError("video_file_missing", f"there is no file {source}")
            previous_digest, digest = digest, sha256_of(source)
            if required_digest not in (None, digest):
                raise ArticleError("video_corrupt", f"{source} no longer has its SHA-256")
            if previous_digest not in (None, digest):
                log.warning("%s has changed, so all its features are computed again.", source)
            with self._alone_with(digest), self._timed("resample"):
                video = self.store.stored_video(digest, source) or self.store.add_video(
                    digest, source
                )
        if video.frames < MIN_FRAMES:
            raise ArticleError("video_too_short", f"{video.frames} frames, minimum {MIN_FRAMES}")
        return digest, video

    def has_video_arrays(self, digest: str) -> bool:
        recipes = (*self.networks.recipes.values(), GLIMPSES)
        return all(self.store.has_array(recipe, digest) for recipe in recipes)

    def extract_video(
        self, digest: str, video: StoredVideo, advance: Callable[[float], None] = lambda _: None
    ) -> bool:
        """Compute the arrays that the store lacks, if any. `advance` is told shares of the work."""
        with self._alone_with(digest):
            specs = self._lacking(self.networks.specs, digest)
            views = list(dict.fromkeys(map(view_of, specs)))
            if not self.store.has_array(GLIMPSES, digest):
                views.append(Glimpses())
            if not views:
                return False
            share = 1 / max(1, sum(view_of(spec).count(video) for spec in specs))
            rows: dict[Spec, list[Future[Rows]]] = {spec: [] for spec in specs}
            glimpses = []
            with closing(decode(video, views)) as arrays:
                for view, pixels in arrays:
                    if isinstance(view, Glimpses):
                        glimpses.append(pixels)
                    for spec, network_input in network_inputs(specs, view, pixels):
                        rows[spec].append(self.networks.submit(spec, network_input))
                        rows[spec][-1].add_done_callback(lambda _: advance(share))
            if glimpses:
                self.store.add_array(GLIMPSES, digest, np.stack(glimpses))
            self._keep(rows, digest)
            return True

    @contextmanager
    def extracting_cover(self, digest: str) -> Iterator[None]:
        """Compute the cover's arrays during the block, so that it shares a batch with frames."""
        frame_specs = [spec for spec in self.networks.specs if isinstance(spec, FrameSpec)]
        picture = Image.open(io.BytesIO(self.store.cover(digest)))
        rows: dict[Spec, list[Future[Rows]]] = {
            spec: [self.networks.submit(spec, fit_picture(picture, spec))]
            for spec in self._lacking(frame_specs, digest)
        }
        yield
        self._keep(rows, digest)

    def transcribe(self, digest: str, video: StoredVideo, language: str | None) -> str:
        recipe = transcript_recipe(self.settings.transcript_model, language)
        with self._alone_with(digest):
            if not self.store.has_array(recipe, digest):
                with self._timed("transcript"):
                    text = self._speech().transcribe(read_audio(video), language)
                self.store.add_array(recipe, digest, np.array(text))
        return str(self.store.array(recipe, digest))

    def _speech(self) -> "Transcriber":
        from extractors.speech import Transcriber

        with self._lock:
            device = "cuda" if self.networks.gpus else "cpu"
            self._transcriber = self._transcriber or Transcriber(
                self.settings.transcript_model, device
            )
            return self._transcriber

    def _lacking(self, specs: Sequence[Any], digest: str) -> list[Any]:
        recipes = self.networks.recipes
        return [spec for spec in specs if not self.store.has_array(recipes[spec.member], digest)]

    def _keep(self, rows: Mapping[Spec, Sequence[Future[Rows]]], digest: str) -> None:
        for spec, futures in rows.items():
            with np.errstate(over="ignore"):
                array = np.stack([row.result() for row in futures]).astype(np.float16)
            if not np.isfinite(array).all():
                raise ArticleError("features_not_finite", f"{spec.name} gave values beyond float16")
            recipe = self.networks.recipes[spec.member]
            self.store.record_precision(recipe, self.networks.get_lowest_precision(spec))
            self.store.add_array(recipe, digest, array)

    def _alone_with(self, digest: str) -> Any:
        """A lock, so that of two articles with one video the second finds the work done."""
        with self._lock:
            return self._locks_by_digest.setdefault(digest, threading.Lock())

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        with self._lock:
            self.spent_s[step] += time.monotonic() - started


def extract_features(
    video: Path | str, *, device: str = "auto", **settings: Any
) -> dict[str, NDArray[np.float16]]:
    """The arrays of one video file. The keywords are those of the `extract` settings."""
    with Featurizer(ExtractSettings(**settings), device) as featurizer:
        return featurizer.video(video).arrays
