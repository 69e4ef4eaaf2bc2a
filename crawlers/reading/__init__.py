"""Reads an article's text, date, cover and own video from one page, without any request."""

from crawlers.reading.page import Article, Page, read_article

__all__ = ["Article", "Page", "read_article"]
