"""The video tower of the gated S3D that Miech et al. (2020) trained on HowTo100M."""

import torch
from torch import Tensor, nn

from extractors.networks.inception import SPATIAL_POOL, Pool, Triple, Widths, pad, trunk


class _Unit(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: Triple = (1, 1, 1), padding: Triple = (0, 0, 0)
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv3d(inputs, outputs, kernel, padding=padding, bias=False)
        self.bn1 = nn.BatchNorm3d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn1(self.conv1(x)).relu_()


class _Separable(_Unit):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, (1, 3, 3), (0, 1, 1))
        self.conv2 = nn.Conv3d(outputs, outputs, (3, 1, 1), padding=(1, 0, 0), bias=False)
        self.bn2 = nn.BatchNorm3d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(super().forward(x))).relu_()


class _Gate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc(x.mean((2, 3, 4))).sigmoid()[:, :, None, None, None]


class _MaxPool(nn.Module):
    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        x = pad(x, [(0, kernel - stride) for kernel, stride in zip(*self.pool, strict=True)])
        return nn.functional.max_pool3d(x, *self.pool, ceil_mode=True)


class _Block(nn.Module):
    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self.conv_b0 = _Unit(widths.inputs, widths.point)
        self.conv_b1_a = _Unit(widths.inputs, widths.first_reduced)
        self.conv_b1_b = _Separable(widths.first_reduced, widths.first)
        self.conv_b2_a = _Unit(widths.inputs, widths.second_reduced)
        self.conv_b2_b = _Separable(widths.second_reduced, widths.second)
        self.conv_b3_b = _Unit(widths.inputs, widths.pooled)
        self.gating_b0 = _Gate(widths.point)
        self.gating_b1 = _Gate(widths.first)
        self.gating_b2 = _Gate(widths.second)
        self.gating_b3 = _Gate(widths.pooled)

    def forward(self, x: Tensor) -> Tensor:
        branches = [
            self.gating_b0(self.conv_b0(x)),
            self.gating_b1(self.conv_b1_b(self.conv_b1_a(x))),
            self.gating_b2(self.conv_b2_b(self.conv_b2_a(x))),
            self.gating_b3(self.conv_b3_b(nn.functional.max_pool3d(x, 3, 1, 1))),
        ]
        return torch.cat(branches, 1)


class S3DHowTo100M(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = _Unit(24, 64, (2, 4, 4), (1, 2, 2))
        self.stages = {
            "maxpool_2a": _MaxPool(SPATIAL_POOL),
            "conv_2b": _Unit(64, 64),
            "conv_2c": _Separable(64, 192),
            "gating": _Gate(192),
            **trunk("mixed", _Block, _MaxPool),
        }
        for name, stage in self.stages.items():
            self.add_module(name, stage)
        self.fc = nn.Linear(1024, 512)

    def forward(self, clips: Tensor) -> Tensor:
        """(batch, 3, time, height, width), all three even -> (batch, 512)"""
        # Each 2x2x2 cell becomes 24 channels, with colour varying fastest.
        cells = clips.unflatten(4, (-1, 2)).unflatten(3, (-1, 2)).unflatten(2, (-1, 2))
        x = cells.permute(0, 3, 5, 7, 1, 2, 4, 6).flatten(1, 4)
        x = self.conv1(x)[:, :, 1:, 1:, 1:]
        for stage in self.stages.values():
            x = stage(x)
        return self.fc(x.mean((2, 3, 4)))
