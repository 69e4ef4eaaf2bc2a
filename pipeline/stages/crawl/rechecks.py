"""Which known pages a run asks for again, although nothing says that they changed."""

import time

from crawlers.settings import CrawlSettings
from pipeline.ledger.page_table import Due, PageRow
from pipeline.ledger.revisits import Revisits

DAY_S = 86_400
RECENT_S = 3 * DAY_S


class Rechecks:
    """A fixed number of each kind, so that the cost of a night does not grow with the archive."""

    def __init__(self, revisits: Revisits, settings: CrawlSettings) -> None:
        self._revisits = revisits
        self._settings = settings
        self._is_all_media_due = False
        self._lifted_reasons: set[str | None] = set()

    def queue_pages(self, grace_s: float) -> None:
        revisits, settings = self._revisits, self._settings
        misses = revisits.newest_misses(settings.recheck_recent, time.time() - RECENT_S)
        revisits.queue(misses, Due.LISTED)
        self.widen()
        # The newest are the likeliest to be a passing fault.
        revisits.queue(
            revisits.list_newest_opt_outs(-(-settings.recheck_articles // 10)), Due.RECHECK
        )
        revisits.queue(revisits.oldest_opt_outs(settings.recheck_articles), Due.RECHECK)
        revisits.queue_overdue_opt_outs(time.time() - grace_s)
        revisits.queue(revisits.nearest_sections(settings.recheck_sections), Due.LINKED)

    def widen(self, *, to_media: bool = False) -> None:
        """Refill the queue of articles. What has changed for one may have changed for all."""
        self._is_all_media_due |= to_media
        articles = self._revisits.oldest_articles(self._settings.recheck_articles)
        self._revisits.queue(articles, Due.RECHECK)

    def queue_opt_outs(self, reason: str | None) -> None:
        """Queue every article that is opted out for this reason, once in a run."""
        if reason not in self._lifted_reasons:
            self._lifted_reasons.add(reason)
            self._revisits.queue_opt_outs(reason)

    def cancel(self, key: str) -> None:
        self._revisits.cancel_recheck(key)

    def is_media_due(self, page: PageRow) -> bool:
        """True at the first visit in each interval of the page's life."""
        interval_s = self._settings.recheck_media_days * DAY_S
        if self._is_all_media_due or not interval_s:
            return True
        last_s, now_s = (page.checked_s or page.found_s) - page.found_s, time.time() - page.found_s
        return now_s // interval_s > last_s // interval_s
