"""Reads sitemaps, sitemap indexes, RSS and Atom, told apart by content. Makes no request."""

import gzip
import html
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import islice
from typing import Any
from urllib.parse import urljoin

from lxml import etree

from crawlers.addresses import MAX_URL_LENGTH, page_address
from crawlers.errors import FetchError
from crawlers.moments import unix_time
from crawlers.reading.cpu_limit import CpuLimit, extend_cpu_limit
from crawlers.settings import MB

MAX_ENTRIES = 500_000  # Ten times what the protocol allows, as sites do overstep it.
MAX_ENTRY_BYTES = 4 * MB  # A tree takes some thirty times the memory of its text.
MAX_ENTRY_TAGS = 20_000  # lxml can take quadratic time to remove a subtree.
MAX_PROLOG_BYTES = 16_000
_CHUNK_BYTES = 64_000
_CPU_S_PER_CHUNK = _CHUNK_BYTES / MB  # 1 s per MB, in addition to the limit of a page.

_ENTRY_TAGS = ("{*}url", "{*}sitemap", "{*}item", "{*}entry")
_ROOT_TAGS = ("urlset", "sitemapindex", "rss", "RDF", "feed")
# Of an enclosure, or of Media RSS.
_VIDEO_TYPES = ("video/", "application/x-mpegurl", "application/vnd.apple.mpegurl")
_DAY_S = 86_400
# After its first mistake in a file, libxml2 drops every `&amp;`, and so joins the parameters of
# all later addresses. It is shown this stand-in for `&`, and sees no entity at all.
_AMPERSAND = "\x7f"
_REFERENCE = re.compile(r"&#?\w{1,8};")


@dataclass(frozen=True, slots=True)
class Entry:
    url: str
    is_listing: bool = False
    modified_s: int | None = None  # Unix time; the end of the day if only a day is given.
    published_s: int | None = None
    video_url: str | None = None
    video_duration_s: float | None = None


def read_listing(content: bytes, url: str, max_bytes: int) -> list[Entry]:
    """Raises FetchError for anything else, and for one that is too large or too costly."""
    content = _inflate(content, url, max_bytes).lstrip(b"\xef\xbb\xbf \t\r\n")
    if content.startswith((b"http://", b"https://")):
        found = _read_text_entries(content)
    else:
        found = map(partial(_xml_entry, url), _entry_elements(content, url))
    cpu_limit = CpuLimit(url, "listing_too_complex")
    entries = cpu_limit.call(lambda: list(islice(found, MAX_ENTRIES + 1)))
    if len(entries) > MAX_ENTRIES:
        raise FetchError("too_large", f"over {MAX_ENTRIES:,} entries: {url}")
    return list(filter(None, entries))


