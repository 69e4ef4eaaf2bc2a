"""Reaches S3 through fsspec. Credentials and the endpoint come from the usual AWS settings."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

SCHEME = "s3://"
READ_AHEAD_BYTES = 8 << 20


class StorageError(OSError):
    """S3 does not answer, or refuses. Unlike a DatasetError, it says nothing of the data."""


def is_address(location: str) -> bool:
    return location.startswith(SCHEME)


@contextmanager
def reaching(address: str) -> Iterator[Any]:
    """Yield the file system. A missing object raises FileNotFoundError, all else StorageError."""
    try:
        from aiohttp import ClientError as TransferError
        from botocore.exceptions import BotoCoreError, ClientError

        import_module("s3fs")
    except ImportError as error:
        raise StorageError(
            f"{address} needs the s3 extra. Install it with `pip install 'newsreel[s3]'`."
        ) from error
    try:
        yield _file_system(os.getpid())
    except (OSError, BotoCoreError, ClientError, TransferError) as error:
        if isinstance(error, StorageError) or _is_local_or_absent(error):
            raise
        raise StorageError(
            f"Cannot use {address}: {str(error).rstrip('.') or type(error).__name__}. Check the "
            "bucket, the AWS credentials and AWS_ENDPOINT_URL, then run the command again."
        ) from error


@cache
def _file_system(_process_id: int) -> Any:
    """Threads share one. A forked worker needs its own, and must not close its parent's."""
    from s3fs import S3FileSystem

    # With parts in parallel, s3fs holds 500 MB of each file and does not resume a cut download.
    return S3FileSystem(
        use_listings_cache=False,
        skip_instance_cache=True,
        max_concurrency=1,
        config_kwargs={"request_checksum_calculation": _get_checksum_mode()},
    )


def _get_checksum_mode() -> str:
    """The user's setting, if any. botocore's default adds a CRC32 that older servers refuse."""
    from botocore.session import Session

    return (
        os.environ.get("AWS_REQUEST_CHECKSUM_CALCULATION")
        or Session().get_scoped_config().get("request_checksum_calculation")
        or "when_required"
    ).lower()


def _is_local_or_absent(error: Exception) -> bool:
    from aiohttp import ClientError as TransferError

    if isinstance(error, FileNotFoundError):
        answer = getattr(error.__cause__, "response", {})
        return answer.get("Error", {}).get("Code") != "NoSuchBucket"
    # s3fs turns the server's answers into OSErrors too, but with their cause attached.
    is_system_error = isinstance(error, OSError) and error.errno and not error.__cause__
    return bool(is_system_error) and not isinstance(error, ConnectionError | TransferError)


def list_folder(address: str) -> dict[str, dict[str, Any]]:
    """The objects right under a prefix, by name, with their `size` and `ETag`."""
    try:
        with reaching(address) as s3:
            found = s3.ls(address, detail=True)
    except FileNotFoundError:
        return {}
    return {each["name"].rpartition("/")[2]: each for each in found if each["type"] == "file"}


def read_range(address: str, start: int | None = None, end: int | None = None) -> bytes:
    """The bytes from `start` to `end`, in one request; fewer if the object is shorter."""
    with reaching(address) as s3:
        try:
            return s3.cat_file(address, start=start, end=end)
        except OSError as error:
            status = getattr(error.__cause__, "response", {}).get("ResponseMetadata", {})
            if status.get("HTTPStatusCode") == 416:  # The range starts past the end.
                return b""
            raise


def open_object(address: str) -> io.BufferedReader:
    return io.BufferedReader(_Ranges(address), READ_AHEAD_BYTES)


class _Ranges(io.RawIOBase):
    """Unlike the files of s3fs, it raises StorageError in an outage."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._position = 0
        with reaching(address) as s3:
            self._size = s3.size(address)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self._take(self._size)

    def readinto(self, buffer: Any) -> int:
        content = self._take(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _take(self, size: int) -> bytes:
        end = min(self._position + size, self._size)
        content = read_range(self._address, self._position, end) if self._position < end else b""
        self._position += len(content)
        return content
