"""Whose a video in a script or a player's settings is, by the records that enclose it."""

from typing import Any

from crawlers.reading.embedded_json import scalar
from crawlers.reading.roles import FOREIGN_NAMES, any_name, spell_out
from crawlers.reading.text import plain
from crawlers.reading.video.candidate import (
    Candidate,
    Claim,
    Rendition,
    is_true,
    read_duration_s,
)
from crawlers.reading.video.subject import Subject
from crawlers.reading.video.trails import Step, Trail, find_trails

NOT_VIDEO_NAMES = any_name(
    r"ads? advert\w* (pre|mid|post)-?roll vast bumper audio podcast tts live(?!-?blog) livestream "
    r"broadcasts? preview animated thumbnails? background gif"
)
_OTHER_STORY_NAMES = any_name(
    r"stories articles posts latest more next previous links? cards? feeds? timelines? rail menu "
    r"nav footer widgets? suggest\w* similar"
)
_ARTICLE_KEYS = frozenset({"article", "story", "post", "currentArticle", "currentVideo"})
_TITLE_KEYS = ("headline", "headlines", "title", "name")
_TYPE_KEYS = ("type", "@type", "_type", "__typename", "kind", "component", "mediaType", "place")
_ID_KEYS = ("id", "_id", "uuid", "guid", "videoId", "video_id", "mediaId", "mediaid")
_LIVE_KEYS = ("isLive", "is_live", "live", "isLiveStream", "isLivestream")
_SIZE_KEYS = ("height", "frameHeight", "label", "quality", "res", "resolution", "size", "name")
_POSTER_KEYS = ("poster", "image", "thumbnail", "thumbnailUrl")
_VIDEO_KEYS = ("duration", *_POSTER_KEYS, *_LIVE_KEYS)
_MIN_TITLE_CHARS = 12  # Shorter names are those of qualities and formats.
_MAX_VALUE_CHARS = 300


def videos_in_state(state: Any, claim: Claim, subject: Subject) -> list[Candidate]:
    """`claim` is what the place of the script or the player gives to the videos in it."""
    videos: dict[tuple[Step | None, Claim], Candidate] = {}
    for trail in find_trails(state):
        records = [step for step in trail if isinstance(step.value, dict)]
        step = next(filter(_describes_video, reversed(records)), records[0] if records else None)
        video = step.value if step else {}
        if (judged := _judge(trail, video, claim, subject)) is Claim.NONE:
            continue
        candidate = Candidate(judged, [], _duration_s(video), _first(video, _POSTER_KEYS) or None)
        size = _first(records[-1].value, _SIZE_KEYS) if records else ""
        rendition = Rendition(trail[-1].value, f"{trail[-1].key} {size}")
        videos.setdefault((step, judged), candidate).renditions.append(rendition)
    return list(videos.values())


def _judge(trail: Trail, video: dict[str, Any], claim: Claim, subject: Subject) -> Claim:
    if any(is_true(video.get(key)) for key in _LIVE_KEYS):
        return Claim.BARRED
    record = _article_record(trail, subject)
    below = trail[record or 0 :]
    step_names = list(map(_names, below))
    names = " ".join(step_names[1:] if record else step_names)
    if NOT_VIDEO_NAMES.search(names):
        return Claim.NONE
    if claim <= Claim.PLACED and not FOREIGN_NAMES.search(names):
        return Claim.ELSEWHERE if subject.is_unrelated_to(_title(video)) else claim
    if not subject.player_ids.isdisjoint(scalar(video.get(key)) for key in _ID_KEYS):
        return Claim.RECORDED
    if record is not None and not FOREIGN_NAMES.search(names):
        titles = {_title(step.value) for step in below[1:]} - {""}  # A teaser and its video: two.
        lists = " ".join(step_names[1:-1])  # The address's own key may be `link`.
        if len(titles) <= 1 and not _OTHER_STORY_NAMES.search(lists):
            return Claim.RECORDED
    has_own_title = record is None or video is not trail[record].value
    if has_own_title and subject.is_shown_by(_title(video)):
        return Claim.LISTED
    return Claim.ELSEWHERE if claim is Claim.ELSEWHERE else Claim.NONE


def _article_record(trail: Trail, subject: Subject) -> int | None:
    """Where the trail passes the article's own record, known by its title or else by its key."""
    for index, step in enumerate(trail):
        if subject.is_titled(_title(step.value)):
            return index
    for index, step in enumerate(trail):
        if (index > 1 and not step.key) or FOREIGN_NAMES.search(spell_out(step.key)):
            break
        if step.key in _ARTICLE_KEYS:
            return index
    return None


def _names(step: Step) -> str:
    kind = _first(step.value, _TYPE_KEYS) if isinstance(step.value, dict) else ""
    return spell_out(f"{step.key[:_MAX_VALUE_CHARS]} {kind}")


def _describes_video(record: Step) -> bool:
    return any(key in record.value for key in _VIDEO_KEYS) or bool(_title(record.value))


def _title(record: Any) -> str:
    title = plain(_first(record, _TITLE_KEYS)) if isinstance(record, dict) else ""
    return title if len(title) >= _MIN_TITLE_CHARS else ""


def _first(record: dict[str, Any], keys: tuple[str, ...]) -> str:
    for value in filter(None, map(record.get, keys)):
        if isinstance(value, dict):  # As Arc and WordPress wrap their titles.
            value = value.get("basic") or value.get("rendered")
        if value and isinstance(value, str | int):
            return str(value)[:_MAX_VALUE_CHARS]
    return ""


def _duration_s(video: dict[str, Any]) -> float | None:
    """A bare number may be seconds or milliseconds, and a wrong guess would drop the article."""
    duration = scalar(video.get("duration"))[:_MAX_VALUE_CHARS]
    return read_duration_s(duration) if ":" in duration or duration.startswith("P") else None
