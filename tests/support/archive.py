"""A loopback site of distinct stories, and nights that run every stage in this process.

Decoding, duplicates, packing and deletion are real. Only the network is replaced, by one that
averages colours, so that a night takes a fraction of a second.
"""

import json
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from extractors.backends.precision import CheckedNetwork
from extractors.engine import Engine
from pipeline.stages.deletion import run_deletion
from pipeline.stages.refresh import refresh
from pipeline.stages.remove import remove
from tests.support.corpus import prose, published
from tests.support.crawling import Data
from tests.support.media import cut_frame, ffmpeg

SETTINGS = ("extract.clip=[]", "extract.frame=vit_b32", "extract.weights.vit_b32=untrained")
DAY_S = 86_400


class AveragingModel:
    batch_size = 4

    def __call__(self, inputs):
        cells = np.stack(inputs).reshape(len(inputs), 16, 14, 16, 14, 3)
        return cells.mean((2, 4), np.float32).reshape(len(inputs), 768)


@contextmanager
def replace_network():
    def start_engine(*_):
        network = CheckedNetwork("vit_b32", "fp32", lambda _: [AveragingModel()])
        return Engine([{"vit_b32": network.workers[0]}]), [network]

    with mock.patch("extractors.placement.start_engine", start_engine):
        yield


@cache
def create_media(seed, *, seconds=3, size="1280x720", crf=35):
    """The `video` and `cover` for `LocalSite.publish`: moving footage that differs by seed."""
    stills = np.random.default_rng(seed).integers(0, 256, (40, 5, 8, 3), np.uint8)
    with tempfile.TemporaryDirectory() as directory:
        raw, video = Path(directory, "stills.rgb"), Path(directory, "video.mp4")
        raw.write_bytes(stills.tobytes())
        ffmpeg(
            *("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "8x5", "-r", 2, "-i", raw),
            *("-vf", f"framerate=25:scene=100,scale={size},setsar=1", "-t", seconds, "-crf", crf),
            *("-preset", "ultrafast", "-pix_fmt", "yuv420p", "-colorspace", "bt709", video),
        )
        cover = cut_frame(video, 1, Path(directory, "cover.jpg"))
        return {"video": video.read_bytes(), "cover": cover.read_bytes()}


def create_story(number):
    """The arguments of `LocalSite.publish` for a story that no other number shares."""
    return {
        "title": prose(6, number),
        "abstract": prose(20, number),
        "paragraphs": [prose(40, number), prose(41, number), prose(42, number)],
        "published": f"2024-{number // 28 % 12 + 1:02}-{number % 28 + 1:02}T10:00:00+00:00",
    }


def publish_story(site, number, **changes):
    return site.publish(f"/news/{number}", **create_story(number) | create_media(number) | changes)


class Archive(Data):
    """A DATA directory that is refreshed from one site."""

    def __init__(self, root, site, *settings):
        super().__init__(root, *SETTINGS, *settings)
        self.site = site

    def run_night(self, *settings):
        """Afterwards the site's log holds the requests of this night only."""
        self.site.requests.clear()
        with replace_network(), self.open(*settings) as project:
            return refresh(project, [self.site.url], "cpu")[0]

    def remove(self, *names):
        with self.open() as project:
            remove(project, names)

    def run_deletion(self):
        with self.open() as project:
            run_deletion(project)

    def pass_days(self, days):
        """Make the opt-outs and the unused files older."""
        with closing(sqlite3.connect(self.root / "ledger.sqlite")) as db, db:
            db.execute("UPDATE opt_outs SET since_s = since_s - ?", (days * DAY_S,))
            statement = "UPDATE released SET released_s = max(0, released_s - ?)"
            db.execute(statement, (days * DAY_S,))

    def read_samples(self):
        """By the path of their URL, without their splits."""
        return {path: sample | {"split": None} for path, sample in self.read_published().items()}

    def read_published(self):
        if not (self.root / "dataset/manifest.json").exists():
            return {}
        return {url.removeprefix(self.site.url): each for url, each in published(self.root).items()}

    def read_fields(self, path):
        return json.loads(self.read_published()[path]["json"])

    def list_raw_files(self):
        return set(self.root.glob("raw/??/*"))

    def find_files_with(self, content):
        content = content.encode() if isinstance(content, str) else content
        return [p for p in self.root.rglob("*") if p.is_file() and content in p.read_bytes()]
