"""The downloader middleware that every request passes, and every redirect of it again."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Self
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler

from crawlers.addresses import host_of, origin_of, page_address
from crawlers.errors import DeniedError, FetchError, PostponedError, TransientError
from crawlers.fetching.pace import Pace
from crawlers.fetching.policy import Policy
from crawlers.fetching.robots import MAX_ROBOTS_BYTES
from crawlers.fetching.transfer import Transfer, require_web_address, retrying, send
from crawlers.settings import CrawlSettings
from crawlers.sites import Site

POLICY_LIFETIME_S = 24 * 3600  # RFC 9309, section 2.4.
FAILURE_LIFETIME_S = 600


@dataclass(frozen=True, slots=True)
class _Cached:
    answer: Policy | FetchError
    expires_at: float


class Manners:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._settings: CrawlSettings = crawler.settings["NEWSREEL_SETTINGS"]
        self._sites: list[Site] = crawler.settings["NEWSREEL_SITES"]
        self._paces: dict[str, Pace] = {}
        self._policies: dict[str, _Cached] = {}
        self._policy_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        require_web_address(request.url)
        if not request.meta["is_policy"]:
            policy = await self.policy(request.url)
            if refusal := policy.refusal(request.url):
                raise refusal
        request.meta["pace"] = self._pace(request.url)
        own = {"Cookie": self._cookie(request.url), "Referer": request.meta["transfer"].referer}
        for name, value in own.items():
            request.headers.pop(name, None)  # A redirect brings those of the hop before.
            if value:
                request.headers[name] = value

    async def policy(self, url: str) -> Policy:
        """The rules of the origin of `url`. Raises PostponedError while they cannot be read."""
        origin = origin_of(url)
        async with self._policy_locks[origin]:
            cached = self._policies.get(origin)
            if cached is None or cached.expires_at < time.monotonic():
                self._policies[origin] = await self._read_policy(origin)
        return self.known_policy(url)

    def known_policy(self, url: str) -> Policy:
        """The rules under which `url` was requested."""
        answer = self._policies[origin_of(url)].answer
        if isinstance(answer, FetchError):
            raise PostponedError(answer.reason, answer.detail)
        return answer

    async def _read_policy(self, origin: str) -> _Cached:
        try:
            robots_txt = await self._read_file(f"{origin}/robots.txt", "robots_unreachable")
            self._pace(origin).slow_to(Policy(robots_txt).crawl_delay_s)
            tdmrep_url = f"{origin}/.well-known/tdmrep.json"
            policy = Policy(robots_txt, await self._read_file(tdmrep_url, "tdmrep_unreachable"))
        except PostponedError as error:
            return _Cached(error, time.monotonic() + FAILURE_LIFETIME_S)
        return _Cached(policy, time.monotonic() + POLICY_LIFETIME_S)

    async def _read_file(self, url: str, failure_reason: str) -> bytes:
        """RFC 9309: a file that is not there allows all; one that cannot be reached bans all."""
        transfer = Transfer(
            max_bytes=MAX_ROBOTS_BYTES, timeout_s=self._settings.page_timeout_s, truncate=True
        )
        try:
            response = await retrying(partial(send, self._crawler, url, transfer, is_policy=True))
        except PostponedError:
            raise
        except FetchError as error:
            if isinstance(error, DeniedError) or not isinstance(error, TransientError):
                return b""
            raise PostponedError(failure_reason, f"cannot read {url} ({error})") from error
        return response.body

    def _pace(self, url: str) -> Pace:
        host = host_of(origin_of(url))
        if host not in self._paces:
            self._paces[host] = Pace(host, self._settings.delay_s, self._settings.max_wait_s)
        return self._paces[host]

    def _cookie(self, url: str) -> str | None:
        """For the site's own host only, and never in the clear if the site uses https."""
        for site in self._sites:
            if site.cookie and (home := page_address(site.url)):
                is_own = host_of(origin_of(url)) == host_of(home)
                if is_own and urlsplit(url).scheme in ("https", urlsplit(home).scheme):
                    return site.cookie.get_secret_value()
        return None
