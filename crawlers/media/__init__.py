"""Brings an article's cover and video to disk."""

from crawlers.media.fetcher import MediaCheck, MediaFetcher
from crawlers.media.hls import Stream

__all__ = ["MediaCheck", "MediaFetcher", "Stream"]
