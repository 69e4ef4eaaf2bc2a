"""A function per extractor, from a checkpoint's tensors (None: any) to the network of its feature.

Each imports what it needs when called, because a run from compiled models needs none of it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor, nn

State = dict[str, "Tensor"] | None
Builder = Callable[[State], "nn.Module"]


def r2plus1d(state: State) -> nn.Module:
    from extractors.networks.r2plus1d import R2Plus1D

    return _loaded(R2Plus1D(), state)


def s3d(state: State) -> nn.Module:
    from torch import nn
    from torchvision.models.video import S3D

    return nn.Sequential(
        _loaded(S3D(), state).get_submodule("features"), nn.AdaptiveAvgPool3d(1), nn.Flatten()
    )


def s3d_howto100m(state: State) -> nn.Module:
    from extractors.networks.s3d_howto100m import S3DHowTo100M

    tower = state and {key: state[key] for key in state if not key.startswith("text_module.")}
    return _loaded(S3DHowTo100M(), tower)


def i3d(state: State) -> nn.Module:
    from extractors.networks.i3d import I3D

    return _loaded(I3D(), state)


def efficientnet_b4(state: State) -> nn.Module:
    # timm and torchvision publish the same weights under different keys.
    if state and "conv_stem.weight" in state:
        return timm_model("efficientnet_b4.ra2_in1k", state)
    return _torchvision_classifier("efficientnet_b4", state)


def efficientnet_b5(state: State) -> nn.Module:
    return _torchvision_classifier("efficientnet_b5", state)


def vit_b32(state: State) -> nn.Module:
    from extractors.networks.vit import PooledViT

    return PooledViT(state)


def timm_model(name: str, state: State) -> nn.Module:
    import timm

    source = {"state_dict": state} if state else None
    return timm.create_model(name, bool(state), pretrained_cfg_overlay=source, num_classes=0)


def quiet_transformers() -> None:
    """Its bars and deprecation notices are nothing that a user can act on."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()


def _torchvision_classifier(name: str, state: State) -> nn.Module:
    from torch import nn
    from torchvision.models import get_model

    network = _loaded(get_model(name), state)
    network.classifier = nn.Identity()
    return network


def _loaded(network: nn.Module, state: State) -> nn.Module:
    if state is not None:
        network.load_state_dict(state)
    return network
