"""GraMMo (Qiao et al., 2022, section 3): a headline from a video and its transcript."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from transformers import PreTrainedModel

from pipeline.training.data import Batch, Padded
from pipeline.training.features import Features, width_of
from pipeline.training.models.base import (
    Encoded,
    FeatureEncoder,
    Model,
    Writer,
    encode_text,
    text_width,
)
from pipeline.training.prediction import Prediction
from pipeline.training.settings import TrainSettings

TEMPERATURE = 0.07


class JointModality(nn.Module):
    """The text enhanced by the video, and what of the video the text passes over (section 3.4)."""

    def __init__(self, width: int, settings: TrainSettings) -> None:
        super().__init__()
        # No dropout inside: the attention weights are needed as they are.
        self.attention = nn.MultiheadAttention(width, settings.heads, batch_first=True)
        self.dropout = nn.Dropout(settings.dropout)
        nn.init.zeros_(self.attention.out_proj.weight)  # The decoder starts from the plain text.

    def forward(self, text: Padded, video: Padded) -> tuple[Padded, Padded]:
        attended, weights = self.attention(text.values, video.values, video.values, ~video.mask)
        enhanced = text.values + self.dropout(attended)
        relevance = _mean(Padded(weights.float(), text.mask))  # (batch, clips)
        specific = video.values * _min_max(Padded(1 - relevance, video.mask))[..., None]
        return Padded(enhanced, text.mask), Padded(specific, video.mask)


class Grammo(Writer):
    def __init__(self, text: PreTrainedModel, features: Features, settings: TrainSettings) -> None:
        super().__init__(text, settings)
        if not features:
            return
        width = text_width(text)
        self.video = _video_encoder(features, width, settings)
        self.project_video = nn.Linear(width, width)
        if settings.fusion != "video_only":
            self.project_text = nn.Linear(width, width, bias=False)
            nn.init.eye_(self.project_text.weight)
        if settings.fusion in ("joint", "cross_attention"):
            self.joint = JointModality(width, settings)

    def encode(self, batch: Batch) -> Encoded:
        if not batch.clips:
            return Encoded(encode_text(self.text.get_encoder(), batch.source))
        fusion = self.settings.fusion
        video = Padded(self.project_video(self.video(batch.clips).values), batch.clips.mask)
        if fusion == "video_only":
            return Encoded(video)
        states, mask = encode_text(self.text.get_encoder(), batch.source)
        text = Padded(self.project_text(states), mask)
        if fusion != "concat":
            text, video = self.joint(text, video)
        if fusion == "cross_attention":
            return Encoded(text)
        # (batch, tokens + clips, width)
        return Encoded(Padded(*(torch.cat(pair, dim=1) for pair in zip(text, video, strict=True))))


class VideoTextMatcher(Model):
    """Pre-trains the video encoder to find its video's title, by InfoNCE (section 3.3)."""

    def __init__(self, text: PreTrainedModel, features: Features, settings: TrainSettings) -> None:
        super().__init__()
        width = text_width(text)
        self.text = text.get_encoder()
        self.video = _video_encoder(features, width, settings)
        self.text_head = nn.Linear(width, width)
        self.video_head = nn.Linear(width, width)

    def embed(self, batch: Batch) -> tuple[Tensor, Tensor]:
        titles = self.text_head(_mean(encode_text(self.text, batch.target)))  # (batch, width)
        videos = self.video_head(_mean(self.video(batch.clips)))
        return normalize(titles.float(), dim=-1), normalize(videos.float(), dim=-1)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        titles, videos = self.embed(batch)
        logits = titles @ videos.T / TEMPERATURE
        partners = torch.arange(len(logits), device=logits.device)
        loss = cross_entropy(torch.cat([logits, logits.T]), partners.repeat(2), reduction="sum")
        return {"matching": loss / 2}

    def positions(self, batch: Batch) -> dict[str, int]:
        return {"matching": len(batch.keys)}

    def predict(self, batch: Batch, tokenizer: Any) -> list[Prediction]:
        titles, videos = (side.numpy(force=True) for side in self.embed(batch))
        return [
            Prediction(key, embeddings=(title, video))
            for key, title, video in zip(batch.keys, titles, videos, strict=True)
        ]


def _video_encoder(features: Features, width: int, settings: TrainSettings) -> FeatureEncoder:
    return FeatureEncoder(width_of("clip", features), width, 4 * width, settings)


def _mean(states: Padded) -> Tensor:
    """(batch, length, n) -> (batch, n), over real positions."""
    return (states.values * states.mask[..., None]).sum(1) / states.mask.sum(1, keepdim=True)


def _min_max(scores: Padded) -> Tensor:
    """Scale each row's real positions to span 0 to 1; a flat row becomes all ones."""
    low = scores.values.masked_fill(~scores.mask, torch.inf).amin(1, keepdim=True)
    span = scores.values.masked_fill(~scores.mask, -torch.inf).amax(1, keepdim=True) - low
    flat = span < 1e-6
    return ((scores.values - low) / span.masked_fill(flat, 1)).masked_fill(flat, 1) * scores.mask
