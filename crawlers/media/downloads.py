"""Streams one address to a file, going on from where an earlier try or run broke off."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from scrapy.http import Response

from crawlers.errors import FetchError
from crawlers.fetching import Client, Transfer, Validators, header
from crawlers.fetching.transfer import BrokenError, retrying
from crawlers.settings import MB, CrawlSettings
from crawlers.space import require_space

SPACE_CHECK_BYTES = 8 * MB
MAX_ROUNDS = 10  # Of tries, for a connection that keeps breaking but gets further each time.

_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-\d+/(\d{1,18}|\*)")
_AS_STORED = {"Accept-Encoding": "identity"}  # Ranges count the bytes that were sent.


async def download(
    client: Client, url: str, path: Path, transfer: Transfer, part: range | None = None
) -> str:
    """Make `path` hold all of `url`, or its bytes in `part`. Returns the address after redirects.

    A file that is there is finished: it gets its name only when it is whole.
    """
    if path.exists():
        return url
    draft = _Draft(path, client.settings, part)

    def watch(chunk: bytes, position: int) -> None:
        # A response need not say how long it is, and others write to the same disk.
        if position % SPACE_CHECK_BYTES + len(chunk) >= SPACE_CHECK_BYTES:
            require_space(path.parent, client.settings)
        if transfer.watch:
            transfer.watch(chunk, position)

    to_file = replace(transfer, open_body=draft.open, watch=watch)

    async def attempt() -> str:
        headers = draft.request_headers()
        try:
            response = await client.send(url, to_file, headers)
        except FetchError as error:
            if error.reason == "http_416" and not part:
                raise draft.restart(url) from error
            raise
        draft.finish(url)
        return response.url

    for _ in range(MAX_ROUNDS - 1):
        size = draft.size()
        try:
            return await retrying(attempt)
        except BrokenError:
            if draft.size() <= size:
                raise
    return await retrying(attempt)


def read_version(path: Path) -> str | None:
    """The version that the server gave the file that `download` wrote to `path`."""
    return json.loads(_get_note_path(path).read_bytes())[0]


def _get_note_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


class _Draft:
    """A partial file, and a note of the version and size of the whole."""

    def __init__(self, path: Path, settings: CrawlSettings, part: range | None) -> None:
        self._path = path
        self._draft = path.with_name(f"{path.name}.partial")
        self._note = _get_note_path(path)
        self._settings = settings
        self._part = part
        self._offset = 0
        self._version: str | None = None
        self._whole_size: int | None = None

    def size(self) -> int:
        return self._draft.stat().st_size if self._draft.exists() else 0

    def request_headers(self) -> dict[str, str]:
        if self._part:
            return _AS_STORED | {"Range": f"bytes={self._part[0]}-{self._part[-1]}"}
        try:
            self._version, self._whole_size = json.loads(self._note.read_bytes())
            self._offset = self.size() if self._whole_size else 0
        except FileNotFoundError, ValueError:
            self._offset = 0
        if not self._offset:
            return _AS_STORED
        condition = {"If-Range": self._version} if self._version else {}
        return _AS_STORED | condition | {"Range": f"bytes={self._offset}-"}

    def open(self, response: Response) -> BinaryIO:
        length = header(response, "Content-Length")
        require_space(self._path.parent, self._settings, int(length or 0))
        span = _CONTENT_RANGE.fullmatch(header(response, "Content-Range") or "")
        start, size = (int(span[1]), span[2]) if span and response.status == 206 else (None, length)
        if self._part:
            if start != self._part.start:
                raise FetchError("range_ignored", f"the server sent other bytes: {response.url}")
            self._whole_size = len(self._part)
        elif start:
            expected = (self._offset, str(self._whole_size), self._version)
            if (start, size, get_version(response) or self._version) != expected:
                raise self.restart(response.url)
            return self._draft.open("ab")
        else:
            is_inflated = (header(response, "Content-Encoding") or "identity") != "identity"
            self._whole_size = int(size) if size and size != "*" and not is_inflated else None
        self._draft.unlink(missing_ok=True)  # First: the note must never describe older bytes.
        self._note.write_text(json.dumps([get_version(response), self._whole_size]))
        return self._draft.open("wb")

    def restart(self, url: str) -> BrokenError:
        self._note.unlink(missing_ok=True)
        return BrokenError("resume_failed", f"the file changed between two tries: {url}")

    def finish(self, url: str) -> None:
        size = self.size()
        if not size:
            raise FetchError("empty_file", url)
        if self._whole_size not in (None, size):
            raise BrokenError("connection_lost", f"{size} of {self._whole_size} bytes: {url}")
        self._draft.replace(self._path)


def get_version(response: Response) -> str | None:
    """What If-Range accepts: a strong ETag, or else the date."""
    validators = Validators.of(response)
    is_strong = validators.etag and not validators.etag.startswith("W/")
    return validators.etag if is_strong else validators.last_modified
