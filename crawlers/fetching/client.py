"""Runs Scrapy, and gives the rest of the crawler one polite way to ask it for an address."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from string import punctuation
from typing import Any, Self
from urllib.parse import quote

from lxml.html import HtmlElement
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.downloadermiddlewares.useragent import UserAgentMiddleware
from scrapy.http import Response

from crawlers.addresses import page_address
from crawlers.errors import OptOutError
from crawlers.fetching.event_loop import run_until_signal
from crawlers.fetching.manners import Manners
from crawlers.fetching.optouts import find_opt_out
from crawlers.fetching.policy import Policy
from crawlers.fetching.robots import AGENT
from crawlers.fetching.transfer import Transfer, header, retrying, send
from crawlers.fetching.transport import Transport
from crawlers.settings import CrawlSettings
from crawlers.sites import Site

MAX_REDIRECTS = 10


@dataclass(frozen=True, slots=True)
class Validators:
    """What lets a server answer that nothing has changed."""

    etag: str | None = None
    last_modified: str | None = None

    @classmethod
    def of(cls, response: Response) -> Self:
        modified = header(response, "Last-Modified")
        # RFC 9110, 8.8.2.2: it could change again within that second, and keep its date.
        is_weak = modified == header(response, "Date")
        return cls(header(response, "ETag"), None if is_weak else modified)

    def as_headers(self) -> dict[str, str]:
        headers = {"If-None-Match": self.etag, "If-Modified-Since": self.last_modified}
        return {name: value for name, value in headers.items() if value and value.isprintable()}


class Client:
    def __init__(self, crawler: Crawler) -> None:
        manners = crawler.get_downloader_middleware(Manners)
        assert manners is not None
        self.settings: CrawlSettings = crawler.settings["NEWSREEL_SETTINGS"]
        self.policy = manners.policy
        self.send = partial(send, crawler)
        self._known_policy: Callable[[str], Policy] = manners.known_policy

    async def get(
        self, url: str, transfer: Transfer, headers: Mapping[str, str] | None = None
    ) -> Response:
        """A 2xx or 304 response, after redirects and retries; otherwise FetchError."""
        return await retrying(partial(self.send, url, transfer, headers))

    def opt_out(self, response: Response, tree: HtmlElement | None = None) -> OptOutError | None:
        return find_opt_out(response, self._known_policy(response.url), tree)


def run_client[T](
    work: Callable[[Client], Awaitable[T]], settings: CrawlSettings, sites: Sequence[Site]
) -> T:
    """Do `work` inside a Scrapy crawl, and return its result or raise its error.

    Scrapy runs on plain asyncio here. With no Twisted reactor, which cannot start twice, a
    process may crawl as often as it likes.
    """

    async def run() -> T:
        client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        crawler = Crawler(_OpenSpider, _scrapy_settings(settings, sites))
        engine = asyncio.create_task(crawler.crawl_async(client=client))
        started: list[asyncio.Future[Any]] = [client, engine]
        await asyncio.wait(started, return_when=asyncio.FIRST_COMPLETED)
        try:  # If Scrapy failed to start, awaiting it below raises the cause.
            return await work(client.result())
        finally:
            await crawler.stop_async(mode="fast")
            with suppress(asyncio.CancelledError):
                await engine

    return run_until_signal(run())


class _OpenSpider(Spider):
    """Stays open until it is stopped. Requests are awaited, as the queue is the store's."""

    name = AGENT
    client: asyncio.Future[Client]

    async def start(self) -> AsyncIterator[Any]:
        self.client.set_result(Client(self.crawler))
        yield await asyncio.Future()


def user_agent(settings: CrawlSettings) -> str:
    """A header is ASCII, so other characters of the contact are percent-encoded, as in a URL."""
    contact = f"; +{quote(settings.contact, safe=f' {punctuation}')}" if settings.contact else ""
    return f"{AGENT}/{version('newsreel')} (crawler for machine-learning datasets{contact})"


def _scrapy_settings(settings: CrawlSettings, sites: Sequence[Site]) -> dict[str, Any]:
    named = (url for site in sites for url in (site.url, *site.sitemaps, *site.feeds))
    return {
        "NEWSREEL_SETTINGS": settings,
        "NEWSREEL_SITES": list(sites),
        "NEWSREEL_NAMED_URLS": list(filter(None, map(page_address, named))),
        "TWISTED_REACTOR_ENABLED": False,
        "USER_AGENT": user_agent(settings),
        "REDIRECT_MAX_TIMES": MAX_REDIRECTS,
        # Only what is listed runs: no telnet console, remote control, file: or data: handler.
        "EXTENSIONS_BASE": {},
        "DOWNLOAD_HANDLERS": dict.fromkeys(("data", "file", "ftp", "ftps", "s3"))
        | dict.fromkeys(("http", "https"), Transport),
        "DOWNLOADER_MIDDLEWARES_BASE": {},
        "DOWNLOADER_MIDDLEWARES": {Manners: 100, UserAgentMiddleware: 500, RedirectMiddleware: 600},
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        # The callers bound what is in flight, and `Pace` spaces it.
        "CONCURRENT_REQUESTS": 1000,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 1000,
        "RESPONSE_MAX_ACTIVE_SIZE": 0,
    }
