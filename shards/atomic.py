"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

DRAFT_SUFFIX = ".part"


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """Yield an unused path in `folder`; whatever is still there afterwards is deleted."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{uuid4().hex}{DRAFT_SUFFIX}"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def commit(draft: Path, path: Path) -> None:
    """Give a finished draft its name, once its bytes would survive a power cut."""
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    with draft_in(path.parent) as draft:
        draft.write_bytes(content)
        commit(draft, path)


def sweep_drafts(root: Path) -> None:
    """Delete the drafts that a killed writer left in `root` and the folders right under it."""
    for pattern in (f".*{DRAFT_SUFFIX}", f"*/.*{DRAFT_SUFFIX}"):
        for draft in root.glob(pattern):
            draft.unlink()
