"""langid's verdict on a text, from langid's own model, in a few array operations."""

import threading
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extractors.checkpoints import appearing_whole, cache_dir
from pipeline.language import primary_language

LONGEST_FEATURE_BYTES = 4

_loading = threading.Lock()


class _Model(NamedTuple):
    moves: NDArray[np.uint16]  # (state, byte) -> state, of the automaton that finds the features.
    scores: NDArray[np.float64]  # (state, language): summed over the features that end there.
    priors: NDArray[np.float32]
    languages: NDArray[np.str_]


def identify_language(text: str) -> str | None:
    """None for a text with no letters, which langid would call English."""
    if not any(char.isalpha() for char in text):
        return None
    text = unicodedata.normalize("NFC", text.lower() if text.isupper() else text)
    with _loading:
        model = _model()
    octets = np.frombuffer(text.encode(errors="replace"), np.uint8)
    # A state depends only on the last few bytes, so all positions can move at once.
    states = model.moves[0, octets]
    for _ in range(LONGEST_FEATURE_BYTES - 1):
        states[1:] = model.moves[states[:-1], octets[1:]]
    counts = np.bincount(states)
    seen = counts.nonzero()[0]
    # einsum, because BLAS would wake its threads for this small product.
    scores = np.einsum("s,sl->l", counts[seen].astype(float), model.scores[seen]) + model.priors
    return primary_language(str(model.languages[scores.argmax()]))


@cache
def _model() -> _Model:
    """langid takes a second to unpickle its model, so the arrays are kept in the cache."""
    folder = cache_dir() / "langid-1.1.6"
    if folder.is_dir():
        return _Model(*(np.load(folder / f"{name}.npy") for name in _Model._fields))
    model = _unpack_langid()
    with suppress(OSError):  # A read-only home only makes each start slower.
        _keep(model, folder)
    return model


def _unpack_langid() -> _Model:
    from langid import langid

    packed = langid.LanguageIdentifier.from_modelstring(langid.model)
    moves = np.array(packed.tk_nextmove).reshape(-1, 256)
    scores = np.zeros((len(moves), len(packed.nb_classes)))
    for state, features in packed.tk_output.items():
        scores[state] = packed.nb_ptc[list(features)].sum(axis=0, dtype=float)
    return _Model(moves, scores, packed.nb_pc, np.array(packed.nb_classes))


def _keep(model: _Model, folder: Path) -> None:
    with appearing_whole(folder) as draft:
        for name, array in model._asdict().items():
            np.save(draft / name, array)
