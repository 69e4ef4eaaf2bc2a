"""The manifest: the one file that says which shards make up a snapshot of the dataset."""

from posixpath import basename, splitext
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, Field
from pydantic_core import from_json

from shards.errors import DatasetError, NewerFormatError

FORMAT = 1
UNTRAINED = "untrained"

SplitName = Literal["train", "dev", "test"]
SPLITS: tuple[SplitName, ...] = get_args(SplitName)


def _inside_dataset(path: str) -> str:
    # A manifest may come from anyone, and webdataset runs a `pipe:` address in a shell.
    if ":" in path or path.startswith("/") or ".." in path.split("/"):
        raise ValueError(f"{path!r} is not a path inside the dataset")
    return path


RelativePath = Annotated[str, AfterValidator(_inside_dataset)]


def index_path(shard_path: str) -> str:
    return f"index/{splitext(basename(shard_path))[0]}.parquet"


class Feature(BaseModel, frozen=True):
    dim: int
    weights: str  # "sha256:<hex>", or "untrained".
    precision: str


class Shard(BaseModel, frozen=True):
    path: RelativePath
    samples: int
    bytes: int
    sha256: str

    @property
    def index_path(self) -> str:
        return index_path(self.path)


class Split(BaseModel, frozen=True):
    shards: tuple[Shard, ...] = ()

    @property
    def samples(self) -> int:
        return sum(shard.samples for shard in self.shards)


class Amendment(BaseModel, frozen=True):
    """What erasures have changed in a snapshot since it was published under its name."""

    removed_samples: int  # With any that were unreadable in a shard that an erasure rewrote.

    def __str__(self) -> str:
        noun = "sample" if self.removed_samples == 1 else "samples"
        return f"amended by erasure: {self.removed_samples:,} {noun} removed"


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    snapshot: str
    # Rises when the splits start afresh: a model trained before may have seen today's test set.
    split_generation: int = 0
    features: dict[str, Feature]  # By member name, such as "clip.s3d".
    splits: dict[SplitName, Split]
    index: tuple[RelativePath, ...]
    # Left out unless set, so that other manifests keep their bytes and the hash in their names.
    amended: Amendment | None = Field(default=None, exclude_if=lambda amended: amended is None)

    @classmethod
    def parse(cls, content: bytes, source: str) -> Self:
        try:
            fields = from_json(content)
            if fields["format"] > FORMAT:
                raise NewerFormatError(
                    f"{source} has format {fields['format']}, and this newsreel reads up to "
                    f"{FORMAT}. Upgrade newsreel."
                )
            return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise DatasetError(
                f"{source} is not a valid manifest ({error}). "
                "`newsreel pack` writes the current one again."
            ) from error

    def __str__(self) -> str:
        sizes = ", ".join(f"{split.samples:,} {name}" for name, split in self.splits.items())
        amendment = f" ({self.amended})" if self.amended else ""
        return f"Snapshot {self.snapshot}: {sizes}{amendment}"

    @property
    def sample_count(self) -> int:
        return sum(split.samples for split in self.splits.values())

    @property
    def shards(self) -> list[Shard]:
        return [shard for split in self.splits.values() for shard in split.shards]

    @property
    def untrained_features(self) -> list[str]:
        return [name for name, feature in self.features.items() if feature.weights == UNTRAINED]
