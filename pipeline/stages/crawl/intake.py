"""Finds out which article a page with a video is, and whether this crawl wants it."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from crawlers.media import MediaFetcher
from crawlers.moments import unix_time
from crawlers.store import Story
from pipeline.language import ANY, LANGUAGES, primary_language
from pipeline.ledger import Article, article_key
from pipeline.ledger.frontier import Frontier
from pipeline.ledger.page_table import Due, PageRow
from pipeline.project import Project
from pipeline.rules import Rejection
from pipeline.stages.crawl import versions
from pipeline.stages.crawl.acquisition import Acquisition, Case
from pipeline.stages.crawl.batches import Batch
from pipeline.stages.crawl.records import Records
from pipeline.stages.crawl.revising import Reviser
from pipeline.stages.crawl.wish import Wish

# By incoming directory. Two URLs, or two sites on one host, may lead to one article at once.
_ARTICLE_LOCKS: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


def _get_key(page: PageRow) -> str:
    return page.key or page.former_key or article_key(page.url)


class Intake:
    def __init__(
        self,
        project: Project,
        site: str,
        wish: Wish,
        frontier: Frontier,
        records: Records,
        batch: Batch,
    ) -> None:
        self._project = project
        self._site = site
        self._wish = wish
        self._frontier = frontier
        self._records = records
        self._acquisition = Acquisition(project, records, batch)
        self._reviser = Reviser(project, records, batch)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._last_language: str | None = None
        self.lacks_language = False

    def is_satisfied(self) -> bool:
        limit = self._wish.limit
        return self.lacks_language or (limit is not None and self._records.counts["new"] >= limit)

    async def take_in(self, visited_url: str, story: Story, media: MediaFetcher) -> bool:
        """Whether the story is a new article that passes the rules."""
        # Under a limit, all stories take turns.
        lock = self._locks.setdefault("" if self._wish.limit else story.url, asyncio.Lock())
        async with lock, AsyncExitStack() as article_locks:
            pages = map(self._frontier.visit, (visited_url, story.url))
            for key in sorted({_get_key(page) for page in pages}):
                lock_name = self._project.incoming_dir / key
                await article_locks.enter_async_context(
                    _ARTICLE_LOCKS.setdefault(lock_name, asyncio.Lock())
                )
            return await self._take_in(visited_url, story, media)

    async def _take_in(self, visited_url: str, story: Story, media: MediaFetcher) -> bool:
        visited, page = self._frontier.visit(visited_url), self._frontier.visit(story.url)
        case = self._create_case(page, _get_key(page), story)
        if visited.key not in (None, case.article.key):
            # The URL of one article leads to another URL: it has moved, or the site is at fault.
            owner = self._project.ledger.articles.require(visited.key)
            if page.key is None and self._has_moved(owner, case.article):
                case = self._create_case(page, owner.key, story)
            else:
                refusal = Rejection("different_story", f"{visited.url} leads to {story.url}")
                self._records.refuse_revision(visited, owner, refusal)
                visited = page
        known = case.known
        stored = known if known and self._reviser.is_protected(known, case.article) else None
        if self._must_wait(case) or self._pass_over(visited, case, stored):
            return False
        self._claim(visited, case)
        if stored:
            await self._reviser.revise(case, stored, media)
            return False
        is_new = await self._acquisition.acquire(case, media)
        if is_new:
            self._frontier.reward(visited)
        return is_new

    def _create_case(self, page: PageRow, key: str, story: Story) -> Case:
        known = self._project.ledger.articles.get(key)
        article = versions.new_version(key, self._site, story, self._language(story, known), known)
        return Case(story, replace(page, key=key), known, article)

    def _has_moved(self, owner: Article, article: Article) -> bool:
        """Two stories may share most of a boilerplate, but not their title or date as well."""
        is_labelled_alike = owner.title == article.title or owner.published == article.published
        return is_labelled_alike and self._reviser.is_same_story(owner, article)

    def _must_wait(self, case: Case) -> bool:
        """Whether the page stays queued for a later run."""
        # An unknown language on one page is that page's trouble, and the rules reject it.
        language = case.article.site_language
        is_declared = language in (ANY, *LANGUAGES) if case.story.site_language else language
        if not (is_declared or self._project.config.filter.language or case.story.opt_out):
            self.lacks_language = True
            return True
        return case.known is None and self.is_satisfied()

    def _pass_over(self, visited: PageRow, case: Case, stored: Article | None) -> bool:
        since_s, until_s = self._wish.window_s
        published_s = unix_time(case.story.article.published)
        changes = {}
        if case.known and case.known.phase in ("removed", "barred"):
            outcome = "removed"
        elif stored:
            # Another story at a URL that the article has left is not its revision.
            if stored.url == case.story.url or self._reviser.is_same_story(stored, case.article):
                return False
            outcome = "duplicate"
        elif case.story.article.video_url is None:
            outcome = "no_video"
        elif case.known:
            return False
        elif published_s is not None and not since_s <= published_s < until_s:
            outcome, changes = "out_of_range", {"due": Due.PARKED, "published_s": published_s}
        elif self._frontier.twin_of(versions.content_digest(case.story), case.article.key):
            outcome = "duplicate"
        else:
            return False
        # Several new pages that all show one soft 404 look like one article under several URLs.
        is_listed_twin = outcome == "duplicate" and visited.listed and visited.key is None
        if is_listed_twin or (outcome != "out_of_range" and self._is_suspect_alias(visited, case)):
            self._records.retry_later(visited, "duplicate")
        else:
            self._frontier.finish(visited.url, outcome, **changes)
        self._records.count(outcome)
        return True

    def _is_suspect_alias(self, visited: PageRow, case: Case) -> bool:
        """A newly listed page that leads to another article may have its own story tomorrow."""
        is_new = visited.key is None and (visited.outcome is None or visited.attempts > 0)
        is_other_article = case.page.listed or case.known is not None
        return bool(
            visited.listed and is_new and visited.url != case.story.url and is_other_article
        )

    def _claim(self, visited: PageRow, case: Case) -> None:
        """Make the story's own address the home of the article, and the visited one an alias."""
        url, content = case.story.url, versions.content_digest(case.story)
        if case.known and case.known.url != url:
            self._frontier.release_key(case.article.key, url)
        if visited.url != url:
            if self._is_suspect_alias(visited, case):
                self._records.retry_later(visited, "duplicate")
            else:
                self._frontier.finish(visited.url, "duplicate")
            if visited.video_url:  # Rechecks go to the article's own address.
                duration_s = visited.video_duration_s
                self._frontier.update(url, video_url=visited.video_url, video_duration_s=duration_s)
        self._frontier.update(
            url,
            key=case.article.key,
            former_key=None,
            content=content,
            outcome="article",
            due=Due.LISTED,
            overrules_tdmrep=case.story.overrules_tdmrep,
        )

    def _language(self, story: Story, known: Article | None) -> str | None:
        """With the home page out of reach for a night, an article keeps the language it had."""
        tag = story.site_language or (known and known.site_language) or story.page_language
        self._last_language = primary_language(tag) if tag else self._last_language
        return self._last_language
