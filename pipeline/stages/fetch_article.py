"""Fetches one article and its video outside a crawl, under a crawl's rules."""

from pathlib import Path

from crawlers.errors import CrawlError, FetchError
from crawlers.fetching import Client, run_client
from crawlers.media import MediaFetcher, Stream
from crawlers.pages import fetch_page
from crawlers.reading import Article
from crawlers.sites import Site
from pipeline.config import Config
from pipeline.media.hls import join_segments


def fetch_article(url: str, config: Config, folder: Path) -> tuple[Article, Path]:
    """What the page says, and its video as a file in `folder`."""
    site = config.site_for(url) or Site(url=url)

    async def fetch(client: Client) -> tuple[Article, Path | Stream]:
        page = await fetch_page(client, url, site)
        if page.opt_out:
            raise page.opt_out
        article = page.article()
        if article.paywalled:
            raise FetchError("paywalled", "the page marks its text as not free to read")
        if article.video_url is None:
            raise FetchError("no_video", "`newsreel inspect` shows what is read from the page")
        media = MediaFetcher(client, site, page.url)
        return article, await media.video(article.video_url, folder, config.filter.max_video_s)

    try:
        article, video = run_client(fetch, config.crawl, [site.naming(url)])
    except FetchError as error:
        raise CrawlError(f"Cannot use {url} ({error}).") from error
    if isinstance(video, Stream):
        join_segments(video.video, video.audio, video.duration_s, folder / "joined")
        return article, folder / "joined"
    return article, video
