"""Migrates the feature arrays of release 0.1.0, which stored no precision beside them.

On CUDA that release cast every tensor to float16. A batch-norm variance above 65,504 became
infinite, and the features stayed finite but were wrong. Such arrays are deleted.
"""

import logging

from extractors.weights import Extractor
from pipeline.featurizer import Featurizer
from pipeline.project import Project
from pipeline.stages.recipes import Recipes
from shards.snapshots import list_snapshots

log = logging.getLogger(__name__)


def upgrade_stored_features(project: Project, featurizer: Featurizer) -> None:
    """Call it before the run stores an array. If it is killed, the next call completes it."""
    store = featurizer.store
    for extractor in featurizer.networks.extractors:
        recipe = featurizer.networks.recipes[extractor.spec.member]
        if store.read_lowest_precision(recipe) or not store.has_arrays(recipe):
            continue
        if recipe != extractor.recipe:  # Only int8 arrays have a recipe of their own.
            store.record_precision(recipe, "int8")
        elif not _was_computed_in_fp16(project, extractor):
            store.record_precision(recipe, "fp32")
        elif not _exceeds_fp16_range(extractor):
            store.record_precision(recipe, "fp16")
        else:
            log.warning(
                "The %s features are computed again: newsreel 0.1.0 computed them in fp16, where "
                "some of that network's weights overflow, so they and the cover labels are wrong. "
                "Earlier snapshots keep the wrong values; train again on the next one.",
                extractor.spec.name,
            )
            project.ledger.articles.extract_all_again()
            store.delete_arrays(recipe)


def _was_computed_in_fp16(project: Project, extractor: Extractor) -> bool:
    """The ledger lost the precision whenever the extractors changed; the snapshots kept it."""
    records = [Recipes.recall(project.ledger), *list_snapshots(project.dataset_dir)]
    features = (record.features.get(extractor.spec.member) for record in records if record)
    return any(
        (feature.weights, feature.precision) == (extractor.weights, "fp16")
        for feature in features
        if feature
    )


def _exceeds_fp16_range(extractor: Extractor) -> bool:
    from extractors.network import load_network

    tensors = load_network(extractor).state_dict().values()
    return any(each.half().isinf().any() for each in tensors if each.is_floating_point())
