"""Reads one page, from the web or from a file, as a crawl would."""

import gzip
import logging
import zlib
from pathlib import Path

from w3lib.encoding import resolve_encoding

from crawlers.addresses import page_address
from crawlers.errors import CrawlError, FetchError
from crawlers.reading import Article, Page, read_article
from crawlers.settings import MB
from crawlers.sites import Site
from pipeline.config import Config

log = logging.getLogger(__name__)


def inspect_page(
    page: str, config: Config, *, url: str | None = None, encoding: str | None = None
) -> Article:
    if url is not None and page_address(url) is None:
        raise CrawlError(f"--url takes an http(s) address, not {url!r}.")
    if encoding is not None and resolve_encoding(encoding) is None:
        raise CrawlError(f"{encoding!r} is not an encoding. Try one such as utf-8 or windows-1250.")
    address = page_address(page)
    if address and (url or encoding):
        raise CrawlError("--url and --encoding describe a file; a server says both itself.")
    try:
        return _fetch(address, config) if address else _inspect_file(page, config, url, encoding)
    except FetchError as error:
        raise CrawlError(f"Cannot read {page} ({str(error).rstrip(': ')}).") from error


def _inspect_file(page: str, config: Config, url: str | None, encoding: str | None) -> Article:
    html = _read_file(Path(page), int(config.crawl.max_page_mb * MB))
    url = url or Page(html, "", encoding).canonical_url or ""
    if not url:
        log.warning("%s does not give its address: relative addresses need --url.", page)
    return read_article(html, url, encoding, site=config.site_for(url))


def _fetch(url: str, config: Config) -> Article:
    from crawlers.pages import fetch_one_page  # Loads Scrapy, which a file does not need.

    try:
        fetched = fetch_one_page(url, config.site_for(url) or Site(url=url), config.crawl)
    except FetchError as error:
        raise CrawlError(f"Cannot fetch {url} ({error}).") from error
    if fetched.opt_out:
        log.warning("A crawl would leave this page out (%s).", fetched.opt_out)
    return fetched.page.article()


def _read_file(path: Path, max_bytes: int) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            html = file.read(max_bytes + 1)
    except FileNotFoundError:
        raise CrawlError(f"{path} is neither a file nor an http(s) address.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CrawlError(f"{path} is not a whole gzip file: {error}.") from error
    if len(html) > max_bytes:
        raise CrawlError(f"{path} is larger than crawl.max_page_mb ({max_bytes / MB:g}).")
    return html
