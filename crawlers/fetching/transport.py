"""Scrapy's download handler for http and https.

The stock handlers cannot append to a partial file, time a silence apart from the whole transfer,
or vet the address that they connect to.
"""

import asyncio
import socket
import time
from contextlib import nullcontext, suppress
from io import BytesIO
from typing import BinaryIO
from urllib.request import getproxies, proxy_bypass

import aiohttp
from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from yarl import URL

from crawlers.errors import FetchError, TransientError
from crawlers.fetching.network import GuardedResolver
from crawlers.fetching.pace import Pace
from crawlers.fetching.transfer import BrokenError, Transfer
from crawlers.settings import MB, CrawlSettings

MAX_HEADER_BYTES = 64_000  # A Content-Security-Policy can pass aiohttp's 8 kB.


class Transport(BaseDownloadHandler):
    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings: CrawlSettings = crawler.settings["NEWSREEL_SETTINGS"]
        self._idle_s = settings.idle_timeout_s
        self._proxies = {
            scheme: URL(proxy if "://" in proxy else f"http://{proxy}")
            for scheme, proxy in getproxies().items()
            if scheme in ("http", "https")
        }
        named = crawler.settings["NEWSREEL_NAMED_URLS"]
        self._resolver = GuardedResolver(
            [*settings.private_hosts, *(URL(url).raw_host or "" for url in named)]
        )
        self._direct = self._open_session(self._resolver)
        # It connects to the user's proxy alone, whose address may be private.
        self._proxied = self._open_session(aiohttp.ThreadedResolver())

    def _open_session(self, resolver: aiohttp.ThreadedResolver) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=resolver, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=self._idle_s, sock_read=self._idle_s),
            max_field_size=MAX_HEADER_BYTES,
        )

    async def close(self) -> None:
        await self._direct.close()
        await self._proxied.close()

    async def download_request(self, request: Request) -> Response:
        transfer: Transfer = request.meta["transfer"]
        pace: Pace = request.meta["pace"]
        try:
            async with pace.turn(), asyncio.timeout(transfer.timeout_s) as deadline:
                reply = await self._ask(request)
                pace.note_answer(reply.status, reply.headers.get("Retry-After"))
            async with reply, asyncio.timeout_at(deadline.when()):
                return await self._receive(request, reply, transfer)
        except (aiohttp.ClientError, TimeoutError) as error:
            failure = _name_failure(error, request.url)
            pace.note_failure(failure.reason)
            raise failure from error

    async def _ask(self, request: Request) -> aiohttp.ClientResponse:
        url = URL(request.url, encoded=True).with_user(None)  # As written: it may be signed.
        host = url.raw_host or ""
        self._resolver.check_literal(host)
        proxy = self._proxies.get(url.scheme)
        if proxy and proxy_bypass(host):
            proxy = None
        if proxy:
            with suppress(OSError):  # Behind a proxy, outside names often do not resolve.
                await self._resolver.resolve(host, family=socket.AF_UNSPEC)
        headers = request.headers.to_tuple_list()
        session = self._proxied if proxy else self._direct
        return await session.get(url, headers=headers, proxy=proxy, allow_redirects=False)

    async def _receive(
        self, request: Request, reply: aiohttp.ClientResponse, transfer: Transfer
    ) -> Response:
        head = Response(request.url, status=reply.status, headers=Headers(reply.raw_headers))
        if transfer.check:
            transfer.check(head)
        if not 200 <= reply.status < 300:
            return head
        if (reply.content_length or 0) > transfer.max_bytes and not transfer.truncate:
            raise _too_large(request.url, transfer)
        memory = BytesIO()
        with transfer.open_body(head) if transfer.open_body else nullcontext(memory) as body:
            await self._copy(reply, body, transfer)
        return head.replace(body=memory.getvalue())

    async def _copy(
        self, reply: aiohttp.ClientResponse, body: BinaryIO, transfer: Transfer
    ) -> None:
        checked_at, checked_size = time.monotonic(), body.tell()
        async for chunk in reply.content.iter_any():
            if transfer.watch:
                transfer.watch(chunk, body.tell())
            body.write(chunk)
            if body.tell() > transfer.max_bytes:
                if transfer.truncate:
                    return
                raise _too_large(str(reply.url), transfer)
            if (elapsed_s := time.monotonic() - checked_at) > self._idle_s:
                if body.tell() - checked_size < transfer.min_bytes_per_s * elapsed_s:
                    raise TimeoutError
                checked_at, checked_size = time.monotonic(), body.tell()


def _too_large(url: str, transfer: Transfer) -> FetchError:
    return FetchError("too_large", f"over {transfer.max_bytes / MB:g} MB: {url}")


def _name_failure(error: Exception, url: str) -> FetchError:
    # Never the text of an error that quotes its request: that would hold the cookie.
    match error:
        case TimeoutError():
            return TransientError("timeout", url)
        case aiohttp.InvalidURL():
            return FetchError("bad_address", url)
        case aiohttp.ClientSSLError():
            return TransientError("tls_error", str(error))
        case aiohttp.ClientConnectorError():
            return BrokenError("connection_failed", str(error))
        case _:
            return BrokenError("connection_lost", f"{type(error).__name__}: {url}")
