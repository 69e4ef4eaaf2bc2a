"""Hashes and random numbers that are the same on every machine, because the ledger keeps them."""

import hashlib
import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

LOOKUP_BYTES = 6  # SQLite stores an integer of this size without padding.


def lookup_hash(table: str, code: bytes) -> int:
    digest = hashlib.blake2b(code, digest_size=LOOKUP_BYTES, person=table.encode()).digest()
    return int.from_bytes(digest, signed=True)


def random_bytes(name: str, count: int) -> bytes:
    # NumPy's generators may change their streams between releases.
    return hashlib.shake_256(name.encode()).digest(count)


@cache
def directions(name: str, *shape: int) -> NDArray[np.float32]:
    """Random unit vectors along the last axis."""
    vectors = np.frombuffer(random_bytes(name, math.prod(shape)), np.int8).reshape(shape) + 0.5
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)
