from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlers.errors import FetchError
from crawlers.media.playlists import Rendition, Segment, Track, read_playlist

AT = "https://cdn.example/v/"
MEDIA = """#EXT-X-MEDIA-SEQUENCE:7
#EXT-X-MAP:URI="all.mp4",BYTERANGE="10@0"
#EXT-X-KEY:METHOD=AES-128,URI="../key"
#EXTINF:2.5,
#EXT-X-BYTERANGE:20@10
all.mp4
#EXT-X-MAP:URI="all.mp4",BYTERANGE="10@0"
#EXT-X-KEY:METHOD=NONE
#EXTINF:1,
#EXT-X-BYTERANGE:5
all.mp4
#EXT-X-ENDLIST"""


def read(text):
    return read_playlist(f"#EXTM3U\n{text}".encode(), f"{AT}list.m3u8?token=1")


def master(*attributes):
    return "\n".join(f"#EXT-X-STREAM-INF:{text}\n{n}.m3u8" for n, text in enumerate(attributes))


@pytest.mark.parametrize(
    ("sizes", "best"),
    [
        (["1920x1080", "1280x720", "640x360"], 1),
        (["320x180", "854x480"], 1),
        (["720x1280", "1080x1920"], 0),
    ],
)
def test_the_smallest_rendition_of_720p_is_chosen_or_else_the_largest(sizes, best):
    text = master(*(f"BANDWIDTH=1,RESOLUTION={size}" for size in sizes))
    assert read(text) == Rendition(f"{AT}{best}.m3u8", None)


def test_without_sizes_the_richest_rendition_with_a_picture_is_chosen():
    text = master("BANDWIDTH=1", "BANDWIDTH=2", 'BANDWIDTH=3,CODECS="mp4a.40.2"')
    assert read(text).video_url == f"{AT}1.m3u8"


def test_the_default_sound_of_the_renditions_group_is_chosen():
    sounds = "".join(
        f'#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="{group}",NAME="n",DEFAULT={default},URI="{uri}"\n'
        for group, default, uri in (("x", "YES", "a"), ("y", "NO", "b"), ("y", "YES", "c"))
    )
    assert read(sounds + master('BANDWIDTH=1,AUDIO="y"')).audio_url == f"{AT}c"


def test_ranges_keys_and_a_recurring_map_are_worked_out():
    url = f"{AT}all.mp4"
    encrypted = Segment(url, range(10, 30), "https://cdn.example/key", bytes(15) + b"\x07")
    segments = (Segment(url, range(10)), encrypted, Segment(url, range(30, 35)))
    assert read(MEDIA) == Track(segments, 3.5)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (MEDIA.replace('"all.mp4"', '"other.mp4"', 1), "hls_discontinuity"),
        (MEDIA.replace("AES-128", 'AES-128,KEYFORMAT="com.widevine"'), "drm"),
        (MEDIA.removesuffix("#EXT-X-ENDLIST"), "live_stream"),
        (MEDIA.replace("2.5", "nan"), "bad_playlist"),
        ("#EXTINF:0,\na.ts\n" * 5001 + "#EXT-X-ENDLIST", "bad_playlist"),
        ("#EXT-X-KEY:METHOD=NONE\n" * 5001 + MEDIA, "5000 keys"),
        (MEDIA.replace("20@", f"{10**30}@"), "no file has the byte range"),
        ("#EXT-X-ENDLIST", "bad_playlist"),
        (master('BANDWIDTH=1,CODECS="mp4a.40.2"'), "no_video_stream"),
    ],
    ids=["two maps", "drm", "live", "nan", "too many", "keys", "range", "empty", "sound only"],
)
def test_what_cannot_be_joined_is_refused_by_name(text, reason):
    with pytest.raises(FetchError, match=reason):
        read(text)


def test_neighbouring_ranges_are_fetched_together_up_to_a_size():
    ranges = ("9000000@0", "7000000", "1", "5@16000002")
    text = "".join(f"#EXTINF:1,\n#EXT-X-BYTERANGE:{part}\na.ts\n" for part in ranges)
    parts = [(one.part.start, one.part.stop) for one in read(f"{text}#EXT-X-ENDLIST").segments]
    assert parts == [(0, 16_000_000), (16_000_000, 16_000_001), (16_000_002, 16_000_007)]


@given(st.integers(0, 120), st.integers(0, 12), st.text('=,"x1#\n', max_size=4))
def test_a_damaged_master_gives_a_rendition_or_a_refusal(position, lost, damage):
    text = '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",URI="a"\n'
    text += master('BANDWIDTH=1,RESOLUTION=2x3,CODECS="avc1",AUDIO="a"')
    with suppress(FetchError):
        assert read(text[:position] + damage + text[position + lost :]).video_url


@given(st.integers(0, len(MEDIA)), st.integers(0, 12), st.text(max_size=4))
def test_a_damaged_playlist_gives_segments_or_a_refusal(position, lost, damage):
    with suppress(FetchError):
        assert read(MEDIA[:position] + damage + MEDIA[position + lost :]).segments
