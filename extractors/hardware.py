"""The cores and GPUs that this process may use."""

import ctypes
import logging
import math
import os
import re
import warnings
from functools import cache
from pathlib import Path

from extractors.errors import ExtractorError

log = logging.getLogger(__name__)

_CGROUP_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_MIN_DRIVER_BY_CUDA_MAJOR = {12: 525, 13: 580}
_OTHER_BUILD = "install a torch build for an older CUDA (pytorch.org lists them)"


class IncompatibleGpuError(ExtractorError):
    """There is a GPU, but its driver or its architecture is too old for the installed torch."""


def usable_cores() -> int:
    """Fewer than the machine has, under Slurm, taskset or a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota, period = _CGROUP_QUOTA.read_text().split() if _CGROUP_QUOTA.exists() else ("max", "")
    return min(cores or 1, cores or 1 if quota == "max" else math.ceil(int(quota) / int(period)))


def count_gpus(device: str) -> int:
    """How many GPUs `auto`, `cpu` or `cuda` stands for here."""
    try:
        gpu_count = 0 if device == "cpu" else count_compatible_gpus()
    except IncompatibleGpuError as error:
        if device == "cuda":
            raise
        _warn_once(f"Running on the CPU. {error}")
        return 0
    if device == "cuda" and not gpu_count:
        raise ExtractorError(
            "The device is cuda, but torch sees no GPU. Check `nvidia-smi` and "
            "CUDA_VISIBLE_DEVICES, or use --device cpu."
        )
    return gpu_count


def count_compatible_gpus() -> int:
    """Raises IncompatibleGpuError if torch cannot use a visible GPU."""
    if (driver_cuda := read_driver_cuda_version()) is None:
        return 0  # Spares a machine with no driver the import of torch.
    import torch

    # torch's own warnings about these two cases name no remedy that applies to a wheel.
    with warnings.catch_warnings(action="ignore"):
        # NVML answers this even where the driver is too old to run a kernel.
        if not (torch.version.cuda and (gpu_count := torch.cuda.device_count())):
            return 0
        if not torch.cuda.is_available():
            _check_driver(driver_cuda, torch.version.cuda)
            return 0
        for index in range(gpu_count):
            name = f"GPU {index} ({torch.cuda.get_device_name(index)})"
            _check_card(name, torch.cuda.get_device_capability(index), torch.cuda.get_arch_list())
    return gpu_count


def read_driver_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the NVIDIA driver supports, or None if there is no driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10


def _check_driver(driver_cuda: tuple[int, int], torch_cuda: str) -> None:
    major = int(torch_cuda.partition(".")[0])
    if driver_cuda[0] < major:
        release = _MIN_DRIVER_BY_CUDA_MAJOR.get(major)
        raise IncompatibleGpuError(
            f"The NVIDIA driver is too old: it supports CUDA {driver_cuda[0]}.{driver_cuda[1]}, "
            f"and torch is built for CUDA {torch_cuda}. Upgrade the driver"
            f"{f' to {release} or later' if release else ''}, or {_OTHER_BUILD}."
        )


def _check_card(name: str, capability: tuple[int, int], architectures: list[str]) -> None:
    """`architectures` are those of torch's kernels, such as `sm_75`."""
    built = [divmod(int(digits), 10) for digits in re.findall(r"_(\d+)", " ".join(architectures))]
    if capability < (oldest := min(built, default=capability)):
        raise IncompatibleGpuError(
            f"{name} is too old: it has compute capability {capability[0]}.{capability[1]}, and "
            f"torch is built for {oldest[0]}.{oldest[1]} or later. Hide it with "
            f"CUDA_VISIBLE_DEVICES, or {_OTHER_BUILD}."
        )


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
