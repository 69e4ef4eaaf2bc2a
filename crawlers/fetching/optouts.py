"""The opt-outs that a response carries itself, in its headers and meta tags."""

import re
from collections.abc import Iterable, Iterator

from lxml.html import HtmlElement
from scrapy.http import Response

from crawlers.errors import OptOutError
from crawlers.fetching.policy import Policy
from crawlers.fetching.robots import AGENT, TRAINING_SIGNAL

# In X-Robots-Tag a name before a colon is a crawler's, unless it is one of these.
_VALUED_DIRECTIVE = re.compile(r"max-[\w-]+|unavailable_after")
_NAME = re.compile(r"\s*([a-z][\w.-]*)\s*:")


def find_opt_out(
    response: Response, policy: Policy, tree: HtmlElement | None = None
) -> OptOutError | None:
    url = response.url
    if found := robots_directives(response, tree) & {"noai", "noimageai"}:
        return OptOutError("noai", f"{min(found)} in a robots header or meta tag", url)
    for value in (*_headers(response, "Content-Signal"), *_headers(response, "Content-Usage")):
        if (signal := TRAINING_SIGNAL.search(value)) and signal[1] == "n":
            return OptOutError("content_signal", "ai-train=no in a header", url)
    # TDMRep's layers, strongest first. A value other than 0 and 1 counts as unset.
    for layer, values in (
        ("meta tag", _metas(tree, "tdm-reservation")),
        ("header", _headers(response, "tdm-reservation")),
    ):
        if "1" in values:
            return OptOutError("tdm_reservation", f"reserved by the {layer}", url)
        if "0" in values:
            return None
    return policy.reservation(url)


def overrules_tdmrep(response: Response, tree: HtmlElement) -> bool:
    """Whether the page says for itself that it is not reserved."""
    return "0" in (*_metas(tree, "tdm-reservation"), *_headers(response, "tdm-reservation"))


def robots_directives(response: Response, tree: HtmlElement | None) -> set[str]:
    """The directives, in lower case, that are meant for every crawler or for this one."""
    return set(_directives([*_headers(response, "X-Robots-Tag"), *_metas(tree, "robots", AGENT)]))


def _directives(values: Iterable[str]) -> Iterator[str]:
    for value in values:
        addressee = AGENT
        for part in value.split(","):
            if (name := _NAME.match(part)) and not _VALUED_DIRECTIVE.fullmatch(name[1]):
                addressee, part = name[1], part[name.end() :]
            if addressee in (AGENT, "robots"):
                yield from part.replace(";", " ").split()


def _headers(response: Response, name: str) -> list[str]:
    return [value.decode("latin-1").strip().lower() for value in response.headers.getlist(name)]


def _metas(tree: HtmlElement | None, *names: str) -> list[str]:
    tags = () if tree is None else tree.iter("meta")
    named = (tag for tag in tags if tag.get("name", "").strip().lower() in names)
    return [tag.get("content", "").strip().lower() for tag in named]
