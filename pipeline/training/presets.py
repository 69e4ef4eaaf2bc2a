"""One named set of settings for each row of the papers' tables. The defaults are MLASK's."""

from typing import Any

type Preset = dict[str, Any]

_MMS: Preset = {"labels": "max"}
_TEXT_ONLY: Preset = {"clip": (), "frame": ()}
_GRAMMO: Preset = {
    "task": "grammo",
    "source": "transcript",
    "target": "title",
    "clip": ("i3d",),
    "frame": (),
    "video_from": "auto",
    "video_layers": 2,
    "optimizer": "adamw",
    "learning_rate": 1e-5,
    "new_layer_rate": 3e-4,
    "schedule": "constant",
    "warmup_steps": 500,
    "clip_norm": 0.1,
    "batch_size": 64,
    "freeze_epochs": 0,
    "max_source_tokens": 128,
    "max_target_tokens": 64,
    "beams": 5,
    "repetition_penalty": 1.0,
}
_RETRIEVAL = _GRAMMO | {"task": "retrieval", "video_from": None, "learning_rate": 3e-4}
_ON_TABLE: Preset = {"corpus": "text_table", "optimizer": "adafactor", "schedule": "constant"}

ROWS: dict[str, Preset] = {
    "mlask": {},
    # MLASK, table 3.
    "mlask-text-only": _TEXT_ONLY,
    "text-pretraining": _TEXT_ONLY | _ON_TABLE | {"warmup_steps": 0},
    "mms": _MMS,
    "mms-masked-video": _MMS | {"mask_video": True},
    "mms-no-ig65m": _MMS | {"without": ("r2plus1d",)},
    "mms-no-s3d": _MMS | {"without": ("s3d",)},
    "mms-no-effnet": _MMS | {"without": ("efficientnet",)},
    "mms-no-vit": _MMS | {"without": ("vit",)},
    "mms-pretrained": _MMS | {"text_from": "auto"},
    "mms-pretrained-smooth": {"text_from": "auto"},
    "mms-pretrained-smooth-masked-video": {"text_from": "auto", "mask_video": True},
    # GraMMo, table 1.
    "grammo": _GRAMMO,
    "grammo-text-only": _GRAMMO | _TEXT_ONLY | {"video_from": None},
    "grammo-video-only": _GRAMMO | {"fusion": "video_only"},
    # Table 2.
    "grammo-scratch": _GRAMMO | {"text_weights": "random", "video_from": None},
    "grammo-video-graft": _GRAMMO | {"text_weights": "random"},
    "grammo-text-graft": _GRAMMO | {"video_from": None},
    # Table 3.
    "grammo-no-dfs": _GRAMMO | {"sampling": "middle"},
    "grammo-no-transformer": _GRAMMO | {"video_layers": 0},
    "grammo-concat": _GRAMMO | {"fusion": "concat"},
    "grammo-cross-attention": _GRAMMO | {"fusion": "cross_attention"},
    # Table 4, and the stage that `video_from` runs.
    "retrieval-scratch": _RETRIEVAL | {"text_weights": "random"},
    "retrieval-grafted": _RETRIEVAL | {"video_from": "auto"},
    "video-pretraining": _RETRIEVAL | {"corpus": "video_dataset"},
}

# These shrink any row, as in `grammo+tiny`; alone, they shrink the default.
SIZES: dict[str, Preset] = {
    "tiny": {
        "text_model": "tiny",
        "video_layers": 1,
        "heads": 4,
        "dropout": 0.0,
        "learning_rate": 3e-3,
        "new_layer_rate": None,
        "clip_norm": 1.0,
        "batch_size": 16,
        "epochs": 3,
        "freeze_epochs": 0,
        "max_source_tokens": 128,
        "max_target_tokens": 32,
        "beams": 1,
        "repetition_penalty": 1.0,
    },
    "demo": {
        "text_model": "google-t5/t5-small",
        "learning_rate": 3e-4,
        "batch_size": 4,
        "epochs": 4,
        "validate_every": 4,
        "freeze_epochs": 1,
        "max_source_tokens": 256,
        "max_target_tokens": 64,
    },
}

PRESETS = ROWS | SIZES
