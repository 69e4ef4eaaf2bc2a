"""One site's queue of pages: what comes in from listings and links, and what goes out next."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from pipeline.ledger.page_table import IN_WINDOW, IS_ARTICLE, NEWEST_FIRST, Due, PageRow, SitePages

# A page's address, last change, publication, video address and video duration.
type Listed = tuple[str, int | None, int | None, str | None, float | None]

_SELECT = f"SELECT {', '.join(field.name for field in fields(PageRow))} FROM pages"


class Frontier(SitePages):
    def get(self, url: str) -> PageRow | None:
        return self._one(f"{_SELECT} WHERE site = :site AND url = :url", url=url)

    def visit(self, url: str) -> PageRow:
        """The page at `url`, added if it is new. This crawl will not take it again."""
        self._run(
            """INSERT INTO pages (site, url, crawl) VALUES (:site, :url, :crawl)
            ON CONFLICT (site, url) DO UPDATE SET crawl = :crawl""",
            url=url,
        )
        page = self.get(url)
        assert page is not None
        return page

    def take(self, up_to: Due, max_depth: int) -> PageRow | None:
        page = self._one(
            f"""{_SELECT} INDEXED BY pages_queue
            WHERE site = :site AND due <= :up_to AND depth <= :max_depth AND crawl IS NOT :crawl
            ORDER BY due, depth, {NEWEST_FIRST} LIMIT 1""",
            up_to=up_to,
            max_depth=max_depth,
        )
        if page:
            self.update(page.url, crawl=self.crawl_id)
        return page

    def update(self, url: str, **changes: Any) -> None:
        settings = ", ".join(f"{name} = :{name}" for name in changes)
        statement = f"UPDATE pages SET {settings} WHERE site = :site AND url = :url"
        self._run(statement, url=url, **changes)

    def finish(self, url: str, outcome: str, **changes: Any) -> None:
        """Record a visit. Unless `changes` say otherwise, nothing of it is left to do or reuse."""
        cleared = ("due", "retry_run", "retry_subject", "etag", "last_modified")
        done = dict.fromkeys(cleared) | {"attempts": 0}
        self.update(url, outcome=outcome, checked_s=time.time(), **(done | changes))

    def release_key(self, key: str, new_url: str) -> None:
        """The article has moved to `new_url`, so its other pages become aliases."""
        self._run(
            """UPDATE pages INDEXED BY pages_by_key
            SET former_key = key, key = NULL, content = NULL, outcome = 'duplicate'
            WHERE key = :key AND site = :site AND url != :url""",
            key=key,
            url=new_url,
        )

    def queue_former_urls(self, key: str) -> None:
        """The article's move may have been a passing redirect."""
        self._run(
            f"""UPDATE pages INDEXED BY pages_by_former_key SET due = coalesce(due, {Due.RETRY})
            WHERE former_key = :key AND key IS NULL AND site = :site""",
            key=key,
        )

    def twin_of(self, content: str, key: str) -> PageRow | None:
        """The page of another article with this digest of its content."""
        query = f"{_SELECT} INDEXED BY pages_by_content WHERE content = :content AND site = :site"
        return self._one(f"{query} AND key != :key", content=content, key=key)

    def add_listed(self, pages: Iterable[Listed], since_s: int, until_s: int) -> None:
        # Bound by position: names would cost a dictionary for each of 50,000 rows.
        in_window = IN_WINDOW.format(published="?4", modified="?3", since=since_s, until=until_s)
        queue = f"CASE WHEN {in_window} THEN {Due.LISTED} ELSE {Due.PARKED} END"
        changed = f"""(
            excluded.modified_s > coalesce(modified_s, checked_s) AND crawl IS NOT {self.crawl_id}
        )"""
        gained_video = (
            "(excluded.video_url NOT NULL AND video_url IS NULL AND outcome = 'no_video')"
        )
        statement = f"""
        INSERT INTO pages (
            site, url, modified_s, published_s, video_url, video_duration_s, listed, due
        ) VALUES (?1, ?2, ?3, ?4, ?5, ?6, 1, {queue})
        ON CONFLICT (site, url) DO UPDATE SET
            listed = 1, depth = 0,
            due = CASE WHEN {changed} OR {gained_video} OR due = {Due.LINKED}
                THEN excluded.due ELSE due END,
            crawl = CASE WHEN {gained_video} THEN NULL ELSE crawl END,
            etag = CASE WHEN {gained_video} THEN NULL ELSE etag END,
            last_modified = CASE WHEN {gained_video} THEN NULL ELSE last_modified END,
            modified_s = coalesce(
                max(modified_s, excluded.modified_s), modified_s, excluded.modified_s
            ),
            published_s = coalesce(published_s, excluded.published_s),
            video_url = coalesce(excluded.video_url, video_url),
            video_duration_s = coalesce(excluded.video_duration_s, video_duration_s)
        WHERE NOT listed OR excluded.modified_s > coalesce(modified_s, 0)
            OR excluded.video_url != coalesce(video_url, '')
        """
        site = self._own["site"]
        self._db.executemany(statement, ((site, *page) for page in pages))

    def add_linked(self, source: PageRow, urls: Iterable[str]) -> None:
        statement = f"""
        INSERT INTO pages (site, url, due, via, hops, depth)
        VALUES (:site, :url, {Due.LINKED}, :via, :hops, :depth)
        ON CONFLICT (site, url) DO UPDATE SET hops = min(hops, :hops), depth = min(depth, :depth)
        WHERE hops > :hops OR depth > :depth
        """
        shared = self._own | {"via": source.url, "hops": source.hops + 1, "depth": source.depth + 1}
        self._db.executemany(statement, (shared | {"url": url} for url in urls))

    def reward(self, page: PageRow) -> None:
        """`page` gave a new article, so depth counts afresh from it and from its referrer."""
        if page.via:
            self.update(page.via, fruitful=True)
        query = """
        WITH RECURSIVE near (url, depth) AS (
            VALUES (:url, 0), (:via, 0) UNION ALL
            SELECT pages.url, near.depth + 1 FROM near CROSS JOIN pages INDEXED BY pages_by_via
            WHERE site = :site AND via = near.url AND pages.depth > near.depth + 1
        ) SELECT url, min(depth) FROM near GROUP BY url
        """
        for url, depth in self._run(query, url=page.url, via=page.via).fetchall():
            self.update(url, depth=depth)

    def drop_links(self) -> None:
        self._run(
            f"""DELETE FROM pages INDEXED BY pages_queue
            WHERE site = :site AND due = {Due.LINKED} AND outcome IS NULL AND crawl IS NOT :crawl"""
        )

    def has_articles_at(self, origin: str) -> bool:
        query = f"{_SELECT} WHERE site = :site AND url > :start AND url < :end AND {IS_ARTICLE}"
        return self._one(f"{query} LIMIT 1", start=f"{origin}/", end=f"{origin}0") is not None

    def visited_at(self, origin: str) -> Iterator[PageRow]:
        """Streams in pages, so the caller may write meanwhile."""
        after = f"{origin}/"
        query = f"""{_SELECT} WHERE site = :site AND url > :after AND url < :end
        AND outcome NOT NULL ORDER BY url LIMIT 1000"""
        while rows := self._run(query, after=after, end=f"{origin}0").fetchall():  # 0 follows /.
            yield from (PageRow(**row) for row in rows)
            after = rows[-1]["url"]

    def _one(self, query: str, **values: Any) -> PageRow | None:
        row = self._run(query, **values).fetchone()
        return PageRow(**row) if row else None
