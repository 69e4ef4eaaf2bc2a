"""A small DATA whose pictures tell what they are: covers are red, and second n is grey level n."""

import io
import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
from PIL import Image, ImageStat

from pipeline.ledger import Article, article_key
from pipeline.stages.pack import pack
from pipeline.stages.recipes import Recipes
from pipeline.store import Store
from pipeline.training.runs import Record, Run
from pipeline.training.settings import TrainSettings
from shards import Feature
from tests.support.media import make_video

SECONDS = 4
GREY_STEP = 60
VIDEO = "ab" * 32
FEATURES = {"frame.vit_b32": Feature(dim=SECONDS + 1, weights="sha256:made-up", precision="fp32")}
HOSTILE = '=1+1"><script>document.title="run"</script><img src=x onerror=alert(1)>'
SETTINGS = ["filter.drop_duplicates=false", "split.test_share=0.45", "split.dev_share=0.1"]


def grey_video(path, *, seconds=SECONDS, step=GREY_STEP, size="64x48", options=()):
    levels = f"format=gray,geq=lum='{step}*floor(T)'"
    return make_video(
        path, seconds=seconds, size=size, source="color", options=("-vf", levels, *options)
    )


def what_is(jpeg):
    """`cover`, or the second that the frame is from."""
    picture = Image.open(io.BytesIO(jpeg))
    x, y = picture.width // 2, picture.height // 2
    red, green, _ = ImageStat.Stat(picture.crop((x - 2, y - 2, x + 2, y + 2))).mean
    return "cover" if red > green + 100 else round(green / GREY_STEP)


def key_of(number):
    return article_key(str(number))


def add_video(project, source):
    store = Store(project.root)
    store.add_video(VIDEO, source)
    store.add_array("frames", VIDEO, np.eye(SECONDS, SECONDS + 1, dtype=np.float16))
    Recipes(features=FEATURES, arrays={"frame.vit_b32": "frames"}, transcript_model=None).adopt(
        project.ledger
    )


def add_cover(project, like):
    """A cover with the features of second `like`; of none, if that is past the end."""
    path, store = project.root / "cover.png", Store(project.root)
    Image.new("RGB", (90, 60), (250 - 10 * like, 0, 0)).save(path)
    digest = store.add_cover(path)
    store.add_array("frames", digest, np.eye(SECONDS + 1, dtype=np.float16)[[like]])
    return digest


def add_article(project, number, **fields):
    """Article `number`: its body has 50 + number words, and its cover is second number % 4."""
    usual = {
        "key": key_of(number),
        "state": "extracted",
        "origin": "crawl",
        "source_id": str(number),
        "url": f"https://gazette.example/{number}",
        "site": "gazette",
        "language": "en",
        "published": f"{date(2024, 1, 1) + timedelta(number)}T12:00:00+00:00",
        "title": f"Story number {number}",
        "abstract": f"Abstract {number}" + " word" * 10,
        "body": "word " * (50 + number),
        "duration_s": SECONDS,
        "video_digest": VIDEO,
    }
    if "cover_digest" not in fields:
        usual["cover_digest"] = add_cover(project, number % SECONDS)
    project.ledger.articles.offer(Article(**usual | fields))


def publish(project, numbers, **fields):
    with project.ledger.transaction():
        for number in numbers:
            add_article(project, number, **fields)
    return pack(project).manifest


def add_run(project, name, outputs=None, *, target="abstract"):
    """A run as `train` leaves it; with `outputs`, pairs of text and frame by key, as evaluated."""
    record = Record(
        preset="mlask",
        snapshot="00001",
        split_generation=0,
        features=FEATURES,
        inputs={},
        settings=TrainSettings(target=target),
        started=datetime.now(UTC),
    )
    run = Run(project.runs_dir / name, record)
    run.update()
    if outputs:
        rows = ({"key": key, "text": text, "frame": row} for key, (text, row) in outputs.items())
        (run.folder / "predictions-test.jsonl").write_text("\n".join(map(json.dumps, rows)))
