"""Arrays as `np.save` writes them, with no pickles.

NumPy takes longer over a header than over the rows of a sample, so headers are remembered.
"""

import io
import math
from functools import lru_cache
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_HEADERS_KEPT = 8192  # A few for each second that a video can last.
_PREAMBLE_BYTES = 10  # The last two give the length of the rest of the header.

_Layout = tuple[tuple[int, ...], bool, np.dtype[Any]]  # Shape, Fortran order and type.


def encode(array: NDArray[Any]) -> bytes:
    if array.dtype.hasobject:
        raise ValueError("An array of objects cannot be stored without a pickle.")
    return _header((array.shape, array.flags.fnc, array.dtype)) + array.tobytes("A")


def decode(content: memoryview) -> NDArray[Any]:
    """Raises ValueError."""
    start = _PREAMBLE_BYTES + int.from_bytes(content[8:_PREAMBLE_BYTES], "little")
    shape, is_fortran, dtype = _layout(bytes(content[:start]))
    values = np.frombuffer(content, dtype, math.prod(shape), start).copy()
    return values.reshape(shape, order="F" if is_fortran else "C")


@lru_cache(_HEADERS_KEPT)
def _header(layout: _Layout) -> bytes:
    shape, is_fortran, dtype = layout
    fields = {"descr": npy.dtype_to_descr(dtype), "fortran_order": is_fortran, "shape": shape}
    npy.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


@lru_cache(_HEADERS_KEPT)
def _layout(header: bytes) -> _Layout:
    npy.read_magic(file := io.BytesIO(header))
    try:
        return npy.read_array_header_1_0(file)
    except (SyntaxError, TokenError, TypeError) as error:  # NumPy lets its parser's errors through.
        raise ValueError(f"{header!r} is not the header of an array") from error
