"""Where a result was not obtained as the paper's was, a line for each."""

from collections.abc import Iterator

from pipeline.training.features import Features, names_of
from pipeline.training.metrics.text import RougeMode
from pipeline.training.presets import SIZES
from pipeline.training.settings import TrainSettings
from shards.manifest import UNTRAINED

_MLASK_EXTRACTORS = {"clip": ("r2plus1d", "s3d_howto100m"), "frame": ("efficientnet_b4", "vit_b32")}
_GRAMMO_EXTRACTORS = {"clip": ("i3d",)}
# Where the data lies is no departure, and the others have lines of their own.
_NOT_LISTED = {"dataset", "text_table", "video_dataset", "text_model", "fusion_init"}


def of_scoring(settings: TrainSettings, mode: RougeMode) -> Iterator[str]:
    if settings.task == "mlask" and mode != "reference":
        yield f"ROUGE mode: {mode}; the paper's scorer is `--rouge reference`."
    if settings.task == "grammo":
        yield f"ROUGE mode: {mode}, whose tokens BLEU and METEOR use too; the paper names none."
        yield "METEOR: exact matches only, with no stems or synonyms."


def of_features(settings: TrainSettings, features: Features) -> Iterator[str]:
    extractors = _MLASK_EXTRACTORS if settings.task == "mlask" else _GRAMMO_EXTRACTORS
    for kind, in_paper in extractors.items():
        expected = [name for name in in_paper if not any(part in name for part in settings.without)]
        if (used := names_of(kind, features)) and used != expected:
            yield f"Extractors: {', '.join(used)}; the paper has {', '.join(expected)}."
    if untrained := [name for name, feature in features.items() if feature.weights == UNTRAINED]:
        yield f"Untrained weights made {', '.join(untrained)}; these are not real features."
    if quantized := [name for name, feature in features.items() if feature.precision == "int8"]:
        yield f"Precision: int8 for {', '.join(quantized)}; the paper has floating point."


def of_model(settings: TrainSettings) -> Iterator[str]:
    in_paper = "google/mt5-small" if settings.task == "mlask" else "PALM"
    if settings.text_model != in_paper:
        yield f"Text model: {settings.text_model}; the paper has {in_paper}."
    if settings.task == "mlask" and settings.clip != () and settings.fusion_init == "identity":
        yield "Fusion starts as the identity; the authors' code has train.fusion_init=random."
    if settings.task == "grammo" and settings.clip != () and settings.new_layer_rate:
        yield f"New layers learn at {settings.new_layer_rate:g}; the paper has one rate for all."

    for size in SIZES.keys() & settings.preset.split("+"):
        yield f"Size: the {size} preset shrinks the model or its training, to try things out."
    standard = TrainSettings(preset=settings.preset).recipe()
    changed = [
        f"{key} {value} (not {standard[key]})"
        for key, value in settings.recipe().items()
        if value != standard[key] and key not in _NOT_LISTED
    ]
    if changed:
        yield f"Settings unlike the preset's: {', '.join(changed)}."
