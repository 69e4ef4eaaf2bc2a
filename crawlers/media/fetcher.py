"""From the addresses in an article to files: a picture, a video file or a stream's segments."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scrapy.http import Response

from crawlers import seznam
from crawlers.addresses import origin_of, page_address
from crawlers.errors import FetchError, OptOutError, TooLongError
from crawlers.fetching import Client, Transfer
from crawlers.fetching.transfer import require_web_address
from crawlers.media.downloads import download, get_version
from crawlers.media.hls import Stream, StreamFetcher, file_name
from crawlers.media.playlists import is_playlist
from crawlers.media.sniffing import (
    claimed_duration_s,
    head_of,
    require_media,
    require_whole_mp4,
    suffix_of,
)
from crawlers.settings import MB
from crawlers.sites import Site

MAX_PLAYLIST_REDIRECTS = 5
# Containers overstate their length, so only a claim far over the limit ends a download.
CLAIM_MARGIN_S = 60


@dataclass(frozen=True, slots=True, kw_only=True)
class MediaCheck:
    """What a recheck found out about a file whose host's policy does not close it."""

    is_served: bool  # It was asked for, and answered with no opt-out.
    version: str | None = None


class MediaFetcher:
    """Each method raises FetchError. What it leaves in `folder` is not fetched again."""

    def __init__(self, client: Client, site: Site, page_url: str) -> None:
        settings = client.settings
        self._client = client
        self._site = site
        self._text = Transfer(
            max_bytes=int(settings.max_page_mb * MB),
            timeout_s=settings.page_timeout_s,
            referer=f"{origin_of(page_url)}/",  # What a browser tells another host.
            check=self._refuse_opted_out,
        )
        self._cover = replace(self._text, max_bytes=int(settings.max_cover_mb * MB))
        self._video = replace(
            self._text,
            max_bytes=int(settings.max_video_mb * MB),
            timeout_s=settings.video_timeout_s,
            min_bytes_per_s=settings.min_video_kb_per_s * 1000,
        )

    async def cover(self, url: str, folder: Path) -> Path:
        path = folder / f"cover-{file_name(url)}"
        await download(self._client, url, path, self._cover)
        require_media(path, "not_a_picture", url)
        return path

    async def video(self, url: str, folder: Path, max_duration_s: float) -> Path | Stream:
        if self._site.playlist == "seznam" and seznam.is_sdn_address(url):
            url = await self._resolve_seznam(url, max_duration_s)
        path = folder / f"video-{file_name(url)}"
        transfer = replace(self._video, watch=partial(_refuse_long_mp4, max_duration_s))
        final_url = await download(self._client, url, path, transfer)
        if is_playlist(head_of(path)):
            streams = StreamFetcher(self._client, folder, self._text, self._video)
            return await streams.fetch(self._take_playlist(path, url), final_url, max_duration_s)
        require_media(path, "not_a_video", url)
        if suffix_of(path) == ".mp4":
            require_whole_mp4(path, url)
        return path

    async def recheck(self, url: str, *, ask: bool) -> MediaCheck | None:
        """Raises OptOutError, and nothing else: a file that is gone has not opted out.

        The file is asked for its headers only with `ask`, or if its host's rules object. Returns
        None if those rules cannot be read.
        """
        try:
            require_web_address(url)
            policy = await self._client.policy(url)
        except FetchError:
            return None
        first_byte = replace(self._text, max_bytes=0, truncate=True)
        try:
            if ask or policy.refusal(url) or policy.reservation(url):
                response = await self._client.send(url, first_byte, {"Range": "bytes=0-0"})
                return MediaCheck(is_served=True, version=get_version(response))
        except OptOutError as error:
            # A deleted file often leads to an error page that is closed to robots.
            if error.reason != "robots_disallowed" or page_address(error.url) == page_address(url):
                raise
        except FetchError:
            if policy.reservation(url):  # And no header has overruled it.
                return None
        return MediaCheck(is_served=False)

    def _refuse_opted_out(self, response: Response) -> None:
        if response.status < 400 and (opt_out := self._client.opt_out(response)):
            raise opt_out

    def _take_playlist(self, path: Path, url: str) -> bytes:
        """Not kept for the next run: the addresses in it expire."""
        try:
            if path.stat().st_size > self._text.max_bytes:
                raise FetchError("too_large", f"a playlist over crawl.max_page_mb: {url}")
            return path.read_bytes()
        finally:
            path.unlink()

    async def _resolve_seznam(self, address: str, max_duration_s: float) -> str:
        url = seznam.playlist_url(address)
        for _ in range(MAX_PLAYLIST_REDIRECTS):
            response = await self._client.get(url, self._text)
            try:
                playlist = seznam.read_playlist(response.body, response.url)
            except ValueError as error:
                raise FetchError("bad_playlist", f"{error}: {url}") from error
            if playlist.duration_s and playlist.duration_s > max_duration_s:
                raise TooLongError(playlist.duration_s, max_duration_s)
            if playlist.media_url:
                return playlist.media_url
            url = playlist.redirect or url
        raise FetchError("redirect_loop", address)


def _refuse_long_mp4(max_duration_s: float, chunk: bytes, position: int) -> None:
    duration_s = claimed_duration_s(chunk) if position == 0 else None
    if duration_s and duration_s > max_duration_s + CLAIM_MARGIN_S:
        raise TooLongError(duration_s, max_duration_s)
