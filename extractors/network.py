"""Builds an extractor's torch network, from pixels to feature rows."""

import torch
from torch import Tensor, nn

from extractors.errors import ExtractorError
from extractors.specs import Spec
from extractors.state_dicts import read_state_dict
from extractors.untrained import untrained_network
from extractors.weights import Extractor


class FromPixels(nn.Module):
    """uint8 (batch, *spec.input_shape) -> float32 (batch, spec.dim)"""

    scale: Tensor
    shift: Tensor

    def __init__(self, network: nn.Module, spec: Spec) -> None:
        super().__init__()
        mean, std = torch.tensor(spec.mean_and_std)
        self.register_buffer("scale", 1 / (255 * std))
        self.register_buffer("shift", -mean / std)
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        normalised = pixels.to(self.scale.dtype) * self.scale + self.shift
        # Moving the colour axis copies nothing, and leaves the tensor channels-last.
        order = (0, 4, 1, 2, 3) if pixels.dim() == 5 else (0, 3, 1, 2)
        return self.network(normalised.permute(order)).float()


def load_network(extractor: Extractor) -> nn.Module:
    """The float32 network in eval mode, for normalised, channels-first input."""
    spec, file = extractor.spec, extractor.file
    if file is None:
        return untrained_network(spec).eval().requires_grad_(False)
    try:
        return spec.build(read_state_dict(file)).float().eval().requires_grad_(False)
    except Exception as error:  # Unpickling junk can raise anything.
        cause = " ".join(str(error).split())[:200]
        raise ExtractorError(
            f"{file} is not a checkpoint of {spec.name} ({cause}). "
            f"Set extract.weights.{spec.name} to the right file."
        ) from error
