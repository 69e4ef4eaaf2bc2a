"""Slight damage keeps a video; truncation and substantial damage fail it."""

import numpy as np
import pytest

from pipeline.errors import ArticleError
from pipeline.media.damage import get_max_damaged_frames
from pipeline.media.decode import Glimpses, Seconds, decode, read_audio, read_frame
from pipeline.media.probe import probe
from pipeline.media.resample import WHOLE_FRAME, StoredVideo, conforms, resample
from tests.support.media import ffmpeg, get_video_packets, make_video

TS_PACKET_BYTES = 188
CODECS = {
    "h264": ("-c:v", "libx264", "-preset", "ultrafast", "-qp", 10),
    "mpeg2": ("-c:v", "mpeg2video", "-q:v", 1),
    "hevc": ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none:qp=5"),
}
FRAME_COUNT = 51  # Of the conforming mp4, in which frame n has luma 20 + 4n.


def make_transport_stream(path, codec="h264", audio_options=("-an",)):
    """50 frames, each of several transport packets."""
    inputs = ("-f", "lavfi", "-i", "testsrc2=s=64x360:d=2", "-f", "lavfi", "-i", "sine=d=2")
    ffmpeg(*inputs, *CODECS[codec], "-g", 10, *audio_options, path)
    return path


def drop_transport_packets(path, frame_indices, packet_index=1):
    """Remove transport packet `packet_index` of each of these frames."""
    packets, content = get_video_packets(path), bytearray(path.read_bytes())
    for frame_index in sorted(frame_indices, reverse=True):
        offset = packets[frame_index][0] + packet_index * TS_PACKET_BYTES
        del content[offset : offset + TS_PACKET_BYTES]
    path.write_bytes(content)


def resample_file(path):
    return resample(path, probe(path), path.with_name("out.mp4"))


@pytest.fixture(scope="module")
def conforming_mp4(tmp_path_factory):
    pixels = "geq=lum='20+4*N':cb=128:cr=128,scale=1280:720"
    options = ("-vf", pixels, "-g", 1, "-movflags", "faststart")
    path = tmp_path_factory.mktemp("conforming") / "in.mp4"
    return make_video(path, seconds=FRAME_COUNT / 25, size="32x18", options=options)


def write_conforming_video(path, content):
    path.write_bytes(content)
    assert conforms(probe(path))
    return StoredVideo(path, probe(path).frames, WHOLE_FRAME)


def overwrite_frames(source, frame_indices, damage):
    packets, content = get_video_packets(source), bytearray(source.read_bytes())
    for offset, size in (packets[index] for index in frame_indices):
        if damage == "undecodable":  # An invalid NAL unit length.
            content[offset : offset + 4] = b"\x7f\xff\xff\xff"
        else:  # The decoder conceals the last macroblocks.
            content[offset + size - 40 : offset + size] = bytes(40)
    return content


def get_frame_index(pixels):
    return round((np.median(pixels) * 219 / 255 + 16 - 20) / 4)


@pytest.mark.parametrize(("frame_count", "expected"), [(32, 3), (199, 3), (200, 4), (7500, 150)])
def test_the_limit_is_two_percent_and_at_least_three_frames(frame_count, expected):
    assert get_max_damaged_frames(frame_count) == expected


@pytest.mark.parametrize(
    ("codec", "packet_index"), [("h264", 0), ("h264", 1), ("mpeg2", 1), ("hevc", 1)]
)
def test_one_lost_transport_packet_keeps_the_video(codec, packet_index, tmp_path):
    source = make_transport_stream(tmp_path / "in.ts", codec)
    drop_transport_packets(source, [25], packet_index)
    assert resample_file(source).frames == 50


def test_one_lost_transport_packet_keeps_the_audio(tmp_path):
    source = make_transport_stream(tmp_path / "in.ts", audio_options=("-c:a", "aac"))
    drop_transport_packets(source, [25])
    video = resample_file(source)
    assert video.frames == 50
    assert len(read_audio(video)) / 16000 == pytest.approx(2, abs=0.1)


def test_frames_before_the_first_key_frame_are_not_damage(tmp_path):
    source = make_transport_stream(tmp_path / "in.ts")
    packets = get_video_packets(source)
    drop_transport_packets(source, [25])
    content = source.read_bytes()
    source.write_bytes(content[: packets[0][0]] + content[packets[2][0] :])
    assert 40 <= resample_file(source).frames <= 48


