"""Crawls sites side by side: each from its home page, through its listings, along its links."""

import asyncio
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from crawlers.addresses import Scope, page_address
from crawlers.discovery import USUAL_FEEDS, USUAL_SITEMAPS, Discovery
from crawlers.errors import CrawlError, DeniedError, FetchError, OptOutError, PostponedError
from crawlers.fetching import Client, run_client
from crawlers.links import feed_links
from crawlers.pages import fetch_page
from crawlers.settings import CrawlSettings
from crawlers.sites import Site
from crawlers.store import Store, Target
from crawlers.visits import Result, Visitor

MAX_REFUSALS_IN_A_ROW = 100
LISTING_SUFFIXES = (".xml", ".gz", ".txt")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SiteReport:
    """What the store has not been told."""

    listings_read: int
    errors: tuple[FetchError, ...]  # Of the home page and the listings.
    stopped_by: FetchError | None  # Why the crawl left the site before its end.
    listed_elsewhere: Counter[str]  # Listed pages outside the site, by origin.
    is_unfinished: bool  # The time limit expired before the crawl of the site ended.


def crawl_sites(
    sites: Sequence[tuple[Site, Store]],
    settings: CrawlSettings,
    *,
    time_limit_s: float | None = None,
) -> list[SiteReport]:
    """Crawl each site into its store. One site's trouble does not stop the others.

    After `time_limit_s`, visits in flight are cancelled with no outcome recorded in the store.
    """
    for site, _ in sites:
        if page_address(site.url) is None:
            raise CrawlError(f"{site.url!r} is not a web address such as https://news.example.")
        if site.cookie and not site.cookie.get_secret_value().isprintable():
            raise CrawlError(f"The cookie for {site.url} must be a single line of text.")

    async def crawl_all(client: Client) -> list[SiteReport]:
        now = asyncio.get_running_loop().time()
        deadline = None if time_limit_s is None else now + time_limit_s
        crawls = [asyncio.create_task(SiteSpider(client, *job).crawl(deadline)) for job in sites]
        try:
            return await asyncio.gather(*crawls)
        finally:
            await _cancel(crawls)

    return run_client(crawl_all, settings, [site for site, _ in sites])


class SiteSpider:
    def __init__(self, client: Client, site: Site, store: Store) -> None:
        self._client = client
        self._site = site
        self._store = store
        self._home = page_address(site.url) or site.url
        self._scope = Scope(site)
        self._visitor = Visitor(client, site, self._scope, store)
        self._discovery = Discovery(client, self._scope, store)
        self._errors: list[FetchError] = []
        self._barren_pages = 0
        self._refusals = 0

    async def crawl(self, deadline: float | None) -> SiteReport:
        """`deadline` is on the event loop's clock."""
        stopped_by, timeout = None, asyncio.timeout_at(deadline)
        try:
            async with timeout:
                await self._crawl()
        except FetchError as error:
            stopped_by = error
        except TimeoutError:
            if not timeout.expired():
                raise
        found = self._discovery
        errors = (*self._errors, *found.errors)
        return SiteReport(
            found.listings_read, errors, stopped_by, found.listed_elsewhere, timeout.expired()
        )

    async def _crawl(self) -> None:
        await self._visitor.review(self._home)
        feeds = [*self._site.feeds, *await self._read_home()]
        sitemaps = [*self._site.sitemaps, *(await self._visitor.review(self._home)).sitemaps]
        for origin in filter(self._scope.contains, self._store.origins()):
            with suppress(PostponedError):  # A host that is down removes nothing.
                await self._visitor.review(origin)
        await self._walk([*feeds, *sitemaps])
        if not (sitemaps and self._discovery.listings_read):
            await self._guess(USUAL_SITEMAPS)
        if not self._discovery.listings_read:
            await self._guess(USUAL_FEEDS)
        await self._drain(follow_links=True)

    async def _read_home(self) -> list[str]:
        """Learn the site's host and language, queue its links, and return its feeds."""
        if self._home.endswith(LISTING_SUFFIXES):
            return [self._home]
        try:
            home = await fetch_page(self._client, self._home, self._site)
        except FetchError as error:
            if error.reason == "not_html":
                return [self._home]  # The user named a feed.
            self._errors.append(error)
            return []
        if not self._scope.contains(home.url):
            log.info("%s leads to %s, which is crawled as part of it.", self._home, home.url)
            self._scope.adopt(home.url)
        self._home = home.url
        await self._visitor.visit_home(home)
        try:
            return home.page.cpu_limit.call(lambda: feed_links(home.page.tree, home.url))
        except FetchError as error:
            self._errors.append(error)
            return []

    async def _guess(self, paths: Iterable[str]) -> None:
        """Try the usual addresses until one answers."""
        read_before = self._discovery.listings_read
        for path in paths:
            if self._discovery.listings_read == read_before:
                await self._walk([path], guessed=True)

    async def _walk(self, listings: Iterable[str], *, guessed: bool = False) -> None:
        async for _ in self._discovery.walk(listings, self._home, guessed=guessed):
            await self._drain(follow_links=False)

    async def _drain(self, *, follow_links: bool) -> None:
        """Visit queued pages, a few at a time, until none is left."""
        visits: dict[asyncio.Task[Result], Target] = {}
        try:
            while True:
                while len(visits) < self._client.settings.concurrency and (
                    target := self._store.take(follow_links=follow_links)
                ):
                    visits[asyncio.create_task(self._visitor.visit(target))] = target
                if not visits:
                    return
                done, _ = await asyncio.wait(visits, return_when=asyncio.FIRST_COMPLETED)
                for visit in done:
                    self._weigh(visits.pop(visit), visit.result())
        finally:
            await _cancel(visits)

    def _weigh(self, target: Target, result: Result) -> None:
        """Give up on links that lead nowhere, and on a site that keeps saying no."""
        self._barren_pages = 0 if result.is_new_find else self._barren_pages + target.is_linked
        if self._barren_pages >= self._client.settings.max_barren_pages:
            self._store.drop_links()

        error = result.error
        if error is None:
            self._refusals = 0
        elif _is_refusal(error) and not target.is_known:
            self._refusals += 1
            if self._refusals >= MAX_REFUSALS_IN_A_ROW:
                raise error


async def _cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _is_refusal(error: FetchError) -> bool:
    if isinstance(error, OptOutError):
        return error.reason != "robots_disallowed"  # That one costs the site no request.
    return isinstance(error, PostponedError | DeniedError) or error.reason == "consent_wall"
