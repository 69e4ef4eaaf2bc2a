"""The limits of one request, where its body goes, and how it is sent and sent again."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from crawlers.addresses import MAX_URL_LENGTH, page_address
from crawlers.errors import DeniedError, FetchError, TransientError

TRIES_PER_RUN = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Transfer:
    max_bytes: int
    timeout_s: float
    min_bytes_per_s: float = 0
    referer: str | None = None
    truncate: bool = False  # Past `max_bytes`, keep the beginning in place of failing.
    # Sees each response, redirects too, before its body is read; raises FetchError to refuse it.
    check: Callable[[Response], None] | None = None
    # Opens the file for the body, which otherwise stays in memory.
    open_body: Callable[[Response], AbstractContextManager[BinaryIO]] | None = None
    # Sees each piece of the body and its position before it is written; raises to break off.
    watch: Callable[[bytes, int], None] | None = None


class BusyError(TransientError):
    """The server is overloaded or broken for now."""


class BrokenError(TransientError):
    """The connection could not be made, or was lost."""


_PASSING_STATUSES = {401: DeniedError, 403: DeniedError} | dict.fromkeys((408, 425, 429), BusyError)


def header(response: Response, name: str) -> str | None:
    value = response.headers.get(name)
    return None if value is None else value.decode("latin-1")


async def send(
    crawler: Crawler,
    url: str,
    transfer: Transfer,
    headers: Mapping[str, str] | None = None,
    *,
    is_policy: bool = False,
) -> Response:
    """Follow `url` to a 2xx or 304 response; anything else raises FetchError."""
    require_web_address(url)
    meta = {"transfer": transfer, "is_policy": is_policy}
    request = Request(url, headers=dict(headers or {}), meta=meta)
    try:
        response = await crawler.engine.download_async(request)
    except IgnoreRequest as error:  # Only Scrapy's redirect middleware raises it.
        raise FetchError("redirect_loop", url) from error
    except ValueError as error:  # A host name or a Location that cannot be parsed.
        raise FetchError("bad_address", f"{url}, or where it redirects to") from error
    status = response.status
    if status < 300 or status == 304:
        return response
    kind = BusyError if status >= 500 else _PASSING_STATUSES.get(status, FetchError)
    raise kind(f"http_{status}", response.url)


async def retrying[T](attempt: Callable[[], Awaitable[T]]) -> T:
    """Try again after a quick failure; the host's pace supplies the wait in between."""
    for _ in range(TRIES_PER_RUN - 1):
        try:
            return await attempt()
        except BusyError, BrokenError:
            continue
    return await attempt()


def require_web_address(url: str) -> None:
    if len(url) > MAX_URL_LENGTH:
        raise FetchError("url_too_long", f"{len(url)} characters, maximum {MAX_URL_LENGTH}")
    if page_address(url) is None:
        raise FetchError("bad_address", f"only http and https are fetched, not {url[:200]!r}")
