"""The RGB stream of I3D (Carreira and Zisserman, 2017), under piergiaj/pytorch-i3d's key names."""

import torch
from torch import Tensor, nn

from extractors.networks.inception import SPATIAL_POOL, Pool, Triple, Widths, pad, trunk


def _pad_same(x: Tensor, kernel: Triple, stride: Triple) -> Tensor:
    """TensorFlow's SAME padding, which puts an odd zero at the end."""
    totals = [
        max(k - (int(n) % s or s), 0) for n, k, s in zip(x.shape[2:], kernel, stride, strict=True)
    ]
    return pad(x, [(total // 2, total - total // 2) for total in totals])


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride
        padding = kernel // 2 if stride == 1 else 0
        self.conv3d = nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        if (s := self.stride) > 1:
            x = _pad_same(x, (self.kernel, self.kernel, self.kernel), (s, s, s))
        return self.bn(self.conv3d(x)).relu_()


class _MaxPool(nn.Module):
    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.max_pool3d(_pad_same(x, *self.pool), *self.pool)


class _Block(nn.Module):
    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self.b0 = _Unit(widths.inputs, widths.point, 1)
        self.b1a = _Unit(widths.inputs, widths.first_reduced, 1)
        self.b1b = _Unit(widths.first_reduced, widths.first, 3)
        self.b2a = _Unit(widths.inputs, widths.second_reduced, 1)
        self.b2b = _Unit(widths.second_reduced, widths.second, 3)
        self.b3b = _Unit(widths.inputs, widths.pooled, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = nn.functional.max_pool3d(x, 3, 1, 1)
        branches = [self.b0(x), self.b1b(self.b1a(x)), self.b2b(self.b2a(x)), self.b3b(pooled)]
        return torch.cat(branches, 1)


class I3D(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = {
            "Conv3d_1a_7x7": _Unit(3, 64, 7, stride=2),
            "MaxPool3d_2a": _MaxPool(SPATIAL_POOL),
            "Conv3d_2b_1x1": _Unit(64, 64, 1),
            "Conv3d_2c_3x3": _Unit(64, 192, 3),
            **trunk("Mixed", _Block, _MaxPool),
        }
        for name, stage in self.stages.items():
            self.add_module(name, stage)
        # Unused, but part of the checkpoint.
        self.logits = nn.ModuleDict({"conv3d": nn.Conv3d(1024, 400, 1)})

    def forward(self, clips: Tensor) -> Tensor:
        """(batch, 3, time, 224, 224) -> (batch, 1024)"""
        # The reference pools by 2x7x7 with stride 1, which at this size spans the whole picture.
        over_time = self.trunk(clips).mean((3, 4))
        return nn.functional.avg_pool1d(over_time, 2, stride=1).mean(2)

    def trunk(self, x: Tensor) -> Tensor:
        for stage in self.stages.values():
            x = stage(x)
        return x
