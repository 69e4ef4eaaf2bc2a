"""The Inception trunk that I3D and S3D share."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

Triple = tuple[int, int, int]  # Time, height, width.


class Widths(NamedTuple):
    """A block's channels: what comes in, then each of its four branches."""

    inputs: int
    point: int
    first_reduced: int
    first: int
    second_reduced: int
    second: int
    pooled: int


class Pool(NamedTuple):
    kernel: Triple
    stride: Triple


SPATIAL_POOL = Pool((1, 3, 3), (1, 2, 2))

TRUNK: dict[str, Widths | Pool] = {
    "3a": SPATIAL_POOL,
    "3b": Widths(192, 64, 96, 128, 16, 32, 32),
    "3c": Widths(256, 128, 128, 192, 32, 96, 64),
    "4a": Pool((3, 3, 3), (2, 2, 2)),
    "4b": Widths(480, 192, 96, 208, 16, 48, 64),
    "4c": Widths(512, 160, 112, 224, 24, 64, 64),
    "4d": Widths(512, 128, 128, 256, 24, 64, 64),
    "4e": Widths(512, 112, 144, 288, 32, 64, 64),
    "4f": Widths(528, 256, 160, 320, 32, 128, 128),
    "5a": Pool((2, 2, 2), (2, 2, 2)),
    "5b": Widths(832, 256, 160, 320, 32, 128, 128),
    "5c": Widths(832, 384, 192, 384, 48, 128, 128),
}


def trunk(
    prefix: str, block: Callable[[Widths], nn.Module], pool: Callable[[Pool], nn.Module]
) -> dict[str, nn.Module]:
    return {
        f"{prefix}_{name}": pool(stage) if isinstance(stage, Pool) else block(stage)
        for name, stage in TRUNK.items()
    }


def pad(x: Tensor, before_and_after: list[tuple[int, int]]) -> Tensor:
    """Add zeros along time, height and width."""
    return nn.functional.pad(x, [count for axis in reversed(before_and_after) for count in axis])
