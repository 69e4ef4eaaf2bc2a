"""Whether two videos are mostly the same footage in the same order.

Looking alike is not enough, since a studio looks alike every day: they must also move alike.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.duplicates.footage import Floats, Footage, middle, motion_in

MIN_SHARE_OF_SHORTER = 0.77
MIN_SHARE_OF_LONGER = 0.45
MIN_SHARE_AT_BEST_OFFSET = 0.2
MIN_MOVING_GLIMPSES = 6

MIN_CONTRAST = 2.0  # The standard deviation of luma under which a picture is flat.
MAX_LUMA_ERROR = 0.25  # Of the contrast.
MAX_CHROMA_ERROR = 0.2  # Of the saturation.
CHROMA_NOISE = 2.0
MAX_MOTION_ERROR = 0.38  # Of the energy of both; unrelated motion gives 1.
MAX_LEAD = 1.0  # In spans over which motion is measured, of 0.8 s.
STILL_ENERGY = 1.0
MOTION_WINDOW = 5  # In glimpses.

type Mask = NDArray[np.bool]


def duplicate_share(footage: Footage, other: Footage, offsets: Sequence[float]) -> float | None:
    """How much of the shorter video is in the longer, if that makes them duplicates.

    `offsets` are the places to try it at, best first. It takes several if a part was cut out.
    """
    shorter, longer = sorted((footage, other), key=len)
    places = np.full(len(shorter), -1)  # Of each glimpse, in the longer video.
    moving = np.zeros(len(shorter), np.bool)
    for offset in offsets:
        matched, moves = _match(shorter, longer, offset, wanted=places < 0)
        places[matched] = matched + round(offset)
        moving[matched] = moves
        if not MIN_SHARE_AT_BEST_OFFSET <= (places >= 0).mean() < 1:
            break
    shared = _longest_rise(places[places >= 0].tolist())
    is_duplicate = (
        shared >= MIN_SHARE_OF_SHORTER * len(shorter)
        and shared >= MIN_SHARE_OF_LONGER * len(longer)
        and moving[middle(len(shorter))].sum() >= MIN_MOVING_GLIMPSES
    )
    return shared / len(shorter) if is_duplicate else None


def _match(
    shorter: Footage, longer: Footage, offset: float, wanted: Mask
) -> tuple[NDArray[np.intp], Mask]:
    """The wanted glimpses that are the same at this offset, and which of them move."""
    instants = np.arange(len(shorter)) + offset
    overlap = np.flatnonzero((instants > -0.5) & (instants < len(longer) - 0.5))
    luma, its_luma = shorter.luma[overlap], _at(longer.luma, instants[overlap])
    motion, its_motion = motion_in(luma), motion_in(its_luma)
    same, moves = _move_alike(motion, its_motion)
    same &= wanted[overlap]
    same[same] = _look_alike(luma[same], its_luma[same])
    chosen = overlap[same]
    same[same] = _coloured_alike(shorter.chroma[chosen], _at(longer.chroma, instants[chosen]))
    same &= not _runs_ahead(luma[same] - its_luma[same], motion[same], its_motion[same])
    return overlap[same], moves[same]


def _at(rows: Floats, instants: NDArray[np.floating]) -> Floats:
    """The rows at instants that lie between glimpses, by linear interpolation."""
    earlier = np.floor(instants).astype(int)
    before, after = (rows.take(earlier + step, axis=0, mode="clip") for step in (0, 1))
    return before + (after - before) * (instants - earlier).astype(np.float32)[:, None]


def _move_alike(a: Floats, b: Floats) -> tuple[Mask, Mask]:
    """Where the two agree, and where that is more than both being still."""
    error, energy = _mean_nearby((a - b) ** 2), _mean_nearby(a**2 + b**2)
    return (
        error <= MAX_MOTION_ERROR * energy + STILL_ENERGY,
        error < MAX_MOTION_ERROR * (energy - STILL_ENERGY),
    )


def _mean_nearby(squares: Floats) -> Floats:
    totals = np.pad(squares.sum(axis=1), MOTION_WINDOW // 2, "symmetric")
    return np.convolve(totals, np.full(MOTION_WINDOW, 1 / MOTION_WINDOW, np.float32), "valid")


def _runs_ahead(difference: Floats, motion: Floats, its_motion: Floats) -> bool:
    """Two stretches of one slow pan move alike, but they differ by more of that same motion."""
    common = motion.clip(np.minimum(its_motion, 0), np.maximum(its_motion, 0))
    lead = np.vdot(difference - difference.mean(axis=1, keepdims=True), common)
    return bool(abs(lead) > MAX_LEAD * np.vdot(motion, common))


def _look_alike(a: Floats, b: Floats) -> Mask:
    """Brightness and contrast may differ. Flat pictures are like no other."""
    contrast_a, contrast_b = (each.std(axis=1, keepdims=True) for each in (a, b))
    a, b = (
        (each - each.mean(axis=1, keepdims=True)) / contrast.clip(MIN_CONTRAST)
        for each, contrast in ((a, contrast_a), (b, contrast_b))
    )
    is_flat = np.minimum(contrast_a, contrast_b)[:, 0] < MIN_CONTRAST
    return (_size(a - b) <= MAX_LUMA_ERROR) & ~is_flat


def _coloured_alike(a: Floats, b: Floats) -> Mask:
    return _size(a - b) <= MAX_CHROMA_ERROR * np.maximum(_size(a), _size(b)) + CHROMA_NOISE


def _size(rows: Floats) -> Floats:
    # Not squared, so that the few cells under a logo count for little.
    return np.abs(rows).mean(axis=1, dtype=np.float32)


def _longest_rise(values: Iterable[int]) -> int:
    """The length of the longest increasing subsequence."""
    ends: list[int] = []
    for value in values:
        length = bisect_left(ends, value)
        ends[length : length + 1] = [value]
    return len(ends)
