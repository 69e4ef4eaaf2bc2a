"""One locked directory in TMPDIR for all temporary files of a command and its children.

The lock ends with the process, so a later command can delete the directory of a killed one.
"""

import atexit
import fcntl
import os
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

PREFIX = "newsreel-run-"
# On a shared file system, another host's lock may be invisible here.
MIN_OTHER_HOST_AGE_S = 30 * 86_400
_MAX_ATTEMPTS = 3

_original_variables: dict[str, str | None] = {}


def enter_temporary_root() -> None:
    """Redirect `tempfile` and TMPDIR to a new root, which is deleted when the process exits."""
    with suppress(OSError):  # Many commands need no temporary file; the others report the error.
        parent = Path(tempfile.gettempdir())
        delete_stale_roots(parent)
        for _ in range(_MAX_ATTEMPTS):
            root = Path(tempfile.mkdtemp(prefix=_get_host_prefix(), dir=parent))
            try:
                lock = _lock_root(root)
            except BlockingIOError, FileNotFoundError:  # Another command took it for stale.
                continue
            except OSError:  # The file system has no locks, or no space.
                shutil.rmtree(root)
                raise
            atexit.register(_delete_own_root, root, lock, os.getpid())
            _redirect_to(root)
            return


def get_original_environment() -> dict[str, str]:
    """The environment without the redirection, for what outlives this process."""
    variables = os.environ | _original_variables
    return {name: value for name, value in variables.items() if value is not None}


def get_original_directory() -> Path:
    """The temporary directory without the redirection."""
    directory = Path(tempfile.gettempdir())
    return directory.parent if directory.name.startswith(PREFIX) else directory


def delete_stale_roots(parent: Path) -> None:
    for root in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):  # It is locked, or was deleted meanwhile.
            status = root.lstat()
            is_own_host = root.name.startswith(_get_host_prefix())
            is_old = time.time() - status.st_mtime > MIN_OTHER_HOST_AGE_S
            if status.st_uid == os.geteuid() and not root.is_symlink() and (is_own_host or is_old):
                with _lock_root(root):
                    shutil.rmtree(root, ignore_errors=True)


def _get_host_prefix() -> str:
    return f"{PREFIX}{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-"


def _lock_root(root: Path) -> BinaryIO:
    """Raises BlockingIOError if `root` is in use, and FileNotFoundError if it was deleted."""
    path = root / "lock"
    lock = path.open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(lock.fileno()), path.stat()):
            raise FileNotFoundError(path)
    except OSError:
        lock.close()
        raise
    return lock


def _redirect_to(root: Path) -> None:
    # Ray stays outside: a socket's path has at most 107 bytes, and clusters are found there.
    ray_directory = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    for name, value in (("TMPDIR", str(root)), ("RAY_TMPDIR", ray_directory)):
        _original_variables.setdefault(name, os.environ.get(name))
        os.environ[name] = value
    tempfile.tempdir = str(root)


def _delete_own_root(root: Path, lock: BinaryIO, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked child inherits the exit handlers.
        with lock:
            shutil.rmtree(root, ignore_errors=True)
