"""The videos in a page's markup: video elements, microdata and the attributes of players."""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import parse_qsl

from lxml import etree
from lxml.html import HtmlElement

from crawlers.reading.roles import any_name, attributes_of, names_of, spell_out
from crawlers.reading.video.addresses import MENTION, is_video_file, unescape_address
from crawlers.reading.video.candidate import Candidate, Claim, Rendition, read_duration_s
from crawlers.reading.video.state import NOT_VIDEO_NAMES, videos_in_state
from crawlers.reading.video.subject import PLAYER_NAME, Subject

_VIDEO_TAGS = ("video", "amp-video", "video-js", "media-player")
_SIZE_ATTRIBUTES = ("size", "res", "label", "title", "data-res", "data-quality", "data-height")
_NOT_PLAYERS = frozenset({"meta", "link", "img", "script", "source", "audio"})
_MAX_PLAYERS = 300
_MAX_PARTS = 200  # Of one player. If its tag is left open, the rest of the page lies in it.
_AUDIO_NAMES = any_name("audio podcast tts")
_MAY_NAME_A_FILE = etree.XPath(
    "descendant-or-self::*/@*[contains(., '.m') or contains(., '.M') or contains(., '.webm')]"
)


def find_players(root: HtmlElement) -> list[HtmlElement]:
    """The elements that carry a video, in page order."""
    players = set(root.iter(*_VIDEO_TAGS))
    players.update(root.xpath("descendant-or-self::*[contains(@itemtype, 'VideoObject')]"))
    for value in _MAY_NAME_A_FILE(root):
        element = value.getparent()
        if MENTION.search(value) and _is_setting(element, value.attrname):
            players.add(element)
    return list(islice(filter(players.__contains__, root.iter()), min(len(players), _MAX_PLAYERS)))


def videos_of_player(player: HtmlElement, claim: Claim, subject: Subject) -> Iterator[Candidate]:
    if claim is Claim.PLACED and _is_no_film(player):
        claim = Claim.NONE
    if _is_flagged_live(player):
        claim = Claim.BARRED
    duration = player.get("data-duration") or next(_microdata(player, "duration"), None)
    poster = player.get("poster") or player.get("data-poster")
    video = Candidate(
        claim,
        [*_sources(player), *map(Rendition, _microdata(player, "contenturl"))],
        read_duration_s(duration),
        poster or next(_microdata(player, "thumbnailurl"), None),
    )
    yield video
    for name, written in attributes_of(player):
        value = unescape_address(written)
        if not (MENTION.search(value) and _is_setting(player, name)):
            continue
        if is_video_file(value):
            video.renditions.append(Rendition(value, label=name))
        elif re.search(r"[{\['\"]", value):
            yield from videos_in_state(value, claim, subject)
        else:  # The query of the site's own player: /player?file=clip.mp4
            query = parse_qsl(value.rpartition("?")[2])
            video.renditions += [Rendition(text) for _, text in query if is_video_file(text)]


def _is_setting(element: HtmlElement, attribute: str) -> bool:
    if element.tag in _NOT_PLAYERS or attribute in ("title", "alt", "content", "class"):
        return False
    if attribute == "href":  # A link in the text is none, but scripts turn some into players.
        return bool(PLAYER_NAME.search(names_of(element)))
    return not NOT_VIDEO_NAMES.search(spell_out(attribute))


def _sources(player: HtmlElement) -> Iterator[Rendition]:
    if player.tag in _VIDEO_TAGS:
        for element in islice(player.iter(*_VIDEO_TAGS, "source"), _MAX_PARTS):
            label = next(filter(None, map(element.get, _SIZE_ATTRIBUTES)), "")
            for address in filter(None, map(element.get, ("data-src", "src"))):
                yield Rendition(address, label, element.get("type", "video/"))


def _microdata(player: HtmlElement, name: str) -> Iterator[str]:
    if "VideoObject" in player.get("itemtype", ""):
        for element in islice(player.iter(), _MAX_PARTS):
            if element.get("itemprop", "").lower() == name:
                yield element.get("content") or element.get("href") or element.get("src", "")


def _is_no_film(player: HtmlElement) -> bool:
    """A silent loop is decoration, a video in a link is a teaser, and some players play sound."""
    flags = set(player.keys())
    if "loop" in flags and flags & {"muted", "autoplay"} and "controls" not in flags:
        return True
    targets = (link.get("href", "#") for link in player.iterancestors("a"))
    if any(not to.startswith(("#", "javascript:")) and not is_video_file(to) for to in targets):
        return True
    names = map(names_of, [player, *islice(player.iterancestors(), 1)])
    return any(_AUDIO_NAMES.search(name) and "video" not in name for name in names)


def _is_flagged_live(player: HtmlElement) -> bool:
    names = ("data-live", "data-is-live", "data-islive")
    return any(player.get(name) in ("", "true", "1") for name in names)
