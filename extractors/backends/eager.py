"""Runs a network in torch, on a GPU or a CPU, in float32 or a half precision."""

import copy
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils import fuse_conv_bn_eval
from torch.overrides import TorchFunctionMode

from extractors.backends import Pixels, Rows
from extractors.backends.precision import Precision
from extractors.errors import ExtractorError
from extractors.specs import ClipSpec, Spec

log = logging.getLogger(__name__)

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


class DeviceNetwork:
    """A copy of `network` on one device. Its workers share the weights and the batch size."""

    def __init__(self, network: nn.Module, spec: Spec, device: str, precision: Precision) -> None:
        self.spec = spec
        self.device = torch.device(device)
        self.batch_size = spec.gpu_batch if self.device.type == "cuda" else spec.cpu_batch
        self.is_emulated = self.device.type == "cpu" and precision != "fp32"
        layout = torch.channels_last_3d if isinstance(spec, ClipSpec) else torch.channels_last
        module = _cast_weights(_fold_norms(copy.deepcopy(network).eval()), DTYPES[precision])
        try:
            self.module = module.to(self.device, memory_format=layout)  # type: ignore[call-overload]
        except torch.OutOfMemoryError:
            raise _no_memory(spec.name) from None
        self.shrinking = threading.Lock()
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)  # The workers read the weights on other streams.


class _Float32Accumulation(TorchFunctionMode):
    """Multiplies half-precision operands as tensor cores do: sum in float32, then round.

    torch's own half-precision convolutions are 25 times slower than this on most CPUs.
    """

    _PRODUCTS = (nn.functional.conv2d, nn.functional.conv3d, nn.functional.linear)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func not in self._PRODUCTS or kwargs:
            return func(*args, **(kwargs or {}))
        operands = (each.float() if isinstance(each, Tensor) else each for each in args)
        return func(*operands).to(args[0].dtype)


class EagerModel:
    """A worker's own stream and pinned buffer: its copies overlap another worker's kernels."""

    def __init__(self, network: DeviceNetwork) -> None:
        self._network = network
        on_gpu = network.device.type == "cuda"
        self._stream = torch.cuda.Stream(network.device) if on_gpu else None
        shape = (network.batch_size, *network.spec.input_shape)
        self._staging = torch.zeros(shape, dtype=torch.uint8, pin_memory=on_gpu)

    @property
    def batch_size(self) -> int:
        return self._network.batch_size

    @torch.inference_mode()
    def __call__(self, inputs: Sequence[Pixels]) -> Rows:
        rows: list[Tensor] = []
        while len(rows) < len(inputs):
            batch = inputs[len(rows) :][: (limit := self.batch_size)]
            try:
                rows += self._run(batch)
            except torch.OutOfMemoryError:
                if limit == 1:
                    raise _no_memory(self._network.spec.name) from None
            else:
                continue
            # Outside the except block, whose traceback would keep the failed tensors alive.
            self._shrink(limit // 2)
        return torch.stack(rows).numpy()

    def _run(self, batch: Sequence[Pixels]) -> Tensor:
        for slot, pixels in zip(self._staging.numpy(), batch, strict=False):
            slot[:] = pixels
        # cuDNN tunes itself for each new shape, so sizes are rounded up to a power of two.
        padded = min(1 << (len(batch) - 1).bit_length(), max(len(batch), self.batch_size))
        arithmetic = _Float32Accumulation() if self._network.is_emulated else nullcontext()
        with torch.cuda.stream(self._stream), arithmetic:
            device_pixels = self._staging[:padded].to(self._network.device, non_blocking=True)
            return self._network.module(device_pixels)[: len(batch)].cpu()

    def _shrink(self, batch_size: int) -> None:
        with self._network.shrinking:
            self._network.batch_size = min(batch_size, self.batch_size)
        log.warning(
            "%s ran out of memory; going on with batches of %d", self._network.spec.name, batch_size
        )
        torch.cuda.empty_cache()


def _no_memory(name: str) -> ExtractorError:
    return ExtractorError(
        f"The GPU has no memory left for {name}. See what holds it with `nvidia-smi`, or use "
        "--device cpu. Finished work is kept."
    )


def configure_cuda() -> None:
    torch.backends.cudnn.benchmark = True
    # The float32 pass is the guard for half precision, so it gets all of its bits.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


def _cast_weights(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Batch norms stay in float32: EfficientNet-B4 has variances above float16's 65,504."""
    for module in network.modules():
        if not isinstance(module, _BatchNorm):
            for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
                if tensor.is_floating_point():
                    tensor.data = tensor.data.to(dtype)
    return network


def _fold_norms(network: nn.Module) -> nn.Module:
    """Merge each batch norm into the convolution before it, which saves a pass over memory."""
    for parent in list(network.modules()):
        if not isinstance(parent, nn.Sequential):
            continue
        for position in range(1, len(parent)):
            # R(2+1)D ends a nested sequence with the convolution.
            before = parent[position - 1]
            holder, place = (
                (before, -1) if type(before) is nn.Sequential else (parent, position - 1)
            )
            convolution, norm = holder[place], parent[position]
            plain = type(convolution) in (nn.Conv2d, nn.Conv3d)
            if plain and type(norm) in (nn.BatchNorm2d, nn.BatchNorm3d):
                holder[place] = fuse_conv_bn_eval(convolution, norm)  # type: ignore[arg-type, type-var]
                parent[position] = nn.Identity()
    return network
