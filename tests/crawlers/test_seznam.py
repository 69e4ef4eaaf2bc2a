import json

import pytest

from crawlers import read_article
from crawlers.seznam import Playlist, is_sdn_address, playlist_url, read_playlist

SDN = "https://v39-a.sdn.cz/v_39/vmd/abc?fl=mdk,0f|"
PLAYLIST = f"{SDN}spl2,3,VOD"
MEDIA = {"_cls": "Video", "video": {"sdn": SDN, "videoInfo": {"durationS": 42}}}


def read(document):
    cache = {
        "http.get:https://api.example/v1/documents/1234?a": {"value": {"body": {"caption": MEDIA}}},
        "http.get:https://api.example/v1/documents/123?a": {"value": {"body": document}},
    }
    page = f"<h1>Most je hotov</h1><script>$IMA.Cache = {json.dumps(cache)}; run()</script>"
    return read_article(page.encode(), "https://www.novinky.cz/clanek/domaci-most-123")


@pytest.mark.parametrize(
    "document",
    [
        {"caption": MEDIA},
        {
            "caption": {"_cls": "Image"},
            "content": [{"component": "molecule.figure.Figure", "properties": {"media": MEDIA}}],
        },
    ],
)
def test_the_own_video_is_in_the_articles_document(document):
    article = read(document)
    assert (article.video_url, article.video_duration_s) == (SDN, 42)


@pytest.mark.parametrize(
    "document",
    [
        None,
        {"caption": {**MEDIA, "_cls": "Live"}},
        {"tts": {"sdnUrl": SDN}},
        {"content": [{"properties": {"embeddedDocuments": [{"caption": MEDIA}]}}]},
    ],
)
def test_teasers_speech_and_live_streams_are_left(document):
    assert read(document).video_url is None


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (SDN, True),
        (SDN.replace("|", "%7C"), True),
        (SDN.replace("/v_39", "/~SEC1~expire-1~scope-video~t/v_39"), True),
        (PLAYLIST, False),
        ("https://d39-a.sdn.cz/d_39/a.jpeg?fl=res,1200|", False),
    ],
)
def test_sdn_addresses(url, expected):
    assert is_sdn_address(url) is expected


def test_the_format_goes_after_the_last_bar():
    assert playlist_url(SDN) == PLAYLIST


@pytest.mark.parametrize(
    ("heights", "expected"), [([1080, 720, 480], 720), ([2160, 1080, 360], 1080), ([240, 480], 480)]
)
def test_the_smallest_mp4_that_gives_720p_is_taken(heights, expected):
    mp4 = {
        f"q{index}": {"url": f"../{height}|a", "resolution": [2 * height, height], "duration": 1500}
        for index, height in enumerate(heights)
    }
    content = json.dumps({"data": {"mp4": mp4}, "pls": {"hls": {"url": "/a.m3u8"}}}).encode()
    url = f"https://v39-a.sdn.cz/v_39/{expected}|a"
    assert read_playlist(content, PLAYLIST) == Playlist(None, url, 1.5)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{"Location": "/next"}', Playlist("https://v39-a.sdn.cz/next", None, None)),
        (b'{"pls": {"hls_fmp4": {"url": "/a"}}}', Playlist(None, "https://v39-a.sdn.cz/a", None)),
    ],
)
def test_a_playlist_without_files_redirects_or_streams(content, expected):
    assert read_playlist(content, PLAYLIST) == expected


@pytest.mark.parametrize("content", [b"", b"<html>", b"[]", b"{}", b'{"data": {"mp4": {"a": 1}}}'])
def test_junk_is_a_value_error(content):
    with pytest.raises(ValueError, match="Seznam playlist"):
        read_playlist(content, PLAYLIST)
