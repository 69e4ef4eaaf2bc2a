"""Dates as Unix time."""

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def unix_time(text: str | None) -> int | None:
    """Of a date in ISO 8601, or as HTTP and RSS write it. One with no zone is taken as UTC."""
    if text:
        with suppress(ValueError, OverflowError):
            is_iso = text[:4].isdecimal()
            moment = datetime.fromisoformat(text) if is_iso else parsedate_to_datetime(text)
            return int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())
    return None
