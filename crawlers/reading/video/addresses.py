"""What an address alone says about the video behind it."""

import re
from html import unescape
from urllib.parse import unquote, urlsplit

EXTENSIONS = ("mp4", "m3u8", "webm", "m4v", "mov", "ogv")
MENTION = re.compile(rf"\.(?i:{'|'.join(EXTENSIONS)})(?![\w-])")

_FILE = re.compile(rf"\.(?:{'|'.join(EXTENSIONS)})$", re.IGNORECASE)
_VIDEO_TYPE = re.compile(r"video/|mpegurl|^(?:mp4|hls|m3u8)$", re.IGNORECASE)
_OTHER_TYPE = re.compile(r"^(?:text|image)/|^audio/(?!.*mpegurl)|flash|dash", re.IGNORECASE)
_OTHER_FILE = re.compile(r"\.(?:html?|swf|js|mpd|f4m|mp3|m4a|aac|wav|jpe?g|png|gif|webp)$")
_PAGE_PATH = re.compile(
    r"embed|iframe|player|/watch|\.(?:php|aspx?|jsp|do)$|/$|^$|(?:[-_][a-z]{2,20}){4}"
)
_THIRD_PARTY = re.compile(
    r"(?:^|\.)(?:youtube(?:-nocookie)?|youtu|googlevideo|vimeo|dailymotion|facebook|fbcdn|twitter|x"
    r"|twimg|instagram|cdninstagram|tiktok|tiktokcdn|twitch|giphy|tenor|imgur|redd"
    r"|doubleclick|googlesyndication|2mdn|teads|taboola|outbrain)\.[a-z]+$"
)
_ADVERT_OR_FILLER = re.compile(
    r"/(?:ads|adverts?|advertising|vast|commercials|audio)/|(?:pre|mid|post)-?roll"
    r"|/(?:ad|advert|blank|black|empty|dummy|placeholder)(?:[-_]?\d*)\.\w+$"
)
_LIVE = re.compile(r"(?:^|[/._-])live(?:\d*|-?stream\w*|-?tv)[/.]|\.sdp/|24[x_-]7|/linear/")
_HEIGHT = re.compile(
    r"(?<!\d)(?:(\d{3,4})x(\d{3,4})|(144|240|270|360|480|540|576|720|1080|1440|2160)(?=p|\b|_))"
)


def is_video_file(address: str) -> bool:
    """Whether a text is an address whose path names a video file or an HLS playlist."""
    path = re.split(r"[?#]", address, maxsplit=1)[0]
    is_template = re.search(r"[{}<>\"'\n]|\w\(", path) or path.rpartition("/")[2].startswith(".")
    return bool(_FILE.search(path)) and not is_template


def is_playable(url: str, media_type: str = "") -> bool:
    """Whether an address that the page gives for a video is the file, and not a player."""
    path = urlsplit(url).path.lower()
    if _OTHER_TYPE.search(media_type) or _OTHER_FILE.search(path):
        return False
    return is_video_file(url) or is_video_type(media_type) or not _PAGE_PATH.search(path)


def is_video_type(media_type: str) -> bool:
    return bool(_VIDEO_TYPE.search(media_type))


def is_foreign(url: str) -> bool:
    """Whether the address is a third party's, an advert's or a live stream's."""
    parts = urlsplit(url.lower())
    is_live = parts.path.endswith(".m3u8") and _LIVE.search(
        f"{parts.netloc.rpartition('.')[0]}{parts.path}"
    )
    return bool(
        is_live or _THIRD_PARTY.search(parts.hostname or "") or _ADVERT_OR_FILLER.search(parts.path)
    )


def height_in(label: str) -> int | None:
    """The picture's short side by a label or a file name such as `720p` or `clip_1280x720.mp4`."""
    found = _HEIGHT.findall(label)
    return min(int(side) for side in found[0] if side) if len(found) == 1 else None


def unescape_address(text: str) -> str:
    """Undo what templates leave behind, but not `&copy=1`, which is a parameter."""
    text = re.sub(r"&(?:amp|#\w+);", lambda entity: unescape(entity[0]), text.strip())
    return unquote(text) if re.match(r"https?%3A|%7B", text, re.IGNORECASE) else text
