"""MLASK (Krubiński and Pecina, 2023, section 4): a summary, and a frame for its cover."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from pipeline.training.data import Batch, Padded
from pipeline.training.features import Features, width_of
from pipeline.training.models.base import Encoded, FeatureEncoder, Writer, encode_text, text_width
from pipeline.training.settings import TrainSettings


class GatedFusion(nn.Module):
    """Attention from one sequence to another, through a forget gate (equations 6 to 10)."""

    def __init__(self, width: int, settings: TrainSettings) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(
            width, settings.heads, settings.dropout, batch_first=True
        )
        self.gate = nn.Linear(2 * width, width, bias=False)
        self.merge = nn.Linear(2 * width, width, bias=False)

    def forward(self, queries: Tensor, memory: Padded) -> Tensor:
        attended, _ = self.attention(
            queries, memory.values, memory.values, ~memory.mask, need_weights=False
        )
        gate = self.gate(torch.cat([queries, attended], dim=-1)).sigmoid()
        return self.merge(torch.cat([queries, gate * attended], dim=-1))


class Mlask(Writer):
    def __init__(self, text: PreTrainedModel, features: Features, settings: TrainSettings) -> None:
        super().__init__(text, settings)
        width = text_width(text)
        self.dropout = nn.Dropout(settings.dropout)
        if clip_width := width_of("clip", features):
            self.video = FeatureEncoder(clip_width, width, 2 * width, settings)
            self.text_fusion = GatedFusion(width, settings)
            if settings.fusion_init == "identity":
                # [identity, zeros]: a random start scrambles what the pretrained decoder reads.
                nn.init.eye_(self.text_fusion.merge.weight)
        if frame_width := width_of("frame", features):
            self.frames = FeatureEncoder(frame_width, width, 2 * width, settings)
            self.frame_fusion = GatedFusion(width, settings)
            self.cover_head = nn.Linear(width, 1, bias=False)

    def encode(self, batch: Batch) -> Encoded:
        text = encode_text(self.text.get_encoder(), batch.source)  # (batch, tokens, width)
        if batch.clips:
            video, mask = self.video(batch.clips)  # (batch, clips, width)
            fused = self.text_fusion(text.values, Padded(self.dropout(video), mask))
            text = Padded(self.dropout(fused), text.mask)
        if not batch.frames:
            return Encoded(text)
        frames = self.frame_fusion(self.frames(batch.frames).values, text)  # (batch, frames, width)
        return Encoded(text, Padded(self.cover_head(frames).squeeze(-1), batch.frames.mask))
