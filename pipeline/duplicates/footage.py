"""Reduces a video's glimpses to what every copy of it has in common."""

import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

type Floats = NDArray[np.float32]

ROWS, COLUMNS = 8, 14
# The part of the picture that is compared. Logos, tickers and captions lie mostly outside it.
KEPT_HEIGHT, KEPT_WIDTH = (0.15, 0.75), (0.06, 0.94)
# Brightness is on a scale of 0 to 255 throughout.
MAX_BAR_LEVEL = 20
BAR_TOLERANCE = 3
MIN_BAR_STEP = 8
CODEC_NOISE = 0.5
MOTION_REACH = 2  # In glimpses, both ways.

_GLIMPSES_IN_CACHE = 64  # As floats, they fit the processor's.
_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
# A trim moves the instants of the glimpses, which matters little once they are blurred in time.
_BLUR_IN_TIME = np.divide([1, 2, 3, 2, 1], 9, dtype=np.float32)
_LUMA_STEPS_PER_LEVEL = 4  # When encoded, so that rounding stays well under CODEC_NOISE.


class Footage(Protocol):
    """Luma and chroma have a row per glimpse."""

    @property
    def luma(self) -> Floats: ...

    @property
    def chroma(self) -> Floats: ...

    def __len__(self) -> int: ...


@dataclass(frozen=True)
class _DecodedFootage:
    luma: Floats
    chroma: Floats

    def __len__(self) -> int:
        return len(self.luma)


@dataclass(frozen=True)
class _LazyFootage:
    """Most videos are never asked for their chroma."""

    _stripes: Floats  # (glimpses, ROWS, width * RGB)
    _side_bar_px: float

    def __len__(self) -> int:
        return len(self._stripes)

    @cached_property
    def luma(self) -> Floats:
        """A column per cell of the picture."""
        return self._cells(range(1))

    @cached_property
    def chroma(self) -> Floats:
        """Two columns per cell."""
        return self._cells(range(1, 3))

    def _cells(self, channels: range) -> Floats:
        values = self._stripes.shape[-1]
        cells = self._stripes.reshape(-1, values) @ _across(
            values // 3, self._side_bar_px, channels
        )
        return blurred(cells.reshape(len(self), -1), _BLUR_IN_TIME)


def read_footage(glimpses: NDArray[np.uint8]) -> Footage:
    """From RGB pictures of shape (glimpses, height, width, 3)."""
    count, height, _, _ = glimpses.shape
    average = (glimpses.sum(axis=0, dtype=np.uint32) / count).max(axis=-1).astype(np.float32)
    down = _cell_weights(height, _bar_px(average), KEPT_HEIGHT, ROWS)
    lines = glimpses.reshape(count, height, -1)
    stripes = np.empty((count, ROWS, lines.shape[-1]), np.float32)
    for start in range(0, count, _GLIMPSES_IN_CACHE):
        part = slice(start, start + _GLIMPSES_IN_CACHE)
        np.matmul(down, lines[part].astype(np.float32), out=stripes[part])
    return _LazyFootage(stripes, _bar_px(average.T))


def encode_footage(footage: Footage) -> bytes:
    """The rounded cells, as compressed differences between consecutive glimpses."""
    cells = np.hstack([footage.luma * _LUMA_STEPS_PER_LEVEL, footage.chroma]).round()
    return zlib.compress(np.diff(cells, axis=0, prepend=0).astype("<i2").tobytes())


def decode_footage(encoded: bytes) -> Footage:
    differences = np.frombuffer(zlib.decompress(encoded), "<i2").reshape(-1, 3 * ROWS * COLUMNS)
    luma, chroma = np.hsplit(differences.cumsum(axis=0, dtype=np.float32), [ROWS * COLUMNS])
    luma /= _LUMA_STEPS_PER_LEVEL
    return _DecodedFootage(luma, chroma)


def blurred(rows: Floats, weights: Floats) -> Floats:
    """Each row as the weighted sum of those around it; the ends stand in beyond themselves."""
    reach = len(weights) // 2
    padded = rows.take(np.arange(-reach, len(rows) + reach), axis=0, mode="clip")
    return weights @ sliding_window_view(padded, len(weights), axis=0).swapaxes(1, 2)


def motion_in(luma: Floats) -> Floats:
    """The change around each glimpse, beyond the noise of a codec."""
    change = shifted(luma, MOTION_REACH) - shifted(luma, -MOTION_REACH)
    return change - change.clip(-CODEC_NOISE, CODEC_NOISE)


def shifted(rows: Floats, glimpses: int) -> Floats:
    """The rows of so many glimpses later; the first and the last stand in beyond the ends."""
    return rows.take(np.arange(len(rows)) + glimpses, axis=0, mode="clip")


def middle(glimpses: int) -> slice:
    """What is left without the first and last sixth, where a channel has its intro and outro."""
    return slice(glimpses // 6, glimpses - glimpses // 6)


def _bar_px(average: Floats) -> float:
    """The height of the black bars above and below a picture, to a fraction of a pixel."""
    levels = np.sort(average, axis=1)[:, 2 * average.shape[1] // 3]  # A logo may lie on a bar.
    sides = np.stack([levels, levels[::-1]])[:, : len(levels) // 2]
    black = sides[:, 0].min()
    # Bars come in equal pairs, so the narrower side counts, and a black ticker is no bar.
    whole = int((sides.max(axis=0) > black + BAR_TOLERANCE).argmax())
    if black > MAX_BAR_LEVEL or not 0 < whole < sides.shape[1] - 1:
        return 0
    edge, inside = sides[:, whole : whole + 2].mean(axis=0) - black
    if max(edge, inside) < black + MIN_BAR_STEP:  # A dark scene fades in; a bar ends at once.
        return 0
    return whole + 1 - float(edge / max(edge, inside))


@lru_cache(16)
def _across(width_px: int, bar_px: float, channels: range) -> Floats:
    """The matrix from a line of RGB pixels to these channels of YCbCr in each cell."""
    weights = _cell_weights(width_px, bar_px, KEPT_WIDTH, COLUMNS)
    return np.kron(weights, _TO_YCBCR[channels]).T.astype(np.float32, order="C")


@lru_cache(16)
def _cell_weights(size_px: int, bar_px: float, kept: tuple[float, float], cells: int) -> Floats:
    """A (cells, size_px) matrix that resizes the kept part of an axis with a triangle filter."""
    start, stop = (bar_px + share * (size_px - 2 * bar_px) for share in kept)
    cell_px = (stop - start) / cells
    centres = start + (np.arange(cells) + 0.5) * cell_px
    distances = np.abs(np.arange(size_px) + 0.5 - centres[:, None])
    weights = np.maximum(0, 1 - distances / max(1, cell_px))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
