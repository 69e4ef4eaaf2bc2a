"""Quantises a network on the user's own footage, and keeps it only if other footage agrees."""

import json
import logging
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from extractors.backends import Pixels, Rows, compiled, cosines
from extractors.backends.child import in_child
from extractors.backends.compiled import ov
from extractors.backends.precision import MIN_COSINE
from extractors.checkpoints import appearing_whole, sha256_of
from extractors.errors import ExtractorError
from extractors.hardware import usable_cores
from extractors.weights import Extractor

log = logging.getLogger(__name__)

VERDICT = "verdict.json"
MAX_FRAMES = 16


@dataclass(frozen=True, slots=True)
class Verdict:
    lowest_cosine: float  # Against float32, on inputs that the calibration did not see.
    model_sha256: str | None  # None if the network stays in float32.


def stored_verdict(folder: Path) -> Verdict | None:
    return Verdict(**json.loads((folder / VERDICT).read_bytes())) if folder.is_dir() else None


def calibrate(
    extractor: Extractor, calibration: Sequence[Pixels], check: Sequence[Pixels], folder: Path
) -> None:
    """Store the verdict in `folder`, with the int8 model if it passed."""
    [exact] = compiled.converted([extractor])
    if exact is None:
        raise ExtractorError(f"OpenVINO cannot convert {extractor.spec.name}, so it has no int8.")
    log.info("Calibrating %s for int8, once", extractor.spec.name)
    in_child(_calibrate, exact, calibration, check, folder)


def _calibrate(
    exact: Path, calibration: Sequence[Pixels], check: Sequence[Pixels], folder: Path
) -> None:
    quantised = _quantise(compiled.read_model(exact), calibration)
    wanted, got = (_run(model, [*calibration, *check]) for model in (exact, quantised))
    # Most of what rounding does to a pooled feature is the same for every input.
    offset = (wanted - got)[: len(calibration)].mean(axis=0, keepdims=True)
    lowest = float(cosines(wanted, got + offset)[len(calibration) :].min())
    with appearing_whole(folder) as draft:
        sha256 = None
        if lowest >= MIN_COSINE:
            compiled.save_model(_shifted(quantised, offset), draft)
            sha256 = sha256_of((draft / compiled.MODEL).with_suffix(".bin"))
        (draft / VERDICT).write_text(json.dumps(asdict(Verdict(lowest, sha256))))


def _quantise(model: ov.Model, inputs: Sequence[Pixels]) -> ov.Model:
    sys.modules["torch"] = None  # type: ignore[assignment]  # NNCF would load it for nothing.
    import nncf

    # Half a clip shows the same ranges, in much less memory.
    whole_shape = list(model.input().shape)
    examples = [
        each[None, :MAX_FRAMES] if each.ndim == 4 else each[None].repeat(whole_shape[0], 0)
        for each in inputs
    ]
    model.reshape(ov.PartialShape(examples[0].shape))
    # Its bias correction ignores zero padding, and did more harm than good to R(2+1)D.
    options = nncf.AdvancedQuantizationParameters(disable_bias_correction=True)
    quantised = nncf.quantize(
        model, nncf.Dataset(examples), subset_size=len(examples), advanced_parameters=options
    )
    quantised.reshape(ov.PartialShape(whole_shape))
    return quantised


def _shifted(model: ov.Model, offset: Rows) -> ov.Model:
    rows = model.get_result().input_value(0)
    return ov.Model([ov.opset13.add(rows, ov.opset13.constant(offset))], model.get_parameters())


def _run(source: Path | ov.Model, inputs: Sequence[Pixels]) -> Rows:
    [model] = compiled.compile_models(source, 1, usable_cores())
    size = model.batch_size
    return np.concatenate([model(inputs[at : at + size]) for at in range(0, len(inputs), size)])
