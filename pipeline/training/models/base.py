"""What the training loop asks of a model, and the parts that both papers share."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from pipeline.training.data import Batch, Padded
from pipeline.training.prediction import Prediction
from pipeline.training.settings import TrainSettings

IGNORED = -100  # The label that Hugging Face losses skip.


class Model(nn.Module, ABC):
    text: PreTrainedModel

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Each loss, summed over the real positions that `positions` counts."""

    @abstractmethod
    def positions(self, batch: Batch) -> dict[str, int]: ...

    @abstractmethod
    def predict(self, batch: Batch, tokenizer: Any) -> list[Prediction]: ...


class Encoded(NamedTuple):
    memory: Padded  # What the decoder attends to.
    cover_logits: Padded | None = None


class Writer(Model):
    """A text encoder-decoder whose subclass decides what the decoder reads."""

    def __init__(self, text: PreTrainedModel, settings: TrainSettings) -> None:
        super().__init__()
        self.text = text
        self.settings = settings

    @abstractmethod
    def encode(self, batch: Batch) -> Encoded: ...

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        memory, logits = self.encode(batch)
        labels = batch.target.values.masked_fill(~batch.target.mask, IGNORED)
        mean = self.text(**_reading(memory), labels=labels, use_cache=False).loss
        losses = {"text": mean * batch.target.mask.sum()}
        if logits and batch.labels:
            losses["cover"] = binary_cross_entropy_with_logits(
                logits.values.float(), batch.labels.values, logits.mask.float(), reduction="sum"
            )
        return losses

    def positions(self, batch: Batch) -> dict[str, int]:
        targets = {"text": batch.target, "cover": batch.labels}
        return {name: int(target.mask.sum()) for name, target in targets.items() if target}

    def predict(self, batch: Batch, tokenizer: Any) -> list[Prediction]:
        memory, logits = self.encode(batch)
        tokens = self.text.generate(  # type: ignore[operator]
            **_reading(memory),
            cache=_BeamCache(DynamicCache(), DynamicCache()),
            do_sample=False,
            num_beams=self.settings.beams,
            length_penalty=self.settings.length_penalty,
            repetition_penalty=self.settings.repetition_penalty,
            max_new_tokens=self.settings.max_target_tokens,
        )
        texts = tokenizer.batch_decode(tokens, skip_special_tokens=True)
        scores = [None] * len(texts)
        if logits:
            scores = [
                row[real].float().numpy(force=True) for row, real in zip(*logits, strict=True)
            ]
        return [
            Prediction(key, text.strip(), frame_scores)
            for key, text, frame_scores in zip(batch.keys, texts, scores, strict=True)
        ]


class _BeamCache(EncoderDecoderCache):
    """All beams of an article attend to one memory, so that half need not be copied each token."""

    def reorder_cache(self, beam_idx: Any) -> None:
        self.self_attention_cache.reorder_cache(beam_idx)


def _reading(memory: Padded) -> dict[str, Any]:
    states = BaseModelOutput(last_hidden_state=memory.values)
    return {"encoder_outputs": states, "attention_mask": memory.mask.long()}


def text_width(text: PreTrainedModel) -> int:
    return getattr(text.config, "encoder", text.config).hidden_size


def encode_text(encoder: nn.Module, tokens: Padded) -> Padded:
    states = encoder(input_ids=tokens.values, attention_mask=tokens.mask.long()).last_hidden_state
    return Padded(states, tokens.mask)


class FeatureEncoder(nn.Module):
    """Projects rows of features to the text model's width and puts them in context."""

    def __init__(self, inputs: int, width: int, hidden: int, settings: TrainSettings) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, width, bias=False)
        self.dropout = nn.Dropout(settings.dropout)
        # Not nn.TransformerEncoder, which starts every layer as a copy of one.
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, settings.heads, hidden, settings.dropout, batch_first=True
            )
            for _ in range(settings.video_layers)
        )

    def forward(self, rows: Padded) -> Padded:
        states = self.project(rows.values.float())  # (batch, time, width)
        if self.layers:
            states = self.dropout(states + _sinusoids(*states.shape[1:], device=states.device))
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=~rows.mask)
        return Padded(states, rows.mask)


def _sinusoids(length: int, width: int, *, device: torch.device) -> Tensor:
    rates = 10_000 ** (-torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]
