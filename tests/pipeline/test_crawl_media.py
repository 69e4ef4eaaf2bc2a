"""One site with every way of delivering media, sound and broken, crawled once."""

import hashlib
import json
import struct
import time
from types import SimpleNamespace

import pytest

from crawlers.errors import CrawlError
from pipeline.media.probe import probe
from tests.support.crawling import Data, sample_media
from tests.support.media import ffmpeg, make_video
from tests.support.shared import SHARED, needs_shared
from tests.support.site import LocalSite, Reply, in_turn, redirect

STREAMS = {
    "ts": (),
    "fmp4": ("-hls_segment_type", "fmp4"),
    "ranges": ("-hls_flags", "single_file"),
    "fmp4-ranges": ("-hls_segment_type", "fmp4", "-hls_flags", "single_file"),
    "aes": ("-hls_enc", 1, "-hls_enc_key", "0123456789abcdef", "-hls_enc_key_url", "secret.key"),
}
MASTER = """#EXTM3U
#EXT-X-STREAM-INF:BANDWIDTH=900,RESOLUTION=1920x1080
1080.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=500,RESOLUTION=1280x720
../ts/list.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=100,RESOLUTION=640x360
360.m3u8
"""


def serve_folder(site, folder):
    for file in folder.iterdir():
        site[f"/{folder.name}/{file.name}"] = file.read_bytes()


def playlist(*lines, end="#EXT-X-ENDLIST"):
    lines = (line if line.startswith("#") else f"#EXTINF:1,\n{line}" for line in lines)
    return "\n".join(["#EXTM3U", *lines, end])


def add_streams(site, cdn, folder, monkeypatch):
    video = make_video(folder / "source.mp4", seconds=4, options=("-g", 25))
    for name, options in STREAMS.items():
        (folder / name).mkdir()
        monkeypatch.chdir(folder / name)  # ffmpeg writes the key there.
        ffmpeg(
            "-i", video, "-c", "copy", "-hls_time", 1, "-hls_list_size", 0, *options, "list.m3u8"
        )
        serve_folder(cdn, folder / name)
    parts = [f"/ts/list{number}.ts" for number in range(4)]
    cdn["/start"] = redirect("/masters/all")
    cdn["/masters/all"] = MASTER
    cdn["/blank.ts"] = b"G\x1f\xff\x10".ljust(188, b"\xff") * 3
    cdn["/error.ts"] = "<html>Sorry</html>"
    cdn["/rangeless.ts"] = Reply(cdn.pages[parts[0]], headers={"Accept-Ranges": "none"})
    broken = {
        "unfinished": playlist(*parts, end=""),
        "long": playlist("#EXTINF:301,\n/long.ts"),
        "drm": playlist('#EXT-X-KEY:METHOD=SAMPLE-AES,URI="skd://key"', *parts),
        "spliced": playlist(parts[0], "#EXT-X-DISCONTINUITY", parts[1]),
        "gap": playlist(parts[0], "/absent.ts", *parts[2:]),
        "hollow": playlist(parts[0], "/blank.ts", *parts[2:]),
        "overstated": playlist(f"#EXTINF:4,\n{parts[0]}"),
        "error-segment": playlist(parts[0], "/error.ts"),
        "file-segment": playlist(video.as_uri()),
        "rangeless": playlist("#EXTINF:1,\n#EXT-X-BYTERANGE:188@188\n/rangeless.ts"),
        "wrong-key": playlist('#EXT-X-KEY:METHOD=AES-128,URI="/wrong.key"', "/aes/list0.ts"),
    }
    cdn["/wrong.key"] = b"x" * 16
    cdn.pages |= {f"/{name}/list.m3u8": text for name, text in broken.items()}
    cover = sample_media()["cover"]
    for name in (*STREAMS, *broken):
        site.publish(f"/{name}", video_url=f"{cdn.url}/{name}/list.m3u8", cover=cover)
    site.publish("/master", video_url=f"{cdn.url}/start", cover=cover)


