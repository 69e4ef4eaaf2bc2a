"""Articles as `extract` leaves them, made without a network, for the stages that follow it."""

import hashlib
from datetime import UTC, datetime, timedelta

import numpy as np

from pipeline.ledger import Article, article_key
from pipeline.stages.recipes import Recipes
from pipeline.store import GLIMPSES, Store
from shards import Feature
from tests.support.corpus import jpeg, prose

RECIPES = Recipes(
    features={
        "clip.s3d": Feature(dim=8, weights="untrained", precision="fp32"),
        "frame.vit_b32": Feature(dim=6, weights="untrained", precision="fp32"),
    },
    arrays={"clip.s3d": "clips", "frame.vit_b32": "frames"},
    transcript_model=None,
)


def add_extracted(project, day, **changes):
    """An article published on this day of an era, which is also its source id."""
    RECIPES.adopt(project.ledger)
    store, chance = Store(project.root), np.random.default_rng(day + 10**6)
    digest = hashlib.sha256(str(day).encode()).hexdigest()
    source = project.root / "cover.jpg"
    source.write_bytes(jpeg(day))
    cover_digest = store.add_cover(source)
    for recipe, owner, shape in (
        ("clips", digest, (2, 8)),
        ("frames", digest, (3, 6)),
        ("frames", cover_digest, (1, 6)),
    ):
        if not store.has_array(recipe, owner):
            store.add_array(recipe, owner, chance.normal(size=shape).astype(np.float16))
    store.add_array(GLIMPSES, digest, chance.integers(0, 256, (15, 18, 32, 3), np.uint8))
    fields = {
        "key": article_key(str(day)),
        "state": "extracted",
        "origin": "import",
        "source_id": str(day),
        "published": (datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=day)).isoformat(),
        "title": prose(5, day),
        "abstract": prose(20, day),
        "body": prose(80, day),
        "raw_video": f"/originals/{day}.mp4",
        "raw_cover": f"/originals/{day}.jpg",
        "duration_s": 3,
        "video_digest": digest,
        "cover_digest": cover_digest,
    }
    article = Article(**fields | changes)
    if project.ledger.articles.offer(article) == "changed":
        derived = ("state", "video_digest", "cover_digest")
        project.ledger.articles.update(article.key, **{n: getattr(article, n) for n in derived})
    return article
