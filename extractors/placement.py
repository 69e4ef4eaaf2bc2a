"""Chooses a back end for each network, and starts an engine on the cores or the GPUs."""

import json
import logging
import platform
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from extractors.backends import Model
from extractors.backends.precision import CheckedNetwork, Precision
from extractors.engine import Engine
from extractors.hardware import usable_cores
from extractors.weights import Extractor

log = logging.getLogger(__name__)

MAX_CPU_WORKERS = 16  # Each holds about 0.6 GB of activations; more cores widen the workers.
WORKERS_PER_GPU = 2  # One copies while the other computes.
# A partial batch waits for company. On a CPU it costs as much as a full one, and on a GPU nearly.
LINGER_S = 0.25

# While it loads a model, Transformers patches torch's initialisers for the whole process.
_BUILD_LOCK = threading.Lock()


def start_engine(
    precisions: Mapping[Extractor, Precision],
    gpu_count: int,
    int8_directories: Mapping[Extractor, Path] = {},
) -> tuple[Engine, list[CheckedNetwork]]:
    """An engine on the GPUs, or on the CPU if `gpu_count` is 0, and its networks by device."""
    if gpu_count:
        networks_by_device = [_load_on_gpu(precisions, index) for index in range(gpu_count)]
    else:
        networks_by_device = [_load_on_cpu(precisions, int8_directories)]
    workers = [
        {network.name: model for network, model in zip(networks, models, strict=True)}
        for networks in networks_by_device
        for models in zip(*(network.workers for network in networks), strict=True)
    ]
    return Engine(workers, LINGER_S), [*chain.from_iterable(networks_by_device)]


def _load_on_gpu(precisions: Mapping[Extractor, Precision], index: int) -> list[CheckedNetwork]:
    from extractors.backends.eager import configure_cuda

    configure_cuda()
    return [
        CheckedNetwork(
            extractor.spec.name,
            precision,
            _create_torch_loader(extractor, f"cuda:{index}", WORKERS_PER_GPU),
        )
        for extractor, precision in precisions.items()
    ]


def _load_on_cpu(
    precisions: Mapping[Extractor, Precision], int8_directories: Mapping[Extractor, Path]
) -> list[CheckedNetwork]:
    """A worker per core: unlike one wide network, they do not stall when ffmpeg takes a core."""
    from extractors.backends.compiled import MODEL, compile_models, converted

    cores = usable_cores()
    threads_each = -(-cores // MAX_CPU_WORKERS)
    worker_count = cores // threads_each
    compilable = [each for each, precision in precisions.items() if precision in ("fp32", "int8")]
    paths = {
        extractor: faster_model(extractor, path)
        for extractor, path in zip(compilable, converted(compilable), strict=True)
    }

    def load_models(extractor: Extractor, precision: Precision) -> Sequence[Model]:
        path = int8_directories[extractor] / MODEL if precision == "int8" else paths.get(extractor)
        if path:
            return compile_models(path, worker_count, threads_each)
        return _load_torch_on_cpu(extractor, precision, worker_count, threads_each)

    def load_network(extractor: Extractor) -> CheckedNetwork:
        loader = partial(load_models, extractor)
        return CheckedNetwork(extractor.spec.name, precisions[extractor], loader)

    with ThreadPoolExecutor() as pool:
        return list(pool.map(load_network, precisions))


def faster_model(extractor: Extractor, path: Path | None) -> Path | None:
    """The OpenVINO model, or None where torch is the faster or the only way to run it here."""
    from extractors.backends import compiled

    if path is None:
        log.warning("OpenVINO cannot convert %s, so it runs in torch", extractor.spec.name)
        return None
    # On x86-64 OpenVINO won for every network measured. Elsewhere the two race, once.
    if platform.machine() == "x86_64":
        return path
    record = path.with_name(f"race-{platform.machine()}.json")
    if not record.exists():
        cores = usable_cores()
        times_s = {
            "openvino": _time_s(compiled.compile_models(path, 1, cores)[0], extractor),
            "torch": _time_s(_load_torch_on_cpu(extractor, "fp32", 1, cores)[0], extractor),
        }
        draft = record.with_suffix(".part")
        draft.write_text(json.dumps(times_s))
        draft.replace(record)
    times_s = json.loads(record.read_bytes())
    return path if times_s["openvino"] <= times_s["torch"] else None


def _load_torch_on_cpu(
    extractor: Extractor, precision: Precision, worker_count: int, threads_each: int
) -> Sequence[Model]:
    import torch

    torch.set_num_threads(threads_each)
    return _create_torch_loader(extractor, "cpu", worker_count)(precision)


def _create_torch_loader(
    extractor: Extractor, device: str, worker_count: int
) -> Callable[[Precision], Sequence[Model]]:
    """The checkpoint is read once, for every precision that is loaded from it."""
    from extractors.backends.eager import DeviceNetwork, EagerModel
    from extractors.network import FromPixels, load_network

    with _BUILD_LOCK:
        network = FromPixels(load_network(extractor), extractor.spec)

    def load_models(precision: Precision) -> Sequence[Model]:
        device_network = DeviceNetwork(network, extractor.spec, device, precision)
        return [EagerModel(device_network) for _ in range(worker_count)]

    return load_models


def _time_s(model: Model, extractor: Extractor) -> float:
    batch = [np.zeros(extractor.spec.input_shape, np.uint8)] * model.batch_size
    model(batch)  # The first call allocates.
    started = time.perf_counter()
    model(batch)
    return time.perf_counter() - started
