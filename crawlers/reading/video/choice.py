"""Weighs the videos of a page against each other, and picks a rendition of the winner."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lxml.html import HtmlElement

from crawlers.reading.document import Document
from crawlers.reading.layout import Layout
from crawlers.reading.roles import Role
from crawlers.reading.video import addresses
from crawlers.reading.video.candidate import Candidate, Claim, Rendition, Video
from crawlers.reading.video.declared import declared_videos
from crawlers.reading.video.players import find_players, videos_of_player
from crawlers.reading.video.state import videos_in_state
from crawlers.reading.video.subject import Subject
from crawlers.reading.video.trails import revive_nuxt
from crawlers.renditions import TARGET_HEIGHT_PX, rendition_rank

# Apart, each is found by its literal start, which one pattern for all would lack.
_SIGNS = (
    re.compile(rb"\.(?:%b)\b" % "|".join(addresses.EXTENSIONS).encode()),
    *map(re.compile, (b"<video", b"<amp-video", b"videoobject", b"og:video", b"player:stream")),
)
_QUOTED_ID = re.compile(r"""["']#?([\w-]{2,80})["']""")
_MAX_SETUP_CHARS = 20_000  # A longer script is the page's state, wherever it stands.


def may_have_video(document: Document) -> bool:
    """False for most pages, and decided on the bytes alone."""
    page = document.utf8.lower()
    return any(sign.search(page) for sign in _SIGNS)


def find_video(document: Document, layout: Layout) -> Video | None:
    subject = Subject(layout)
    candidates = list(declared_videos(document, layout, subject))
    for player in find_players(document.tree):
        outside = Claim.ELSEWHERE if layout.roles[player] is Role.FOREIGN else Claim.NONE
        claim = Claim.PLACED if layout.holds(player) else outside
        candidates += videos_of_player(player, claim, subject)
    for script in _scripts_with_video(document.tree):
        state = revive_nuxt(script.text) if script.get("id") == "__NUXT_DATA__" else script.text
        candidates += videos_in_state(state, _claim_of_script(script, layout, subject), subject)
    return _choose(document, candidates)


def video_within(document: Document, elements: list[HtmlElement]) -> Video | None:
    """The video in the elements that a user's selector matched."""
    subject, candidates = Subject(), []
    for element in elements:
        named = filter(None, map(element.get, ("content", "href", "src")))
        if element.tag in ("meta", "link", "a", "source"):
            candidates.append(Candidate(Claim.PLACED, [Rendition(address) for address in named]))
        for player in find_players(element):
            candidates += videos_of_player(player, Claim.DECLARED, subject)
        for script in _scripts_with_video(element):
            candidates += videos_in_state(script.text, Claim.PLACED, subject)
    return _choose(document, candidates)


def _scripts_with_video(root: HtmlElement) -> Iterator[HtmlElement]:
    for script in root.iter("script"):
        is_linked_data = "ld+json" in script.get("type", "").lower() and script is not root
        if not is_linked_data and addresses.MENTION.search(script.text or ""):
            yield script


def _claim_of_script(script: HtmlElement, layout: Layout, subject: Subject) -> Claim:
    """A player's set-up stands in the article, or names a place there."""
    if len(script.text) > _MAX_SETUP_CHARS:
        return Claim.NONE
    is_state = "json" in script.get("type", "") and script.getparent().tag in ("body", "head")
    is_inside = layout.holds(script) and layout.scope in script.iterancestors()
    names_player = not subject.player_ids.isdisjoint(_QUOTED_ID.findall(script.text))
    return Claim.PLACED if not is_state and (is_inside or names_player) else Claim.NONE


def _choose(document: Document, candidates: list[Candidate]) -> Video | None:
    candidates = [
        replace(video, renditions=list(_usable(document, video)))
        for video in candidates
        if video.claim is not Claim.NONE
    ]
    barred, elsewhere = _files(candidates, Claim.BARRED), _files(candidates, Claim.ELSEWHERE)
    own = [
        video
        for video in candidates
        if video.renditions
        and video.claim <= Claim.LISTED
        and barred.isdisjoint(video.files)
        and (video.claim < Claim.LISTED or elsewhere.isdisjoint(video.files))
    ]
    if not own:
        return None
    # Metadata often names one poor rendition, and the player the rest.
    files = min(own, key=lambda video: video.claim).files
    same = [video for video in own if not files.isdisjoint(video.files)]
    best = min((rendition for video in same for rendition in video.renditions), key=_preference)
    duration_s = next((video.duration_s for video in same if video.duration_s), None)
    return Video(best.address, duration_s, next((v.poster for v in same if v.poster), None))


def _files(candidates: list[Candidate], claim: Claim) -> set[str]:
    return {file for video in candidates if video.claim is claim for file in video.files}


def _usable(document: Document, video: Candidate) -> Iterator[Rendition]:
    for rendition in video.renditions:
        url = document.first_address(rendition.address)
        if not url or url in (document.url, document.canonical_url) or addresses.is_foreign(url):
            continue
        if addresses.is_playable(url, rendition.media_type):
            yield replace(rendition, address=url)


def _preference(rendition: Rendition) -> tuple[tuple[bool, int], bool]:
    """An unknown size, as a master playlist's, comes after 720p and up but before anything less."""
    height_px = rendition.height_px or TARGET_HEIGHT_PX - 1
    return rendition_rank(height_px), not addresses.is_video_file(rendition.address)
