"""The 34-layer R(2+1)D that Ghadiyaram et al. (2019) trained on IG-65M."""

from torch import Tensor, nn

BLOCKS = {64: 3, 128: 4, 256: 6, 512: 3}  # By the layer's width.


def _norm(width: int) -> nn.Module:
    return nn.BatchNorm3d(width, eps=1e-3)


def _factored(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    """A spatial, then a temporal convolution, with as many weights as one of 3x3x3."""
    middle = 27 * inputs * outputs // (9 * inputs + 3 * outputs)
    convolutions = nn.Sequential(
        nn.Conv3d(inputs, middle, (1, 3, 3), (1, stride, stride), (0, 1, 1), bias=False),
        _norm(middle),
        nn.ReLU(inplace=True),
        nn.Conv3d(middle, outputs, (3, 1, 1), (stride, 1, 1), (1, 0, 0), bias=False),
    )
    return [convolutions, _norm(outputs)]


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1 = nn.Sequential(*_factored(inputs, outputs, stride), nn.ReLU(inplace=True))
        self.conv2 = nn.Sequential(*_factored(outputs, outputs, 1))
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv3d(inputs, outputs, 1, 2, bias=False), _norm(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        return (self.conv2(self.conv1(x)) + self.downsample(x)).relu_()


def _layer(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        _Block(inputs, width), *(_Block(width, width) for _ in range(BLOCKS[width] - 1))
    )


class R2Plus1D(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv3d(3, 45, (1, 7, 7), (1, 2, 2), (0, 3, 3), bias=False),
            _norm(45),
            nn.ReLU(inplace=True),
            nn.Conv3d(45, 64, (3, 1, 1), padding=(1, 0, 0), bias=False),
            _norm(64),
            nn.ReLU(inplace=True),
        )
        self.layer1 = _layer(64, 64)
        self.layer2 = _layer(64, 128)
        self.layer3 = _layer(128, 256)
        self.layer4 = _layer(256, 512)
        self.fc = nn.Linear(512, 359)  # Unused, but part of the checkpoint.

    def forward(self, clips: Tensor) -> Tensor:
        """(batch, 3, time, height, width) -> (batch, 512)"""
        x = self.layer4(self.layer3(self.layer2(self.layer1(self.stem(clips)))))
        return x.mean((2, 3, 4))
