"""Refuses an output path that would overwrite one of the product's files, or one of its inputs."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pipeline.errors import UserError
from pipeline.ledger.backups import BACKUP_DIRECTORY
from pipeline.ledger.inspection import list_original_paths
from pipeline.project import DATASET, LEDGER
from pipeline.stages.removal_log import REMOVAL_LOG
from shards.reader import MANIFEST

REPORT = "report.html"
DEFAULT_CONFIG = "newsreel.toml"
# The entries of DATA that the product owns. Other names there are the user's.
OWNED_NAMES = (
    *(LEDGER + suffix for suffix in ("", "-journal", "-wal", "-shm")),
    *("lock", REMOVAL_LOG, REPORT, BACKUP_DIRECTORY, DATASET),
    *("raw", "videos", "covers", "features", "calibration", "drafts", "runs", "nights", "ratings"),
)


def check_output_path(
    path: Path,
    option: str,
    data: Path,
    *,
    config_file: Path | None = None,
    inputs: Mapping[str, Path | None] | None = None,
    is_report: bool = False,
) -> None:
    """Raise UserError unless `option` may write the file `path`.

    `inputs` are the command's other input files, by description. With `is_report`, the path may
    be the report of `data`.
    """
    # A write replaces a symlink, not its target, but the user means both.
    targets = {path.resolve(), path.parent.resolve() / path.name}
    if path.is_dir():
        conflict: str | None = "a folder, not a file"
    elif path.exists() and not path.is_file():
        conflict = "not a regular file"
    elif is_report and data.resolve() / REPORT in targets:
        conflict = None
    else:
        roots = _find_data_directories(data, [path.absolute(), *targets])
        named_inputs = {"the configuration file": config_file, **(inputs or {})}
        conflict = (
            _find_input(path, targets, named_inputs)
            or _find_owned_entry(path, targets, roots)
            or _find_original(path, roots)
        )
    if conflict:
        raise UserError(f"{option} {path} is {conflict}. Name another file.")


def _find_data_directories(data: Path, paths: Iterable[Path]) -> list[Path]:
    """`data`, and every other DATA directory that one of the paths passes through."""
    markers = (LEDGER, f"{DATASET}/{MANIFEST}", f"{BACKUP_DIRECTORY}/ledger-*.sqlite")
    parents = {parent.resolve() for path in paths for parent in path.parents}
    others = (each for each in parents if any(any(each.glob(marker)) for marker in markers))
    return list(dict.fromkeys([data.resolve(), *sorted(others)]))


def _find_input(path: Path, targets: set[Path], inputs: Mapping[str, Path | None]) -> str | None:
    if any(target.name == DEFAULT_CONFIG for target in targets):
        return "a configuration file"
    return next((name for name, file in inputs.items() if file and _is_same(path, file)), None)


def _find_owned_entry(path: Path, targets: set[Path], roots: Iterable[Path]) -> str | None:
    has_hard_links = path.exists() and path.stat().st_nlink > 1
    for entry in (root / name for root in roots for name in OWNED_NAMES):
        # The entry may itself be a symlink, to another disk.
        is_inside = any(
            target.is_relative_to(each) for target in targets for each in (entry, entry.resolve())
        )
        if is_inside or (
            has_hard_links and any(_is_same(path, file) for file in _list_files(entry))
        ):
            return f"reserved for newsreel's own files ({entry})"
    for parent in (parent for target in targets for parent in target.parents):
        if (parent / MANIFEST).is_file() and (parent / "shards").is_dir():  # Copied out of DATA.
            return f"reserved for newsreel's own files ({parent})"
    return None


def _find_original(path: Path, roots: Iterable[Path]) -> str | None:
    for root in roots if path.exists() else ():
        # A ledger that is missing, damaged or another program's names no originals.
        with suppress(sqlite3.DatabaseError):
            if any(_is_same(path, root / each) for each in list_original_paths(root / LEDGER)):
                return f"a video or cover that was imported into {root}"
    return None


def _list_files(entry: Path) -> Iterator[Path]:
    yield entry
    for directory, _, names in os.walk(entry):
        yield from (Path(directory, name) for name in names)


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False
