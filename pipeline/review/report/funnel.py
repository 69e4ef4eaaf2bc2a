"""From pages seen to samples packed: how many were lost at each step, where and why."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from pipeline.ledger import Article, Ledger, State
from pipeline.review.redaction import redact_page_url

EXAMPLES = 3
DUPLICATE_PAIRS = 5  # For each reason and site.
DUPLICATE_REASONS = ("duplicate_video", "duplicate_text")

_AWAITED: dict[State, str] = {
    "found": "crawl",
    "fetched": "filter",
    "accepted": "extract",
    "extracted": "pack",
}

type Site = str | None  # An imported article has none.


@dataclass(frozen=True, slots=True)
class Example:
    url: str | None
    title: str | None = None
    detail: str | None = None


@dataclass(slots=True)
class Loss:
    kind: str
    reason: str
    counts: Counter[Site] = field(default_factory=Counter)
    examples_by_site: list[list[Example]] = field(default_factory=list)

    @property
    def examples(self) -> list[Example]:
        """The sites take turns."""
        mixed = chain.from_iterable(zip_longest(*self.examples_by_site))
        return list(filter(None, mixed))[:EXAMPLES]


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    counts: Counter[Site]
    losses: list[Loss]  # On the way to the next step, largest first.


@dataclass(frozen=True, slots=True)
class Funnel:
    steps: list[Step]
    sites: list[Site]
    notes: Counter[str]  # Rules that packed articles of a release break.


@dataclass(frozen=True, slots=True)
class Duplicates:
    counts: Counter[str]  # By reason.
    pairs: list[tuple[Article, Article | None]]  # The later, and the earlier unless it is erased.


def funnel(ledger: Ledger) -> Funnel:
    seen: Counter[Site] = Counter()
    for name, _, count in ledger.pages.tally():
        seen[name] += count

    articles: Counter[Site] = Counter()
    packed: Counter[Site] = Counter()
    notes: Counter[str] = Counter()
    losses: dict[tuple[str, str], Loss] = {}
    for state, reason, site, count in ledger.articles.tally():
        articles[site] += count
        if state == "packed":
            packed[site] += count
            notes.update({reason: count} if reason else {})
            continue
        label = _label(state, reason)
        loss = losses.setdefault(label, Loss(*label))
        loss.counts[site] += count
        if state in ("rejected", "failed"):
            keys = ledger.overview.some_keys(state, reason, site, EXAMPLES)
            found = map(ledger.articles.get, keys)
            loss.examples_by_site.append([_example(article) for article in found if article])

    dropped = [loss for loss in losses.values() if loss.kind != "waiting"]
    waiting = [loss for loss in losses.values() if loss.kind == "waiting"]
    steps = [
        *([_step("Pages seen", seen, _page_losses(ledger))] if seen else []),
        _step("Articles", articles, dropped),
        *([_step("Kept", sum((loss.counts for loss in waiting), packed), waiting)] * bool(waiting)),
        _step("Samples packed", packed, []),
    ]
    return Funnel(steps, [site for site, _ in (articles + seen).most_common()], notes)


def duplicates(ledger: Ledger) -> Duplicates:
    found = Duplicates(Counter(), [])
    for state, reason, site, count in ledger.articles.tally():
        if reason not in DUPLICATE_REASONS:
            continue
        found.counts[reason] += count
        keys = ledger.overview.some_keys(state, reason, site, DUPLICATE_PAIRS)
        for later in filter(None, map(ledger.articles.get, keys)):
            earlier = ledger.articles.get(later.original_key or "")
            found.pairs.append((later, earlier if earlier and earlier.state != "removed" else None))
    return found


def _label(state: State, reason: str | None) -> tuple[str, str]:
    return ("waiting", _AWAITED[state]) if state in _AWAITED else (state, reason or state)


def _example(article: Article) -> Example:
    return Example(article.url, article.title or redact_page_url(article.source_id), article.detail)


def _page_losses(ledger: Ledger) -> list[Loss]:
    losses: dict[str, Loss] = {}
    for site, outcome, count, url in ledger.overview.barren_pages():
        loss = losses.setdefault(outcome, Loss("no article", outcome))
        loss.counts[site] += count
        if outcome != "removed":
            loss.examples_by_site.append([Example(url)])
    return list(losses.values())


def _step(name: str, counts: Counter[Site], losses: list[Loss]) -> Step:
    return Step(name, counts, sorted(losses, key=lambda loss: -loss.counts.total()))
