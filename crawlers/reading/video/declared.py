"""The videos that a page's metadata names: JSON-LD, Open Graph and Twitter cards."""

from collections.abc import Iterator
from typing import Any

from crawlers.reading.document import Document
from crawlers.reading.embedded_json import as_list, scalar
from crawlers.reading.layout import Layout
from crawlers.reading.roles import Role
from crawlers.reading.text import plain
from crawlers.reading.video.addresses import is_video_file, is_video_type, unescape_address
from crawlers.reading.video.candidate import Candidate, Claim, Rendition, is_true, read_duration_s
from crawlers.reading.video.subject import Subject

_OWNING_PROPERTIES = ("video", "associatedMedia", "mainEntity", "hasPart")


def declared_videos(document: Document, layout: Layout, subject: Subject) -> Iterator[Candidate]:
    linked_data = document.linked_data
    owned = {id(value) for name in _OWNING_PROPERTIES for value in linked_data.values(name)}
    for node in linked_data.videos():
        video = node.properties
        title = plain(video.get("name"))
        if _is_live(video):
            claim = Claim.BARRED
        elif id(video) in owned or subject.is_shown_by(title):
            claim = Claim.DECLARED
        elif layout.roles[node.script] is Role.FOREIGN or subject.is_unrelated_to(title):
            claim = Claim.NONE
        else:
            claim = Claim.LISTED
        poster = next(iter(_texts(video, "thumbnailUrl")), None)
        yield Candidate(claim, _renditions(video), read_duration_s(video.get("duration")), poster)
    yield _social_video(document)
    # Publishers also make up tags of their own, such as `videoUrl`.
    names = [name for name in document.meta_names if "video" in name]
    yield Candidate(
        Claim.LISTED, list(map(Rendition, filter(is_video_file, document.meta(*names))))
    )


def _renditions(video: dict[str, Any]) -> list[Rendition]:
    encodings = [item for item in as_list(video.get("encoding")) if isinstance(item, dict)]
    players = _texts(video, "embedUrl", "url")
    files = [
        Rendition(address, scalar(item.get("height")), plain(item.get("encodingFormat")))
        for item in [video, *encodings]
        for address in _texts(item, "contentUrl", "contentURL")
        if address not in players
    ]
    return files + [Rendition(address) for address in players if is_video_file(address)]


def _texts(properties: dict[str, Any], *names: str) -> list[str]:
    values = (value for name in names for value in as_list(properties.get(name)))
    return [unescape_address(value) for value in values if isinstance(value, str)]


def _is_live(video: dict[str, Any]) -> bool:
    """A broadcast that has ended leaves a recording."""
    events = [event for event in as_list(video.get("publication")) if isinstance(event, dict)]
    return any(
        is_true(event.get("isLiveBroadcast")) and not event.get("endDate")
        for event in [video, *events]
    )


def _social_video(document: Document) -> Candidate:
    """These tags name a player more often than a file, so they need a file's name or type."""
    types = document.meta("og:video:type")
    is_typed = bool(types) and all(map(is_video_type, types))
    addresses = document.meta("og:video:secure_url", "og:video", "og:video:url")
    files = [address for address in addresses if is_typed or is_video_file(address)]
    files += filter(is_video_file, document.links("video_src"))
    durations = document.meta("og:video:duration", "video:duration")
    return Candidate(
        Claim.DECLARED,
        [Rendition(address) for address in files + document.meta("twitter:player:stream")],
        read_duration_s(durations[0]) if durations else None,
    )
