"""Says why a site gave nothing, and what to try."""

from crawlers.errors import FetchError, TransientError
from crawlers.spider import SiteReport
from pipeline.stages.crawl.records import Records
from pipeline.stages.crawl.wish import Wish

NO_LANGUAGE = (
    "The site declares no language that langid knows. Set filter.language, as in "
    "--set filter.language=en, or to `any`."
)
_ASK = "The publisher has opted out; ask for permission, or choose another site."
_LATER = "Check the address and the network, or try again later."
_BLOCKED = "The site turns this crawler away; ask the publisher to allow it."
_ADVICE = {
    "robots_disallowed": "Its robots.txt blocks this crawler; ask the publisher to allow it.",
    "content_signal": _ASK,
    "tdm_reservation": _ASK,
    "noai": _ASK,
    "consent_wall": "The site shows a consent wall. Consent in your browser, then copy its "
    "cookie into the `cookie` of the site's entry.",
    "login_wall": "The site wants a login, and newsreel reads public pages only.",
    "redirect_off_site": "Its pages lead to another site; name that one with --site.",
    "crawl_delay_too_long": "Raise crawl.max_wait_s to crawl it that slowly.",
    "private_address": "Add the host to crawl.private_hosts if you trust it.",
    "too_large": "Raise crawl.max_video_mb, crawl.max_cover_mb or crawl.max_page_mb.",
    "http_401": _BLOCKED,
    "http_403": _BLOCKED,
}


def diagnose(report: SiteReport, records: Records, wish: Wish, has_articles: bool) -> str | None:
    """None for a site that is well, even if it has nothing new."""
    if report.stopped_by:
        return _explain("The crawl stopped", report.stopped_by)
    counts = records.counts
    refused = counts["not_fetched"] + counts["opted_out"]
    read = counts.total() - refused
    if has_articles and read > 1:  # One is the home page.
        is_blind = report.errors and not (report.listings_read or counts["new"])
        return _explain("No sitemap or feed was read", report.errors[0]) if is_blind else None
    if has_articles and not (refused or report.errors):
        return None
    if report.listed_elsewhere and read <= 1:
        origin, pages = report.listed_elsewhere.most_common(1)[0]
        return (
            f"Its sitemaps and feeds list {_pages(pages)} of another site, {origin}. Name that one "
            "with --site, and put this address in the `feeds` or `sitemaps` of its entry."
        )
    if refused and refused >= read - 1:
        reason, pages = records.reasons.most_common(1)[0]
        error = FetchError(reason, records.details[reason])
        return _explain(f"{_pages(pages)} could not be used", error)
    if report.errors and read <= 1:
        return _explain("Nothing could be read", report.errors[0])
    if wish.since or wish.until:
        return "No article with a video lies between --since and --until. Widen the dates."
    if read <= 1:
        return (
            "No sitemap, feed or link was found. If the site is built by JavaScript or asks for "
            "consent, give its entry `sitemaps`, `feeds` or a `cookie`."
        )
    return (
        f"There is no video on {_pages(read)}. Try "
        "`newsreel inspect URL` on an article that has one, and give the site a `video_selector`. "
        "Players of third parties, such as YouTube, are never taken."
    )


def is_unreachable(report: SiteReport, records: Records) -> bool:
    """Whether nothing at all was read, for a cause that may pass."""
    if report.listings_read or records.counts.keys() - {"not_fetched"}:
        return False
    errors = (*report.errors, report.stopped_by)
    return any(isinstance(error, TransientError) for error in errors)


def common_failure(records: Records) -> str | None:
    """The cause of this run's failed downloads, if they all have the same."""
    if len(records.failures) != 1:
        return None
    ((reason, pages),) = records.failures.items()
    error = FetchError(reason, records.details[reason])
    cause = _explain(f"The media of {_pages(pages)} could not be downloaded", error)
    return f"{cause} `newsreel crawl --retry` asks for it again."


def _explain(what: str, error: FetchError) -> str:
    return f"{what} ({error}). {_ADVICE.get(error.reason, _LATER)}"


def _pages(count: int) -> str:
    return f"{count:,} page{'' if count == 1 else 's'}"
