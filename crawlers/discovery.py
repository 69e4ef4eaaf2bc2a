"""Walks a site's sitemaps and feeds, fetching only those that may have changed."""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable

from crawlers.addresses import Scope, origin_of, page_address
from crawlers.errors import FetchError, OptOutError
from crawlers.fetching import Client, Transfer, Validators
from crawlers.listings import Entry, read_listing
from crawlers.settings import MB
from crawlers.store import Reading, Store

MAX_INDEX_DEPTH = 5
MAX_LISTINGS = 51_000  # One index may name 50,000.
SETTLED_AFTER_S = 2 * 86_400  # Until then a sitemap may change again under the same date.

USUAL_SITEMAPS = ("/sitemap.xml", "/sitemap_index.xml")
USUAL_FEEDS = ("/feed", "/rss", "/rss.xml", "/feed.xml", "/atom.xml")

log = logging.getLogger(__name__)


class Discovery:
    def __init__(self, client: Client, scope: Scope, store: Store) -> None:
        settings = client.settings
        self._client = client
        self._scope = scope
        self._store = store
        self._transfer = Transfer(
            max_bytes=int(settings.max_listing_mb * MB), timeout_s=settings.listing_timeout_s
        )
        self._visited: set[str] = set()
        self.listings_read = 0
        self.listed_elsewhere: Counter[str] = Counter()
        self.errors: list[FetchError] = []

    async def walk(
        self, references: Iterable[str], base: str, *, guessed: bool = False
    ) -> AsyncIterator[None]:
        """Queue the pages of each listing, and pause after it: an archive may never be needed."""
        urls = (page_address(reference, base) for reference in references)
        stack = _stacked([Entry(url) for url in urls if url], 0)
        while stack and len(self._visited) < MAX_LISTINGS and not self._store.is_satisfied():
            listing, depth = stack.pop()
            try:
                parts = await self._read(listing)
            except FetchError as error:
                if not guessed or depth:
                    self._note(error)
                continue
            if depth < MAX_INDEX_DEPTH:
                stack += _stacked(parts, depth + 1)
            yield

    async def _read(self, listing: Entry) -> list[Entry]:
        """Queue the listing's pages and return the listings that it names."""
        if listing.url in self._visited or not self._store.wants_listing(listing):
            return []
        self._visited.add(listing.url)
        last = self._store.last_reading(listing.url)
        if last and _is_settled(listing, last):
            return []
        conditions = last.validators.as_headers() if last else None
        response = await self._client.get(listing.url, self._transfer, conditions)
        self._visited.add(response.url)

        if last and response.status == 304:
            validators, digest = last.validators, last.digest
        else:
            validators, digest = Validators.of(response), hashlib.sha256(response.body).hexdigest()
        entries, is_foreign = [], False
        if last is None or digest != last.digest:
            entries = read_listing(response.body, response.url, self._transfer.max_bytes)
            pages = [entry for entry in entries if not entry.is_listing]
            is_foreign = bool(pages) and not any(self._scope.contains(page.url) for page in pages)
            if is_foreign:
                self.listed_elsewhere.update(origin_of(page.url) for page in pages)
            self._store.add_listed(page for page in pages if self._scope.may_be_article(page.url))
        self.listings_read += 1
        parts = [entry for entry in entries if entry.is_listing]
        # An index is read in full each time, as its parts may change though it did not; so is
        # another site's listing, as the user may yet correct the site's address.
        if not parts and not is_foreign:
            reading = Reading(modified_s=listing.modified_s, validators=validators, digest=digest)
            self._store.record_reading(listing.url, reading)
        return parts

    def _note(self, error: FetchError) -> None:
        self.errors.append(error)
        if len(self.errors) <= 3 and not isinstance(error, OptOutError):
            log.warning("A sitemap or feed was not read. %s", error)


def _stacked(listings: list[Entry], depth: int) -> list[tuple[Entry, int]]:
    """On top, the sitemaps that tell most about videos, then those with the newest articles."""

    def rank(listing: Entry) -> tuple[bool, bool, int]:
        name = listing.url.rpartition("/")[2].lower()
        return "video" not in name, "news" not in name, -(listing.modified_s or 0)

    return [(listing, depth) for listing in sorted(listings, key=rank)][::-1]


def _is_settled(listing: Entry, last: Reading) -> bool:
    if listing.modified_s is None or last.is_recheck_due:
        return False
    return last.modified_s == listing.modified_s < time.time() - SETTLED_AFTER_S