def add_files(site, cdn):
    video, cover = sample_media()["video"], sample_media()["cover"]
    cdn["/film.mp4"] = video
    hour = struct.pack(">I4s8xI4sI4s12xII", 16, b"ftyp", 999, b"moov", 108, b"mvhd", 1, 3600)
    no_etag = {"ETag": ""}
    videos = {
        "moved": redirect(f"{cdn.url}/film.mp4?sig={'s' * 3000}"),
        "cut": in_turn(Reply(video, cut_after=5000), video),
        "cut-no-etag": in_turn(*(Reply(video, 200, no_etag, cut) for cut in (5000, None))),
        "cut-no-ranges": in_turn(
            Reply(video, cut_after=5000), Reply(video, headers={"Accept-Ranges": "none"})
        ),
        "cut-replaced": in_turn(Reply(b"\0" * len(video), cut_after=5000), video),
        "cut-often": Reply(video, cut_after=len(video) // 8),
        "busy": in_turn(Reply(status=503), video),
        "no-length": Reply([video]),
        "always-cut": Reply(video, headers={"Accept-Ranges": "none"}, cut_after=5000),
        "short-no-length": Reply([video[:5000]]),
        "html": "<!doctype html><title>Oops</title>",
        "nothing": b"",
        "absent": Reply(status=404),
        "dash": '<?xml version="1.0"?><MPD></MPD>',
        "hour": hour + bytes(5000),
    }
    for name, content in videos.items():
        site.publish(f"/{name}", video=content, cover=cover)
    site.publish("/no-cover", video=video, cover=Reply(status=404))
    site.publish("/html-cover", video=video, cover="<html>")


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    data = Data(tmp_path_factory.mktemp("data"))
    with LocalSite() as site, LocalSite() as cdn:
        with pytest.MonkeyPatch.context() as monkeypatch:
            add_streams(site, cdn, tmp_path_factory.mktemp("streams"), monkeypatch)
        add_files(site, cdn)
        data.crawl(site)
    return SimpleNamespace(site=site, cdn=cdn, data=data, articles=data.articles())


@pytest.mark.parametrize("name", [*STREAMS, "master"])
def test_a_stream_is_joined_with_all_its_frames(crawled, name):
    article = crawled.articles[f"/{name}"]
    assert (article.state, article.duration_s) == ("fetched", 4), article.detail
    assert probe(crawled.data.root / article.raw_video).frames == 100


def test_only_the_smallest_rendition_of_720p_is_requested(crawled):
    assert not crawled.cdn.paths("1080.m3u8", "360.m3u8")


@pytest.mark.parametrize(
    "name",
    [
        "moved",
        "cut",
        "cut-no-etag",
        "cut-no-ranges",
        "cut-replaced",
        "cut-often",
        "busy",
        "no-length",
    ],
)
def test_a_file_arrives_whole_and_is_named_by_its_content(crawled, name):
    stored, video = crawled.articles[f"/{name}"].raw_video, sample_media()["video"]
    assert crawled.data.read(stored) == video
    assert stored.endswith(f"{hashlib.sha256(video).hexdigest()}.mp4")


@pytest.mark.parametrize("path", ["/cut.mp4", "/cut-no-etag.mp4"])
def test_an_interrupted_download_resumes(crawled, path):
    requests = [request for request in crawled.site.requests if request.path == path]
    assert [(r.headers["Range"], r.status) for r in requests] == [(None, 200), ("bytes=5000-", 206)]


@pytest.mark.parametrize(
    ("name", "state", "reason"),
    [
        ("unfinished", "rejected", "live_stream"),
        ("long", "rejected", "video_too_long"),
        ("hour", "rejected", "video_too_long"),
        ("drm", "rejected", "drm"),
        ("spliced", "rejected", "hls_discontinuity"),
        ("dash", "rejected", "dash_stream"),
        ("gap", "failed", "http_404"),
        ("hollow", "failed", "video_corrupt"),
        ("overstated", "failed", "video_truncated"),
        ("error-segment", "failed", "not_a_video"),
        ("file-segment", "failed", "bad_address"),
        ("rangeless", "failed", "range_ignored"),
        ("wrong-key", "failed", "bad_key"),
        ("always-cut", "failed", "connection_lost"),
        ("short-no-length", "failed", "video_truncated"),
        ("html", "failed", "not_a_video"),
        ("nothing", "failed", "empty_file"),
        ("absent", "failed", "http_404"),
        ("no-cover", "failed", "http_404"),
        ("html-cover", "failed", "not_a_picture"),
    ],
)
def test_unusable_media_is_recorded_with_its_reason(crawled, name, state, reason):
    article = crawled.articles[f"/{name}"]
    assert (article.state, article.reason, article.raw_video) == (state, reason, None)


def test_a_video_that_is_not_needed_is_not_requested(crawled):
    assert crawled.articles["/long"].duration_s == 301
    assert not crawled.cdn.paths("/long.ts")
    assert not crawled.site.paths("/no-cover.mp4")


def test_only_downloads_that_can_be_resumed_leave_files_behind(crawled):
    left = {folder.name for folder in (crawled.data.root / "raw/incoming").iterdir()}
    retried = ("/always-cut", "/short-no-length")
    assert left == {crawled.articles[path].key for path in retried}


def test_a_stream_has_one_deadline_for_all_its_segments(tmp_path):
    data = Data(tmp_path, "crawl.video_timeout_s=0.3", "filter.language=any")
    with LocalSite() as site:
        site["/slow.ts"] = lambda _: time.sleep(0.05) or b"G"
        site.publish("/a", **sample_media() | {"video": playlist(*["/slow.ts"] * 100)})
        with pytest.raises(CrawlError, match="timeout"):
            data.crawl(site)
    assert len(site.paths(".ts")) < 10


def test_the_headline_profile_needs_no_cover(tmp_path):
    data = Data(tmp_path, "filter.profile=headline")
    with LocalSite() as site:
        site.publish("/none", video=sample_media()["video"])
        site.publish("/broken", video=sample_media()["video"], cover=Reply(status=404))
        data.crawl(site)
    assert [(a.state, a.raw_cover) for a in data.articles().values()] == [("fetched", None)] * 2


def test_a_seznam_playlist_is_followed_to_its_file(tmp_path):
    data = Data(tmp_path)
    with LocalSite() as site:
        site.publish("/a", video_url="/v/vmd/1?fl=mdk,ab|", cover=sample_media()["cover"])
        site["/v/vmd/1"] = json.dumps({"Location": "/other/list"})
        rendition = {"url": "film.mp4", "resolution": [1280, 720], "duration": 2000}
        site["/other/list"] = json.dumps({"data": {"mp4": {"720p": rendition}}})
        site["/other/film.mp4"] = sample_media()["video"]
        data.crawl(site, settings=[f"sites.s.url={site.url}", "sites.s.playlist=seznam"])
    assert data.read(data.articles()["/a"].raw_video) == sample_media()["video"]
    assert any(request.path.endswith("spl2,3,VOD") for request in site.requests)


@needs_shared
def test_real_streams_come_out_whole(tmp_path):
    expected = {"hls_rollover": 20, "hls_separate_audio": 3, "hls_aes128": 12}
    data = Data(tmp_path)
    with LocalSite() as site:
        for name in expected:
            serve_folder(site, SHARED / "media/awkward" / name)
            site.publish(f"/{name}", video_url=f"{name}/playlist.m3u8", cover=b"\xff\xd8")
        data.crawl(site)
    probes = {path[1:]: probe(tmp_path / a.raw_video) for path, a in data.articles().items()}
    assert {name: p.duration_s for name, p in probes.items()} == pytest.approx(expected, abs=0.08)
    assert all(found.frame_gaps_s[1] < 0.05 for found in probes.values())
    assert probes["hls_separate_audio"].audio_codec == "aac"
