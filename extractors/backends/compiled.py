"""Runs a network on the CPU in OpenVINO. Once it is converted, a run does not import torch."""

import hashlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from extractors.backends import Pixels, Rows
from extractors.backends.child import in_child
from extractors.checkpoints import appearing_whole, cache_dir
from extractors.weights import Extractor

# OpenVINO and NNCF report to Google Analytics unless this package fails to import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

__all__ = ["MODEL", "compile_models", "converted", "ov", "read_model", "save_model"]

log = logging.getLogger(__name__)

MODEL = "model.xml"


class CompiledModel:
    """One worker's request. A batch is always whole, so a row never depends on its company."""

    def __init__(self, compiled: ov.CompiledModel) -> None:
        self._request = compiled.create_infer_request()
        self._batch = self._request.get_input_tensor().data
        self._batch[:] = 0
        self.batch_size = len(self._batch)

    def __call__(self, inputs: Sequence[Pixels]) -> Rows:
        np.stack(inputs, out=self._batch[: len(inputs)])
        return self._request.infer()[0][: len(inputs)]


def compile_models(model: Path | ov.Model, workers: int, threads_each: int) -> list[CompiledModel]:
    compiled = ov.Core().compile_model(
        model,
        "CPU",
        {
            # Unasked, it takes bfloat16 or float16 where the processor has them.
            "INFERENCE_PRECISION_HINT": "f32",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
            "NUM_STREAMS": workers,
            "INFERENCE_NUM_THREADS": workers * threads_each,
            "ENABLE_HYPER_THREADING": True,
            # Each network would pin its first stream to the same core.
            "ENABLE_CPU_PINNING": False,
        },
    )
    return [CompiledModel(compiled) for _ in range(workers)]


def converted(extractors: Sequence[Extractor]) -> list[Path | None]:
    """Each extractor's OpenVINO model, or None if it has none. Only the first call converts."""
    folders = [_folder(extractor) for extractor in extractors]
    if missing := [(e, f) for e, f in zip(extractors, folders, strict=True) if not f.is_dir()]:
        log.info("Compiling %s for this machine, once", ", ".join(e.spec.name for e, _ in missing))
        in_child(_convert, missing)
    return [folder / MODEL if (folder / MODEL).exists() else None for folder in folders]


def _folder(extractor: Extractor) -> Path:
    identity = f"{extractor.recipe} {extractor.spec.cpu_batch} {ov.__version__}"
    return cache_dir() / "openvino" / hashlib.sha256(identity.encode()).hexdigest()[:16]


def _convert(missing: Sequence[tuple[Extractor, Path]]) -> None:
    import torch
    from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

    from extractors.network import FromPixels, load_network

    for extractor, folder in missing:
        spec = extractor.spec
        network = FromPixels(load_network(extractor), spec).eval()
        example = torch.zeros(spec.cpu_batch, *spec.input_shape, dtype=torch.uint8)
        # An empty directory records that the network cannot be exported or converted.
        with appearing_whole(folder) as draft:
            try:
                exported = torch.export.export(network, (example,))
                model = ov.convert_model(exported, input=[(example.shape, ov.Type.u8)])
            except (GuardOnDataDependentSymNode, ov.frontend.OpConversionFailure):
                continue
            save_model(model, draft)


def save_model(model: ov.Model, folder: Path) -> None:
    ov.save_model(model, folder / MODEL, compress_to_fp16=False)


def read_model(path: Path) -> ov.Model:
    return ov.Core().read_model(path)
