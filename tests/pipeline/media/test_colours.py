"""Every reader of a stored video returns the same colours, however the source is tagged."""

import struct
import subprocess

import numpy as np
import pytest

from pipeline.media.decode import Clips, Glimpses, Seconds, decode, read_frame
from pipeline.media.mp4 import has_bt709_colr_box
from pipeline.media.probe import probe
from pipeline.media.resample import resample
from pipeline.store import Store
from tests.support.media import ffmpeg, make_video
from tests.support.shared import SHARED, needs_shared

RGB = (32, 192, 64)
# RGB as Y, Cb and Cr, by the equations of ITU-R BT.709 and BT.601.
BT709, BT601, BT709_FULL_RANGE = (144, 88, 63), (129, 95, 67), (149, 82, 54)
VIEWS = (
    Clips(2, (398, 224), (224, 224)),
    Clips(2, (199, 112), (199, 112), by_factor=True),
    Seconds(),
    Glimpses(),
)
RESERVED = "matrix_coefficients=3:colour_primaries=3:transfer_characteristics=3"


def make_solid_video(path, yuv, tags=None, *, rate=25, size="1280x720", codec="h264", options=()):
    """`tags` are options of the codec's metadata filter; the container has no colour tags."""
    pixels = "format=yuv420p,geq=lum={}:cb={}:cr={},scale={},setsar=1".format(*yuv, size)
    options = ("-vf", pixels, *options)
    if tags:
        options += ("-bsf:v", f"{codec}_metadata={tags}")
    return make_video(path, seconds=0.2, size="16x16", rate=rate, options=options)


def set_colr_box(path, primaries, transfer, matrix):
    """Set the container's colour tags to these ITU-T H.273 values, whatever the frames say."""
    copy = path.with_stem("tagged")
    tags = ("-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "bt709")
    ffmpeg("-i", path, "-c", "copy", *tags, "-movflags", "write_colr", copy)
    content = bytearray(copy.read_bytes())
    struct.pack_into(">3H", content, content.rindex(b"colrnclx") + 8, primaries, transfer, matrix)
    copy.write_bytes(content)
    return copy


def store_video(source):
    """The video as a later run loads it, from its record."""
    store = Store(source.parent / "store")
    store.add_video("digest", source)
    return store.stored_video("digest", source)


def assert_colours(video):
    arrays = {**dict(decode(video, VIEWS)), "read_frame": np.asarray(read_frame(video, 0))}
    assert len(arrays) == len(VIEWS) + 1
    for reader, pixels in arrays.items():
        assert np.median(pixels.reshape(-1, 3), axis=0) == pytest.approx(RGB, abs=4), reader


@pytest.fixture
def commands(monkeypatch):
    """The command of each child process started."""
    recorded, popen = [], subprocess.Popen

    def start_process(command, **options):
        recorded.append(command)
        return popen(command, **options)

    monkeypatch.setattr(subprocess, "Popen", start_process)
    return recorded


@pytest.mark.parametrize("rate", [25, 30])
@pytest.mark.parametrize(
    ("yuv", "tags"),
    [
        (BT709, None),
        (BT709, "colour_primaries=1:matrix_coefficients=2"),
        (BT709, "matrix_coefficients=1"),
        (BT601, "matrix_coefficients=6"),
        (BT709, RESERVED),
        (BT709, "matrix_coefficients=0"),
    ],
)
def test_colours_are_the_same_in_place_and_resampled(yuv, tags, rate, tmp_path):
    source = make_solid_video(tmp_path / "in.mp4", yuv, tags, rate=rate)
    video = store_video(source)
    assert (video.path == source) == (rate == 25)
    assert_colours(video)


@pytest.mark.parametrize("matrix", [1, 2])
def test_a_full_range_720p25_file_keeps_its_colours(matrix, tmp_path):
    tags = f"video_full_range_flag=1:matrix_coefficients={matrix}"
    assert_colours(store_video(make_solid_video(tmp_path / "in.mp4", BT709_FULL_RANGE, tags)))


@pytest.mark.parametrize("rate", [25, 30])
@pytest.mark.parametrize(
    ("yuv", "tags"),
    [(BT709, (1, 1, 1)), (BT709, (3, 3, 3)), (BT601, (6, 6, 6)), (BT601, (3, 3, 6))],
)
def test_tags_in_the_container_alone_are_applied(yuv, tags, rate, tmp_path):
    source = set_colr_box(make_solid_video(tmp_path / "in.mp4", yuv, rate=rate), *tags)
    assert has_bt709_colr_box(source) == (tags == (1, 1, 1))
    assert_colours(store_video(source))


@pytest.mark.parametrize(
    ("codec", "tags", "options"),
    [
        ("h264", RESERVED, ()),
        ("hevc", RESERVED, ("-c:v", "libx265", "-x265-params", "log-level=none")),
        ("mpeg2", RESERVED, ("-c:v", "mpeg2video")),
        ("vp9", "color_space=6", ("-c:v", "libvpx-vp9")),
    ],
)
def test_reserved_tags_in_standard_definition_mean_bt601(codec, tags, options, tmp_path):
    path = tmp_path / "in.mkv"
    make_solid_video(path, BT601, tags, size="128x72", codec=codec, options=options)
    assert_colours(store_video(path))


def test_a_reserved_container_tag_is_ignored_for_a_codec_without_tags(tmp_path):
    options = ("-c:v", "mpeg4")
    source = make_solid_video(tmp_path / "in.mp4", BT601, size="128x72", options=options)
    assert_colours(store_video(set_colr_box(source, 3, 3, 3)))


@pytest.mark.parametrize("rate", [25, 30])
def test_an_sdr_video_is_probed_once_and_never_by_its_readers(rate, commands, tmp_path):
    assert_colours(store_video(make_solid_video(tmp_path / "in.mp4", BT709, rate=rate)))
    assert sum(command[0].endswith("ffprobe") for command in commands) == 1


@pytest.mark.parametrize("transfer", [16, 18])  # PQ and HLG.
def test_hdr_frames_are_tone_mapped_in_a_container_tagged_bt709(transfer, tmp_path):
    # ITU-R BT.2408: a grey card is 38% of either signal, and 108 of 255 in SDR.
    grey = (round(16 + 219 * 0.38), 128, 128)
    tags = f"matrix_coefficients=9:colour_primaries=9:transfer_characteristics={transfer}"
    options = ("-pix_fmt", "yuv420p10le")
    source = make_solid_video(tmp_path / "in.mp4", grey, tags, size="128x72", options=options)
    source = set_colr_box(source, 1, 1, 1)
    video = resample(source, probe(source), tmp_path / "out.mp4")
    assert probe(source).color_matrix == "bt2020nc"
    assert np.median(read_frame(video, 0)) == pytest.approx(108, abs=4)


@needs_shared
def test_real_hdr_frames_override_the_tags_of_their_container():
    assert probe(SHARED / "media/awkward/silent_hevc_hdr10.mp4").color_transfer == "smpte2084"


@pytest.mark.parametrize(
    "content", [b"", b"\0\0\0\0moov" + bytes(16), b"\0\0\0\1moov" + b"\xff" * 24]
)
def test_a_malformed_mp4_has_no_colr_box(content, tmp_path):
    (tmp_path / "in.mp4").write_bytes(content)
    assert not has_bt709_colr_box(tmp_path / "in.mp4")
