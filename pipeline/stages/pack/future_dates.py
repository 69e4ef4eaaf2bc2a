"""Repairs what ledger format 1, which accepted dates in the future, did to the splits."""

from pipeline import rules
from pipeline.ledger import Event, Ledger
from pipeline.ledger.spans import Position
from pipeline.ledger.twins import original_of
from pipeline.rules import Rejection
from pipeline.stages.pack.splits import BEFORE_ALL, Boundaries

# The keys of the articles that were in train under a date in the future. None until the repair.
_FORMER_TRAIN_KEYS = "future_dated_train_keys"


def repair_future_dates(ledger: Ledger) -> None:
    """Reject the future-dated articles, and move the boundaries back to the newest other sample.

    It runs once per ledger, so that a wrong system clock cannot empty the dataset later.
    """
    if ledger.recall(_FORMER_TRAIN_KEYS) is not None:
        return
    boundaries, latest_s = Boundaries.recall(ledger), rules.get_latest_date_s()
    train_keys = []
    for position in ledger.spans.list_published_after(latest_s):
        article = ledger.articles.require(position.key)
        if article.ever_packed and article.split is None and position <= boundaries.train_until:
            train_keys.append(article.key)
        is_filtered = article.state in ("accepted", "extracted", "packed") or original_of(article)
        if is_filtered and article.origin != "release" and (rejection := rules.check_date(article)):
            ledger.articles.apply(Event.REJECT, article.key, rejection.reason, rejection.detail)
    if boundaries.dev_until.published_s > latest_s:
        newest = ledger.spans.find_newest_ever_packed(latest_s) or BEFORE_ALL
        Boundaries(min(boundaries.train_until, newest), newest).remember(ledger)
    ledger.remember(_FORMER_TRAIN_KEYS, train_keys)


def forget_former_train_articles(ledger: Ledger) -> None:
    ledger.remember(_FORMER_TRAIN_KEYS, [])


def find_former_train_articles(ledger: Ledger, boundaries: Boundaries) -> dict[str, Rejection]:
    """Those that have returned, with a date that has come or was corrected, to dev or test."""
    leaks = {}
    for key in ledger.recall(_FORMER_TRAIN_KEYS) or ():
        article = ledger.articles.require(key)
        is_dated = article.split is None and ledger.targets.is_current(key)
        if is_dated and Position(ledger.twins.rank_s(key), key) > boundaries.train_until:
            leaks[key] = Rejection("formerly_in_train", "it was in train under a future date")
    return leaks
