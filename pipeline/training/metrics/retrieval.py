"""How well videos and titles find each other (GraMMo, section 5.1)."""

import numpy as np
from numpy.typing import NDArray

QUERIES_AT_ONCE = 1024


def recalls(
    titles: NDArray[np.float32], videos: NDArray[np.float32]
) -> dict[str, NDArray[np.bool_]]:
    """For each direction and k, whether each query has its own partner among the first k."""
    ranks = {"T2V": _ranks(titles, videos), "V2T": _ranks(videos, titles)}
    return {f"{way} R@{k}": rank <= k for way, rank in ranks.items() for k in (1, 5, 10)}


def _ranks(queries: NDArray[np.float32], items: NDArray[np.float32]) -> NDArray[np.int64]:
    ranks = []
    for start in range(0, len(queries), QUERIES_AT_ONCE):
        scores = queries[start : start + QUERIES_AT_ONCE] @ items.T
        # Ties count against the query, or a collapsed model would be perfect.
        ranks.append((scores >= scores.diagonal(start)[:, None]).sum(axis=1))
    return np.concatenate(ranks)
