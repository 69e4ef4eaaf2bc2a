"""Withholds from dev and test an article whose title, abstract or cover is in an earlier split."""

from pipeline import rules
from pipeline.duplicates.hashing import lookup_hash
from pipeline.duplicates.texts import digest_words
from pipeline.ledger import Article, Event, Ledger
from pipeline.ledger.targets import TargetUse
from pipeline.project import Project
from pipeline.rules import Rejection
from pipeline.stages.pack import future_dates
from pipeline.stages.pack.splits import Boundaries, advance
from shards import SPLITS

MAX_USE_COUNT = 4  # What more articles have is a series title or a stock picture.


def advance_without_leaks(project: Project, minimum: Boundaries) -> Boundaries:
    """Move the boundaries on from `minimum`, and withhold or readmit articles to match them."""
    ledger, settings = project.ledger, project.config.split
    if project.config.filter.drop_duplicates:
        _update_index(ledger)
    boundaries = advance(minimum, settings, ledger.spans)
    if not _withhold_leaks(project, boundaries):
        return boundaries
    # Older articles replace the withheld ones, unless that changes which articles leak.
    refilled = advance(minimum, settings, ledger.spans)
    if _find_leaks(project, refilled).keys() == ledger.targets.list_withheld():
        boundaries = refilled
    # Readmitted articles may move the boundaries on. They only increase, so the loop ends.
    while (moved := advance(boundaries, settings, ledger.spans)) != boundaries:
        boundaries = moved
        _withhold_leaks(project, boundaries)
    return boundaries


def _withhold_leaks(project: Project, boundaries: Boundaries) -> bool:
    """Also readmits the articles that no longer leak. Returns whether any article changed."""
    articles = project.ledger.articles
    leaks, withheld_keys = _find_leaks(project, boundaries), project.ledger.targets.list_withheld()
    for key, leak in leaks.items():
        if key not in withheld_keys:
            articles.apply(Event.REJECT, key, leak.reason, leak.detail, leak.original_key)
    for key in withheld_keys - leaks.keys():
        _readmit(project, articles.require(key))
    return leaks.keys() != withheld_keys


def _find_leaks(project: Project, boundaries: Boundaries) -> dict[str, Rejection]:
    leaks = future_dates.find_former_train_articles(project.ledger, boundaries)
    if project.config.filter.drop_duplicates:
        leaks |= _find_shared_targets(project.ledger, boundaries)
    return leaks


def _update_index(ledger: Ledger) -> None:
    while keys := ledger.targets.list_changed():
        for article in map(ledger.articles.require, keys):
            digests = {
                "title": digest_words(article.title),
                "abstract": digest_words(article.abstract),
                "cover": article.cover_digest,
            }
            hashes = {
                name: lookup_hash(name, each.encode()) for name, each in digests.items() if each
            }
            ledger.targets.index_article(article.key, hashes, keep_former=article.ever_packed)


def _find_shared_targets(ledger: Ledger, boundaries: Boundaries) -> dict[str, Rejection]:
    def get_split_index(use: TargetUse) -> int:
        return SPLITS.index(use.split or boundaries.split_of(use.position))

    leaks = {}
    for all_uses in ledger.targets.list_shared(MAX_USE_COUNT):
        # What has left the dataset matters only if a model may have been trained on it.
        uses = [use for use in all_uses if use.is_current or get_split_index(use) == 0]
        uses.sort(key=lambda use: (get_split_index(use), use.position))
        for use in uses[1:]:
            if use.split is None and get_split_index(use) > (index := get_split_index(uses[0])):
                original_key = uses[0].position.key
                detail = f"{original_key} has the same {use.target} in {SPLITS[index]}"
                leaks[use.position.key] = Rejection(f"shared_{use.target}", detail, original_key)
    return leaks


def _readmit(project: Project, article: Article) -> None:
    """`filter` passes over a withheld article, so the current rules are applied here."""
    if rejection := rules.check_article(article, project.config.filter):
        project.ledger.articles.apply(Event.REJECT, article.key, rejection.reason, rejection.detail)
    else:
        project.ledger.articles.apply(Event.PACK_AGAIN, article.key)
