"""A run's folder, and the record of what it was trained on and how."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from pipeline.errors import UserError
from pipeline.training.features import Features, mismatch
from pipeline.training.settings import TrainSettings
from shards import Feature
from shards.atomic import write_atomically
from shards.manifest import UNTRAINED

RECORD = "run.json"


class Progress(BaseModel):
    """How far training has come. With the weights and the optimiser, this is all of its state."""

    epoch: int = 0  # Finished epochs.
    step_in_epoch: int = 0
    step: int = 0
    snapshot: str | None = None  # The one that `step_in_epoch` counts in.
    best_epoch: int = 0
    best_score: float | None = None
    scores_without_gain: int = 0


class Record(BaseModel, frozen=True):
    preset: str
    snapshot: str
    split_generation: int
    features: dict[str, Feature]
    # What else went in: grafted runs by name, a table by checksum, another dataset by snapshot.
    inputs: dict[str, str]
    settings: TrainSettings
    started: datetime
    finished: datetime | None = None
    result: Progress | None = None


@dataclass(slots=True)
class Run:
    folder: Path
    record: Record

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            return cls(folder, Record.model_validate_json((folder / RECORD).read_bytes()))
        except ValidationError as error:
            raise UserError(f"{folder / RECORD} is damaged. Delete {folder} to go on.") from error

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def best(self) -> Path:
        return self.folder / "best.safetensors"

    @property
    def last(self) -> Path:
        return self.folder / "last.safetensors"

    @property
    def text_dir(self) -> Path:
        return self.folder / "text_model"

    @property
    def untrained_features(self) -> list[str]:
        return [name for name, made in self.record.features.items() if made.weights == UNTRAINED]

    def update(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update=changes)
        write_atomically(self.folder / RECORD, self.record.model_dump_json(indent=1).encode())

    def seen_keys(self) -> set[str]:
        """Every sample that this run, or one grafted into it, was given to train on."""
        path = self.folder / "seen.txt"
        return set(path.read_text(encoding="utf-8").split()) if path.exists() else set()

    def add_seen_keys(self, keys: set[str]) -> None:
        lines = "\n".join(sorted(self.seen_keys() | keys))
        write_atomically(self.folder / "seen.txt", lines.encode())

    def require_features(self, offered: Features) -> None:
        if difference := mismatch(self.record.features, offered):
            raise UserError(
                f"The features do not match those that {self.name} was trained on: {difference}. "
                "Restore the extract.* settings that it used, or train again."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        # lockf, as loader workers would inherit a flock and hold it for a while after a kill.
        with (self.folder / "lock").open("a") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise UserError(f"Another process is training {self.name}.") from None
            yield


def list_runs(runs_dir: Path) -> list[Run]:
    """Oldest first."""
    runs = [Run.open(path.parent) for path in runs_dir.glob(f"*/{RECORD}")]
    return sorted(runs, key=lambda run: run.record.finished or run.record.started)


def find_run(runs_dir: Path, name: str | None = None) -> Run:
    """The run of this name or in this folder, or else the latest, if it has a model to use."""
    for folder in (runs_dir / name, Path(name)) if name else ():
        if (folder / RECORD).is_file():
            if (run := Run.open(folder)).best.exists():
                return run
            raise UserError(f"{run.name} has no model yet. `newsreel train` resumes it.")
    usable = [run for run in list_runs(runs_dir) if run.best.exists()]
    if not usable:
        raise UserError(f"There is no trained model in {runs_dir}. `newsreel train` makes one.")
    if name:
        raise UserError(f"There is no run {name}, only {', '.join(run.name for run in usable)}.")
    return usable[-1]


def new_folder(runs_dir: Path, preset: str) -> Path:
    number = 1
    while True:
        folder = runs_dir / f"{preset}-{number}"
        try:
            folder.mkdir(parents=True)  # Atomic, so seeds started together get a folder each.
        except FileExistsError:
            number += 1
        else:
            return folder
