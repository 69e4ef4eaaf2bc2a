"""Summaries made of an article's own sentences."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence

import regex

from pipeline.training.metrics.text import RougeMode, Tokens, common_subsequence, tokenize

_SENTENCE_END = regex.compile(
    # Not an initial or a title such as Dr., nor before lower case, as in "5. května".
    r"[.!?…؟।][\"'“”’«»)」』]*+(?<!\b\p{Lu}\p{Ll}?\.)(?=\s++\P{Ll})"
    r"|[。！？][。！？”’」』]*+"
)


def split_sentences(text: str) -> list[str]:
    lines = _SENTENCE_END.sub("\\g<0>\n", text).split("\n")
    return list(filter(None, map(str.strip, lines)))


def oracle(sentences: Sequence[str], target: str, count: int, mode: RougeMode) -> list[str]:
    """The sentences that have the highest ROUGE-L together, out of every choice.

    ROUGE-L is a ratio, of matches to tokens. A choice beats the present one if it comes out ahead
    when tokens are charged for at the present ratio, so a few passes over the text find the best
    (Dinkelbach, 1967).
    """
    # The reference mode's cap applies to a whole text, so it cannot score sentences one by one.
    mode = "uncapped" if mode == "reference" else mode
    gold, texts = tokenize(target, mode), [tokenize(sentence, mode) for sentence in sentences]
    chosen, better = None, list(range(min(count, len(texts))))
    while better != chosen:
        chosen = better
        summary = [token for index in chosen for token in texts[index]]
        matches, tokens = common_subsequence(gold, summary), len(gold) + len(summary)
        better = _most_gainful(gold, texts, len(chosen), match_gain=tokens, token_cost=matches)
    return [sentences[index] for index in better]


def _most_gainful(
    gold: Tokens, texts: Sequence[Tokens], count: int, *, match_gain: int, token_cost: int
) -> list[int]:
    """The `count` texts whose common subsequence with `gold` gains most over their length."""
    places = defaultdict(list)  # From the last, so that a token matches only once.
    for place in reversed(range(len(gold))):
        places[gold[place]].append(place)

    # best[n][place] is the best gain of n texts against gold[:place], and their indices. These
    # are negated, so that the earliest win a tie.
    best: list[list[tuple[float, tuple[int, ...]]]]
    best = [[(-math.inf if taken else 0, ())] * (len(gold) + 1) for taken in range(count + 1)]
    for index, text in enumerate(texts):
        hits = [place for token in text for place in places.get(token, ())]
        cost = token_cost * len(text)
        for taken in reversed(range(min(count, index + 1))):
            row = [(gain - cost, (*indices, -index)) for gain, indices in best[taken]]
            for place in hits:
                matched = row[place][0] + match_gain, row[place][1]
                end = bisect(row, matched, place + 1)
                row[place + 1 : end] = [matched] * (end - place - 1)
            best[taken + 1] = list(map(max, best[taken + 1], row))
    return [-index for index in best[count][-1][1]]
