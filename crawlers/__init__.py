"""Finds articles on news sites and fetches their text, cover and video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crawlers.reading import Article, read_article
    from crawlers.sites import Site

__all__ = ["Article", "Site", "read_article"]


def __getattr__(name: str) -> Any:
    """Import on first use: `newsreel --help` loads this package, and lxml is slow to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("crawlers.sites" if name == "Site" else "crawlers.reading"), name)
