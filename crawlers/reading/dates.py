"""Turns a date, as a machine or a person wrote it, into ISO 8601."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime

from crawlers.reading.cpu_limit import suspend_cpu_limit

_YEARS = range(1900, 2100)  # Systems write the year 1 or 9999 for "unset".
_YEAR = r"(?<!\d)(?:19|20)\d\d(?!\d)"
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?:Z|[+-]\d\d(?::?\d\d)?))?)?"
)
_EPOCH = re.compile(r"(1\d{9})(?:\d{3})?")
_RFC_2822 = re.compile(r"(?:\w{3}, )?\d\d? \w{3} \d{4} \d\d:\d\d(?::\d\d)? (?:[+-]\d{4}|[A-Z]{3})")
_YEAR_FIRST = re.compile(rf"({_YEAR}) ?[-/.年년] ?(\d\d?) ?[-/.月월] ?(\d\d?)(?!\d)")
_COMPACT = re.compile(r"^(\d{4})(\d\d)(\d\d)(?:T?\d{4,6}\D*)?$")
_YEAR_LAST = re.compile(rf"(?<![\d.])(\d\d?)([-/.]) ?(\d\d?)\2 ?({_YEAR}|(?<=\d\d\.)[0-3]\d\b)")
_MONTH = r"[^\s\d,.:|]{3,12}\.?"
_MONTH_NAMED = re.compile(
    rf"(?<![\d:])\d\d?(?:\.|st|nd|rd|th|er)? (?:de |of )?{_MONTH},? (?:de )?{_YEAR}"
    rf"|(?<!\w){_MONTH} \d\d?(?:st|nd|rd|th)?,? {_YEAR}"
    rf"|{_YEAR}\. {_MONTH} \d\d?(?!\d)"
)


def read_date(text: str, language: str | None = None) -> str | None:
    """The first whole date in a short text. A part of one, or "yesterday", is no date."""
    text = text.strip()
    with suppress(ValueError):
        if found := _read_timestamp(text) or _read_day(text, (language or "en").lower()):
            return found.isoformat() if found.year in _YEARS and not _is_unset(found) else None
    return None


def has_date(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED))


def _read_timestamp(text: str) -> datetime | None:
    if (iso := _ISO.search(text)) and iso["time"]:
        with suppress(ValueError):
            return datetime.fromisoformat(re.sub(r" (?=[Z+-])", "", iso[0]))
    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    return parsedate_to_datetime(text) if _RFC_2822.fullmatch(text) else None


def _read_day(text: str, language: str) -> date | None:
    if found := _YEAR_FIRST.search(text) or _COMPACT.search(text):
        return date(*map(int, found.groups()))
    if found := _YEAR_LAST.search(text):
        day, month, year = int(found[1]), int(found[3]), int(found[4])
        year += 2000 if year < 100 else 0
        is_american = found[2] != "." and language in ("en", "en-us", "en_us") and day <= 12
        return date(year, day, month) if is_american or month > 12 else date(year, month, day)
    if found := _MONTH_NAMED.search(text):
        with suspend_cpu_limit():  # dateparser loads and caches its data on first use.
            return _parse_named_month(found[0], language)
    return None


def _parse_named_month(text: str, language: str) -> date | None:
    import dateparser  # Slow to load, and most pages give the date in figures.
    from dateparser.data.languages_info import language_order

    code = re.split("[-_]", language, maxsplit=1)[0].replace("no", "nb")
    moment = dateparser.parse(
        text,
        languages=[code, "en"] if code in language_order else ["en"],
        settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"]},
    )
    return moment.date() if moment else None


def _is_unset(day: date) -> bool:
    return (day.year, day.month, day.day) == (1970, 1, 1)
