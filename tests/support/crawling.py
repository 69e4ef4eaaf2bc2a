"""Crawls loopback sites into a DATA folder, in this process, and reads the result."""

import tempfile
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from pipeline.ledger import STATES
from pipeline.project import open_project
from pipeline.stages.crawl import crawl
from tests.support.media import cut_frame, make_video


@cache
def sample_media(source="testsrc2"):
    """The `video` and `cover` for `LocalSite.publish`."""
    with tempfile.TemporaryDirectory() as folder:
        video = make_video(Path(folder, "video.mp4"), source=source)
        cover = cut_frame(video, 1, Path(folder, "cover.jpg"))
        return {"video": video.read_bytes(), "cover": cover.read_bytes()}


class Data:
    def __init__(self, root, *settings):
        self.root = root
        self.settings = ["crawl.delay_s=0", "crawl.min_free_mb=0", *settings]

    def open(self, *settings):
        return open_project(self.root, None, [*self.settings, *settings], mode="create")

    def crawl(self, *sites, settings=(), **options):
        """Afterwards the sites' logs hold the requests of this crawl only."""
        for site in sites:
            site.requests.clear()
        with self.open(*settings) as project:
            return crawl(project, [site.url for site in sites], **options)

    def articles(self):
        """By the path of their address."""
        with self.open() as project:
            articles = project.ledger.articles.in_state(*STATES)
            return {urlsplit(article.url).path: article for article in articles}

    def fates(self):
        return {path: (found.state, found.reason) for path, found in self.articles().items()}

    def change(self, path, **changes):
        """Stands in for the later stages."""
        key = self.articles()[path].key
        with self.open() as project:
            project.ledger.articles.update(key, **changes)

    def read(self, stored):
        return (self.root / stored).read_bytes()
