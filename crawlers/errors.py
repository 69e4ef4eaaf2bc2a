"""What can go wrong: for a whole crawl, or for one address."""


class CrawlError(Exception):
    """A crawl cannot start or found nothing. The message says why and what to try."""


class FetchError(Exception):
    """One address gave nothing usable, and asking again would give the same."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason  # Stable: outcomes are stored and counted by it.
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class TransientError(FetchError):
    """A failure that may pass."""


class DeniedError(TransientError):
    """Status 401 or 403. Signed addresses expire, and firewalls change their minds."""


class PostponedError(TransientError):
    """The trouble is with the whole host, so it is not held against the address."""


class OptOutError(FetchError):
    """The publisher does not want `url` crawled or mined."""

    def __init__(self, reason: str, signal: str, url: str, *, is_policy: bool = False) -> None:
        super().__init__(reason, f"{signal}, at {url}")
        self.signal = signal
        self.url = url
        self.is_policy = is_policy  # From robots.txt or tdmrep.json, not from a response.


class WithdrawnError(OptOutError):
    """The opt-out is that of a video or cover that was downloaded before it."""

    def __init__(self, cause: OptOutError, media_url: str) -> None:
        super().__init__(cause.reason, cause.signal, cause.url, is_policy=cause.is_policy)
        self.media_url = media_url  # As it is stored.


class UnsupportedError(FetchError):
    """A sound video of a kind that is not taken: live, protected or spliced."""


class TooLongError(FetchError):
    def __init__(self, duration_s: float, max_s: float) -> None:
        super().__init__("video_too_long", f"{duration_s:g} s, maximum {max_s:g}")
        self.duration_s = duration_s
