"""The crawler's `Store` for one site, kept in the ledger."""

import hashlib
from collections.abc import Callable, Iterable
from operator import attrgetter

from crawlers.errors import FetchError
from crawlers.fetching import Policy, Validators
from crawlers.listings import Entry
from crawlers.media import MediaFetcher
from crawlers.settings import CrawlSettings
from crawlers.sites import Site
from crawlers.spider import SiteReport
from crawlers.store import Outcome, Reading, Story, Target
from pipeline.ledger import STATES, USABLE, Article, article_key
from pipeline.ledger.page_table import Due, PageRow
from pipeline.project import Project
from pipeline.stages.crawl.batches import Batch
from pipeline.stages.crawl.diagnosis import NO_LANGUAGE, common_failure, diagnose, is_unreachable
from pipeline.stages.crawl.intake import Intake
from pipeline.stages.crawl.opt_outs import OptOutTracker
from pipeline.stages.crawl.raw import is_missing
from pipeline.stages.crawl.rechecks import Rechecks
from pipeline.stages.crawl.records import Records
from pipeline.stages.crawl.revising import is_stored
from pipeline.stages.crawl.summary import SiteSummary
from pipeline.stages.crawl.wish import Wish

# The outcomes that a change of robots.txt or tdmrep.json can undo.
_POLICY_REASONS = ("robots_disallowed", "content_signal", "tdm_reservation")
_as_listed = attrgetter("url", "modified_s", "published_s", "video_url", "video_duration_s")


