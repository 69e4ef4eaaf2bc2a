"""Tidying and comparing text in any script."""

import re
import unicodedata
from collections import Counter
from html import unescape
from itertools import pairwise
from typing import Any

import regex

_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u2060\ud800-\udfff\ufeff\ufffe\uffff]"
)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_NOT_A_LETTER = re.compile(r"[\W_]+")
# Scripts that are written without spaces are compared letter by letter.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_SAME_TEXT = 0.75

# A full stop ends a sentence only before a space and no small letter; "。" and the like always do.
SENTENCE_END = regex.compile(
    r"""(?:[.!?]["'\p{Pi}\p{Pf})]?(?=$| \P{Ll})|(?![.!?])\p{STerm}[」』”]?)"""
)


def tidy(text: str) -> str:
    """One line, in NFC, with plain single spaces and no invisible characters."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def plain(value: object) -> str:
    """The text of a metadata value, in which publishers often leave tags and entities."""
    return tidy(_TAG.sub(" ", unescape(value))) if isinstance(value, str) else ""


def ends_sentence(text: str) -> bool:
    return SENTENCE_END.search(text, max(0, len(text) - 2)) is not None


def letters(text: str) -> str:
    """A key that is equal for texts that differ only in case, spacing and punctuation."""
    return _NOT_A_LETTER.sub("", text.casefold())


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def similarity(first: str, second: str) -> float:
    """The share of their words that two texts have in common, from 0 to 1."""
    return _overlap(Counter(words(first)), Counter(words(second)))


def is_same_text(first: str, second: str) -> bool:
    """Whether two texts have mostly the same words in the same order."""
    return _overlap(Counter(pairwise(words(first))), Counter(pairwise(words(second)))) >= _SAME_TEXT


def _overlap(ours: Counter[Any], theirs: Counter[Any]) -> float:
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total()) if ours else 0.0
