"""Seeded weights for trying things out, made so that the output depends on the input.

With the usual initialisation, a deep network gives nearly the same pooled vector for every
input, and no comparison of its features could fail.
"""

import math
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from extractors.backends import Pixels
from extractors.specs import ClipSpec, Spec

EXAMPLES = 6
NORM_BIAS = 1.5  # Keeps most units active, so that like pictures keep like features.
# The energy of a kernel's outer taps, relative to its centre. With more, the layers scatter a
# picture's broad shapes into noise, and int8 does far more harm than it does to a trained network.
OUTER_SHARE = 0.05
# As in a trained R(2+1)D, a residual branch adds only a little to its block's input.
BRANCH_END, BRANCH_GAIN = ".conv2.1", 0.3


class _Centred(nn.Module):
    centre: Tensor

    def __init__(self, network: nn.Module, centre: Tensor) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("centre", centre)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x) - self.centre


@torch.no_grad()
def untrained_network(spec: Spec) -> nn.Module:
    network = spec.build(None).eval()
    for name, parameter in network.named_parameters():
        if parameter.dim() > 1:
            limit = (3 / parameter[0].numel()) ** 0.5
            parameter.copy_((2 * _uniform(name, parameter.shape) - 1) * limit)
            if parameter.shape[1] > 3:  # What all channels share then goes no further.
                parameter.sub_(parameter.mean(1, keepdim=True))
        elif name.endswith("bias"):
            parameter.zero_()
        if parameter.dim() > 3 and parameter.shape[1] > 3:
            parameter.mul_(_tap_gains(parameter.shape[2:]))
    for name, module in network.named_modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.bias.fill_(NORM_BIAS)
            if name.endswith(BRANCH_END):
                module.weight.fill_(BRANCH_GAIN)
                module.bias.zero_()
            module.momentum = 1.0  # So one pass sets its statistics.
            module.train()
    rows = network(_examples(spec))
    # What all rows share is cut down to about the size of their differences, so that unrelated
    # inputs have cosines of 0.6 to 0.9.
    return _Centred(network, rows.mean(0) - 1.4 * rows.std(0).mean())


def _tap_gains(kernel: tuple[int, ...]) -> Tensor:
    gains = torch.full(kernel, OUTER_SHARE / max(1, math.prod(kernel) - 1))
    gains[tuple(size // 2 for size in kernel)] = 1
    return gains.sqrt()


def _uniform(name: str, shape: tuple[int, ...]) -> Tensor:
    # NumPy keeps RandomState's sequence the same in every release; torch makes no such promise.
    return torch.from_numpy(
        np.random.RandomState(crc32(name.encode())).random_sample(shape)
    ).float()


def _examples(spec: Spec) -> Tensor:
    size = (16, 64, 64) if isinstance(spec, ClipSpec) else spec.input_shape[:2]
    mean, std = torch.tensor(spec.mean_and_std).reshape(2, 3, *(1 for _ in size))
    return (soft_shapes(EXAMPLES, size) - mean) / std


def generate_pixels(spec: Spec, count: int) -> Pixels:
    """Seeded network inputs: (count, *spec.input_shape)."""
    pixels = soft_shapes(count, spec.input_shape[:-1]).movedim(1, -1)
    return pixels.mul(255).byte().contiguous().numpy()


def soft_shapes(count: int, size: tuple[int, ...]) -> Tensor:
    """Pictures or clips in [0, 1], each with its own tint: (count, 3, *size)."""
    pixels = torch.zeros(count, 3, *size)
    for cells, strength in ((1, 0.6), (4, 0.6), (16, 0.3)):
        coarse = (2, cells, cells)[-len(size) :] if cells > 1 else (1,) * len(size)
        shade = _uniform(f"shade {cells}", (count, 1, *coarse)) - 0.5
        tint = _uniform(f"tint {cells}", (count, 3, *coarse)) - 0.5
        mode = "trilinear" if len(size) == 3 else "bilinear"
        pixels += strength * nn.functional.interpolate(shade + tint / 2, size, mode=mode)
    return (pixels + 0.45).clamp(0, 1)
