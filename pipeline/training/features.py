"""Which of a dataset's features a model reads, and whether it finds them again later."""

import json
from collections.abc import Mapping, Sequence

from pipeline.errors import UserError
from pipeline.training.settings import TrainSettings
from shards import Feature

type Features = Mapping[str, Feature]  # By member name, such as "clip.s3d".

_INTERCHANGEABLE = {"fp32", "fp16", "bf16"}


def names_of(kind: str, features: Features) -> list[str]:
    """The extractors of one kind, `clip` or `frame`, in the order that they are joined."""
    return sorted(name.partition(".")[2] for name in features if name.startswith(f"{kind}."))


def width_of(kind: str, features: Features) -> int:
    return sum(features[f"{kind}.{name}"].dim for name in names_of(kind, features))


def choose_features(available: Features, settings: TrainSettings) -> dict[str, Feature]:
    chosen = [
        *_choose("clip", settings.clip, available),
        *_choose("frame", settings.frame, available),
    ]
    for part in settings.without:
        kept = [name for name in chosen if part not in name]
        if kept == chosen:
            raise UserError(f"train.without: {part!r} names none of {', '.join(chosen)}.")
        if lost := {name.split(".")[0] for name in chosen} - {name.split(".")[0] for name in kept}:
            kind = min(lost)
            raise UserError(
                f"train.without: {part!r} leaves no {kind} feature. Extract another one, or set "
                f"train.{kind}=[] to do without."
            )
        chosen = kept
    return {name: available[name] for name in chosen}


def _choose(kind: str, wanted: Sequence[str] | None, available: Features) -> list[str]:
    present = names_of(kind, available)
    if wanted is None:
        # I3D is GraMMo's: extracting it must not change what MLASK trains on.
        wanted = [name for name in present if name != "i3d"] or present
        if not wanted:
            raise UserError(
                f"The dataset has no {kind} features. Name some in extract.{kind} and run "
                f"`newsreel features`, or set train.{kind}=[] to do without."
            )
    if missing := [name for name in wanted if name not in present]:
        raise UserError(
            f"The dataset has no {kind} features from {', '.join(missing)}. Make them with "
            f"`newsreel features --set 'extract.{kind}={json.dumps(present + missing)}'`."
        )
    return [f"{kind}.{name}" for name in wanted]


def mismatch(trained: Features, offered: Features) -> str | None:
    """How `offered` differs from the features that a model was trained on, if it does."""
    for name, feature in trained.items():
        other = offered.get(name)
        if other is None:
            return f"{name} is missing"
        precisions = {feature.precision, other.precision}
        same_precision = len(precisions) == 1 or precisions <= _INTERCHANGEABLE
        if (other.dim, other.weights) != (feature.dim, feature.weights) or not same_precision:
            return f"{name} is {_describe(other)}, not {_describe(feature)}"
    return None


def _describe(feature: Feature) -> str:
    return f"{feature.dim} wide in {feature.precision} from weights {feature.weights[:19]}"
