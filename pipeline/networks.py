"""The extractors that the settings name: their weights, their precision and their engine."""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from extractors import placement
from extractors.backends import Pixels, Rows
from extractors.backends.precision import MIN_COSINE, PRECISIONS, CheckedNetwork, Precision
from extractors.engine import Engine
from extractors.hardware import count_gpus
from extractors.pictures import fit_picture
from extractors.specs import VIDEO_SIZE, ClipSpec, Spec
from extractors.weights import PUBLIC, Extractor, find_extractors
from pipeline.config import ExtractSettings
from pipeline.errors import ArticleError, UserError
from pipeline.media.decode import Clips, Seconds, View, decode
from pipeline.media.resample import StoredVideo
from shards import Feature

if TYPE_CHECKING:
    from extractors.backends.int8 import Verdict

log = logging.getLogger(__name__)

CALIBRATION_VIDEOS = 12
CALIBRATION_INPUTS = 24  # For each network: half to calibrate on, half to check on.


def view_of(spec: Spec) -> View:
    if isinstance(spec, ClipSpec):
        return Clips(spec.frames, spec.resized(VIDEO_SIZE), spec.input_size, spec.by_factor)
    return Seconds()


def network_inputs(
    specs: Iterable[Spec], view: View, pixels: Pixels
) -> Iterator[tuple[Spec, Pixels]]:
    """What each network that reads this view makes of one decoded array."""
    picture = Image.fromarray(pixels) if isinstance(view, Seconds) else None
    for spec in specs:
        if view_of(spec) == view:
            yield spec, pixels if isinstance(spec, ClipSpec) else fit_picture(picture, spec)  # type: ignore[arg-type]


class Networks:
    """Finds the weights at once, and loads the networks only when something is submitted."""

    def __init__(self, settings: ExtractSettings, device: str, calibration: Path) -> None:
        self._int8 = settings.precision == "int8"
        if self._int8 and device == "cuda":
            raise UserError(
                "int8 runs on the CPU. Use --device cpu, or --set extract.precision=auto."
            )
        self.gpus = 0 if self._int8 else count_gpus(device)
        default: Precision = "fp16" if self.gpus else "fp32"
        self._float_precision = (
            default if settings.precision in ("auto", "int8") else settings.precision
        )
        names = (*settings.clip, *settings.frame)
        self.extractors = find_extractors(
            {name: settings.weights.get(name, PUBLIC) for name in names}
        )
        self.specs = [extractor.spec for extractor in self.extractors]
        self._calibration = calibration
        self._verdicts: dict[Extractor, Verdict] = {}
        self._engine: Engine | None = None
        self._checked_networks: list[CheckedNetwork] = []
        self._refusal: Exception | None = None
        self._lock = threading.Lock()
        self._read_verdicts()

    @property
    def features(self) -> dict[str, Feature]:
        """By member, with the precision that each network starts in."""
        return {
            each.spec.member: Feature(
                dim=each.spec.dim, weights=each.weights, precision=self._get_precision(each)
            )
            for each in self.extractors
        }

    @property
    def recipes(self) -> dict[str, str]:
        """By member, the store's name for its arrays. The float precisions share one."""
        return {
            each.spec.member: "-".join(filter(None, [each.recipe, self._int8_digest(each)]))
            for each in self.extractors
        }

    @property
    def uncalibrated(self) -> list[Extractor]:
        return [each for each in self.extractors if self._int8 and each not in self._verdicts]

    @property
    def busy_s(self) -> dict[str, float]:
        return dict(self._engine.busy_s) if self._engine else {}

    def get_lowest_precision(self, spec: Spec) -> Precision:
        """Of the rows that this network has computed so far."""
        used = (each.lowest_used for each in self._checked_networks if each.name == spec.name)
        return min(used, key=PRECISIONS.index)

    def notices(self) -> list[str]:
        """Which networks did not get the int8 that was asked for, and why."""
        causes = dict.fromkeys(self.uncalibrated, "there is too little video to calibrate on")
        for extractor, verdict in self._verdicts.items():
            if not verdict.model_sha256:
                cosine = f"{verdict.lowest_cosine:.4f}"
                causes[extractor] = f"in int8 its cosine fell to {cosine}, under {MIN_COSINE}"
        return [f"{each.spec.name} stays in float32: {cause}." for each, cause in causes.items()]

    def submit(self, spec: Spec, pixels: Pixels) -> Future[Rows]:
        with self._lock:
            if self._engine is None:
                # After a failed or interrupted start, the waiting threads must not each try again.
                if self._refusal:
                    raise self._refusal
                try:
                    self._engine, self._checked_networks = self._start()
                except Exception as error:
                    self._refusal = error
                    raise
        return self._engine.submit(spec.name, pixels)

    def close(self) -> None:
        self._refusal = CancelledError()
        with self._lock:
            if self._engine:
                self._engine.close()

    def calibrate(self, videos: Iterable[StoredVideo]) -> None:
        """Under int8, calibrate what is not yet calibrated on the first of these videos."""
        with self._lock:
            if self._engine or not self.uncalibrated:
                return
            from extractors.backends import int8

            specs = [each.spec for each in self.uncalibrated]
            chosen = list(islice(videos, CALIBRATION_VIDEOS))
            quota = CALIBRATION_INPUTS // max(1, len(chosen))
            with ThreadPoolExecutor(2) as pool:
                samples = list(pool.map(lambda video: _sample(specs, video, quota), chosen))
            for extractor in self.uncalibrated:
                # In order of video, so that the halves share at most one.
                inputs = [pixels for sample in samples for pixels in sample[extractor.spec]]
                if half := len(inputs) // 2:
                    folder = self._calibration / extractor.recipe
                    int8.calibrate(extractor, inputs[:half], inputs[half:], folder)
            self._read_verdicts()

    def _read_verdicts(self) -> None:
        for extractor in self.uncalibrated:
            from extractors.backends import int8

            if verdict := int8.stored_verdict(self._calibration / extractor.recipe):
                self._verdicts[extractor] = verdict

    def _int8_digest(self, extractor: Extractor) -> str | None:
        verdict = self._verdicts.get(extractor)
        return verdict.model_sha256[:12] if verdict and verdict.model_sha256 else None

    def _get_precision(self, extractor: Extractor) -> Precision:
        return "int8" if self._int8_digest(extractor) else self._float_precision

    def _start(self) -> tuple[Engine, list[CheckedNetwork]]:
        precisions = {each: self._get_precision(each) for each in self.extractors}
        int8_directories = {each: self._calibration / each.recipe for each in self.extractors}
        return placement.start_engine(precisions, self.gpus, int8_directories)


def _sample(specs: Sequence[Spec], video: StoredVideo, quota: int) -> dict[Spec, list[Pixels]]:
    """Up to `quota` inputs for each network, spread over the video."""
    inputs: dict[Spec, list[Pixels]] = {spec: [] for spec in specs}
    seen = dict.fromkeys(map(view_of, specs), 0)
    try:
        with closing(decode(video, list(seen))) as arrays:
            for view, pixels in arrays:
                step = -(-view.count(video) // quota)
                if seen[view] % step == step // 2:
                    for spec, network_input in network_inputs(specs, view, pixels):
                        inputs[spec].append(network_input)
                seen[view] += 1
    except ArticleError:  # Extraction meets the same fault, and records it.
        return {spec: [] for spec in specs}
    return inputs
