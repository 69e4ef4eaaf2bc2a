"""How good the choice of a cover is (MLASK, section 5.4)."""

import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[np.float32]


def cover_scores(scores: Vector, similarity: Vector) -> dict[str, float]:
    """The metrics of one video. A correlation with a constant series is NaN."""
    from scipy.stats import kendalltau

    labels = similarity.clip(0, 1)
    ranking = np.argsort(-scores, kind="stable")
    defined = np.ptp(scores) > 0 and np.ptp(labels) > 0
    return {
        "CosSim": float(similarity[ranking[0]]),
        "R@5": float(labels.argmax() in ranking[:5]),
        "R@10": float(labels.argmax() in ranking[:10]),
        "KC": float(kendalltau(scores, labels).statistic) if defined else np.nan,
        "PC": float(np.corrcoef(scores, labels)[0, 1]) if defined else np.nan,
    }
