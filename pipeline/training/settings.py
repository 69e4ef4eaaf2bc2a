"""The `train` section of the configuration."""

import difflib
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from pipeline.training.presets import PRESETS, ROWS, SIZES

# How a run is carried out, not what it learns: these may change when it resumes.
OPERATIONAL = {"snapshot", "batch_tokens", "devices", "workers", "precision", "checkpoint_s"}

_EVERY_STAGE = OPERATIONAL | {"dataset", "text_model", "batch_size", "max_target_tokens"}
_EVERY_STAGE |= {"epochs", "patience", "validate_every"}
_INHERITED = {
    "text": {"text_table", "text_weights", "source", "target", "max_source_tokens", "beams"},
    "video": {"video_dataset", "clip", "without", "video_layers", "heads", "dropout"}
    | {"video_tokens", "sampling"},
}


class TrainSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    preset: str = Field(
        "mlask", description="A row of a paper; add `+tiny` or `+demo` to shrink it"
    )
    task: Literal["mlask", "grammo", "retrieval"] = Field(
        "mlask", description="The model; `retrieval` is GraMMo's video-text matching"
    )

    dataset: str | None = Field(None, description="A dataset's path or URL; unset, DATA/dataset")
    snapshot: str | None = Field(None, description="A snapshot of it; unset, the current one")
    source: Literal["body", "transcript"] = Field("body", description="The text that is read")
    target: Literal["abstract", "title"] = Field("abstract", description="The text that is written")
    clip: tuple[str, ...] | None = Field(
        None, description="Clip features; unset, all in the dataset, with `i3d` only if alone"
    )
    frame: tuple[str, ...] | None = Field(
        None, description="Frame features; unset, all in the dataset; `[]` chooses no cover"
    )
    without: tuple[str, ...] = Field((), description="Features to leave out, by part of the name")
    mask_video: bool = Field(False, description="Replace clip features with noise")
    labels: Literal["smooth", "max"] = Field("smooth", description="The cover labels")

    text_model: str = Field(
        "google/mt5-small", description="A Hugging Face encoder-decoder, a folder, or `tiny`"
    )
    text_weights: Literal["pretrained", "random"] = Field(
        "pretrained", description="`random` takes only the text model's shape and tokenizer"
    )
    text_from: str | None = Field(
        None, description="The run whose text model is grafted; `auto` pre-trains on `text_table`"
    )
    text_table: str | None = Field(None, description="A table of texts, summaries and dates")
    video_from: str | None = Field(
        None, description="The run whose video encoder is grafted; `auto` pre-trains one"
    )
    video_dataset: str | None = Field(
        None, description="The dataset for video pre-training; unset, this one's train split"
    )
    corpus: Literal["dataset", "text_table", "video_dataset"] = Field(
        "dataset", description="What this run trains on; dev and test are always the dataset's"
    )

    video_layers: int = Field(4, ge=0, description="Layers of each clip and frame encoder")
    heads: int = Field(8, ge=1, description="Attention heads of the new layers")
    dropout: float = Field(0.1, ge=0, lt=1, description="Dropout of the new layers")
    fusion_init: Literal["identity", "random"] = Field(
        "identity", description="MLASK: whether fusion at first passes the text on unchanged"
    )
    fusion: Literal["joint", "concat", "cross_attention", "video_only"] = Field(
        "joint", description="GraMMo: what the decoder reads"
    )
    video_tokens: int = Field(32, ge=1, description="GraMMo: clips sampled from each video")
    sampling: Literal["dynamic", "middle"] = Field(
        "dynamic", description="GraMMo: which clip of each span is taken in training"
    )

    optimizer: Literal["adam", "adamw", "adafactor"] = Field(
        "adam", description="`adam` is MLASK's, `adamw` GraMMo's"
    )
    learning_rate: float = Field(5e-4, gt=0, description="The rate at the end of warm-up")
    new_layer_rate: float | None = Field(
        None, gt=0, description="The same for layers that are not grafted; unset, `learning_rate`"
    )
    schedule: Literal["inverse_sqrt", "constant"] = Field(
        "inverse_sqrt", description="The rate after warm-up"
    )
    warmup_steps: int = Field(8000, ge=0, description="Warm-up, cut to 15% of a shorter run")
    clip_norm: float = Field(5, gt=0, description="Largest gradient norm")
    batch_size: int = Field(32, ge=1, description="Samples in an optimiser step, over all devices")
    epochs: int = Field(50, ge=1, description="Most epochs")
    freeze_epochs: int = Field(2, ge=0, description="Epochs with a pretrained text model frozen")
    validate_every: int = Field(1, ge=1, description="Epochs between scores on dev")
    patience: int = Field(5, ge=1, description="Scores without a gain that end the run")
    seed: int = Field(0, ge=0, lt=2**32, description="`evaluate` averages runs that differ in this")

    max_source_tokens: int = Field(1536, ge=4, description="Longest text read")
    max_target_tokens: int = Field(256, ge=4, description="Longest text written")
    beams: int = Field(4, ge=1, description="Width of the beam search")
    length_penalty: float = Field(1.0, description="Exponent of the length in a beam's score")
    repetition_penalty: float = Field(2.5, gt=0, description="Penalty on a repeated token")

    batch_tokens: int = Field(
        3072, ge=1, description="Padded tokens in one forward pass; lower it to save memory"
    )
    devices: int | None = Field(None, ge=1, description="Ranks; unset, every GPU or one CPU rank")
    workers: int | None = Field(
        None, ge=0, description="Loader processes of each rank; unset, 0 on CPU and 4 on CUDA"
    )
    precision: Literal["auto", "fp32", "bf16"] = Field(
        "auto", description="`auto` is mixed bf16 on a GPU that has it, else fp32"
    )
    checkpoint_s: float = Field(300, ge=0, description="Seconds between checkpoints in an epoch")

    @model_validator(mode="before")
    @classmethod
    def _lay_over_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("preset"), str):
            return given
        names = given["preset"].split("+")
        if sum(name in ROWS for name in names) > 1:
            raise ValueError(f"a preset is one row of a paper, and + adds {' or '.join(SIZES)}")
        values: dict[str, Any] = {}
        # A size is laid over the row, but does not bring back what the row has set to zero.
        for name in sorted(names, key=SIZES.__contains__):
            if name not in PRESETS:
                nearest = difflib.get_close_matches(name, PRESETS, n=1, cutoff=0)[0]
                raise ValueError(f"there is no preset {name!r}; the nearest is {nearest}")
            values |= {key: value for key, value in PRESETS[name].items() if values.get(key) != 0}
        return values | given

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.task == "mlask" and (self.video_from or self.fusion != "joint"):
            raise ValueError("video_from and fusion belong to GraMMo; choose a grammo preset")
        if self.task != "mlask" and self.frame != ():
            raise ValueError("only MLASK chooses a cover; set frame to []")
        needs_clips = self.task == "retrieval" or self.fusion != "joint"
        if self.clip == () and (needs_clips or self.video_from or self.mask_video):
            raise ValueError(f"{self.preset} needs a clip feature as it is set, and clip is empty")
        if self.corpus == "text_table" and (self.clip, self.frame) != ((), ()):
            raise ValueError("a table has no video; use the preset text-pretraining")
        if self.task == "retrieval" and self.text_from:
            raise ValueError("text_from does not apply to retrieval; set text_model instead")
        return self

    @property
    def reads_source(self) -> bool:
        return self.task != "retrieval" and self.fusion != "video_only"

    @property
    def needed_parts(self) -> set[str]:
        """What a sample must have, besides its video."""
        needed = {self.source: self.reads_source, self.target: True, "cover": self.frame != ()}
        return {part for part, is_needed in needed.items() if is_needed}

    def recipe(self) -> dict[str, Any]:
        """The settings that decide what a run learns, but for its seed."""
        return self.model_dump(exclude=OPERATIONAL | {"preset", "seed"})

    def carried_out_as(self, other: Self) -> Self:
        return self.model_copy(update=other.model_dump(include=OPERATIONAL))

    def pretraining(self, part: Literal["text", "video"]) -> Self:
        """The settings of the stage that `auto` runs. All seeds of a row share it."""
        sizes = [name for name in self.preset.split("+") if name in SIZES]
        inherited = self.model_dump(include=_EVERY_STAGE | _INHERITED[part])
        return self.model_validate(
            {"preset": "+".join([f"{part}-pretraining", *sizes])} | inherited
        )
