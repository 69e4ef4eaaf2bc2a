"""What a model, or a baseline, says about one article."""

from dataclasses import dataclass

from pipeline.training.metrics.cover import Vector


@dataclass(frozen=True, slots=True)
class Prediction:
    key: str
    text: str | None = None
    frame_scores: Vector | None = None
    embeddings: tuple[Vector, Vector] | None = None  # Of the title and of the video.

    @property
    def frame(self) -> int | None:
        return None if self.frame_scores is None else int(self.frame_scores.argmax())
