"""The rules of section 3.1 of the MLASK paper, as pure decisions."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import regex

from crawlers.moments import unix_time
from pipeline.config import FilterSettings
from pipeline.identifier import identify_language
from pipeline.language import ANY, primary_language
from pipeline.ledger import Article


@dataclass(frozen=True, slots=True)
class Rejection:
    reason: str  # Stable: the ledger stores it and `status` counts by it.
    detail: str
    original_key: str | None = None  # For a copy.


DATE_IN_FUTURE = "date_in_future"
# A date without a time zone is read as UTC, and local time is up to 14 hours ahead of that.
MAX_DATE_LEAD_S = 24 * 3600

# What these rules reject is decided again when the settings change; an opt-out, say, is not.
REASONS = (
    "date_missing",
    DATE_IN_FUTURE,
    "cover_missing",
    "video_missing",
    "title_too_short",
    "abstract_too_short",
    "abstract_too_long",
    "body_too_short",
    "body_too_long",
    "wrong_language",
    "video_too_long",
)

# Letters per word in the scripts that have no spaces, so that a translation counts about the same.
_UNSPACED = (
    (regex.compile(r"\p{Han}"), 1.6),
    (regex.compile(r"[\p{Hiragana}\p{Katakana}ー]"), 2.8),
    (regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"), 5.0),
)
_WORD = regex.compile(r"[\p{L}\p{N}]\S*")


def count_words(text: str) -> int:
    """Runs of non-space that hold a letter or a digit; a dash alone is no word."""
    words = 0.0
    for script, letters_per_word in _UNSPACED:
        text, letters = script.subn(" ", text)
        words += letters / letters_per_word
    return round(words) + len(_WORD.findall(text))


def check_article(article: Article, settings: FilterSettings) -> Rejection | None:
    """The first rule that the article breaks. Its video is judged if the duration is known."""
    for rule in _RULES[settings.profile]:
        if rejection := rule(article, settings):
            return rejection
    return None


def get_latest_date_s() -> int:
    """The latest publication date that is not in the future, as Unix time."""
    return int(time.time()) + MAX_DATE_LEAD_S


def check_date(article: Article) -> Rejection | None:
    if not article.published:
        return Rejection("date_missing", "no publication date")
    if (unix_time(article.published) or 0) > get_latest_date_s():
        return Rejection(DATE_IN_FUTURE, f"dated {article.published}")
    return None


def check_duration(duration_s: float | None, max_s: float | None) -> Rejection | None:
    if duration_s is not None and max_s is not None and duration_s > max_s:
        return Rejection("video_too_long", f"{duration_s:g} s, maximum {max_s:g}")
    return None


def _check_words(part: str, text: str | None, low: int, high: int | None) -> Rejection | None:
    words = count_words(text or "")
    if words < low:
        counted = "1 word" if words == 1 else f"{words} words"
        return Rejection(f"{part}_too_short", f"{counted}, minimum {low}")
    if high is not None and words > high:
        return Rejection(f"{part}_too_long", f"{words} words, maximum {high}")
    return None


def _date(article: Article, _: FilterSettings) -> Rejection | None:
    return check_date(article)


def _cover(article: Article, _: FilterSettings) -> Rejection | None:
    named = article.cover_url or article.raw_cover
    return None if named else Rejection("cover_missing", "no cover picture is named")


def _video(article: Article, settings: FilterSettings) -> Rejection | None:
    if not (article.video_url or article.raw_video):
        return Rejection("video_missing", "no video is named")
    return check_duration(article.duration_s, settings.max_video_s)


def _title(article: Article, settings: FilterSettings) -> Rejection | None:
    return _check_words("title", article.title, settings.min_title_words, None)


def _abstract(article: Article, settings: FilterSettings) -> Rejection | None:
    low, high = settings.min_abstract_words, settings.max_abstract_words
    return _check_words("abstract", article.abstract, low, high)


def _body(article: Article, settings: FilterSettings) -> Rejection | None:
    return _check_words("body", article.body, settings.min_body_words, settings.max_body_words)


def _language(article: Article, settings: FilterSettings) -> Rejection | None:
    wanted = primary_language(settings.language or article.site_language or ANY)
    if wanted == ANY:
        return None
    # Never the title: langid is wrong too often on so few words.
    for part, text in (("body", article.body), ("abstract", article.abstract)):
        if text and (found := identify_language(text)) != wanted:
            return Rejection("wrong_language", f"{part} is {found or 'no language'}, not {wanted}")
    return None


type Rule = Callable[[Article, FilterSettings], Rejection | None]

_RULES: dict[str, tuple[Rule, ...]] = {
    "article": (_date, _cover, _title, _abstract, _body, _language, _video),
    "headline": (_date, _title, _language, _video),
}
