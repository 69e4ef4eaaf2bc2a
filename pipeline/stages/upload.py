"""Keeps the dataset and our own media on S3, where the `storage` settings ask for that."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import inf
from pathlib import Path
from typing import Any
from uuid import uuid4

from pipeline.errors import UserError
from pipeline.progress import progress
from pipeline.project import MEDIA_FILES, MEDIA_MOVED_TO, STORAGE_OWNER, Project
from pipeline.storage import mark_owner, owner_of
from shards import Dataset
from shards.reader import MANIFEST
from shards.s3 import list_folder, reaching

DATASET_FOLDERS = ("shards", "index", "snapshots")  # Each names files of those before it.
TRANSFERS = 8
MIRRORED_UNTIL = "mirrored_until_ns"  # The newest file's time, at the last upload that finished.

type Listing = Mapping[str, Mapping[str, Any]]


def upload(project: Project) -> None:
    """Make the dataset on S3 equal to the local one, then move finished media there."""
    storage = project.config.storage
    if storage.dataset and (project.dataset_dir / MANIFEST).exists():
        _claim(project, storage.dataset)
        _mirror_dataset(project, storage.dataset)
    if storage.media:
        _claim(project, storage.media)
        _move_media(project, storage.media)


def erase_uploaded(project: Project, stored_paths: Iterable[str | None]) -> None:
    """Delete our copies of these files from S3. A user's originals are passed over."""
    prefix = project.ledger.recall(MEDIA_MOVED_TO)
    if prefix and (ours := [path for path in stored_paths if path and project.is_own_media(path)]):
        _claim(project, prefix)
        _delete(prefix, ours)


def _claim(project: Project, prefix: str) -> None:
    """We delete in our folders what this DATA does not have, so nobody else may use them."""
    if (ours := project.ledger.recall(STORAGE_OWNER)) is None:
        project.ledger.remember(STORAGE_OWNER, ours := uuid4().hex)
    if (owner := owner_of(prefix)) == ours:
        return
    cards = (path.name for path in _cards(project.dataset_dir))
    names = (MANIFEST, *cards, *DATASET_FOLDERS, *MEDIA_FILES)
    with reaching(prefix) as s3:
        is_taken = owner or any(s3.exists(f"{prefix}/{name}") for name in names)
    if is_taken:
        raise UserError(
            f"{prefix} holds another dataset's files, so nothing was changed there. Set "
            "storage.dataset and storage.media to prefixes that no other DATA uses."
        )
    mark_owner(prefix, ours)


def _mirror_dataset(project: Project, prefix: str) -> None:
    """In this order, a reader finds a whole snapshot at every moment."""
    root = project.dataset_dir
    mirrored_ns = project.ledger.recall(MIRRORED_UNTIL) or inf
    newest_ns = max((path.stat().st_mtime_ns for path in root.glob("*/*")), default=0)
    # A published shard that was lost here stays there until `pack` has made it again.
    manifest = Dataset(root).manifest
    published = {*manifest.index, *(shard.path for shard in manifest.shards)}
    stale: list[str] = []
    for folder in DATASET_FOLDERS:
        remote = list_folder(f"{prefix}/{folder}")
        local = {path.name: path for path in root.glob(f"{folder}/[!.]*") if path.is_file()}
        _put(root, prefix, [path for path in local.values() if _differs(path, remote, mirrored_ns)])
        stale += {f"{folder}/{name}" for name in remote.keys() - local.keys()} - published
    remote = list_folder(prefix)
    for paths in (_cards(root), [root / MANIFEST]):
        _put(root, prefix, [path for path in paths if _differs(path, remote, mirrored_ns)])
    project.ledger.remember(MIRRORED_UNTIL, newest_ns)
    _delete(prefix, stale[::-1])


def _cards(root: Path) -> list[Path]:
    """The files beside the manifest, which describe the dataset."""
    return [path for path in root.glob("[!.]*") if path.is_file() and path.name != MANIFEST]


def _differs(path: Path, remote: Listing, mirrored_ns: float) -> bool:
    status = path.stat()
    if (copy := remote.get(path.name)) is None or copy["size"] != status.st_size:
        return True
    if path.suffix not in (".tar", ".parquet"):  # Small, and rewritten in place.
        digest = hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()
        return digest != copy["ETag"].strip('"')
    # The rest is named for its content, and written again only as a repair.
    return status.st_mtime_ns > mirrored_ns


def _move_media(project: Project, prefix: str) -> None:
    awaiting_extract = {
        stored
        for article in project.ledger.articles.in_state("found", "fetched", "accepted")
        for stored in (article.raw_video, article.raw_cover, article.video)
    }
    finished = [
        path
        for folder, pattern in MEDIA_FILES.items()
        for path in (project.root / folder).glob(pattern)
        if project.is_own_media(stored := project.stored(path)) and stored not in awaiting_extract
    ]
    if finished:
        project.ledger.remember(MEDIA_MOVED_TO, prefix)
        _put(project.root, prefix, finished, move=True)


def _put(root: Path, prefix: str, paths: Sequence[Path], *, move: bool = False) -> None:
    def put(path: Path) -> int:
        address, size = f"{prefix}/{path.relative_to(root)}", path.stat().st_size
        with reaching(address) as s3:
            s3.put_file(str(path), address)
            if move and s3.size(address) == size:
                path.unlink()
        return size

    if not paths:
        return
    total_mb = sum(path.stat().st_size for path in paths) / 1e6
    pool = ThreadPoolExecutor(TRANSFERS)
    try:
        with progress("Uploading", "MB", total_mb) as advance:
            for size in pool.map(put, paths):
                advance(size / 1e6)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _delete(prefix: str, paths: Iterable[str]) -> None:
    # One by one: `rm` expands wildcards, and passes over the objects that it was refused.
    with reaching(prefix) as s3:
        for path in paths:
            s3.rm_file(f"{prefix}/{path}")
