"""Writes down how each visit ended, and what that means for the page's article."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict

from crawlers.errors import FetchError, OptOutError, PostponedError, TransientError, WithdrawnError
from crawlers.fetching import Validators
from crawlers.store import Outcome
from pipeline.ledger import USABLE, Article, Event, State
from pipeline.ledger.frontier import Frontier
from pipeline.ledger.opt_outs import Subject
from pipeline.ledger.page_table import Due, PageRow
from pipeline.project import Project
from pipeline.rules import Rejection
from pipeline.stages.crawl.batches import Batch
from pipeline.stages.crawl.opt_outs import OptOutTracker
from pipeline.stages.crawl.yields import Yield

PAGE_SUBJECT = "page"  # Of a retry that is not about a download.
_GONE_REASONS = ("http_404", "http_410")


class Records:
    def __init__(
        self,
        project: Project,
        frontier: Frontier,
        opt_outs: OptOutTracker,
        batch: Batch,
        advance: Callable[[float], None],
    ) -> None:
        self._articles = project.ledger.articles
        self._max_attempts = project.config.crawl.max_attempts
        self._frontier = frontier
        self._batch = batch
        self._advance = advance
        self.opt_outs = opt_outs
        self.counts: Counter[str] = Counter()  # Visits, by how they ended.
        self.reasons: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()  # The reasons of failed downloads alone.
        self.details: dict[str, str] = {}  # One example of each reason.
        self.first_failure_count = 0  # Failed downloads that were no retries.
        self.crop = Yield()

    def count(self, ending: str, reason: str | None = None, detail: str = "") -> None:
        """Closes a visit: what it wrote is consistent now, and may be committed."""
        self.counts[ending] += 1
        if reason:
            self.reasons[reason] += 1
            self.details.setdefault(reason, detail)
            if ending == "failed":
                self.failures[reason] += 1
        self._advance(1)
        self._batch.commit_if_old()

    def finish(
        self, url: str, outcome: str, validators: Validators | None = None, *, again: bool = False
    ) -> None:
        """With `again`, the next run asks for the page once more, conditionally."""
        retry_run = self._frontier.run_number + 1 if again else None
        fields = asdict(validators or Validators())
        self._frontier.finish(url, outcome, retry_run=retry_run, **fields)

    def retry_later(self, page: PageRow, outcome: str, subject: str = PAGE_SUBJECT) -> None:
        """Record a negative result. It is retried after 1, 1, 2, 4, 8... runs, up to a limit.

        No validators are kept: a 304 would hide a result that has expired.
        """
        attempts, retry_run = page.attempts, page.retry_run
        if self.is_attempt_due(page, subject):  # An earlier recheck uses up no attempt.
            attempts = attempts + 1 if self._is_retry_due(page) else 1
            retry_run = self._frontier.run_number + 2 ** max(0, attempts - 2)
            retry_run = retry_run if attempts < self._max_attempts else None
            if page.key:
                self._frontier.queue_former_urls(page.key)
        self._frontier.finish(
            page.url, outcome, attempts=attempts, retry_run=retry_run, retry_subject=subject
        )

    def is_attempt_due(self, page: PageRow, subject: str) -> bool:
        return not page.attempts or page.retry_subject != subject or self._is_retry_due(page)

    def refuse_revision(
        self,
        page: PageRow,
        article: Article,
        refusal: Rejection,
        subject: str = PAGE_SUBJECT,
        *,
        is_updated: bool = False,
    ) -> None:
        """The stored revision stays. `is_updated` says that only the media were refused."""
        self._articles.update(
            article.key, revision_reason=refusal.reason, revision_detail=refusal.detail
        )
        self._give_up_media(page, refusal.reason, refusal.detail)
        self.retry_later(page, "article", subject)
        if article.state in USABLE:
            self.crop.add_old(is_good=False)
        self.count("updated" if is_updated else "kept", refusal.reason, refusal.detail)

    def pass_over(self, page: PageRow, outcome: Outcome, validators: Validators) -> None:
        if outcome == "not_modified":
            # No other kind of visit leaves validators behind.
            self.finish(page.url, "article" if page.key else "no_video", validators)
            if page.key:
                self.opt_outs.record_clean_page(page.url)
                self.crop.add_old(is_good=True)
            self.count("unchanged")
            return
        if outcome == "no_video":
            if page.outcome is None and page.hops:
                self.crop.add_new(is_listed=page.listed, is_good=False)
            elif self._state(page) in USABLE:
                self.crop.add_old(is_good=False)
            self._give_up_media(page, "video_gone", "the page no longer has a video")
        if page.key:
            self.retry_later(page, outcome)
        else:  # A page that failed before may be showing a maintenance page now.
            self.finish(page.url, outcome, validators, again=page.attempts > 0)
        self.count(outcome)

    def fail(
        self,
        page: PageRow,
        error: FetchError,
        subject: Subject = "page",
        *,
        is_other_page: bool = False,
    ) -> None:
        """A page that cannot be read takes nothing out of the dataset; only an opt-out does."""
        if isinstance(error, OptOutError):
            self._frontier.finish(page.url, error.reason)
            if page.key:
                subject = self._get_subject(page.key, error, subject)
                self.opt_outs.record(page.key, subject, error, is_other_page=is_other_page)
            self.count("opted_out", error.reason, error.detail)
            return
        if isinstance(error, PostponedError):
            self._frontier.update(page.url, outcome=error.reason, due=Due.POSTPONED)
        else:
            is_expected = (page.listed or page.key) and error.reason != "excluded"
            if is_expected or isinstance(error, TransientError) or error.reason in _GONE_REASONS:
                self.retry_later(page, error.reason)
            else:
                self._frontier.finish(page.url, error.reason)
            self._give_up_media(page, error.reason, error.detail)
        self.count("not_fetched", error.reason, error.detail)

    def _get_subject(self, key: str, error: OptOutError, default: Subject) -> Subject:
        if not isinstance(error, WithdrawnError):
            return default
        return "video" if error.media_url == self._articles.require(key).video_url else "cover"

    def _is_retry_due(self, page: PageRow) -> bool:
        return page.retry_run is not None and page.retry_run <= self._frontier.run_number

    def _give_up_media(self, page: PageRow, reason: str, detail: str) -> None:
        """An article that awaits its media would otherwise be asked for in every run."""
        if page.key and self._state(page) == "found":
            self._articles.apply(Event.FAIL, page.key, reason, detail)

    def _state(self, page: PageRow) -> State | None:
        article = self._articles.get(page.key) if page.key else None
        return article.state if article else None