class LedgerStore:
    def __init__(
        self,
        project: Project,
        name: str,
        site: Site,
        wish: Wish,
        batch: Batch,
        advance: Callable[[float], None],
    ) -> None:
        self._project = project
        self._name = name
        self._wish = wish
        self._batch = batch
        self._settings = project.config.crawl
        self._pages = project.ledger.pages
        self._articles = project.ledger.articles
        self._frontier, revisits = self._pages.begin_crawl(name)
        self._revisits = revisits
        self._listings = self._pages.listings(name)
        self._rechecks = Rechecks(revisits, self._settings)
        self._opt_outs = OptOutTracker(project, name, self._rechecks)
        self._records = Records(project, self._frontier, self._opt_outs, batch, advance)
        self._intake = Intake(project, name, wish, self._frontier, self._records, batch)
        self.is_satisfied = self._intake.is_satisfied

        if self._pages.swap_digest(name, "entry", _reading_rules(site)):
            revisits.queue_all()
            self._listings.clear()
        if self._pages.swap_digest(name, "limits", _download_limits(self._settings)) or wish.retry:
            revisits.queue_failures()
        if wish.retry:
            for article in self._articles.in_state(*STATES):
                if article.site == name and self._lacks_file(article):
                    revisits.queue_article(article.key)
        self._rechecks.queue_pages(project.config.refresh.grace_s)
        revisits.queue_retries()
        revisits.queue_awaiting_media()
        revisits.queue_in_window(*wish.window_s)
        self._listings_due = self._listings.take_oldest_dated(self._settings.recheck_sitemaps)

    def home(self, url: str) -> Target:
        page = self._frontier.visit(url)
        self._frontier.update(url, hops=0, depth=0)
        return self._target(page)

    def add_listed(self, entries: Iterable[Entry]) -> None:
        self._frontier.add_listed(map(_as_listed, entries), *self._wish.window_s)
        self._batch.commit()  # So large a transaction would lock readers out.

    def add_linked(self, source: Target, urls: Iterable[str]) -> None:
        self._frontier.add_linked(self._page(source), urls)

    def drop_links(self) -> None:
        self._frontier.drop_links()

    def take(self, *, follow_links: bool) -> Target | None:
        up_to = (
            Due.RECHECK if self.is_satisfied() else Due.POSTPONED if follow_links else Due.LISTED
        )
        while page := self._frontier.take(up_to, self._settings.max_link_depth):
            if page.due != Due.RECHECK:
                self._opt_outs.lift_scopes()
            if not self._pages.is_removed(page.key or article_key(page.url)):
                return self._target(page)
            self._frontier.finish(page.url, "removed")
            self._records.count("removed")
        return None

    def wants_listing(self, entry: Entry) -> bool:
        return entry.modified_s is None or entry.modified_s >= self._wish.window_s[0]

    def last_reading(self, url: str) -> Reading | None:
        row = self._listings.get(url)
        if row is None:
            return None
        return Reading(
            modified_s=row["modified_s"],
            validators=Validators(row["etag"], row["last_modified"]),
            digest=row["digest"],
            is_recheck_due=url in self._listings_due,
        )

    def record_reading(self, url: str, reading: Reading) -> None:
        etag, last_modified = reading.validators.etag, reading.validators.last_modified
        self._listings.put(url, reading.modified_s, etag, last_modified, reading.digest)

    def origins(self) -> list[str]:
        reviewed = self._pages.reviewed_origins(self._name)
        return list(filter(self._frontier.has_articles_at, reviewed))

    def review(self, origin: str, policy: Policy) -> None:
        if not self._pages.swap_digest(self._name, origin, policy.digest):
            return
        # One transaction with the digest, so that a killed run leaves no article out.
        for page in self._frontier.visited_at(origin):
            reservation = None if page.overrules_tdmrep else policy.reservation(page.url)
            opt_out = policy.refusal(page.url) or reservation
            if opt_out and page.key and page.outcome != "removed":
                self._frontier.finish(page.url, opt_out.reason)
                self._opt_outs.apply_page_policy(page.key, opt_out)
            elif not opt_out and page.outcome in _POLICY_REASONS:
                self._frontier.update(page.url, due=Due.LISTED, depth=0)
        self._opt_outs.apply_policy(origin, policy)
        self._rechecks.widen()  # A page may overrule it, and its media may fall under it.
        self._batch.commit()

    def has_article(self, url: str) -> bool:
        page = self._frontier.get(url)
        return page is not None and page.key is not None

    def record(self, target: Target, outcome: Outcome, validators: Validators) -> None:
        self._records.pass_over(self._page(target), outcome, validators)

    def record_failure(self, target: Target, error: FetchError) -> None:
        self._records.fail(self._page(target), error)

    async def take_in(self, target: Target, story: Story, media: MediaFetcher) -> bool:
        return await self._intake.take_in(target.url, story, media)

    def close(self, report: SiteReport) -> SiteSummary:
        records = self._records
        self._opt_outs.lift_scopes()
        pages, articles = records.crop.of_new_pages(has_listings=report.listings_read > 0)
        collapse = records.crop.collapse(pages, articles, *self._pages.past_yield(self._name))
        if collapse:
            self._revisits.retry_new_misses()
        else:  # A broken site must not become the measure of itself.
            self._pages.record_yield(self._frontier.crawl_id, pages, articles)
        if self._intake.lacks_language:
            problem: str | None = NO_LANGUAGE
        else:
            has_articles = self._pages.has_articles(self._name)
            problem = collapse
            if not (collapse or report.is_unfinished):
                problem = diagnose(report, records, self._wish, has_articles)
            if records.failures and not self._pages.has_articles_in(self._name, USABLE):
                problem = problem or common_failure(records)
        return SiteSummary(
            name=self._name,
            counts=dict(records.counts),
            reasons=dict(records.reasons.most_common()),
            opted_out=self._opt_outs.unpublished_count,
            first_failures=records.first_failure_count,
            collapsed=collapse is not None,
            unreachable=is_unreachable(report, records),
            unfinished=report.is_unfinished,
            problem=problem,
        )

    def is_fruitless(self) -> bool:
        """Whether the site has no article, or only failed ones and this run saw one cause."""
        if not self._pages.has_articles(self._name):
            return True
        sound = (*USABLE, "found", "rejected", "removed")
        has_one_cause = common_failure(self._records) is not None
        return has_one_cause and not self._pages.has_articles_in(self._name, sound)

    def _lacks_file(self, article: Article) -> bool:
        files = filter(None, (article.raw_video, article.raw_cover))
        return any(is_missing(self._project, stored) for stored in files)

    def _page(self, target: Target) -> PageRow:
        return self._frontier.get(target.url) or self._frontier.visit(target.url)

    def _target(self, page: PageRow) -> Target:
        article = self._articles.get(page.key) if page.key else None
        stored = article if article and is_stored(article) else None
        held = _stored_media(stored) if stored else ()
        is_opted_out = article is not None and article.phase == "opted_out"
        is_media_due = bool(held) and (is_opted_out or self._rechecks.is_media_due(page))
        # Only the whole page shows its meta tags, and has URLs whose signatures are still good.
        needs_whole_page = is_media_due or (
            article and (is_opted_out or article.state == "failed" or self._lacks_file(article))
        )
        return Target(
            url=page.url,
            validators=Validators()
            if needs_whole_page
            else Validators(page.etag, page.last_modified),
            is_stored=stored is not None,
            is_linked=not page.listed and page.outcome is None,
            is_known=page.key is not None,
            video_url=page.video_url,
            video_duration_s=page.video_duration_s,
            stored_media=held,
            is_media_due=is_media_due,
        )


def _stored_media(article: Article) -> tuple[str, ...]:
    """A headline dataset may have gone without the cover."""
    has_cover = article.raw_cover or article.cover_digest
    return tuple(filter(None, (article.video_url, article.cover_url if has_cover else None)))


def _download_limits(settings: CrawlSettings) -> str:
    sizes_mb = (settings.max_page_mb, settings.max_cover_mb, settings.max_video_mb)
    return repr((sorted(settings.private_hosts), *map(float, sizes_mb)))


def _reading_rules(site: Site) -> str:
    """A digest of the parts of an entry that change what is read from a page."""
    rules = site.model_dump_json(exclude={"url", "sitemaps", "feeds"}, exclude_defaults=True)
    return hashlib.sha256(f"{rules} {site.cookie is None}".encode()).hexdigest()
