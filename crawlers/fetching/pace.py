"""How fast one host is asked, and when it is left alone."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from crawlers.errors import PostponedError
from crawlers.moments import unix_time

MAX_FAILURES_IN_A_ROW = 30
BACKOFF_S = 1.0
MAX_BACKOFF_S = 30.0


def retry_after_s(value: str | None) -> float | None:
    """The wait that a Retry-After header asks for, in either of its forms."""
    if value and value.strip().isdecimal():
        return float(value)
    moment_s = unix_time(value)
    return None if moment_s is None else max(0, moment_s - time.time())


class Pace:
    def __init__(self, host: str, delay_s: float, max_wait_s: float) -> None:
        self._host = host
        self._delay_s = delay_s
        self._max_wait_s = max_wait_s
        self._lock = asyncio.Lock()
        self._answered_at = -float("inf")
        self._paused_until = -float("inf")
        self._failures = 0
        self._closed: tuple[str, str] | None = None

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Holds a request until its headers are in.

        The delay counts from the answer, not from the sending: a slow handshake could otherwise
        make two requests arrive together.
        """
        async with self._lock if self._delay_s else nullcontext():
            while not self._closed and (wait_s := self._ready_at() - time.monotonic()) > 0:
                await asyncio.sleep(wait_s)
            if self._closed:
                raise PostponedError(*self._closed)
            try:
                yield
            finally:
                self._answered_at = time.monotonic()

    def slow_to(self, crawl_delay_s: float) -> None:
        if crawl_delay_s > max(self._delay_s, self._max_wait_s):
            self._leave("crawl_delay_too_long", crawl_delay_s)
        self._delay_s = max(self._delay_s, crawl_delay_s)

    def note_answer(self, status: int, retry_after: str | None) -> None:
        if status not in (429, 502, 503, 504):  # A 500 is more often one page's trouble.
            self._failures = 0
            return
        wait_s = retry_after_s(retry_after)
        if wait_s is None:
            first_s = max(self._delay_s, BACKOFF_S if status == 429 else 0)
            wait_s = min(first_s * 2**self._failures, MAX_BACKOFF_S)
        elif wait_s > self._max_wait_s:
            self._leave("rate_limited", wait_s)
        self._paused_until = max(self._paused_until, time.monotonic() + wait_s)
        self.note_failure(f"status {status}")

    def note_failure(self, cause: str) -> None:
        self._failures += 1
        if self._failures == MAX_FAILURES_IN_A_ROW:
            detail = f"{self._host} failed {self._failures} times in a row, last with {cause}"
            self._closed = ("host_down", detail)

    def _ready_at(self) -> float:
        return max(self._answered_at + self._delay_s, self._paused_until)

    def _leave(self, reason: str, wait_s: float) -> None:
        limit = f"crawl.max_wait_s is {self._max_wait_s:g}"
        self._closed = (reason, f"{self._host} asks for a wait of {wait_s:.0f} s; {limit}")
