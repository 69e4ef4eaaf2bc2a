"""Puts an article's text, cover and features together as a sample, with its cover labels."""

from pipeline.ledger import Article
from pipeline.stages.recipes import Recipes
from pipeline.store import Store, transcript_recipe
from shards import Metadata, Sample
from shards.labels import smooth_labels


def build_sample(article: Article, recipes: Recipes, store: Store) -> Sample:
    """Raises DamagedFileError."""
    assert article.video_digest is not None
    arrays = {}
    for member, recipe in recipes.arrays.items():
        arrays[member] = store.array(recipe, article.video_digest)
        if article.cover_digest and member.startswith("frame."):
            [row] = store.array(recipe, article.cover_digest)
            arrays[member.replace("frame", "cover", 1)] = row
    if (labels := smooth_labels(arrays)) is not None:
        arrays["labels"] = labels

    transcript = article.transcript
    if transcript is None and recipes.transcript_model:
        recipe = transcript_recipe(recipes.transcript_model, article.language)
        transcript = str(store.array(recipe, article.video_digest))
    made = {
        "title": article.title or "",
        "transcript": transcript,
        "best_frame": None if labels is None else int(labels.argmax()),
    }
    fields = {name: getattr(article, name, None) for name in Metadata.model_fields} | made
    cover = store.cover(article.cover_digest) if article.cover_digest else None
    return Sample(Metadata(**fields), cover, arrays)
