"""The networks of both papers."""

from collections.abc import Callable

from transformers import PreTrainedModel

from pipeline.errors import UserError
from pipeline.training.features import Features
from pipeline.training.models.base import Model, text_width
from pipeline.training.models.grammo import Grammo, VideoTextMatcher
from pipeline.training.models.mlask import Mlask
from pipeline.training.settings import TrainSettings

__all__ = ["Model", "build_model"]

_MODELS: dict[str, Callable[[PreTrainedModel, Features, TrainSettings], Model]] = {
    "mlask": Mlask,
    "grammo": Grammo,
    "retrieval": VideoTextMatcher,
}


def build_model(text: PreTrainedModel, features: Features, settings: TrainSettings) -> Model:
    if features and text_width(text) % settings.heads:
        raise UserError(f"train.heads must divide the text model's width, {text_width(text)}.")
    return _MODELS[settings.task](text, features, settings)
