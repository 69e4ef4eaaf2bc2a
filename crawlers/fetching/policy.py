"""What an origin allows, by its robots.txt and its tdmrep.json."""

import hashlib

from crawlers.errors import OptOutError
from crawlers.fetching import tdmrep
from crawlers.fetching.robots import Robots


class Policy:
    def __init__(self, robots_txt: bytes = b"", tdmrep_json: bytes = b"") -> None:
        self._robots = Robots(robots_txt)
        self._reservations = tdmrep.read_rules(tdmrep_json)
        self.sitemaps = self._robots.sitemaps
        self.crawl_delay_s = self._robots.crawl_delay_s
        terms = (self._robots.terms, self._reservations)
        self.digest = hashlib.sha256(repr(terms).encode()).hexdigest()

    def refusal(self, url: str) -> OptOutError | None:
        """Why `url` must not be requested at all."""
        return self._robots.refusal(url)

    def reservation(self, url: str) -> OptOutError | None:
        """What tdmrep.json says. The response's header or meta tag may yet overrule it."""
        if self._reservations and tdmrep.is_reserved(self._reservations, url):
            return OptOutError("tdm_reservation", "reserved in tdmrep.json", url, is_policy=True)
        return None
