"""Compares each extractor's default precision on a GPU with float32 on the CPU, and times it.

Run it as `make gpu-check`. It needs torch, torchvision, timm and transformers, and no network:
public weights are used where they are cached, and untrained ones otherwise.
"""

import argparse
import logging
import sys
import time
from dataclasses import dataclass

import numpy as np
import torch

from extractors.backends import Pixels, Rows, cosines
from extractors.backends.precision import MIN_COSINE, Precision
from extractors.engine import Engine
from extractors.errors import ExtractorError
from extractors.hardware import count_gpus
from extractors.network import FromPixels, load_network
from extractors.placement import start_engine
from extractors.specs import SPECS, ClipSpec, Spec, find_spec
from extractors.untrained import generate_pixels
from extractors.weights import PUBLIC, UNTRAINED, Extractor, find_extractor

COMPARED_INPUT_COUNT = 4
TIMED_BATCH_COUNT = 24
FPS = 25


@dataclass(frozen=True, slots=True)
class Measurement:
    precision: Precision  # After the engine's own check.
    lowest_cosine: float
    startup_s: float  # From loading the weights to the end of the first full batches.
    video_s_per_s: float


def measure_extractor(
    extractor: Extractor, precision: Precision, gpu_count: int, timed_input_count: int
) -> Measurement:
    spec = extractor.spec
    inputs = generate_pixels(spec, COMPARED_INPUT_COUNT)
    with torch.inference_mode():
        expected = FromPixels(load_network(extractor), spec)(torch.from_numpy(inputs)).numpy()

    started = time.perf_counter()
    engine, networks = start_engine({extractor: precision}, gpu_count)
    try:
        _compute_rows(engine, spec, inputs, timed_input_count)
        warmed_up = time.perf_counter()
        rows = _compute_rows(engine, spec, inputs, timed_input_count)
        elapsed_s = time.perf_counter() - warmed_up
    finally:
        engine.close()
    video_s = timed_input_count * (spec.frames / FPS if isinstance(spec, ClipSpec) else 1)
    lowest_cosine = float(cosines(rows, np.resize(expected, rows.shape)).min())
    return Measurement(
        networks[0].precision, lowest_cosine, warmed_up - started, video_s / elapsed_s
    )


def _compute_rows(engine: Engine, spec: Spec, inputs: Pixels, count: int) -> Rows:
    futures = [engine.submit(spec.name, inputs[index % len(inputs)]) for index in range(count)]
    return np.stack([future.result() for future in futures])


def _find_local_extractor(argument: str) -> Extractor:
    """`argument` is NAME or NAME=CHECKPOINT."""
    name, _, weights = argument.partition("=")
    checkpoint = find_spec(name).checkpoint
    is_cached = checkpoint and checkpoint.cached()
    return find_extractor(name, weights or (PUBLIC if is_cached else UNTRAINED))


def check_extractors(arguments: list[str], precision: Precision) -> bool:
    """Print a row per extractor, and return whether all agree with float32."""
    gpu_count = count_gpus("cuda")
    print(f"{gpu_count} x {torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print(
        "| Extractor | Weights | Precision | Lowest cosine | Start-up, s | Times real time |\n"
        "| --- | --- | --- | ---: | ---: | ---: |"
    )
    has_passed = True
    for extractor in map(_find_local_extractor, arguments):
        input_count = TIMED_BATCH_COUNT * extractor.spec.gpu_batch * gpu_count
        result = measure_extractor(extractor, precision, gpu_count, input_count)
        print(
            f"| {extractor.spec.name} | {extractor.weights[:15]} | {result.precision} "
            f"| {result.lowest_cosine:.5f} | {result.startup_s:.1f} "
            f"| {result.video_s_per_s:,.0f} |",
            flush=True,
        )
        has_passed &= result.lowest_cosine >= MIN_COSINE
    print("\nPassed." if has_passed else f"\nFailed: a cosine is under {MIN_COSINE}.")
    return has_passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "extractors", nargs="*", default=[spec.name for spec in SPECS], metavar="NAME[=CHECKPOINT]"
    )
    parser.add_argument("--precision", choices=("bf16", "fp16", "fp32"), default="fp16")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    try:
        sys.exit(0 if check_extractors(options.extractors, options.precision) else 1)
    except ExtractorError as error:
        sys.exit(f"error: {error}")
