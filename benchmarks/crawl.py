"""Crawling.

The benchmark serves each site on loopback, from the same cores, with `crawl.delay_s=0` but for the
quiet night. The peer is Scrapy's `SitemapSpider` with trafilatura on every page. Generated pages
are about 110 kB; one in 20 has a video, which newsreel also checks, downloads and stores, and the
peer does not. Saved pages are real ones served in rotation, with no media fetched. On a large
sitemap newsreel runs to its first stored article, and the peer only until it has queued the
addresses. A video is fetched by a whole crawl of a one-article site, beside `urllib` or ffmpeg
alone with the same SHA-256 and `fsync`. A night with nothing new rechecks 100 articles with a
delay of 0.1 s, and its floor is those delays.
"""

import gzip
import json
import shutil
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from benchmarks import news_sites
from benchmarks.bench import Bench
from benchmarks.measuring import Cost, time_newsreel, time_python
from benchmarks.table import Floor, Peer, Row
from tests.support.site import LocalSite

NO_DELAY = ("--set", "crawl.delay_s=0")
# The media of saved pages lies on real hosts, so a rule must reject each before any download.
OFFLINE = (
    *("--set", "filter.min_title_words=1000000"),
    *("--set", "filter.language=any"),
    *("--set", "crawl.max_link_depth=0"),
)


def rows(bench: Bench) -> Iterator[Row]:
    data = bench.folder / "data"
    sitemap_row(20, data)  # Fills the caches of a first run.
    for count in (200, 2000):
        pages = [news_sites.generated_page(number, count) for number in range(count)]
        yield pages_row("`crawl`, generated pages", pages, data)
    if saved := [gzip.decompress(path.read_bytes()) for path in sorted(bench.pages.rglob("*.gz"))]:
        yield pages_row("`crawl`, saved pages", list(islice(cycle(saved), 300)), data, *OFFLINE)
    for count in (5000, 50_000):
        yield sitemap_row(count, data)
    for size_mb in (100, 1000):
        with LocalSite() as site:
            floor = plain_download(news_sites.serve_file(site, size_mb), bench.folder)
            yield Row("`crawl`, an mp4", size_mb, "MB", first_crawl(site, data, new=1), floor)
    for duration_s in (28, 280):
        with LocalSite() as site:
            url = news_sites.serve_stream(site, duration_s, bench.folder / f"stream-{duration_s}")
            floor, cost = plain_download(url, bench.folder), first_crawl(site, data, new=1)
            yield Row("`crawl`, HLS", duration_s, "s of 720p", cost, floor)
    yield quiet_night_row(data)


def pages_row(job: str, pages: list[bytes], data: Path, *options: str) -> Row:
    with LocalSite() as site:
        news_sites.serve_stories(site, len(pages), pages.__getitem__)
        plain = time_python("-m", "benchmarks.plain_spider", f"{site.url}/sitemap.xml")
        new = 0 if options else len(pages) // news_sites.VIDEO_EVERY
        cost = first_crawl(site, data, *options, new=new)
    return Row(job, len(pages), "pages", cost, Peer("Scrapy, trafilatura", plain), memory(plain))


def sitemap_row(count: int, data: Path) -> Row:
    page = news_sites.generated_page(0, 1)
    with LocalSite() as site:
        news_sites.serve_stories(site, count, lambda _: page)
        plain = time_python("-m", "benchmarks.plain_spider", f"{site.url}/sitemap.xml", count)
        cost = first_crawl(site, data, "--limit", "1", new=1)
    return Row("`crawl`, a sitemap", count, "URLs", cost, Peer("Scrapy", plain), memory(plain))


def quiet_night_row(data: Path) -> Row:
    count = 100
    with LocalSite() as site:
        news_sites.serve_stories(
            site, count, lambda n: news_sites.generated_page(n * news_sites.VIDEO_EVERY, count)
        )
        first_crawl(site, data, new=count)
        site.requests.clear()
        cost = time_newsreel("crawl", "--data", data, "--set", "crawl.delay_s=0.1")
    requests = len(site.requests)
    floor = Floor("the delays", Cost(0.1 * (requests - 1)))
    return Row("`crawl`, nothing new", count, "articles", cost, floor, f"{requests} requests")


def first_crawl(site: LocalSite, data: Path, *options: str, new: int) -> Cost:
    shutil.rmtree(data, ignore_errors=True)
    cost = time_newsreel("crawl", "--site", site.url, "--data", data, "--json", *NO_DELAY, *options)
    (summary,) = json.loads(cost.output)["sites"]
    assert summary["counts"].get("new", 0) == new, summary
    return cost


def plain_download(url: str, folder: Path) -> Floor:
    target = folder / "plain.mp4"
    cost = time_python("-m", "benchmarks.plain_download", url, target)
    target.unlink()
    return Floor("ffmpeg" if url.endswith(".m3u8") else "urllib", cost)


def memory(peer: Cost) -> str:
    return f"The peer takes {peer.peak_mb:,.0f} MB"
