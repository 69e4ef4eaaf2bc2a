"""The smooth cover labels of the MLASK paper: how like the cover each frame is."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Arrays = Mapping[str, NDArray[Any]]

# Every float16 by its bits. Looking them up takes a third of the time of NumPy's conversion.
_AS_FLOAT32 = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
_dot = partial(np.einsum, "...i,...i->...")


def smooth_labels(arrays: Arrays) -> NDArray[np.float32] | None:
    """A sample's `labels`, from all of its frame extractors; None if it has no cover."""
    names = sorted(name.removeprefix("cover.") for name in arrays if name.startswith("cover."))
    return similarity_to_cover(arrays, names).clip(0, 1) if names else None


def similarity_to_cover(arrays: Arrays, names: Iterable[str]) -> NDArray[np.float32]:
    """Each frame's cosine with the cover, averaged over the named extractors and not clamped."""
    cosines = []
    for name in names:
        frames, cover = (_widened(arrays[f"{kind}.{name}"]) for kind in ("frame", "cover"))
        lengths = np.sqrt(_dot(frames, frames)) * np.sqrt(_dot(cover, cover))
        cosines.append(_dot(frames, cover) / np.maximum(lengths, np.finfo(np.float32).tiny))
    return np.mean(cosines, axis=0)


def _widened(features: NDArray[Any]) -> NDArray[np.float32]:
    return _AS_FLOAT32.take(features.astype(np.float16, copy=False).view(np.uint16))
