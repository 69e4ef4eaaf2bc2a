"""The ways to run a network. Each gives the engine a `Model` per worker."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Rows = NDArray[np.float32]


class Model(Protocol):
    """One network, for one thread."""

    @property
    def batch_size(self) -> int: ...

    def __call__(self, inputs: Sequence[Pixels]) -> Rows: ...


def cosines(a: NDArray[np.floating], b: NDArray[np.floating]) -> Rows:
    """Row by row, in float32; 0 where a row is all zeros."""
    a, b = a.astype(np.float32), b.astype(np.float32)
    dot = partial(np.einsum, "...i,...i->...")
    return dot(a, b) / np.maximum(
        np.sqrt(dot(a, a)) * np.sqrt(dot(b, b)), np.finfo(np.float32).tiny
    )
