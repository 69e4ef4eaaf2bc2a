"""Nights on a large archive.

A night is a whole `refresh` against a loopback site with `crawl.delay_s=0`, which includes asking
again for 100 old pages. The archive is ledger rows of MLASK's mean length, with an empty duplicate
index, and its shards are sparse files, which a night never opens. New articles arrive with
generated features, so no network runs. The floor only imports the libraries that the command uses.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.extracted import SETTINGS, add_extracted, adopt_recipes
from benchmarks.measuring import time_newsreel, time_python
from benchmarks.table import Floor, Row
from pipeline.ledger import article_key
from pipeline.project import LEDGER, open_project
from shards import Shard
from tests.support.corpus import prose
from tests.support.site import LocalSite, Reply, sitemap_xml

ARCHIVES = (40_000, 400_000)
NEW_ARTICLES = 100
SHARD_SAMPLES = 320
START_S = 1_470_000_000
STATUS_IMPORTS = "sqlite3, typer, pydantic.main"
NIGHT_IMPORTS = f"{STATUS_IMPORTS}, rich.progress, scrapy.crawler, aiohttp, numpy, PIL.Image"
_FILL = (
    """INSERT INTO articles (key, state, origin, source_id, url, site, published_s, shard, body)
    VALUES (:key, 'packed', 'crawl', :url, :url, :site, :published_s, :shard, :body)""",
    """INSERT INTO pages (site, url, key, outcome, listed, checked_s, etag)
    VALUES (:site, :url, :key, 'article', 1, strftime('%s', 'now'), '"1"')""",
)


def rows(bench: Bench) -> Iterator[Row]:
    for count in ARCHIVES:
        data = bench.folder / str(count)
        with open_project(data, overrides=SETTINGS, mode="create") as project:
            adopt_recipes(project)
        with LocalSite() as site:
            fill_archive(data, site, count)
            refresh = ("refresh", "--site", site.url, "--data", data, "--set=crawl.delay_s=0")
            time_newsreel(*refresh)  # The first night reads every sitemap.
            cost = time_newsreel(*refresh, repeat=2)
            yield Row("`refresh`, nothing new", count, "articles", cost, importing(NIGHT_IMPORTS))
            with open_project(data) as project:
                add_extracted(project, range(NEW_ARTICLES))
            cost, floor = time_newsreel(*refresh), importing(f"{NIGHT_IMPORTS}, pyarrow.parquet")
            yield Row(f"`refresh`, {NEW_ARTICLES} new", count, "articles", cost, floor)
        cost = time_newsreel("status", "--data", data, repeat=3)
        yield Row("`status`", count, "articles", cost, importing(STATUS_IMPORTS))


def importing(libraries: str) -> Floor:
    return Floor("the imports", time_python("-c", f"import {libraries}", repeat=2))


def fill_archive(data: Path, site: LocalSite, count: int) -> None:
    """A site with this many unchanged articles, all of them packed."""
    urls = [f"{site.url}/news/story-{number}" for number in range(count)]
    parts = {f"/part-{n}.xml": urls[n : n + 10_000] for n in range(0, count, 10_000)}
    for path, part in parts.items():
        site[path] = sitemap_xml(dict.fromkeys(part, "2024-05-01"))
    site["/sitemap.xml"] = sitemap_xml({site.url + p: "2024-05-01" for p in parts}, "sitemap")
    site.fallback = Reply("<p>Unchanged", headers={"ETag": '"1"'})

    common, numbered = {"site": site.name, "body": prose(277, 0)}, enumerate(urls)
    with closing(sqlite3.connect(data / LEDGER)) as db, db:
        db.execute("PRAGMA cache_size = -1000000")  # In kB. The keys come in no order.
        while members := list(islice(numbered, SHARD_SAMPLES)):
            shard = Shard(
                path=f"shards/{members[0][0]}.tar", samples=len(members), bytes=256 << 20, sha256=""
            )
            rows = [
                common
                | {
                    "url": url,
                    "key": article_key(url),
                    "published_s": START_S + 60 * n,
                    "shard": shard.path,
                }
                for n, url in members
            ]
            for statement in _FILL:
                db.executemany(statement, rows)
            edges = [row[name] for row in (rows[0], rows[-1]) for name in ("published_s", "key")]
            db.execute(
                "INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, 0)",
                [*shard.model_dump().values(), *edges],
            )
            for path, size in ((shard.path, shard.bytes), (shard.index_path, 0)):
                (file := data / "dataset" / path).parent.mkdir(parents=True, exist_ok=True)
                file.touch()
                os.truncate(file, size)
