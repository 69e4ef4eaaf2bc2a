"""Keeps credentials and the signatures of URLs out of pages that are shared."""

import re

from crawlers.addresses import unsigned

_USERINFO = re.compile(r"(?<=://)[^\s/?#]*@")
_URL = re.compile(r"(?P<origin>://[^\s/?#]*)(?P<path>[^\s?#]*)(?P<query>\S*)")
_RELATIVE_QUERY = re.compile(r"\?[^\s?=]*=\S*")
_PATH_PARAMETERS = re.compile(r";[^/?]*=[^/?]*")
_PLAIN_FILE_NAME = re.compile(r"[\w-]{1,15}\.\w{2,4}")  # Too short to be a token.
_TRAILING_PUNCTUATION = ".,:;)'\""


def redact_page_url(url: str) -> str:
    """A page's URL without credentials and known signatures. It still works as a link."""
    bare = _PATH_PARAMETERS.sub("", _USERINFO.sub("", url)).partition("#")[0]
    return unsigned(bare).removesuffix("?")


def redact_message(text: str) -> str:
    """Shorten each URL to its origin and file name: a CDN puts its token anywhere in the rest."""
    return _RELATIVE_QUERY.sub("", _URL.sub(_shorten_url, _USERINFO.sub("", text)))


def _shorten_url(url: re.Match[str]) -> str:
    tail = (url["path"] + url["query"]).rstrip(_TRAILING_PUNCTUATION)
    punctuation = (url["path"] + url["query"])[len(tail) :]
    path = url["path"][: len(tail)]
    directory, slash, name = path.rpartition("/")
    kept_name = name if not name or _PLAIN_FILE_NAME.fullmatch(name) else "…"
    return f"{url['origin']}{'/…' if directory else ''}{slash}{kept_name}{punctuation}"
