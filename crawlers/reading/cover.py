"""The picture that the publisher chose to stand for the article."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from lxml.html import HtmlElement

from crawlers.reading.document import Document
from crawlers.reading.embedded_json import as_list
from crawlers.reading.layout import Layout

_STAND_IN = re.compile(
    r"(?<![a-z])(?:logo|favicon|placeholder|fallback|avatar|icon|spacer)(?![a-z])[^/]{0,80}$|\.svg(?:$|\?)",
    re.IGNORECASE,
)
_MIN_WIDTH_PX = 200


def find_cover(document: Document, layout: Layout, poster: str | None) -> str | None:
    """A site's logo, which some declare on every page, is the last resort."""
    declared = [
        *document.meta("og:image", "og:image:secure_url", "og:image:url"),
        *map(_schema_address, document.linked_data.values("image")),
        *document.meta("twitter:image", "twitter:image:src"),
        *map(_schema_address, document.linked_data.values("thumbnailUrl")),
        *document.links("image_src"),
        poster,
    ]
    pictures = (address for address in declared if address and not _STAND_IN.search(address))
    candidates = chain(pictures, _shown_pictures(document, layout), declared)
    return next(filter(None, map(document.first_address, candidates)), None)


def picture_address(element: HtmlElement) -> str | None:
    """Lazy loading keeps the address in a data attribute, and a blank in `src`."""
    names = ("content", "poster", "data-src", "data-lazy-src", "data-original", "src", "href")
    addresses = [*map(element.get, names), *element.get("srcset", "").split()[:1]]
    return next((url for url in addresses if url and not url.startswith("data:")), None)


def _schema_address(image: Any) -> str | None:
    if isinstance(image, dict):
        image = next(iter(as_list(image.get("url") or image.get("contentUrl"))), None)
    return image if isinstance(image, str) else None


def _shown_pictures(document: Document, layout: Layout) -> Iterator[str]:
    for element in document.tree.iter("img", "amp-img", "meta"):
        if element.tag == "meta" and element.get("itemprop") != "image":
            continue
        width = element.get("width", "")
        is_small = re.fullmatch(r"[0-9]{1,3}", width) and int(width) < _MIN_WIDTH_PX
        address = picture_address(element)
        if address and layout.holds(element) and not is_small and not _STAND_IN.search(address):
            yield address
