"""Takes in the first revision of an article: applies the rules, then downloads its media.

Nothing of such an article is worth protecting yet, so each visit replaces what the last one read.
"""

from dataclasses import dataclass, replace

from crawlers.errors import OptOutError, PostponedError, TooLongError, UnsupportedError
from crawlers.media import MediaFetcher
from crawlers.store import Story
from pipeline.ledger import Article, Event
from pipeline.ledger.page_table import PageRow
from pipeline.ledger.transitions import COPY_OF_REMOVED
from pipeline.project import Project
from pipeline.rules import Rejection, check_article
from pipeline.stages.crawl import raw, versions
from pipeline.stages.crawl.batches import Batch
from pipeline.stages.crawl.records import Records
from pipeline.stages.erased_content import has_erased_text
from pipeline.stages.removed_copies import find_removed_original

PAYWALLED = Rejection("paywalled", "the page marks its text as not free to read")
HOST_CLOSED_REASONS = ("rate_limited", "host_down")  # Nothing was asked, so no attempt is used up.
# These can end without a change of the page: a live stream's URL often serves the recording later.
_EXPIRING_REASONS = ("wrong_language", "date_in_future", "live_stream")


@dataclass(frozen=True, slots=True)
class Case:
    story: Story
    page: PageRow  # At the story's own address, as it was before this visit.
    known: Article | None  # The revision that the ledger has.
    article: Article  # The revision that the story gives, with no files.


class Acquisition:
    def __init__(self, project: Project, records: Records, batch: Batch) -> None:
        self._project = project
        self._articles = project.ledger.articles
        self._records = records
        self._opt_outs = records.opt_outs
        self._batch = batch

    async def acquire(self, case: Case, media: MediaFetcher) -> bool:
        """Whether the story is a new article that passes the rules."""
        story, article = case.story, case.article
        self._articles.add(versions.bare(article))
        if story.opt_out:
            self._records.fail(case.page, story.opt_out)
            return False
        if case.known and has_erased_text(self._project, article) is False:
            refusal = Rejection("different_story", f"not the erased text at {story.url}")
            self._records.refuse_revision(case.page, case.known, refusal)
            return False
        known = case.known and self._opt_outs.lift_after_visit(case.known, {})
        if known and self._is_settled(case.page, known, article):
            self._close_unchanged(case)
        elif original_key := find_removed_original(self._project, article):
            self._bar_copy(case, original_key)
        elif rejection := (
            PAYWALLED
            if story.article.paywalled
            else check_article(article, self._project.config.filter)
        ):
            self._close(
                case, Event.REJECT, replace(article, reason=rejection.reason), rejection.detail
            )
        else:
            is_new = await self._download(case, media)
            self._batch.commit()
            return is_new
        return False

    async def _download(self, case: Case, media: MediaFetcher) -> bool:
        article = case.article
        # An opt-out of the media stands, and no text is stored, until that file is served.
        signals = self._project.ledger.opt_outs.list_signals(article.key)
        if not signals:
            self._articles.overwrite(Event.REQUEST_MEDIA, article)
        self._batch.commit()
        kinds = sorted(raw.MEDIA_KINDS, key=lambda kind: kind not in {s.subject for s in signals})
        try:
            downloads = await raw.download_media(self._project, article, media, kinds)
        except raw.DownloadError as error:
            self._record_download_error(case, error, is_opted_out=bool(signals))
            return False
        if original_key := find_removed_original(self._project, article, downloads["video"].digest):
            self._bar_copy(case, original_key)
            return False
        article = raw.store_downloads(self._project, article, downloads, self._batch)
        raw.delete_incoming(self._project, article.key)
        self._close(case, Event.STORE_REVISION, article)
        return True

    def _record_download_error(
        self, case: Case, error: raw.DownloadError, *, is_opted_out: bool
    ) -> None:
        cause = error.cause
        must_wait = is_opted_out or cause.reason in HOST_CLOSED_REASONS
        if isinstance(cause, OptOutError) or (isinstance(cause, PostponedError) and must_wait):
            self._records.fail(case.page, cause, error.kind)
            return
        article = replace(case.article, reason=cause.reason)
        if isinstance(cause, TooLongError):
            article = replace(article, duration_s=cause.duration_s)
        is_unsuitable = isinstance(cause, UnsupportedError | TooLongError)
        self._close(case, Event.REJECT if is_unsuitable else Event.FAIL, article, error.detail)

    def _bar_copy(self, case: Case, original_key: str) -> None:
        key, detail = case.article.key, f"{original_key} was removed"
        self._articles.apply(Event.BAR_COPY, key, COPY_OF_REMOVED, detail, original_key)
        self._project.ledger.erasure.begin([key])
        raw.delete_incoming(self._project, key)
        self._records.finish(case.page.url, "removed")
        self._records.count("rejected", COPY_OF_REMOVED, detail)

    def _close(self, case: Case, event: Event, article: Article, detail: str | None = None) -> None:
        self._opt_outs.lift_all_signals(article.key)
        self._articles.overwrite(event, replace(article, detail=detail))
        if event is Event.FAIL or article.reason in _EXPIRING_REASONS:
            self._records.retry_later(case.page, "article", versions.digest_media_urls(article))
        else:
            # A rejected page may be a soft 404 or a teaser, so the next run asks once more.
            is_rejected = event is Event.REJECT and not (case.known and case.known.reason)
            self._records.finish(case.page.url, "article", case.story.validators, again=is_rejected)
        is_good = event is Event.STORE_REVISION
        if case.known is None:
            self._records.crop.add_new(is_listed=case.page.listed, is_good=is_good)
        is_first_attempt = not case.page.attempts
        self._records.first_failure_count += event is Event.FAIL and is_first_attempt
        self._records.count("new" if is_good else event.state, article.reason, detail or "")

    def _close_unchanged(self, case: Case) -> None:
        if case.page.attempts and case.page.retry_subject:
            self._records.retry_later(case.page, "article", case.page.retry_subject)
        else:
            self._records.finish(case.page.url, "article", case.story.validators)
        self._records.count("unchanged")

    def _is_settled(self, page: PageRow, known: Article, article: Article) -> bool:
        """Whether the last result stands, so that nothing is judged or downloaded again."""
        if known.phase not in ("rejected", "failed") or not versions.is_same(known, article):
            return False
        expires = known.phase == "failed" or known.reason in _EXPIRING_REASONS
        subject = versions.digest_media_urls(article)
        return not (expires and self._records.is_attempt_due(page, subject))
