"""What an element is for, judged by its tag and by the names that its author gave it."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from itertools import islice

from lxml.html import HtmlElement


class Role(IntEnum):
    """Ordered by distance from the article's text. An element inherits its parent's."""

    TEXT = 0
    APPARATUS = 1  # The article's, but not its text: captions, bylines, players, buttons.
    FOREIGN = 2  # Not the article's: navigation, teasers, adverts, comments.


def any_name(alternatives: str) -> re.Pattern[str]:
    """A pattern for whole words in what `spell_out` returns; the alternatives are spaced."""
    return re.compile(rf"\b(?:{'|'.join(alternatives.split())})\b")


FOREIGN_NAMES = any_name(
    r"related\w* recommend\w* recirc\w* teasers? trending popular most-?(read|viewed|watched) "
    r"(read|see)-?(more|also|next) more-(stories|news|videos|articles|from) also-read up-next "
    r"side-?bar (right|left)-rail promos?(?!-items) sponsor\w* ads? advert\w* adslot anzeige "
    r"werbung reklam\w* publici\w+ outbrain taboola newsletters? comments? disqus cookies? consent "
    r"breadcrumbs? navbar navigation (site|page|global)-footer live-?(stream|tv|player|video) "
    r"(?<!-)footer(?!-) modal popup comentarios commentaires commenti kommentare komentar\w* "
    r"relacionad\w+ correlat\w+"
)
_APPARATUS_NAMES = any_name(
    r"\w*caption credits? copyright byline authors? share sharing social tags toolbar tooltip meta "
    r"timestamp date dateline player gallery slideshow sr-only visually-?hidden screen-reader "
    r"(fact|info)-?box pull-?quote (?<!-)hidden(?!-)"
)
_FOREIGN_TAGS = frozenset({"aside", "nav", "footer", "dialog"})
_FOREIGN_ARIA_ROLES = frozenset({"complementary", "navigation", "contentinfo", "banner", "dialog"})
_APPARATUS_TAGS = frozenset({"figcaption", "address", "form", "time"})
_NAMING_ATTRIBUTES = ("class", "id", "itemprop", "data-testid", "data-component")
# These classes tell a state or a topic, not a purpose: `has-sidebar`, `tag-cookies`, `ads-enabled`.
_NOT_A_PURPOSE = re.compile(
    r"(?:^|[-_])(?:has|no|not|with|without|vjs|jw|tag|category)[-_]|(?:en|dis)abled$"
)
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none")
_MAX_NAMES_CHARS = 500  # Names are cached, and a page must not fill the memory with them.
_MAX_ATTRIBUTES = 500
_OPENING_ELEMENTS = 50


class Roles(dict[HtmlElement, Role]):
    """Each element's role, worked out when asked for. Those `exempt` are text whatever they say."""

    def __init__(self, root: HtmlElement, exempt: Iterable[HtmlElement]) -> None:
        super().__init__(dict.fromkeys([root, *exempt], Role.TEXT))

    def __missing__(self, element: HtmlElement) -> Role:
        unknown = []
        while element not in self:
            unknown.append(element)
            element = element.getparent()
        role = self[element]
        for element in reversed(unknown):
            role = self[element] = role if role is Role.FOREIGN else max(role, _own_role(element))
        return role


def _own_role(element: HtmlElement) -> Role:
    tag = element.tag
    if tag in _FOREIGN_TAGS:
        return Role.FOREIGN
    if tag == "header" and next(element.iterancestors("article", "main"), None) is None:
        return Role.FOREIGN  # The masthead. One that holds the headline is exempt.
    if tag == "article" and _opens_with(element, "a", "h1"):
        return Role.FOREIGN  # A teaser, a comment or the next story. The page's own is exempt.
    attributes = element.keys()
    is_picture = tag == "figure" and _opens_with(element, "img", "video")
    role = Role.APPARATUS if is_picture or tag in _APPARATUS_TAGS else Role.TEXT
    if not attributes or tag == "tr":  # Rows are named for their data: `player`, `share`.
        return role
    if "role" in attributes and element.get("role") in _FOREIGN_ARIA_ROLES:
        return Role.FOREIGN
    is_styled_away = "style" in attributes and _NOT_DISPLAYED.search(element.get("style"))
    if is_styled_away or "hidden" in attributes:
        role = Role.APPARATUS
    for attribute in _NAMING_ATTRIBUTES:
        if attribute in attributes:
            role = max(role, _role_by_names(element.get(attribute)[:_MAX_NAMES_CHARS]))
    return role


def _opens_with(element: HtmlElement, *tags: str) -> bool:
    return any(part.tag in tags for part in islice(element.iter(), _OPENING_ELEMENTS))


def attributes_of(element: HtmlElement) -> list[tuple[str, str]]:
    """None of an absurd number, which lxml would list in quadratic time."""
    return element.items() if len(element.attrib) <= _MAX_ATTRIBUTES else []


def names_of(element: HtmlElement) -> str:
    return spell_out(" ".join(filter(None, map(element.get, _NAMING_ATTRIBUTES))))


def spell_out(names: str) -> str:
    """`mostRead story__body` becomes `most-read story-body`."""
    return " ".join(map(_spell_name, names[:_MAX_NAMES_CHARS].split()))


@lru_cache(maxsize=8192)
def _spell_name(name: str) -> str:
    return "" if _NOT_A_PURPOSE.search(name) else "-".join(_NAME_PART.findall(name)).lower()


@lru_cache(maxsize=8192)
def _role_by_names(names: str) -> Role:
    spelled = spell_out(names)
    if FOREIGN_NAMES.search(spelled):
        return Role.FOREIGN
    return Role.APPARATUS if _APPARATUS_NAMES.search(spelled) else Role.TEXT
