"""Finds the videos that may hold the same footage, and how they would line up in time."""

import numpy as np
from numpy.typing import NDArray

from pipeline.duplicates.footage import (
    COLUMNS,
    ROWS,
    Floats,
    Footage,
    blurred,
    middle,
    motion_in,
    shifted,
)
from pipeline.duplicates.hashing import directions, lookup_hash

# Looks survive heavy compression. Motion survives logos, and tells a studio's days apart.
LOOK_HASHES, MOTION_HASHES = 12, 24
POLYTOPES, AXES = 4, 48  # 26 bits to a hash.
# A hash must come out exactly the same, so it sees only slow change: the mean of five glimpses.
HASH_BLUR = np.full(5, 1 / 5, np.float32)
FAINT = 2.0  # A vector of this length is mostly noise, and counts for less.

SKETCH_CHANNELS = 4
MIN_CORRELATION = 0.45
MIN_LENGTH_RATIO = 0.45
PIECES = 3


def sign(footage: Footage) -> tuple[bytes, set[int]]:
    """A sketch of the motion over time, and the lookup hashes. A still video has no hashes."""
    axes = directions("sketch", SKETCH_CHANNELS, ROWS * COLUMNS)
    channels = _normalised(motion_in(footage.luma)) @ axes.T
    sketch = (400 * channels).round().clip(-127, 127).astype(np.int8).tobytes()
    part = middle(len(footage))
    if not channels[part].any():
        return sketch, set()
    luma = blurred(footage.luma, HASH_BLUR)
    motion = motion_in(luma)
    moves = np.hstack([shifted(motion, -2), shifted(motion, 2)])
    return sketch, (
        _hashes("look", _edges(luma[part]), LOOK_HASHES)
        | _hashes("motion", moves[part], MOTION_HASHES)
    )


def likely_offsets(sketch: bytes, other: bytes) -> list[float]:
    """Where the shorter video may start in the longer, in glimpses; for most pairs, nowhere."""
    shorter, longer = (
        np.frombuffer(each, np.int8).reshape(-1, SKETCH_CHANNELS).T.astype(np.float32, order="C")
        for each in sorted((sketch, other), key=len)
    )
    length = shorter.shape[1]
    if length < MIN_LENGTH_RATIO * longer.shape[1]:
        return []
    offset, correlation = _align(shorter, longer)
    if correlation < MIN_CORRELATION:
        return []
    # Where a part was cut out or put in, the pieces line up at offsets of their own.
    step = -(-length // PIECES)
    return [offset] + [
        _align(shorter[:, start : start + step], longer)[0] - start
        for start in range(0, length, step)
    ]


def _align(piece: Floats, whole: Floats) -> tuple[float, float]:
    """The best offset, to a fraction of a glimpse, and the correlation there."""
    length = piece.shape[1]
    products = np.sum([np.correlate(a, b, "full") for a, b in zip(whole, piece, strict=True)], 0)
    energies = np.convolve(np.square(whole).sum(axis=0), np.ones(length, np.float32))
    scores = 2 * products / (energies + np.square(piece).sum() + 1)
    best = int(scores.argmax())
    before, peak, after = scores.take([best - 1, best, best + 1], mode="clip").tolist()
    bend = 2 * peak - before - after
    vertex = (after - before) / (2 * bend) if bend else 0  # Of the parabola through the three.
    return best - length + 1 + vertex, peak


def _hashes(name: str, vectors: Floats, count: int) -> set[int]:
    """Each hash picks a glimpse by its content, so that a trimmed copy picks the same one.

    Its code is a cross-polytope hash (Andoni et al. 2015): the nearest of some random axes.
    """
    vectors = _normalised(vectors)
    width = vectors.shape[1]
    picks = np.abs(vectors @ directions(f"{name} picks", count, width).T).argmax(axis=0)
    axes = directions(f"{name} axes", count, POLYTOPES * AXES, width)
    along = (axes @ vectors[picks, :, None]).reshape(count, POLYTOPES, AXES)
    codes: NDArray[np.uint8] = np.dstack([along, -along]).argmax(axis=-1).astype(np.uint8)
    return {lookup_hash(f"{name} {number}", code.tobytes()) for number, code in enumerate(codes)}


def _edges(luma: Floats) -> Floats:
    """Most pictures share their broad shading, so edges spread them far better over the hashes."""
    grid = luma.reshape(-1, ROWS, COLUMNS)
    edges = np.hstack([np.diff(grid, axis=axis).reshape(len(luma), -1) for axis in (1, 2)])
    edges /= np.sqrt(np.abs(edges) + FAINT)  # So that the edge of a logo does not dominate.
    return edges


def _normalised(vectors: Floats) -> Floats:
    return vectors / (np.sqrt(np.vecdot(vectors, vectors))[:, None] + FAINT)
