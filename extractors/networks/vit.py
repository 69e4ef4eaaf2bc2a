"""ViT-B/32, as Hugging Face publishes it."""

from typing import Any

from torch import Tensor, nn
from transformers import ViTConfig, ViTModel

from extractors.networks.build import State, quiet_transformers


class PooledViT(nn.Module):
    def __init__(self, state: State) -> None:
        super().__init__()
        config = ViTConfig(patch_size=32)
        quiet_transformers()
        if state is None:
            self.vit = ViTModel(config)
            return
        # from_pretrained knows how the checkpoint's keys map to this release's modules.
        loaded: Any = ViTModel.from_pretrained(
            None, config=config, state_dict=state, output_loading_info=True
        )
        self.vit, report = loaded
        if report["missing_keys"]:
            raise RuntimeError(f"Missing keys: {sorted(report['missing_keys'])}")

    def forward(self, frames: Tensor) -> Tensor:
        """(batch, 3, 224, 224) -> (batch, 768)"""
        return self.vit(frames).pooler_output
