"""Loopback sites for `benchmarks.crawl`."""

import random
import struct
from collections.abc import Callable, Iterator
from itertools import chain, repeat
from pathlib import Path

from tests.support.crawling import sample_media
from tests.support.media import ffmpeg, make_video
from tests.support.site import PARAGRAPHS, LocalSite, Reply, Request, article_html, sitemap_xml

MB = 1_000_000
VIDEO_EVERY = 20
WORDS = " ".join(PARAGRAPHS).split()


def generated_page(number: int, total: int) -> bytes:
    """About 110 kB, as news pages are: menus, teasers and script around 15 paragraphs."""
    dice = random.Random(number)
    has_video = number % VIDEO_EVERY == 0
    html = article_html(
        f"Report number {number}",
        video_url=f"/clip.mp4?id={number}" if has_video else None,
        cover_url="/cover.jpg",
        paragraphs=[" ".join(dice.choices(WORDS, k=40)) for _ in range(15)],
        links=[f"/story/{section}" for section in range(min(total, 150))],
        head=f"<script>var state = {list(range(12_000))};</script>",
    )
    teasers = "".join(
        f'<li><div class="card"><a href="/story/{dice.randrange(total)}"><img src="/cover.jpg">'
        f"<h3>{' '.join(dice.choices(WORDS, k=9))}</h3></a><span>Today</span></div></li>"
        for _ in range(80)
    )
    return html.replace("</body>", f"<aside><ul>{teasers}</ul></aside></body>").encode()


def serve_stories(site: LocalSite, total: int, page: Callable[[int], bytes]) -> None:
    def answer(request: Request) -> Reply:
        folder, _, number = request.path.rpartition("/")
        return Reply(page(int(number))) if folder == "/story" else Reply(status=404)

    site.fallback = answer
    site["/clip.mp4"], site["/cover.jpg"] = sample_media()["video"], sample_media()["cover"]
    site["/sitemap.xml"] = sitemap_xml(
        {f"{site.url}/story/{number}": "2024-05-01T10:00:00+02:00" for number in range(total)}
    )


def serve_file(site: LocalSite, size_mb: int) -> str:
    """One article whose mp4 is filled up to this size. Returns the video's address."""
    video, filling = sample_media()["video"], random.Random(0).randbytes(MB)
    head = video + struct.pack(">I4s", 8 + size_mb * MB, b"free")

    def chunks() -> Iterator[bytes]:
        return chain([head], repeat(filling, size_mb))

    headers: dict[str, str | list[str]] = {"Content-Length": str(len(head) + size_mb * MB)}
    site.publish(
        "/film", cover=sample_media()["cover"], video=lambda _: Reply(chunks(), 200, headers)
    )
    return f"{site.url}/film.mp4"


def serve_stream(site: LocalSite, duration_s: int, folder: Path) -> str:
    """One article with a stream of 2 s segments. Returns the playlist's address."""
    folder.mkdir()
    options = ("-b:v", "3M", "-g", 50)
    piece = make_video(folder / "piece.mp4", size="1280x720", seconds=2, options=options)
    segments = ("-c", "copy", "-hls_time", 2, "-hls_list_size", 0)
    ffmpeg("-stream_loop", duration_s // 2 - 1, "-i", piece, *segments, folder / "list.m3u8")
    site.pages |= {f"/{file.name}": file.read_bytes() for file in folder.iterdir()}
    site.publish("/film", cover=sample_media()["cover"], video_url="/list.m3u8")
    return f"{site.url}/list.m3u8"
