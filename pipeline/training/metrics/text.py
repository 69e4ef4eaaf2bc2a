"""RougeRAW, BLEU and METEOR, with no stemmer or word list, so that they suit any language."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

import regex

type Tokens = Sequence[str]
type RougeMode = Literal["reference", "uncapped", "characters"]

MAX_ORDER = 4
# SumeCzech's scorer passes re.UNICODE as the count of substitutions, and so stops after 32.
_REFERENCE_CAP = 32
_TOKEN = r"\w+|[^\w\s]+"
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{Mark}*"
)
_BEYOND_ROUGE_RAW = regex.compile(rf"{_UNSPACED.pattern}|\p{{Letter}}\p{{Mark}}")


class Overlap(NamedTuple):
    precision: float
    recall: float
    f: float


def natural_mode(references: Iterable[str]) -> RougeMode:
    """RougeRAW takes a Chinese clause for one word, and cuts a Hindi word at each vowel sign."""
    return "characters" if any(map(_BEYOND_ROUGE_RAW.search, references)) else "uncapped"


def tokenize(text: str, mode: RougeMode) -> list[str]:
    """As in RougeRAW, an empty text is one empty token."""
    match mode:
        case "reference":
            spaced = re.sub(r"\b", " ", text, count=_REFERENCE_CAP)
            spaced = re.sub(r"\s+", " ", spaced, count=_REFERENCE_CAP).strip()
        case "uncapped":
            spaced = " ".join(re.findall(_TOKEN, text))
        case "characters":  # Unlike `re`, `regex` keeps a combining mark in its word.
            spaced = " ".join(regex.findall(_TOKEN, _UNSPACED.sub(r" \g<0> ", text)))
    return spaced.lower().split(" ")


def _overlap(matches: int, gold: int, system: int) -> Overlap:
    if not matches:
        return Overlap(0, 0, 0)
    return Overlap(matches / system, matches / gold, 2 * matches / (gold + system))


def rouge_n(gold: Tokens, system: Tokens, n: int) -> Overlap:
    return _overlap(_matches(gold, system, n), len(gold) - n + 1, len(system) - n + 1)


def rouge_l(gold: Tokens, system: Tokens) -> Overlap:
    return _overlap(common_subsequence(gold, system), len(gold), len(system))


def common_subsequence(gold: Tokens, system: Tokens) -> int:
    """The length of the longest one, with a row of the table as bits (Allison and Dix, 1986)."""
    places: dict[str, int] = {}
    for place, token in enumerate(gold):
        places[token] = places.get(token, 0) | 1 << place
    row = 0
    for matching in filter(None, map(places.get, system)):
        candidates = row | matching
        row = candidates & ~(candidates - (row << 1 | 1))
    return row.bit_count()


def _matches(gold: Tokens, system: Tokens, n: int) -> int:
    def ngrams(tokens: Tokens) -> Counter[tuple[str, ...]]:
        return Counter(zip(*(tokens[shift:] for shift in range(n)), strict=False))

    return (ngrams(gold) & ngrams(system)).total()


def bleu_counts(gold: Tokens, system: Tokens) -> list[int]:
    """What one text adds to corpus BLEU: both lengths, then matches and totals by order."""
    system = list(filter(None, system))  # To RougeRAW an empty text is one empty token.
    orders = range(1, MAX_ORDER + 1)
    matches = [_matches(gold, system, n) for n in orders]
    return [len(system), len(gold), *matches, *(max(len(system) - n + 1, 0) for n in orders)]


def bleu(counts: Sequence[int], order: int) -> float:
    """Corpus BLEU, 0 to 100, from the sum of `bleu_counts`."""
    from sacrebleu import BLEU

    system_length, gold_length, *rest = counts
    matches, totals = rest[:order], rest[MAX_ORDER:][:order]
    return BLEU.compute_bleu(
        matches, totals, system_length, gold_length, max_ngram_order=order
    ).score


def meteor(gold: Tokens, system: Tokens) -> float:
    """METEOR (Banerjee and Lavie, 2005) on exact matches, aligned longest run first."""
    # Matched tokens are replaced by values that equal nothing on the other side.
    left: list[object] = list(gold)
    right: list[object] = list(system)
    matches = chunks = 0
    while (run := SequenceMatcher(None, left, right, autojunk=False).find_longest_match()).size:
        left[run.a : run.a + run.size] = [0]
        right[run.b : run.b + run.size] = [1]
        matches, chunks = matches + run.size, chunks + 1
    if not matches:
        return 0
    precision, recall, _ = _overlap(matches, len(gold), len(system))
    f_mean = 10 * precision * recall / (recall + 9 * precision)
    return f_mean * (1 - 0.5 * (chunks / matches) ** 3)
