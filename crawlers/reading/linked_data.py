"""A page's JSON-LD, read leniently and block by block."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import unescape
from typing import Any

from lxml.html import HtmlElement

from crawlers.reading.embedded_json import as_list, members, scalar, split_json
from crawlers.reading.text import plain

# Properties that lead to other works than the page's own.
_ELSEWHERE = frozenset(
    {"itemListElement", "relatedLink", "isRelatedTo", "citation", "mentions", "comment"}
    | {"isBasedOn", "liveBlogUpdate"}
)
_MAX_VALUES = 20  # Of one property. Each may refer to the same large node.


@dataclass(frozen=True, slots=True)
class Node:
    properties: dict[str, Any]
    script: HtmlElement

    def is_a(self, *type_endings: str) -> bool:
        types = as_list(self.properties.get("@type"))
        return any(scalar(name).lower().endswith(type_endings) for name in types)


class LinkedData:
    def __init__(self, tree: HtmlElement, url: str) -> None:
        self.nodes = [
            node
            for script in tree.iter("script")
            if "ld+json" in script.get("type", "").lower()
            for node in _read_nodes(script)
        ]
        self._by_id = {
            scalar(node.properties["@id"]): node.properties
            for node in self.nodes
            if scalar(node.properties.get("@id")) and len(node.properties) > 1
        }
        articles = [node for node in self.nodes if node.is_a("article", "posting", "report")]
        pages = [node for node in self.nodes if node.is_a("page")]
        own = [node for node in articles if node.properties.get("url") == url] or articles
        self._descriptions = [*own[:2], *pages[:1]]

    def values(self, name: str) -> list[Any]:
        """What the article, and then its page, give for a property, with references resolved."""
        return [
            self._by_id.get(scalar(value.get("@id")), value) if isinstance(value, dict) else value
            for node in self._descriptions
            for value in as_list(node.properties.get(name))[:_MAX_VALUES]
        ]

    def texts(self, name: str) -> list[str]:
        return [value for value in self.values(name) if isinstance(value, str)]

    def text(self, name: str) -> str:
        return next(filter(None, map(plain, self.texts(name))), "")

    def videos(self) -> list[Node]:
        return [node for node in self.nodes if node.is_a("videoobject")]


def _read_nodes(script: HtmlElement) -> Iterator[Node]:
    text = script.text or ""
    stack: list[tuple[str, Any]] = [("", split_json(text if '"' in text else unescape(text))[0])]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            if key == "video" and "contentUrl" in value:
                value.setdefault("@type", "VideoObject")
            if "@type" in value or "@id" in value:
                yield Node(value, script)
        stack += [
            (name or key, child)
            for name, child in members(value)
            if isinstance(child, dict | list) and name not in _ELSEWHERE
        ][::-1]
