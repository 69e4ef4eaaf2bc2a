"""Finds the known pages of a site that deserve another visit, and puts them back in the queue."""

from collections.abc import Iterable
from typing import Any

from pipeline.ledger.opt_outs import HAS_CONTENT
from pipeline.ledger.page_table import (
    APPEARED_S,
    IN_WINDOW,
    IS_ARTICLE,
    IS_MISS,
    IS_SECTION,
    Due,
    SitePages,
)

_AFRESH = "etag = NULL, last_modified = NULL"
_BY_KEY = "pages INDEXED BY pages_by_key USING (key)"


class Revisits(SitePages):
    def oldest_articles(self, count: int) -> list[str]:
        """Those that were checked longest ago, and not by this crawl. None is opted out."""
        return self._urls(
            f"""pages INDEXED BY pages_by_check WHERE site = :site AND {IS_ARTICLE}
            AND checked_s < (SELECT started_s FROM crawls WHERE id = :crawl)
            AND crawl IS NOT :crawl AND key NOT IN (SELECT key FROM opt_outs)
            ORDER BY checked_s LIMIT :count""",
            count=count,
        )

    def oldest_opt_outs(self, count: int) -> list[str]:
        return self._urls(
            f"""opt_outs CROSS JOIN {_BY_KEY} WHERE site = :site AND {IS_ARTICLE}
            ORDER BY checked_s LIMIT :count""",
            count=count,
        )

    def list_newest_opt_outs(self, count: int) -> list[str]:
        return self._urls(
            f"""opt_outs CROSS JOIN {_BY_KEY} WHERE site = :site AND {IS_ARTICLE}
            ORDER BY since_s DESC LIMIT :count""",
            count=count,
        )

    def nearest_sections(self, count: int) -> list[str]:
        return self._urls(
            f"""pages INDEXED BY pages_sections WHERE site = :site AND {IS_SECTION}
            ORDER BY hops, length(url) LIMIT :count""",
            count=count,
        )

    def newest_misses(self, count: int, since_s: float) -> list[str]:
        """A story often gets its video, or its page, some time after it was listed."""
        return self._urls(
            f"""pages INDEXED BY pages_missed WHERE site = :site AND {IS_MISS}
            AND {APPEARED_S} >= :since_s ORDER BY {APPEARED_S} DESC LIMIT :count""",
            since_s=since_s,
            count=count,
        )

    def queue(self, urls: Iterable[str], due: Due) -> None:
        statement = f"UPDATE pages SET due = {due} WHERE site = :site AND url = :url"
        self._db.executemany(statement, (self._own | {"url": url} for url in urls))

    def queue_opt_outs(self, reason: str | None) -> None:
        """Those that were only inferred come last, since the others may settle their scope."""
        self._queue(
            f"""due = iif(
                EXISTS (SELECT 1 FROM opt_out_signals
                    WHERE key = pages.key AND source != 'inferred'),
                {Due.RECHECK}, coalesce(due, {Due.RETRY})
            )""",
            f"""(SELECT key FROM articles WHERE state = 'rejected' AND reason = :reason
                AND site = :site) CROSS JOIN {_BY_KEY}
            WHERE pages.site = :site AND crawl IS NOT :crawl""",
            reason=reason,
        )

    def retry_new_misses(self) -> None:
        """For a run whose yield collapsed: its newly listed pages may have shown an error page."""
        self._queue(
            f"retry_run = {self.run_number + 1}",
            """pages WHERE site = :site AND outcome = 'no_video' AND listed AND crawl = :crawl
            AND found_s + 1 > (SELECT started_s FROM crawls WHERE id = :crawl)""",
        )

    def queue_overdue_opt_outs(self, since_before_s: float) -> None:
        """A visit confirms or lifts them. One that did neither is left to its retries."""
        self._queue(
            f"due = {Due.RETRY}",
            f"""(SELECT key FROM opt_outs CROSS JOIN articles USING (key)
                WHERE since_s < :before_s AND {HAS_CONTENT}) CROSS JOIN {_BY_KEY}
            WHERE pages.site = :site AND due IS NULL AND NOT attempts""",
            before_s=since_before_s,
        )

    def cancel_recheck(self, key: str) -> None:
        self._run(
            f"""UPDATE pages INDEXED BY pages_by_key SET due = NULL
            WHERE key = :key AND site = :site AND due = {Due.RETRY}""",
            key=key,
        )

    def queue_retries(self) -> None:
        """The negative results that have expired, and files that newly failed in extraction."""
        self._queue(
            f"due = {Due.RETRY}",
            """pages INDEXED BY pages_by_retry
            WHERE site = :site AND retry_run <= :run AND due IS NULL""",
            run=self.run_number,
        )
        self._queue(
            f"due = {Due.RETRY}",
            f"""(SELECT key FROM articles WHERE state = 'failed') CROSS JOIN {_BY_KEY}
            WHERE pages.site = :site AND due IS NULL AND NOT attempts""",
        )

    def queue_failures(self) -> None:
        """Give every negative result a fresh start."""
        self._queue(
            f"due = coalesce(due, {Due.RETRY}), attempts = 0, retry_run = NULL",
            """pages WHERE site = :site
            AND (attempts OR outcome IN ('private_address', 'too_large'))""",
        )

    def queue_article(self, key: str) -> None:
        self._queue(
            f"due = coalesce(due, {Due.RETRY})",
            "pages INDEXED BY pages_by_key WHERE key = :key AND site = :site",
            key=key,
        )

    def queue_awaiting_media(self) -> None:
        self._queue(
            f"due = {Due.LISTED}, {_AFRESH}",
            f"""(SELECT key FROM articles WHERE state = 'found') CROSS JOIN {_BY_KEY}
            WHERE pages.site = :site""",
        )

    def queue_in_window(self, since_s: int, until_s: int) -> None:
        """Sort the queue by this crawl's dates, as an earlier one may have had others."""
        in_window = IN_WINDOW.format(
            published="published_s", modified="modified_s", since=since_s, until=until_s
        )
        for old, new, condition in (
            (Due.PARKED, Due.LISTED, f"(key NOT NULL OR {in_window})"),
            (Due.LISTED, Due.PARKED, f"key IS NULL AND NOT {in_window}"),
        ):
            queued = f"pages INDEXED BY pages_queue WHERE site = :site AND due = {old}"
            self._queue(f"due = {new}", f"{queued} AND {condition}")

    def queue_all(self) -> None:
        self._queue(
            f"due = CASE WHEN listed THEN {Due.LISTED} ELSE {Due.LINKED} END, {_AFRESH}",
            "pages WHERE site = :site AND outcome != 'removed'",
        )

    def _urls(self, pages: str, **values: Any) -> list[str]:
        return [url for (url,) in self._run(f"SELECT url FROM {pages}", **values)]

    def _queue(self, change: str, pages: str, **values: Any) -> None:
        statement = f"UPDATE pages SET {change} WHERE rowid IN (SELECT pages.rowid FROM {pages})"
        self._run(statement, **values)
