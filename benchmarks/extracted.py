"""Articles as `extract` leaves them, with generated features of the real sizes."""

import hashlib
import io
from datetime import UTC, datetime, timedelta

import numpy as np
from PIL import Image

from pipeline.ledger import Article, article_key
from pipeline.networks import Networks
from pipeline.project import Project
from pipeline.stages.recipes import Recipes
from pipeline.store import GLIMPSES, Store
from tests.support.corpus import prose

VIDEO_S = 86  # Like the lengths of the texts, MLASK's mean.
FIRST_DATE = datetime(2026, 1, 1, tzinfo=UTC)
SETTINGS = ["crawl.delay_s=0", "filter.language=en"] + [
    f"extract.weights.{name}=untrained"
    for name in ("r2plus1d", "s3d", "efficientnet_b4", "vit_b32")
]


def adopt_recipes(project: Project) -> Recipes:
    networks = Networks(project.config.extract, "cpu", project.root)
    recipes = Recipes(features=networks.features, arrays=networks.recipes, transcript_model=None)
    recipes.adopt(project.ledger)
    return recipes


def add_extracted(project: Project, numbers: range) -> None:
    recipes, store = adopt_recipes(project), Store(project.root)
    chance = np.random.default_rng(numbers.start)
    picture = Image.fromarray(chance.integers(0, 256, (90, 160, 3), np.uint8)).resize((1280, 720))
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=55)
    values = chance.standard_normal((1000, 2048)).astype(np.float16)
    noise = chance.integers(0, 30, (10 * VIDEO_S, 18, 32, 3), np.uint8)
    with project.ledger.transaction():
        for number in numbers:
            seconds = int(chance.integers(VIDEO_S // 2, 3 * VIDEO_S // 2 + 1))
            cover = jpeg.getvalue() + b"%d" % number
            digest, cover_digest = (hashlib.sha256(x).hexdigest() for x in (b"%d" % number, cover))
            store.cover_path(cover_digest).parent.mkdir(parents=True, exist_ok=True)
            store.cover_path(cover_digest).write_bytes(cover)
            for member, recipe in recipes.arrays.items():
                is_clip = member.startswith("clip.")
                rows = (
                    {digest: seconds * 25 // 32} if is_clip else {digest: seconds, cover_digest: 1}
                )
                for owner, count in rows.items():
                    chosen = chance.integers(len(values), size=count)
                    store.add_array(recipe, owner, values[chosen, : recipes.features[member].dim])
            shots = chance.integers(0, 200, (seconds // 2, 18, 32, 3), np.uint8).repeat(10, axis=0)
            store.add_array(GLIMPSES, digest, shots + noise[: len(shots)])
            article = Article(
                key=article_key(str(number)),
                state="extracted",
                origin="import",
                source_id=str(number),
                published=(FIRST_DATE + timedelta(minutes=number)).isoformat(),
                title=prose(11, number),
                abstract=prose(33, number),
                body=prose(277, number),
                duration_s=seconds,
                video_digest=digest,
                cover_digest=cover_digest,
            )
            project.ledger.articles.offer(article)