@pytest.mark.parametrize(
    ("codec", "audio_options"),
    [("h264", ("-c:a", "aac")), ("h264", ("-an",)), ("mpeg2", ("-an",)), ("hevc", ("-an",))],
)
def test_many_lost_transport_packets_fail_the_video(codec, audio_options, tmp_path):
    source = make_transport_stream(tmp_path / "in.ts", codec, audio_options)
    drop_transport_packets(source, range(5, 45, 2))
    with pytest.raises(ArticleError, match=r"video_corrupt: \d+ of \d+ frames .* maximum 3"):
        resample_file(source)


def test_a_transport_stream_that_lacks_whole_frames_fails(tmp_path):
    source = make_transport_stream(tmp_path / "in.ts")
    packets, content = get_video_packets(source), source.read_bytes()
    source.write_bytes(content[: packets[10][0] + TS_PACKET_BYTES] + content[packets[30][0] :])
    with pytest.raises(ArticleError, match=r"video_corrupt: 2\d of 50 frames"):
        resample_file(source)


def test_a_truncated_transport_stream_fails(tmp_path):
    source = make_transport_stream(tmp_path / "in.ts")
    source.write_bytes(source.read_bytes()[: get_video_packets(source)[40][0] + 500])
    with pytest.raises(ArticleError, match="video_corrupt: the file ends inside a transport"):
        resample_file(source)


@pytest.mark.parametrize(
    ("damage", "frame_indices", "expected_last_index"),
    [
        ("concealed", (11, 12, 25), 50),
        ("undecodable", (11, 12, 13), 50),
        ("undecodable", (48, 49, 50), 47),
    ],
)
def test_three_damaged_frames_shift_no_other_frame(
    damage, frame_indices, expected_last_index, conforming_mp4, tmp_path
):
    content = overwrite_frames(conforming_mp4, frame_indices, damage)
    video = write_conforming_video(tmp_path / "in.mp4", content)
    indices = [get_frame_index(pixels) for _, pixels in decode(video, [Glimpses()])]
    assert indices == [*range(0, 50, 5), expected_last_index]
    indices = [get_frame_index(read_frame(video, second)) for second in range(3)]
    assert indices == [0, 25, expected_last_index]


@pytest.mark.parametrize("damage", ["concealed", "undecodable"])
def test_four_damaged_frames_fail_in_place_and_resampled(damage, conforming_mp4, tmp_path):
    content = overwrite_frames(conforming_mp4, (11, 21, 31, 41), damage)
    video = write_conforming_video(tmp_path / "in.mp4", content)
    expected = "video_corrupt: 4 of 51 frames are damaged or missing, maximum 3"
    with pytest.raises(ArticleError, match=expected):
        list(decode(video, [Seconds()]))
    with pytest.raises(ArticleError, match=expected):
        resample_file(video.path)


@pytest.mark.parametrize("kept_frame_count", [40, 49, 50])
def test_an_mp4_truncated_between_packets_fails(kept_frame_count, conforming_mp4, tmp_path):
    end = get_video_packets(conforming_mp4)[kept_frame_count][0]
    (tmp_path / "in.mp4").write_bytes(conforming_mp4.read_bytes()[:end])
    with pytest.raises(ArticleError, match=f"video_truncated: .* {kept_frame_count} of 51 frames"):
        probe(tmp_path / "in.mp4")


def test_frames_that_an_edit_list_hides_are_not_missing(tmp_path):
    source = make_video(tmp_path / "whole.mp4", size="32x18")
    ffmpeg("-ss", 1, "-i", source, "-c", "copy", tmp_path / "in.mp4")
    assert resample_file(tmp_path / "in.mp4").frames == 25


def test_an_mp4_truncated_inside_its_last_packet_fails(conforming_mp4, tmp_path):
    end = get_video_packets(conforming_mp4)[-1][0] + 100
    video = write_conforming_video(tmp_path / "in.mp4", conforming_mp4.read_bytes()[:end])
    with pytest.raises(ArticleError, match="video_corrupt: the file ends inside a packet"):
        list(decode(video, [Seconds()]))


@pytest.mark.parametrize("frame_count", [40, 60])
def test_a_file_that_contradicts_its_record_fails(frame_count, conforming_mp4):
    with pytest.raises(ArticleError, match=f"video_corrupt: .*{frame_count}"):
        list(decode(StoredVideo(conforming_mp4, frame_count, WHOLE_FRAME), [Seconds()]))


def test_reading_beyond_the_last_frame_is_an_article_error(conforming_mp4):
    with pytest.raises(ArticleError, match="no frame decodes at 3 s"):
        read_frame(StoredVideo(conforming_mp4, FRAME_COUNT, WHOLE_FRAME), 3)
