"""Whether two texts tell the same story in mostly the same words."""

import hashlib
import unicodedata
import zlib
from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from pipeline.duplicates.hashing import lookup_hash, random_bytes

MIN_SHINGLES = 20  # Fewer are a stock phrase, such as "thank you for watching".
MIN_SHARE_OF_SHORTER = 0.55
MIN_SHARE_OF_LONGER = 0.35
OWN_PASSAGE_SHARE = 0.2  # Of the shorter text: a new passage this long is a story of its own.
MIN_SHARE_OF_REVISION = 0.5  # Of the shorter of two revisions of one story.
MIN_NEW_FACTS = 4
MAX_NEW_FACTS_SHARE = 0.4

BANDS, ROWS_PER_BAND = 24, 2  # They find 99% of the pairs with a Jaccard index of 0.42.
MIN_SKETCH_AGREEMENT = 0.15

_IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Katakana}"
_UNSPACED_LETTERS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNSPACED = _IDEOGRAPHS + _UNSPACED_LETTERS
# A script without spaces has a token for each letter, and so more tokens to a shingle.
_TOKEN = regex.compile(rf"[\w--[{_UNSPACED}]]+|\w\p{{M}}*", regex.VERSION1)
_WORDS_PER_SHINGLE = 4
_LETTERS_PER_SHINGLE = (
    (regex.compile(f"[{_IDEOGRAPHS}]"), 5),
    (regex.compile(f"[{_UNSPACED_LETTERS}]"), 10),
)
# A number, or a capitalised word that does not start a sentence.
_FACT = regex.compile(r"\d+(?:[.,:]\d+)*|\p{Lu}(?<=[\w,] .)\w+")

_MULTIPLIERS = np.frombuffer(random_bytes("minhash", 8 * BANDS * ROWS_PER_BAND), "<u8") | 1


@dataclass(frozen=True, slots=True)
class Story:
    shingles: NDArray[np.uint64]  # The hash of each distinct run of a few words, in order.
    facts: frozenset[str]


def read_story(text: str) -> Story:
    text = unicodedata.normalize("NFKC", text)
    tokens = _TOKEN.findall(text.casefold())
    width = next(
        (n for script, n in _LETTERS_PER_SHINGLE if 2 * len(script.findall(text)) > len(tokens)),
        _WORDS_PER_SHINGLE,
    )
    runs = zip(*(tokens[start:] for start in range(width)), strict=False)
    shingles = dict.fromkeys(zlib.crc32(" ".join(run).encode()) for run in runs)
    return Story(np.fromiter(shingles, np.uint64), frozenset(_FACT.findall(text)))


def sign(story: Story) -> tuple[bytes, set[int]]:
    """A sketch and the lookup hashes, both by MinHash. Too short a text has neither."""
    if len(story.shingles) < MIN_SHINGLES:
        return b"", set()
    minima = story.shingles[np.outer(_MULTIPLIERS, story.shingles).argmin(axis=1)].astype("<u4")
    bands = enumerate(minima.reshape(BANDS, ROWS_PER_BAND))
    hashes = {lookup_hash(f"text {number}", band.tobytes()) for number, band in bands}
    return minima.astype(np.uint8).tobytes(), hashes


def may_match(sketch: bytes, other: bytes) -> bool:
    return estimate_jaccard(sketch, other) > MIN_SKETCH_AGREEMENT


def estimate_jaccard(sketch: bytes, other: bytes) -> float:
    return sum(a == b for a, b in zip(sketch, other, strict=False)) / max(1, len(sketch))


def split_tokens(text: str) -> list[str]:
    """Words without case or punctuation; in a script without spaces, letters."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())


def digest_words(text: str | None) -> str | None:
    """A digest that ignores case, spacing and punctuation. None for a text without words."""
    tokens = split_tokens(text or "")
    return hashlib.sha256(" ".join(tokens).encode()).hexdigest()[:16] if tokens else None


def duplicate_share(story: Story, other: Story) -> float | None:
    """How much of the shorter text is in the longer, if that makes them duplicates."""
    shorter, longer = sorted((story, other), key=lambda each: len(each.shingles))
    shared = np.isin(shorter.shingles, longer.shingles, assume_unique=True)
    is_duplicate = (
        len(shared) >= MIN_SHINGLES
        and shared.mean() >= MIN_SHARE_OF_SHORTER
        and shared.sum() >= MIN_SHARE_OF_LONGER * len(longer.shingles)
        and not _has_own_passage(shared)
        and not _has_own_facts(shorter, longer)
    )
    return float(shared.mean()) if is_duplicate else None


def is_revision(story: Story, other: Story) -> bool | None:
    """Whether one text is largely in the other. None if one has fewer than `MIN_SHINGLES`."""
    shorter_count = min(len(story.shingles), len(other.shingles))
    if shorter_count < MIN_SHINGLES:
        return None
    shared_count = np.isin(story.shingles, other.shingles, assume_unique=True).sum()
    return bool(shared_count >= MIN_SHARE_OF_REVISION * shorter_count)


def _has_own_passage(shared: NDArray[np.bool]) -> bool:
    """Rewriting scatters its changes. Two stories in one boilerplate differ in one piece."""
    length = max(MIN_SHINGLES, round(OWN_PASSAGE_SHARE * len(shared)))
    return bool(np.convolve(shared, np.ones(length), "valid").min() < 0.1 * length)


def _has_own_facts(story: Story, other: Story) -> bool:
    """Rewriting keeps the names and numbers. A template is filled in with new ones."""
    new = min(len(story.facts - other.facts), len(other.facts - story.facts))
    return new >= MIN_NEW_FACTS and new > MAX_NEW_FACTS_SHARE * len(story.facts)
