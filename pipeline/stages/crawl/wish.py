"""Which articles one run is asked for."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from crawlers.errors import CrawlError


@dataclass(frozen=True, slots=True)
class Wish:
    since: date | None = None  # The first and the last day of publication, in UTC.
    until: date | None = None
    limit: int | None = None  # New articles per site.
    retry: bool = False  # Also those whose download has failed for good.
    not_before_s: int | None = None  # A start finer than `since`, as Unix time.

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise CrawlError(f"--since ({self.since}) is after --until ({self.until}).")
        if self.limit is not None and self.limit < 1:
            raise CrawlError(f"--limit must be at least 1, not {self.limit}.")

    @property
    def window_s(self) -> tuple[int, int]:
        """In Unix time, from the first moment that is wanted to the first that is not."""
        first = datetime.combine(self.since or date.min, time.min, UTC)
        last = datetime.combine(self.until or date.max, time(23, 59, 59), UTC)
        return self.not_before_s or int(first.timestamp()), int(last.timestamp()) + 1
