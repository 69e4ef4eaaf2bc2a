"""A news site on loopback that logs its requests, and that a test can change at any time.

with LocalSite() as site:
    site.publish("/news/bridge", video=video_bytes, cover=jpeg_bytes)
    site["/robots.txt"] = "User-agent: *\\nDisallow: /private"
    ...  # Crawl site.url, then look at site.requests.
"""

import hashlib
import json
import re
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath

ABSTRACT = (
    "The city council voted on Monday to rebuild the old bridge, which has been closed to "
    "traffic since the spring floods."
)
PARAGRAPHS = (
    "Engineers told the meeting that the foundations had moved by several centimetres and that "
    "repairs would cost nearly as much as a new crossing over the river.",
    "Shop owners on both banks said that they had lost a third of their customers, and asked for "
    "a ferry to run until the work is finished in two years.",
    "The mayor promised that the plans would be shown to the public next month, and that every "
    "resident would have the chance to comment on them before the final decision.",
)
TYPES = {
    "": "text/html; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".txt": "text/plain",
    ".xml": "application/xml",
    ".mp4": "video/mp4",
    ".jpg": "image/jpeg",
}


@dataclass
class Reply:
    """A whole body has an ETag and serves ranges. An iterable one is sent with no length."""

    body: bytes | str | Iterable[bytes] = b""
    status: int = 200
    headers: dict[str, str | list[str]] = field(default_factory=dict)
    cut_after: int | None = None  # Bytes sent before the connection is dropped.


@dataclass
class Request:
    path: str  # With its query.
    headers: Message
    time: float
    status: int | None = None


type Content = Reply | bytes | str | Callable[[Request], Reply | bytes | str]


def redirect(location, status=302):
    return Reply(status=status, headers={"Location": location})


def in_turn(*replies):
    """Gives each reply once, and the last one from then on."""
    left = list(replies)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def article_html(
    title,
    *,
    video_url,
    cover_url,
    published="2024-05-01T10:00:00+00:00",
    abstract=ABSTRACT,
    paragraphs=PARAGRAPHS,
    language="en",
    head="",
    links=(),
):
    data = {"@type": "NewsArticle", "headline": title, "datePublished": published}
    metas = {"og:title": title, "og:description": abstract, "og:image": cover_url}
    return f"""<!doctype html><html{f' lang="{language}"' if language else ""}><head>
    <meta charset="utf-8"><title>{escape(title)}</title>{head}
    {"".join(f'<meta property="{k}" content="{escape(v)}">' for k, v in metas.items() if v)}
    <script type="application/ld+json">{json.dumps(data)}</script></head><body>
    <nav>{_anchors(links)}</nav><article><h1>{escape(title)}</h1>
    {f'<video controls src="{escape(video_url)}"></video>' if video_url else ""}
    {"".join(f"<p>{escape(text)}</p>" for text in paragraphs)}</article></body></html>"""


def links_html(*links, head="", language="en"):
    lang = f' lang="{language}"' if language else ""
    return f"<!doctype html><html{lang}><head>{head}</head><body>{_anchors(links)}</body></html>"


def sitemap_xml(entries, tag="url"):
    """`entries` maps addresses to their lastmod, or to None. With `tag="sitemap"`, an index."""
    root = "urlset" if tag == "url" else "sitemapindex"
    rows = (
        f"<{tag}><loc>{escape(url)}</loc>{f'<lastmod>{date}</lastmod>' if date else ''}</{tag}>"
        for url, date in entries.items()
    )
    return f'<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{"".join(rows)}</{root}>'


def _anchors(links):
    return "".join(f'<a href="{escape(link)}">More</a>' for link in links)


class LocalSite:
    """Starts with an English home page, and a /sitemap.xml of the paths in `listed`."""

    def __init__(self, host="127.0.0.1", tls=None):
        self._server = _Server((host, 0), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.name = f"{host}:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.name}"
        self.requests: list[Request] = []
        self.listed: dict[str, str | None] = {}  # Path to lastmod.
        self.fallback: Content = Reply("Not found", 404)
        self.down = False  # Answers 503 to everything.
        self.pages: dict[str, Content] = {"/": links_html(), "/sitemap.xml": self._sitemap}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def __setitem__(self, path, content):
        """A path without a query answers for every query."""
        self.pages[path] = content

    def publish(
        self, path, *, video=None, cover=None, title=None, lastmod=None, listed=True, **parts
    ):
        """Add or replace an article and return its URL. `parts` go to `article_html`.

        `video` and `cover` are what is served at `path`.mp4 and `path`.jpg.
        """
        for name, content, suffix in (("video_url", video, ".mp4"), ("cover_url", cover, ".jpg")):
            if content is not None:
                self[path + suffix] = content
            parts.setdefault(name, None if content is None else self.url + path + suffix)
        headers = parts.pop("headers", {})
        title = title or f"Report on {PurePosixPath(path).name}"
        self[path] = Reply(article_html(title, **parts), headers=headers)
        if listed:
            self.listed[path] = lastmod
        return self.url + path

    def paths(self, *suffixes):
        """The paths requested so far, less their queries; only those that end so, if given."""
        paths = (request.path.partition("?")[0] for request in self.requests)
        return [path for path in paths if path.endswith(suffixes or "")]

    def answer(self, request):
        path = request.path.partition("?")[0]
        content = self.pages.get(request.path, self.pages.get(path, self.fallback))
        if self.down:
            content = Reply("Down for maintenance", 503)
        content = content(request) if callable(content) else content
        reply = content if isinstance(content, Reply) else Reply(content)
        kind = TYPES.get(PurePosixPath(path).suffix, "application/octet-stream")
        headers = {"Content-Type": kind} | reply.headers
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        status = reply.status
        if isinstance(body, bytes):
            if status == 200:
                status, body = _as_asked(request.headers, body, headers)
            headers.setdefault("Content-Length", str(len(body)))
        return Reply(body, status, headers, reply.cut_after)

    def _sitemap(self, _):
        return sitemap_xml({self.url + path: date for path, date in self.listed.items()})


def _as_asked(asked, body, headers):
    """Applies a request's conditions and range."""
    etag = headers.setdefault("ETag", f'"{hashlib.sha256(body).hexdigest()[:16]}"')
    if etag and asked["If-None-Match"] == etag:
        return 304, b""
    span = re.fullmatch(r"bytes=(\d+)-(\d*)", asked["Range"] or "")
    if not span or asked["If-Range"] not in (None, etag) or headers.get("Accept-Ranges") == "none":
        return 200, body
    first, last = int(span[1]), min(int(span[2] or len(body)), len(body) - 1)
    if first > last:
        return 416, b""
    headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
    return 206, body[first : last + 1]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # Crawlers hang up on what they refuse.
            super().handle()

    def do_GET(self):
        request = Request(self.path, self.headers, time.monotonic())
        self.server.site.requests.append(request)
        reply = self.server.site.answer(request)
        request.status = reply.status
        is_whole = isinstance(reply.body, bytes)
        self.send_response(reply.status)
        for name, values in reply.headers.items():
            for value in filter(None, [values] if isinstance(values, str) else values):
                self.send_header(name, value)
        if not is_whole:
            self.send_header("Connection", "close")
        self.end_headers()
        for chunk in [reply.body[: reply.cut_after]] if is_whole else reply.body:
            self.wfile.write(chunk)
        self.close_connection |= reply.cut_after is not None

    def log_message(self, *_):
        pass
