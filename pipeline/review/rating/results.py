"""Scores by system, agreement between raters, and the ratings as a table."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from statistics import fmean, pstdev

from pipeline.review.archive import Archive
from pipeline.review.rating.scales import adequacy
from pipeline.review.rating.storage import Rating, Subject
from pipeline.review.rating.study import CONTROL_BATCH, RANDOM, REFERENCE, Study

CSV_COLUMNS = ("rater", "batch", "key", "title", "system", "frame", "scale", "score", "rated")


@dataclass(frozen=True, slots=True)
class Score:
    values: list[int]

    def __str__(self) -> str:
        return f"{fmean(self.values):.2f} ± {pstdev(self.values):.2f}" if self.values else "–"


@dataclass(frozen=True, slots=True)
class Results:
    measures: list[str]
    scores: dict[str, dict[str, Score]]  # By system and measure, from the raters who are kept.
    raters: Counter[str]  # All of them, with their numbers of ratings.
    left_out: Collection[str]
    kappas: dict[tuple[str, str], float]  # In both orders; absent where it is undefined.

    @property
    def kept(self) -> list[str]:
        return [rater for rater in self.raters if rater not in self.left_out]

    @property
    def mean_kappa(self) -> float | None:
        return self._mean(combinations(self.kept, 2))

    def mean_kappa_of(self, rater: str) -> float | None:
        return self._mean((rater, other) for other in self.kept)

    def ratings_of(self, system: str) -> int:
        return len(self.scores[system][self.measures[0]].values)

    def _mean(self, pairs: Iterable[tuple[str, str]]) -> float | None:
        values = [self.kappas[pair] for pair in pairs if pair in self.kappas]
        return fmean(values) if values else None

    def __str__(self) -> str:
        if not self.scores:
            return "There are no ratings to score."
        rows = [["System", *map(str.capitalize, self.measures), "Ratings"]]
        rows += [
            [system, *map(str, scores.values()), f"{self.ratings_of(system):,}"]
            for system, scores in self.scores.items()
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        kappa = "undefined" if self.mean_kappa is None else f"{self.mean_kappa:.3f}"
        return "\n".join([*lines, f"Raters: {len(self.kept)}. Mean Cohen's kappa: {kappa}."])


def results(study: Study, ratings: Sequence[Rating], left_out: Collection[str] = ()) -> Results:
    covers = study.kind == "covers"
    measures = ["total", "adequacy"] if covers else ["readability", "informativeness"]
    scores = {
        system: {measure: Score([]) for measure in measures}
        for system in (REFERENCE, RANDOM, *study.runs)
    }
    control: dict[str, dict[Subject, int]] = defaultdict(dict)
    for rater, subject, score, _ in ratings:
        item = study.items[subject.item]
        if item.batch == CONTROL_BATCH:
            control[rater][subject] = score
        if rater not in left_out:
            own = scores[item.candidates[subject.candidate].system]
            own[subject.scale].values.append(score)
            if covers:
                own["adequacy"].values.append(adequacy(score))
    kappas = {(a, b): cohens_kappa(control[a], control[b]) for a, b in permutations(control, 2)}
    return Results(
        measures,
        {name: own for name, own in scores.items() if any(each.values for each in own.values())},
        Counter(rating.rater for rating in ratings),
        left_out,
        {pair: kappa for pair, kappa in kappas.items() if kappa is not None},
    )


def cohens_kappa(first: Mapping[Subject, int], second: Mapping[Subject, int]) -> float | None:
    """Unweighted, over what both have rated. None if chance alone would make them agree."""
    shared = first.keys() & second.keys()
    agreed = sum(first[subject] == second[subject] for subject in shared)
    ours, theirs = (Counter(scores[subject] for subject in shared) for scores in (first, second))
    by_chance = sum(count * theirs[score] for score, count in ours.items())
    pairs = len(shared) ** 2
    return (agreed * len(shared) - by_chance) / (pairs - by_chance) if by_chance < pairs else None


def to_csv(
    study: Study, ratings: Sequence[Rating], archive: Archive, left_out: Collection[str] = ()
) -> bytes:
    articles = [archive.article(item.key) for item in study.items]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(CSV_COLUMNS)
    for rater, (number, candidate, scale), score, rated in ratings:
        if rater in left_out:
            continue
        item, article = study.items[number], articles[number]
        shown, title = item.candidates[candidate], article.title if article else None
        names = (_as_text(rater), item.batch, item.key, _as_text(title), _as_text(shown.system))
        writer.writerow((*names, shown.frame, scale, score, rated))
    return text.getvalue().encode("utf-8-sig")  # Excel takes UTF-8 only with the mark.


def _as_text(value: str | None) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    value = " ".join((value or "").split())
    return f"'{value}" if value.startswith(tuple("=+-@＝＋－＠")) else value
