"""One visit: from a page that is due to its links and, if it has a video, its story."""

from dataclasses import dataclass, replace

from crawlers.addresses import Scope, is_front, origin_of, page_address, unsigned
from crawlers.errors import FetchError, OptOutError, TransientError, WithdrawnError
from crawlers.fetching import Client, Policy, Validators
from crawlers.links import LinkReader
from crawlers.media import MediaCheck, MediaFetcher
from crawlers.pages import FetchedPage, fetch_if_changed, fetch_page
from crawlers.sites import Site
from crawlers.store import Store, Story, Target


@dataclass(frozen=True, slots=True)
class Result:
    is_new_find: bool = False
    error: FetchError | None = None


class Visitor:
    def __init__(self, client: Client, site: Site, scope: Scope, store: Store) -> None:
        self._client = client
        self._site = site
        self._scope = scope
        self._store = store
        self._links = LinkReader(scope)
        self._reviewed: dict[str, Policy] = {}
        self._home_url = site.url
        self._site_language = site.language

    async def review(self, url: str) -> Policy:
        """Show the store the rules of the origin of `url`, once for each reading of them."""
        origin, policy = origin_of(url), await self._client.policy(url)
        if self._reviewed.get(origin) is not policy:
            self._reviewed[origin] = policy
            self._store.review(origin, policy)
        return policy

    async def visit_home(self, home: FetchedPage) -> None:
        self._home_url = home.url
        self._site_language = self._site.language or home.page.language
        await self.visit(self._store.home(home.url), home)

    async def visit(self, target: Target, fetched: FetchedPage | None = None) -> Result:
        try:
            fetched = fetched or await self._fetch(target)
            media_checks = await self._recheck_media(target, fetched)
            if fetched is None:
                self._store.record(target, "not_modified", target.validators)
                return Result()
            if fetched.may_follow:
                links = self._links.new_links(fetched.page.tree, fetched.url)
                self._store.add_linked(target, fetched.page.cpu_limit.call(lambda: list(links)))
            return await self._read(target, fetched, media_checks)
        except FetchError as error:
            self._store.record_failure(target, error)
            return Result(error=error)

    async def _fetch(self, target: Target) -> FetchedPage | None:
        if not self._scope.may_fetch(target.url):
            raise FetchError("excluded", f"by the site's entry: {target.url}")
        await self.review(target.url)
        try:
            return await fetch_if_changed(
                self._client, target.url, self._site, self._scope, target.validators
            )
        except FetchError as error:
            if not isinstance(error, TransientError | OptOutError):
                await self._recheck_media(target, None)  # The media may outlive their page.
            raise

    async def _recheck_media(
        self, target: Target, fetched: FetchedPage | None
    ) -> dict[str, MediaCheck]:
        if not target.stored_media or (fetched and fetched.opt_out):
            return {}
        current_urls = {}  # As they are signed now.
        if fetched and fetched.has_video:
            article = fetched.article()
            named = filter(None, (article.video_url, article.cover_url))
            current_urls = {unsigned(url): url for url in named}
        media, checks = MediaFetcher(self._client, self._site, target.url), {}
        for stored_url in target.stored_media:
            url = current_urls.get(unsigned(stored_url), stored_url)
            try:
                if check := await media.recheck(url, ask=target.is_media_due):
                    checks[stored_url] = check
            except OptOutError as error:
                raise WithdrawnError(error, stored_url) from error
        return checks

    async def _read(
        self, target: Target, fetched: FetchedPage, media_checks: dict[str, MediaCheck]
    ) -> Result:
        if not self._is_story(target, fetched):
            # The opt-out of a front page that it redirects to is not the article's.
            if fetched.opt_out and target.is_known and fetched.url == target.url:
                raise fetched.opt_out
            self._store.record(target, "no_video", fetched.validators)
            return Result(error=fetched.opt_out)

        # A known page's own opt-out holds, whatever canonical URL it names.
        is_own_opt_out = fetched.opt_out and target.is_known and fetched.url == target.url
        canonical = None if is_own_opt_out else self._other_canonical(fetched)
        url = canonical or fetched.url
        if url != target.url and target.is_linked and self._store.has_article(url):
            self._store.record(target, "duplicate", Validators())
            return Result()
        story = replace(
            await self._read_story(target, fetched, canonical), media_checks=media_checks
        )
        await self.review(story.url)  # A redirect may have led to another of the site's hosts.
        media = MediaFetcher(self._client, self._site, story.url)
        return Result(await self._store.take_in(target, story, media), story.opt_out)

    async def _read_story(
        self, target: Target, fetched: FetchedPage, canonical: str | None
    ) -> Story:
        try:
            source = await self._canonical_page(canonical) if canonical else None
        except OptOutError as error:
            if not target.is_stored:
                raise
            # A soft 404 may name a closed page as canonical, so the store compares the texts.
            return replace(self._story(target, fetched), opt_out=fetched.opt_out or error)
        story = self._story(target, source if source and source.has_video else fetched)
        return _on_terms_of(source, story) if source and not source.has_video else story

    def _is_story(self, target: Target, fetched: FetchedPage) -> bool:
        if not self._scope.may_be_article(fetched.url) or is_front(fetched.url):
            return False
        return fetched.has_video or target.video_url is not None or target.is_stored

    def _other_canonical(self, fetched: FetchedPage) -> str | None:
        """Another site cannot be vouched for, and many a template names the front page."""
        url = page_address(fetched.page.canonical_url or fetched.url)
        if url is None or url in (fetched.url, self._home_url) or is_front(url):
            return None
        return url if self._scope.may_be_article(url) else None

    async def _canonical_page(self, url: str) -> FetchedPage | None:
        """An AMP or print edition is read at its source, if that is there."""
        try:
            fetched = await fetch_page(self._client, url, self._site, self._scope)
        except TransientError, OptOutError:
            raise
        except FetchError as error:
            if error.reason == "login_wall":
                raise
            return None
        return None if is_front(fetched.url) else fetched

    def _story(self, target: Target, fetched: FetchedPage) -> Story:
        article = fetched.article()
        if article.video_url is None:
            article = replace(article, video_url=target.video_url)
        if article.video_duration_s is None and article.video_url == target.video_url:
            article = replace(article, video_duration_s=target.video_duration_s)
        return Story(
            url=fetched.url,
            article=article,
            validators=fetched.validators,
            site_language=self._site_language,
            page_language=fetched.page.language,
            opt_out=fetched.opt_out,
            overrules_tdmrep=fetched.overrules_tdmrep,
        )


def _on_terms_of(source: FetchedPage, copy: Story) -> Story:
    """A copy that alone shows the video is still bound by its source's opt-out and paywall."""
    paywalled = copy.article.paywalled or source.article().paywalled
    return replace(
        copy,
        article=replace(copy.article, paywalled=paywalled),
        opt_out=copy.opt_out or source.opt_out,
        validators=Validators(),  # An unchanged copy says nothing about its source.
    )
