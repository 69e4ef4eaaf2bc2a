"""Every setting with its default. The defaults are the rules of the MLASK paper."""

import math
import os
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_serializer,
    model_validator,
)

from crawlers.settings import CrawlSettings
from crawlers.sites import NAMED_SITES, Site, site_for
from extractors.specs import Kind, check_name
from extractors.weights import PUBLIC, UNTRAINED
from pipeline.language import known_language
from pipeline.training.settings import TrainSettings


class Section(BaseModel, frozen=True, extra="forbid"):
    pass


class FilterSettings(Section, frozen=True):
    profile: Literal["article", "headline"] = Field(
        "article", description="`headline` needs only a video, a title and a date"
    )
    language: Annotated[str, AfterValidator(known_language)] | None = Field(
        None, description="A language code or `any`; unset, what the site declares"
    )
    max_video_s: float = Field(300, gt=0, description="Longest video")
    min_body_words: NonNegativeInt = Field(50, description="Shortest body")
    max_body_words: NonNegativeInt = Field(2000, description="Longest body")
    min_abstract_words: NonNegativeInt = Field(10, description="Shortest abstract")
    max_abstract_words: NonNegativeInt = Field(80, description="Longest abstract")
    min_title_words: NonNegativeInt = Field(2, description="Shortest title")
    drop_duplicates: bool = Field(True, description="Reject the later of two near-duplicates")

    @model_validator(mode="after")
    def _ranges_are_not_empty(self) -> Self:
        for part in ("body", "abstract"):
            low, high = getattr(self, f"min_{part}_words"), getattr(self, f"max_{part}_words")
            if low > high:
                raise ValueError(f"min_{part}_words ({low}) is above max_{part}_words ({high})")
        return self


def _extractor_names(kind: Kind) -> BeforeValidator:
    def check(names: object) -> object:
        if isinstance(names, str):  # A shell strips the quotes from --set extract.clip=["s3d"].
            names = re.findall(r"[^\s,\[\]'\"]+", names)
        if not isinstance(names, list | tuple):
            return names
        return list(dict.fromkeys(check_name(str(name), kind) for name in names))

    return BeforeValidator(check)


def pin_weights(weights: str, folder: Path = Path()) -> str:
    """DATA remembers the path, and later commands may start in another folder."""
    if weights.lower() in (PUBLIC, UNTRAINED, ""):
        return weights.lower()
    return str((folder / os.path.expanduser(weights)).absolute())  # noqa: PTH111 (it never raises)


class ExtractSettings(Section, frozen=True):
    clip: Annotated[tuple[str, ...], _extractor_names("clip")] = Field(
        ("r2plus1d", "s3d"), description="Also `s3d_howto100m` and `i3d`"
    )
    frame: Annotated[tuple[str, ...], _extractor_names("frame")] = Field(
        ("efficientnet_b4", "vit_b32"), description="Also `efficientnet_b5` and `timm:<name>`"
    )
    weights: dict[
        Annotated[str, AfterValidator(check_name)], Annotated[str, AfterValidator(pin_weights)]
    ] = Field(default_factory=dict, description="By extractor: `public`, a path, or `untrained`")
    precision: Literal["auto", "fp32", "fp16", "bf16", "int8"] = Field(
        "auto", description="`fp32`, `fp16`, `bf16` or `int8`; `auto` is fp16 on CUDA, else fp32"
    )
    transcript: bool = Field(False, description="Transcribe videos that came with no transcript")
    transcript_model: str = Field("openai/whisper-small", description="A Whisper name or folder")

    @model_validator(mode="after")
    def _extracts_something(self) -> Self:
        if not (self.clip or self.frame):
            raise ValueError("clip and frame are both empty; name at least one extractor")
        return self


class SplitSettings(Section, frozen=True):
    dev_share: float = Field(0.06, ge=0, lt=0.5, description="Share of samples in dev")
    test_share: float = Field(
        0.06, ge=0, lt=0.5, description="Share of samples, the newest, in test"
    )
    dev_from: date | None = Field(None, description="First day of dev (UTC), in place of shares")
    test_from: date | None = Field(None, description="First day of test (UTC), in place of shares")

    @model_validator(mode="after")
    def _dates_are_a_pair(self) -> Self:
        if (self.dev_from is None) != (self.test_from is None):
            raise ValueError("set both dev_from and test_from, or neither")
        if self.dev_from and self.test_from and self.dev_from > self.test_from:
            raise ValueError(f"dev_from ({self.dev_from}) is after test_from ({self.test_from})")
        return self


class PackSettings(Section, frozen=True):
    shard_mb: float = Field(256, gt=0, description="Size at which a new shard is begun")
    history_shards: float = Field(
        1,
        ge=0,
        description="Shards' worth of bytes that old, unpinned snapshots may hold; `inf` keeps all",
    )

    @field_serializer("history_shards", when_used="json")
    def _serialize_infinity(self, value: float) -> float | str:
        """JSON has no infinity, and validation reads the string back."""
        return "inf" if math.isinf(value) else float(value)


class RefreshSettings(Section, frozen=True):
    opt_out_grace_days: float = Field(
        7,
        ge=0,
        le=36_500,
        description="Days before an opt-out can be erased, and before unused files are deleted",
    )
    drop_raw_video: bool = Field(False, description="Delete a crawled video once it is packed")
    max_crawl_hours: float = Field(
        4, gt=0, le=8760, description="Time limit of a night's crawl; the next night goes on"
    )
    on_failure: str | None = Field(
        None, description="A shell command that gets the summary of a flagged or failed night"
    )
    on_failure_timeout_s: float = Field(
        60, gt=0, le=86_400, description="Time after which that command is killed"
    )

    @property
    def grace_s(self) -> float:
        return self.opt_out_grace_days * 86_400


class RaySettings(Section, frozen=True):
    address: str | None = Field(
        None, description="The cluster's `host:port`; unset, RAY_ADDRESS, or else a local Ray"
    )
    max_attempts: PositiveInt = Field(3, description="Lost actors after which a video has failed")
    start_timeout_s: float = Field(
        600, gt=0, description="How long an actor may take to get its resources and its weights"
    )


def _s3_prefix(address: str | None) -> str | None:
    if address and not re.fullmatch(r"s3://[\w.-]+(/[^/*?\[]+)*/?", address):
        raise ValueError(f"write s3://bucket/prefix, or nothing to turn it off, not {address!r}")
    return address.rstrip("/") if address else None


class StorageSettings(Section, frozen=True):
    dataset: Annotated[str | None, AfterValidator(_s3_prefix)] = Field(
        None, description="`s3://bucket/prefix` where the dataset is published too"
    )
    media: Annotated[str | None, AfterValidator(_s3_prefix)] = Field(
        None, description="`s3://bucket/prefix` to which crawled files and resampled videos move"
    )


class Config(Section, frozen=True):
    sites: dict[str, Site] = Field(default_factory=dict)
    crawl: CrawlSettings = CrawlSettings()
    filter: FilterSettings = FilterSettings()
    extract: ExtractSettings = ExtractSettings()
    split: SplitSettings = SplitSettings()
    pack: PackSettings = PackSettings()
    refresh: RefreshSettings = RefreshSettings()
    train: TrainSettings = TrainSettings()
    runner: Literal["local", "ray"] = Field("local", description="Where `extract` runs")
    ray: RaySettings = RaySettings()
    storage: StorageSettings = StorageSettings()

    def site_for(self, url: str) -> Site | None:
        """The user's entry for the address, or else one that ships by name."""
        return site_for(url, self.sites) or site_for(url, NAMED_SITES)
