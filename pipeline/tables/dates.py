"""Dates as people and spreadsheets write them. What could be either of two days is not guessed."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from dateparser.date import DateDataParser

type DateOrder = Literal["day-first", "month-first"]

_MAX_CHARS = 80
# Other years are slips, or the 0001 and 9999 that databases write for "none".
_YEARS = range(1800, 2200)
_SOME_DAY = date(2000, 1, 31)
_SPREADSHEET_DAY_ZERO = datetime.fromisoformat("1899-12-30")
_SPREADSHEET_DAYS = re.compile(r"[2-6]\d{4}([.,]\d+)?")  # 1954 to 2091.
_UNIX_SECONDS = re.compile(r"(\d{9,10})(\.\d+)?|(\d{10})\d{3}(\.0)?")
_DOTTED_TIME = re.compile(r" (\d\d?)\.(\d\d)$")  # ISO 8601 would read 10.30 as a fraction.
# The same word is November in Polish, which puts no dot after the day.
_CROATIAN_OCTOBER = re.compile(r"\d\. ?listopada", re.IGNORECASE)
_CLOCK = re.compile(r"(?<![\d:+-])(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)(?![\d:])")
_YEAR_FIRST = re.compile(r"(?<![\d:])(\d{4})[-/.] ?(\d\d?)[-/.] ?(\d\d?)(?!\d)\.?")
_YEAR_LAST = re.compile(
    r"(?<![\d:])(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?"
    r"(?P<year>\d{4}|\d\d)(?![\d:])\.?"
)


class AmbiguousDateError(ValueError):
    """The day and the month could be either way round."""


def parse_date(text: str, order: DateOrder | None = None) -> datetime:
    """The moment that `text` names, naive unless it has a time zone. Raises ValueError.

    `order` says how to read 01/02/2024; without it, that raises AmbiguousDateError.
    """
    plain = unicodedata.normalize("NFKC", text).strip()
    try:
        moment = _from_number(plain) or _from_iso(plain) or _from_spelling(plain, order)
    except AmbiguousDateError:
        raise
    except ValueError, OverflowError:
        moment = None
    if moment is None or moment.year not in _YEARS:
        read_as = f" when read {order}" if order and needs_order(plain) else ""
        raise ValueError(f"{text[:_MAX_CHARS]!r} is not a date{read_as}. Write it as 2024-01-31")
    return moment


def needs_order(text: str) -> bool:
    """Whether `text` is written like 01/02/2024, so that the rest of its column bears on it."""
    return _YEAR_LAST.search(text[:_MAX_CHARS]) is not None


def infer_date_order(column: Iterable[str]) -> DateOrder | None:
    """The order that dates such as 31/01/2024 prove, if they all agree."""
    matches = filter(None, (_YEAR_LAST.search(text[:_MAX_CHARS]) for text in column))
    orders = {order for match in matches if (order := _evident_order(match))}
    return orders.pop() if len(orders) == 1 else None


def _from_number(text: str) -> datetime | None:
    if _SPREADSHEET_DAYS.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * 86_400)
        return _SPREADSHEET_DAY_ZERO + timedelta(seconds=seconds)
    if match := _UNIX_SECONDS.fullmatch(text):
        return datetime.fromtimestamp(int(match[1] or match[3]), UTC)
    return None


def _from_iso(text: str) -> datetime | None:
    if text.isdigit() and len(text) == len("20240131093000"):
        text = f"{text[:8]}T{text[8:]}"  # Or the first digit of the hour is taken as the T.
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return None


def _from_spelling(text: str, order: DateOrder | None) -> datetime | None:
    if len(text) > _MAX_CHARS or not re.search(r"\d", text):
        return None
    # dateparser swaps a day and a month that do not fit, so it never gets them as numbers.
    if match := _YEAR_FIRST.search(text):
        day = date(*map(int, match.groups()))
    elif match := _YEAR_LAST.search(text):
        day = _day_of(match, order)
    else:
        names_a_month = any(map(str.isalpha, text))
        return _from_words(text) if names_a_month else None
    text = _DOTTED_TIME.sub(r" \1:\2", text.replace(match[0], _SOME_DAY.isoformat(), 1))
    moment = _from_iso(text) or _from_words(text)
    return datetime.combine(day, moment.timetz()) if moment and moment.date() == _SOME_DAY else None


def _from_words(text: str) -> datetime | None:
    """dateparser takes milliseconds, so it gets a stand-in for the clock, which rows can share."""
    if not (match := _CLOCK.search(text)):
        return _in_any_language(text)
    hour = int(match[1])
    stand_in = 12 if hour == 12 else 1
    moment = _in_any_language(f"{text[: match.start()]}{stand_in:02}:00{text[match.end() :]}")
    if moment is None:
        return None
    if moment.hour != stand_in and hour <= 12:  # The text says PM, or 12 AM.
        hour += moment.hour - stand_in
    return datetime.combine(moment, time.fromisoformat(f"{hour:02}{match[2]}"), moment.tzinfo)


def _day_of(match: re.Match[str], order: DateOrder | None) -> date:
    first, second, year = int(match["first"]), int(match["second"]), int(match["year"])
    if len(match["year"]) == 2:
        if match["mark"] == "-":  # 24-01-02 is as often written year first.
            raise ValueError(match[0])
        year += 2000 if year < 69 else 1900  # As POSIX has it.
    # No country writes the month first with dots.
    order = order or _evident_order(match) or ("day-first" if match["mark"] == "." else None)
    if order is None and first != second:
        one, other = date(year, second, first), date(year, first, second)
        raise AmbiguousDateError(f"{match[0]!r} could be {one} or {other}")
    return date(year, first, second) if order == "month-first" else date(year, second, first)


def _evident_order(match: re.Match[str]) -> DateOrder | None:
    first, second = int(match["first"]), int(match["second"])
    if second <= 12 < first <= 31:
        return "day-first"
    return "month-first" if first <= 12 < second <= 31 else None


@lru_cache(maxsize=1 << 15)
def _in_any_language(text: str) -> datetime | None:
    languages = ("hr",) if _CROATIAN_OCTOBER.search(text) else None
    return _parser(languages).get_date_data(text).date_obj


@cache
def _parser(languages: tuple[str, ...] | None) -> DateDataParser:
    from dateparser.date import DateDataParser  # Slow to load, and most tables never need it.

    # Neither "yesterday" nor "March 2024": nothing is filled in from today's date.
    return DateDataParser(
        languages, settings={"PARSERS": ["absolute-time"], "STRICT_PARSING": True}
    )
