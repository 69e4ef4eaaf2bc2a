"""Irregular segment boundaries are joined; missing and damaged segments fail."""

import shutil

import pytest

from pipeline.errors import ArticleError
from pipeline.media.hls import join_segments
from pipeline.media.probe import probe
from pipeline.media.resample import resample
from tests.support.media import ffmpeg, get_video_packets, make_video

SEGMENT_COUNT = 12  # Of 1 s each, so that one is less than the tolerated shortfall of 10%.
NULL_PACKET = b"G\x1f\xff\x10".ljust(188, b"\xff")
MUXERS = {
    "continuous": ("-hls_time", 1, "-hls_list_size", 0, "-hls_segment_filename"),
    "restarting": ("-f", "segment", "-segment_time", 1),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "source.mp4"
    inputs = ("-f", "lavfi", "-i", "testsrc2=s=160x90", "-f", "lavfi", "-i", "sine")
    ffmpeg(*inputs, "-t", SEGMENT_COUNT, "-preset", "ultrafast", "-g", 25, path)
    return path


@pytest.fixture(scope="module", params=MUXERS)
def segment_directory(request, source, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    playlist = [directory / "list.m3u8"] if request.param == "continuous" else []
    ffmpeg("-i", source, "-c", "copy", *MUXERS[request.param], directory / "%02d.ts", *playlist)
    return directory


@pytest.fixture
def segments(segment_directory, tmp_path):
    return sorted(shutil.copytree(segment_directory, tmp_path / "segments").glob("*.ts"))


def test_segments_join_whether_or_not_their_counters_restart(segments, tmp_path):
    join_segments(segments, [], SEGMENT_COUNT, tmp_path / "out.mp4")
    joined = probe(tmp_path / "out.mp4")
    assert (joined.frames, joined.audio_codec) == (25 * SEGMENT_COUNT, "aac")


def test_a_timestamp_may_repeat_at_a_boundary(tmp_path):
    segments = [
        make_video(tmp_path / f"{index}.ts", seconds=1, options=("-output_ts_offset", offset_s))
        for index, offset_s in enumerate((0, 0.96))
    ]
    target = tmp_path / "out.mp4"
    join_segments(segments, [], 2, target)
    assert probe(target).frames == 50
    assert resample(target, probe(target), tmp_path / "resampled.mp4").frames in (49, 50)


def test_a_missing_segment_fails(segments, tmp_path):
    del segments[5]
    with pytest.raises(ArticleError, match=r"jump by 1\.\d+ s after segment 5"):
        join_segments(segments, [], SEGMENT_COUNT, tmp_path / "out.mp4")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("empty", "segment 6 has no audio or video packets"),
        ("null packets", "segment 6 has no audio or video packets"),
        ("lost packet", "segment 6 lacks packets of PID 256"),
        ("zeroed range", "segment 6 lacks packets of PID 256"),
        ("truncated inside a packet", "segment 6 ends inside a transport packet"),
        ("truncated between packets", "the timestamps jump by .* after segment 6"),
    ],
)
def test_a_damaged_segment_fails(damage, message, segments, tmp_path):
    content, offset = segments[5].read_bytes(), get_video_packets(segments[5])[10][0]
    damaged_content = {
        "empty": b"",
        "null packets": NULL_PACKET * 3,
        "lost packet": content[:offset] + content[offset + 188 :],
        "zeroed range": content[:offset] + bytes(1000) + content[offset + 1000 :],
        "truncated inside a packet": content[: offset + 100],
        "truncated between packets": content[:offset],
    }
    segments[5].write_bytes(damaged_content[damage])
    with pytest.raises(ArticleError, match=f"video_corrupt: {message}"):
        join_segments(segments, [], SEGMENT_COUNT, tmp_path / "out.mp4")


@pytest.mark.parametrize("index", [5, SEGMENT_COUNT - 1])
def test_a_truncated_fmp4_segment_fails(index, source, tmp_path):
    options = ("-hls_segment_type", "fmp4", *MUXERS["continuous"], tmp_path / "%02d.m4s")
    ffmpeg("-i", source, "-c", "copy", *options, tmp_path / "list.m3u8")
    segments = sorted(tmp_path.glob("*.m4s"))
    segments[index].write_bytes(segments[index].read_bytes()[:-2000])
    with pytest.raises(ArticleError, match=r"video_(corrupt|truncated)"):
        join_segments([tmp_path / "init.mp4", *segments], [], SEGMENT_COUNT, tmp_path / "out.mp4")
