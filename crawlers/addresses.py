"""One spelling for each address, and which addresses belong to a site."""

import re
from collections.abc import Iterable
from itertools import filterfalse
from urllib.parse import urljoin, urlsplit

from w3lib.url import safe_url_string

from crawlers.sites import Site

MAX_URL_LENGTH = 8000  # RFC 9110's minimum; signed addresses pass Scrapy's 2,083.

_DEFAULT_PORTS = {"http": 80, "https": 443}
# Already in the one spelling, as nearly all of a sitemap is. The full treatment is far slower.
_PLAIN = re.compile(
    r"https?://[a-z0-9.-]+(?::[1-9]\d{3}|:[1-5]\d{4})?(?=/)(?:/[\w-][\w.,~-]*)*/?", re.ASCII
)
_AUTHORITY = re.compile(r"(https?://)([^/]*)")
_EDITION = re.compile(r"^(?:www\d?|m|amp)\.(?=.*\.)")
_TRACKING = re.compile(
    r"(?:(?:utm|at|mtm|pk|ns|wt|mc|dop)[_.]\w+|(?:fb|g|d|ms|y|tw)clid|[gw]braid|igshid|_g[al]"
    r"|xtor|ocid|cmpid|icid|ito|smid|ref_src|phpsessid|jsessionid)(?:=|$)",
    re.IGNORECASE,
)
_SIGNATURE_NAME = re.compile(
    r"token|sig|expir|hmac|hash|auth|policy|key-?pair|nonce|session|valid|x-amz|x-goog"
    r"|^(?:hdn\w+|exp|md5|acl|ts|st|[set]|_)$",
    re.IGNORECASE,
)
_SIGNED_SEGMENT = re.compile(r"expire|exp=|token=|hmac=", re.IGNORECASE)


def page_address(reference: str, base: str = "") -> str | None:
    """Absolute, escaped, without fragment, login or tracking; None if not a web address."""
    if len(reference) > MAX_URL_LENGTH:
        return None
    if _PLAIN.fullmatch(reference):
        return reference
    try:
        parts = urlsplit(safe_url_string(urljoin(base, reference.strip())))
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or not host:
        return None
    authority = f"[{host}]" if ":" in host else host
    if port not in (None, _DEFAULT_PORTS[parts.scheme]):
        authority += f":{port}"
    query = "&".join(pair for pair in parts.query.split("&") if pair and not _TRACKING.match(pair))
    return f"{parts.scheme}://{authority}{parts.path or '/'}{'?' if query else ''}{query}"


def origin_of(url: str) -> str:
    """Scheme, host and port: what one robots.txt speaks for."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


def host_of(url: str) -> str:
    """The host and port of a web address, the same for a site's www, mobile and AMP editions."""
    match = _AUTHORITY.match(url)
    return _EDITION.sub("", match[2]) if match else ""


def is_front(url: str) -> bool:
    parts = urlsplit(url)
    return parts.path in ("", "/") and not parts.query


def unsigned(url: str) -> str:
    """A media address less the parts that change with every visit."""
    path, _, query = url.partition("?")
    *folders, name = path.split("/")
    kept = [*folders[:1], *filterfalse(_SIGNED_SEGMENT.search, folders[1:]), name]
    return f"{'/'.join(kept)}?{'&'.join(filterfalse(_is_signature, query.split('&')))}"


def _is_signature(parameter: str) -> bool:
    name, has_value, _ = parameter.partition("=")
    return bool(has_value and _SIGNATURE_NAME.search(name))


class Scope:
    """Decides which addresses, spelled by `page_address`, a site's crawl may visit."""

    def __init__(self, site: Site) -> None:
        self._hosts: tuple[str, ...] = ()
        self._include = [re.compile(pattern) for pattern in site.include]
        self._exclude = [re.compile(pattern) for pattern in site.exclude]
        self.adopt(page_address(site.url) or site.url)

    def adopt(self, url: str) -> None:
        """Count the host of `url`, and the hosts below it, as the site's."""
        self._hosts += (f".{host_of(url)}",)

    def contains(self, url: str) -> bool:
        return f".{host_of(url)}".endswith(self._hosts)

    def may_fetch(self, url: str) -> bool:
        return self.contains(url) and not (self._exclude and _matches(self._exclude, url))

    def may_be_article(self, url: str) -> bool:
        return self.may_fetch(url) and (not self._include or _matches(self._include, url))


def _matches(patterns: Iterable[re.Pattern[str]], url: str) -> bool:
    return any(pattern.search(url) for pattern in patterns)
