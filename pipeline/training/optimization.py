"""The papers' optimisers and learning rates, and the gradient of one step."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

import torch
from lightning.fabric import Fabric
from torch.optim import Optimizer

from pipeline.training.data import Batch
from pipeline.training.models import Model
from pipeline.training.ranks import gather, sum_gradients
from pipeline.training.settings import TrainSettings

MAX_WARMUP_SHARE = 0.15  # MLASK's 8,000 steps are 14% of its 50 epochs.


def build_optimizer(model: Model, settings: TrainSettings) -> Optimizer:
    grafted = ("text.", "video.") if settings.video_from else ("text.",)
    named = list(model.named_parameters())
    groups = [
        {
            "params": [value for name, value in named if name.startswith(grafted)],
            "peak_lr": settings.learning_rate,
        },
        {
            "params": [value for name, value in named if not name.startswith(grafted)],
            "peak_lr": settings.new_layer_rate or settings.learning_rate,
        },
    ]
    match settings.optimizer:
        case "adam":
            return torch.optim.Adam(groups, betas=(0.9, 0.98), eps=1e-9, fused=True)
        case "adamw":
            return torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
        case "adafactor":
            # PyTorch's own Adafactor has no constant rate: it always scales by the weights.
            from transformers.optimization import Adafactor

            return Adafactor(
                groups, settings.learning_rate, scale_parameter=False, relative_step=False
            )


def rate_factor(step: int, steps_per_epoch: int, settings: TrainSettings) -> float:
    """The share of the peak rate at a step, counted from 1."""
    most = round(MAX_WARMUP_SHARE * steps_per_epoch * settings.epochs)
    warmup = max(1, min(settings.warmup_steps, most))
    if step < warmup:
        return step / warmup
    return (warmup / step) ** 0.5 if settings.schedule == "inverse_sqrt" else 1


def accumulate_gradients(fabric: Fabric, model: Model, share: Sequence[Batch]) -> dict[str, float]:
    """Return the step's losses. Each is a mean over all its positions, however they are dealt."""
    positions = _total(fabric, [model.positions(batch) for batch in share])
    losses = []
    for batch in share:
        with fabric.autocast():
            sums = model(fabric.to_device(batch))
        means = {name: loss / positions[name] for name, loss in sums.items()}
        torch.stack(list(means.values())).sum().backward()
        losses.append({name: loss.detach() for name, loss in means.items()})
    sum_gradients(fabric, model)
    return _total(fabric, [{name: loss.item() for name, loss in part.items()} for part in losses])


def _total(fabric: Fabric, parts: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The sum by name over the passes of all ranks."""
    total: dict[str, float] = defaultdict(float)
    for part in chain.from_iterable(gather(fabric, parts)):
        for name, value in part.items():
            total[name] += value
    return dict(total)