def _inflate(content: bytes, url: str, max_bytes: int) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        content = gzip.GzipFile(fileobj=BytesIO(content)).read(max_bytes + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FetchError("bad_listing", f"{error}: {url}") from error
    if len(content) > max_bytes:
        raise FetchError("too_large", f"over {max_bytes / MB:g} MB once inflated: {url}")
    return content


def _read_text_entries(content: bytes) -> Iterator[Entry | None]:
    file = BytesIO(content)
    while lines := file.readlines(_CHUNK_BYTES):
        extend_cpu_limit(_CPU_S_PER_CHUNK)
        for line in lines:
            address = page_address(line.decode(errors="replace").strip())
            yield Entry(address) if address else None


def _create_parser(**options: Any) -> etree.XMLPullParser:
    return etree.XMLPullParser(
        resolve_entities=False, no_network=True, recover=True, remove_comments=True, **options
    )


def _check_prolog(content: bytes, url: str) -> None:
    """libxml2 reads a DTD in one uninterruptible call, and some declarations in quadratic time."""
    if len(content) > MAX_PROLOG_BYTES:
        parser = _create_parser(events=("start",))
        parser.feed(content[:MAX_PROLOG_BYTES])
        if next(parser.read_events(), None) is None:
            detail = f"no root element in the first {MAX_PROLOG_BYTES:,} bytes: {url}"
            raise FetchError("bad_listing", detail)


def _entry_elements(content: bytes, url: str) -> Iterator[etree._Element]:
    """Streams, and keeps no more of the tree than the entry that is being read."""
    parser = _create_parser(tag=_ENTRY_TAGS)
    last_entry_at = tag_count = 0
    try:
        _check_prolog(content, url)
        for position in range(0, len(content), _CHUNK_BYTES):
            chunk = content[position : position + _CHUNK_BYTES]
            extend_cpu_limit(_CPU_S_PER_CHUNK)
            parser.feed(chunk.replace(b"&", _AMPERSAND.encode()))
            # RSS has a `url` too, which holds the address of its logo.
            if ended := [element for _, element in parser.read_events() if len(element)]:
                yield from ended
                _drop_up_to(ended[-1])
                last_entry_at, tag_count = position, 0
            elif position - last_entry_at > MAX_ENTRY_BYTES:
                raise FetchError("too_large", f"{MAX_ENTRY_BYTES // MB} MB with no entry: {url}")
            elif (tag_count := tag_count + chunk.count(b"<")) > MAX_ENTRY_TAGS:
                raise FetchError("too_large", f"over {MAX_ENTRY_TAGS:,} tags with no entry: {url}")
        root = parser.close()
    except etree.XMLSyntaxError as error:
        raise _not_a_listing(url) from error
    if root is None or _name(root) not in _ROOT_TAGS:
        raise _not_a_listing(url)


def _drop_up_to(element: etree._Element) -> None:
    element.clear()
    for parent in element.iterancestors():
        del parent[: parent.index(element)]
        element = parent


def _xml_entry(base: str, element: etree._Element) -> Entry | None:
    # Where a name recurs, the first counts.
    fields = dict(reversed(_fields(element)))
    field = fields.get
    # In a sitemap, `link` names a translation; in a feed, `guid` is often no address.
    reference = field("loc") or field("origLink") or field("link") or field("guid")
    address = page_address(reference, base) if reference else None
    if address is None:
        return None
    published = field("news/publication_date") or field("pubDate") or field("published")
    duration = field("video/duration", "")
    return Entry(
        address,
        is_listing=_name(element) == "sitemap",
        modified_s=_moment_s(field("lastmod") or field("updated")),
        published_s=_moment_s(published or field("date")),
        video_url=_media_address(field("video/content_loc"), base),
        video_duration_s=float(duration) if duration.isdecimal() else None,
    )


def _fields(element: etree._Element, prefix: str = "") -> list[tuple[str, str]]:
    """Names without namespace. A feed's video is given the name that it has in a sitemap."""
    fields = []
    for child in element:
        name, value = prefix + _name(child), child.text
        if child.attrib:
            value = child.get("href") or value
            if child.get("type", "").lower().startswith(_VIDEO_TYPES):
                name, value = "video/content_loc", child.get("url") or child.get("href")
            elif not _is_own_address(child):
                continue
        if len(child) and not prefix:
            fields += _fields(child, f"{name}/")
        if value and (value := value.strip()):
            fields.append((name, _unescape(value) if _AMPERSAND in value else value))
    return fields


def _unescape(value: str) -> str:
    """Whole references only: `html.unescape` would make a sign of the `&copy=1` in a query."""
    text = value[: MAX_URL_LENGTH * len("&amp;")].replace(_AMPERSAND, "&")
    return _REFERENCE.sub(lambda reference: html.unescape(reference[0]), text)


def _is_own_address(element: etree._Element) -> bool:
    return element.get("rel", "alternate") == "alternate" and element.get("isPermaLink") != "false"


def _name(element: etree._Element) -> str:
    return str(element.tag).rpartition("}")[2]


def _media_address(reference: str | None, base: str) -> str | None:
    return urljoin(base, reference) if reference and page_address(reference, base) else None


def _moment_s(text: str | None) -> int | None:
    if text is None or (seconds := unix_time(text)) is None:
        return None
    return seconds + _DAY_S - 1 if len(text) == len("2024-01-31") else seconds


def _not_a_listing(url: str) -> FetchError:
    return FetchError("bad_listing", f"neither a sitemap nor a feed: {url}")
