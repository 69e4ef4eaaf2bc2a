"""Fetches every segment of an HLS stream. ffmpeg would do so outside all guards."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives import ciphers, padding

from crawlers.addresses import unsigned
from crawlers.errors import FetchError, TooLongError, TransientError
from crawlers.fetching import Client, Transfer
from crawlers.media.downloads import download
from crawlers.media.playlists import Rendition, Segment, Track, read_playlist
from crawlers.media.sniffing import require_media
from crawlers.settings import MB

KEY_BYTES = 16


@dataclass(frozen=True, slots=True)
class Stream:
    """The files of each track, decrypted. Laid end to end, they make one playable file."""

    video: tuple[Path, ...]
    audio: tuple[Path, ...]  # Empty if there is no sound, or if it is inside `video`.
    duration_s: float


def file_name(url: str, part: range | None = None) -> str:
    """The same in the next run, when the address is signed anew."""
    return hashlib.sha256(f"{unsigned(url)} {part}".encode()).hexdigest()[:20]


class StreamFetcher:
    def __init__(self, client: Client, folder: Path, text: Transfer, video: Transfer) -> None:
        self._client = client
        self._folder = folder
        self._text = text
        self._video = video
        self._keys: dict[str, bytes] = {}
        self._size = 0
        self._deadline = time.monotonic() + video.timeout_s

    async def fetch(self, playlist: bytes, url: str, max_duration_s: float) -> Stream:
        video, audio = read_playlist(playlist, url), None
        if isinstance(rendition := video, Rendition):
            video = await self._track(rendition.video_url)
            audio = await self._track(rendition.audio_url) if rendition.audio_url else None
        assert isinstance(video, Track)
        if video.duration_s > max_duration_s:
            raise TooLongError(video.duration_s, max_duration_s)
        return Stream(
            await self._segments(video, "video"),
            await self._segments(audio, "audio") if audio else (),
            video.duration_s,
        )

    async def _track(self, url: str) -> Track:
        response = await self._client.get(url, self._text)
        track = read_playlist(response.body, response.url)
        if not isinstance(track, Track):
            raise FetchError("bad_playlist", f"a master playlist names another: {url}")
        return track

    async def _segments(self, track: Track, kind: str) -> tuple[Path, ...]:
        paths = []
        for number, segment in enumerate(track.segments):
            path = self._folder / f"{kind}-{number}-{file_name(segment.url, segment.part)}"
            paths.append(await self._segment(segment, path))
        return tuple(paths)

    async def _segment(self, segment: Segment, path: Path) -> Path:
        if time.monotonic() > self._deadline:
            raise TransientError("timeout", f"the stream was cut off at {segment.url}")
        await download(self._client, segment.url, path, self._video, segment.part)
        # The waits for the host's pace, which other downloads share, are not held against it.
        settings, policy = self._client.settings, await self._client.policy(segment.url)
        self._deadline += max(settings.delay_s, policy.crawl_delay_s) * settings.concurrency
        self._size += path.stat().st_size
        if self._size > self._video.max_bytes:
            raise FetchError("too_large", f"over {self._video.max_bytes / MB:g} MB of segments")
        if segment.key_url:
            path = _decrypt(path, await self._key(segment.key_url), segment)
        require_media(path, "not_a_video", segment.url)
        return path

    async def _key(self, url: str) -> bytes:
        if url not in self._keys:
            key = (await self._client.get(url, self._text)).body
            if len(key) != KEY_BYTES:
                raise FetchError("bad_key", f"{len(key)} bytes, not {KEY_BYTES}: {url}")
            self._keys[url] = key
        return self._keys[url]


def _decrypt(path: Path, key: bytes, segment: Segment) -> Path:
    aes = ciphers.algorithms.AES128(key)
    decryptor = ciphers.Cipher(aes, ciphers.modes.CBC(segment.iv)).decryptor()
    unpadder = padding.PKCS7(aes.block_size).unpadder()
    plain = path.with_suffix(".plain")
    with path.open("rb") as source, plain.open("wb") as target:
        while chunk := source.read(MB):
            target.write(unpadder.update(decryptor.update(chunk)))
        try:
            target.write(unpadder.update(decryptor.finalize()) + unpadder.finalize())
        except ValueError as error:
            raise FetchError("bad_key", f"the key does not open {segment.url}") from error
    return plain
