"""Recognises the consent and login walls that stand in place of a page."""

import re

from lxml.html import HtmlElement

from crawlers.errors import FetchError, PostponedError, TransientError

MAX_WALL_LINKS = 20

# A whole label of the host or segment of the path: a headline may well speak of consent.
_WALL_ADDRESS = re.compile(
    r"[./](?:(?P<consent>(?:cookie-?)?consent(?:-?wall)?|cookie-?wall|cookies|cmp|gdpr|guce"
    r"|myprivacy|(?:nastaveni-)?souhlasu?|zustimmung)|log-?in|sign-?in|sso|subscribe|paywall)"
    r"(?:[./]|$)",
    re.IGNORECASE,
)
_WALL_HEADING = re.compile(
    r"cookie|consent|privacy|before you continue|s[oú]u?hlas|zustimm|einwillig", re.IGNORECASE
)


def refuse_redirect_to_wall(url: str, destination: str) -> None:
    place = destination.partition("?")[0]  # The query may hold a session.
    wall = _WALL_ADDRESS.search(place)
    if wall is None or _WALL_ADDRESS.search(url.partition("?")[0]):
        return
    if wall["consent"]:
        raise PostponedError("consent_wall", f"{url} leads to {place}")
    raise FetchError("login_wall", f"{url} leads to {place}")


def refuse_consent_page(tree: HtmlElement, url: str) -> None:
    """A page that is headed by the question, has something to press, and little else."""
    is_asking = _WALL_HEADING.search(tree.xpath("concat(/html/head/title, ' ', (//h1)[1])"))
    if is_asking and tree.xpath("(//form or //button) and count(//a) < $most", most=MAX_WALL_LINKS):
        raise TransientError("consent_wall", f"{url} asks for consent")
