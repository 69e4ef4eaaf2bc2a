import struct

import numpy as np
import pytest

from pipeline.errors import ArticleError
from pipeline.media.decode import Seconds, decode, read_audio, read_frame
from pipeline.media.probe import probe
from pipeline.media.resample import conforms, resample
from tests.support.media import ffmpeg, make_video
from tests.support.shared import SHARED, needs_shared


def resampled(source):
    return resample(source, probe(source), source.with_name("resampled.mp4"))


def first_frame(video):
    return np.asarray(read_frame(video, 0)).astype(int)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "frames", "picture", "has_audio"),
    [
        ("ordinary/statement_240p12.mp4", 219, (960, 720), True),
        ("ordinary/tabletop_720p50.mp4", 294, (1280, 720), False),
        ("ordinary/action_332p24.webm", 1125, (1280, 532), True),
        ("awkward/rotated_hevc_hlg.mp4", 64, (404, 720), True),
        ("awkward/portrait_av1_hdr10.mp4", 106, (404, 720), True),
        ("awkward/silent_hevc_hdr10.mp4", 325, (1280, 720), False),
        ("awkward/variable_rate.mp4", 200, (1280, 720), True),
        ("awkward/anamorphic.mp4", 100, (1280, 720), False),
        ("awkward/late_start.mp4", 100, (1280, 720), False),
        ("awkward/odd_size_vp9.webm", 75, (1276, 720), False),
        ("awkward/interlaced_576i.ts", 100, (1280, 720), True),
        ("awkward/mpeg2_1080p.ts", 63, (1280, 720), True),
        ("awkward/fragmented.mp4", 125, (1280, 720), True),
        ("awkward/two_video_streams.mp4", 325, (1280, 720), True),
    ],
)
def test_real_files_come_out_conforming(name, frames, picture, has_audio, tmp_path):
    source = SHARED / "media" / name
    video = resample(source, probe(source), tmp_path / "out.mp4")
    assert abs(video.frames - frames) <= 2
    assert abs(probe(source).duration_s * 25 - frames) <= 2
    assert video.picture[2:] == picture
    assert conforms(probe(video.path))
    assert (probe(video.path).audio_stream is not None) == has_audio


@pytest.mark.parametrize(
    ("size", "options", "box"),
    [
        ("320x240", (), (160, 0, 960, 720)),
        ("512x214", (), (0, 92, 1280, 536)),
        ("180x144", ("-vf", "setsar=64/45"), (0, 0, 1280, 720)),
    ],
)
def test_the_picture_is_fitted_and_the_rest_is_black(size, options, box, tmp_path):
    video = resampled(
        make_video(
            tmp_path / "in.mp4", seconds=0.2, size=size, source="color=white", options=options
        )
    )
    whole = np.frombuffer(
        ffmpeg("-i", video.path, "-vframes", 1, "-f", "rawvideo", "-pix_fmt", "gray", "-"), np.uint8
    )
    rows, columns = np.nonzero(whole.reshape(720, 1280) > 128)
    assert (
        video.picture == box == (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)
    )


@pytest.mark.parametrize(
    ("size", "conversion", "tags"),
    [
        ("1280x720", "out_color_matrix=bt709", ()),
        ("320x240", "out_color_matrix=bt601", ()),
        ("1280x720", "out_color_matrix=bt601", ("-colorspace", "smpte170m")),
        (
            "320x240",
            "out_color_matrix=bt709:out_range=pc",
            ("-colorspace", "bt709", "-color_range", "pc"),
        ),
    ],
)
def test_colours_survive_any_matrix_and_range(size, conversion, tags, tmp_path):
    untag = "" if tags else ",setparams=colorspace=unknown"
    options = ("-vf", f"format=rgb24,scale={conversion},format=yuv420p{untag}", *tags)
    source = make_video(
        tmp_path / "in.mp4", seconds=0.2, size=size, source="color=0x20C040", options=options
    )
    assert np.abs(first_frame(resampled(source))[300, 300] - (32, 192, 64)).max() <= 5


@pytest.mark.parametrize("rate", [12, 30, 50])
def test_row_k_shows_second_k_whatever_the_rate_and_start(rate, tmp_path):
    clock = ("-vf", "geq=lum='40+50*floor(T+0.001)':cb=128:cr=128", "-output_ts_offset", 7)
    video = resampled(
        make_video(tmp_path / "in.ts", seconds=3, size="32x18", rate=rate, options=clock)
    )
    shades = [pixels.mean() for _, pixels in decode(video, [Seconds()])]
    assert [round((shade * 219 / 255 - 24) / 50) for shade in shades] == [0, 1, 2]
    assert [round(np.mean(read_frame(video, second))) for second in range(3)] == [
        round(s) for s in shades
    ]


def test_sound_that_starts_before_the_picture_stays_in_step(tmp_path):
    beep = "aevalsrc='between(t,2,2.5)*sin(3000*t)':d=4"
    picture = ("-itsoffset", 1, "-f", "lavfi", "-i", "testsrc2=s=64x36:d=2")
    ffmpeg(*picture, "-f", "lavfi", "-i", beep, "-c:a", "aac", tmp_path / "in.mkv")
    video = resampled(tmp_path / "in.mkv")
    assert abs(video.frames - 50) <= 1
    assert np.argmax(np.abs(read_audio(video)) > 0.3) / 16000 == pytest.approx(1, abs=0.08)


def test_a_change_of_size_in_mid_stream_loses_no_frame(tmp_path):
    parts = [
        make_video(tmp_path / f"{size}.ts", seconds=2, size=size) for size in ("160x90", "320x180")
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert probe(tmp_path / "joined.ts").duration_s == pytest.approx(4, abs=0.1)
    ffmpeg("-i", tmp_path / "joined.ts", "-c", "copy", tmp_path / "in.mp4")
    assert abs(resampled(tmp_path / "in.mp4").frames - 100) <= 2


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("in.mp4", {}, True),
        ("in.mkv", {}, False),
        ("in.mp4", {"rate": 30}, False),
        ("in.mp4", {"options": ("-vf", "setsar=4/3")}, False),
        ("in.mp4", {"options": ("-flags", "+ildct")}, False),
        ("in.mp4", {"options": ("-pix_fmt", "yuv444p")}, False),
    ],
)
def test_only_a_plain_mp4_of_the_right_size_and_rate_conforms(name, changes, expected, tmp_path):
    assert (
        conforms(probe(make_video(tmp_path / name, seconds=0.3, size="1280x720", **changes)))
        == expected
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.mp4", ("-movflags", "faststart")),
        ("in.mkv", ()),
        ("in.mp4", ("-movflags", "frag_keyframe+empty_moov")),
    ],
)
def test_half_a_file_is_never_taken_for_a_short_video(name, options, tmp_path):
    source = make_video(tmp_path / name, seconds=4, options=options)
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    with pytest.raises(ArticleError, match=r"video_(truncated|corrupt)"):
        resampled(source)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "<html>Not found</html>",
        "ffconcat version 1.0\nfile real.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nreal.mp4\n#EXT-X-ENDLIST\n",
    ],
)
def test_text_named_mp4_is_corrupt_and_is_not_followed(content, tmp_path):
    make_video(tmp_path / "real.mp4", seconds=0.2)
    (tmp_path / "in.mp4").write_text(content)
    with pytest.raises(ArticleError, match="video_corrupt"):
        probe(tmp_path / "in.mp4")


def test_a_name_is_never_an_option_or_a_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = make_video(tmp_path / "in.mp4", seconds=0.2).rename("-pipe: žluťoučký 50%d.mp4")
    assert resampled(source).frames == 5


def test_cover_art_is_no_video(tmp_path):
    inputs = ("-f", "lavfi", "-i", "sine=d=1", "-f", "lavfi", "-i", "color=d=0.04")
    as_art = ("-map", 0, "-map", 1, "-c:v", "mjpeg", "-disposition:v", "attached_pic")
    ffmpeg(*inputs, *as_art, tmp_path / "in.mp4")
    with pytest.raises(ArticleError, match="no_video_stream"):
        probe(tmp_path / "in.mp4")


@pytest.mark.parametrize(
    ("codec", "damage"),
    [("aac", r"setts=ts=if(eq(N\,20)\,PREV_OUTPTS\,TS)"), ("ac3", "noise=amount=200")],
)
def test_a_fault_in_the_sound_does_not_cost_the_video(codec, damage, tmp_path):
    inputs = ("-f", "lavfi", "-i", "color=s=32x18:d=1", "-f", "lavfi", "-i", "sine=d=1")
    ffmpeg(*inputs, "-c:a", codec, "-bsf:a", damage, tmp_path / "in.mkv")
    video = resampled(tmp_path / "in.mkv")
    assert video.frames == 25
    assert len(read_audio(video)) / 16000 == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_an_hdr_grey_card_comes_out_at_its_brightness(transfer, tmp_path):
    # ITU-R BT.2408 puts it at 38% of either signal: 26 of 203 cd/m², or 108 of 255 under BT.1886.
    grey = f"format=yuv420p,geq=lum={round(16 + 219 * 0.38)}:cb=128:cr=128"
    options = ("-vf", f"{grey},setparams=colorspace=bt2020nc:color_trc={transfer}")
    options += ("-color_trc", transfer)
    video = resampled(make_video(tmp_path / "in.mp4", seconds=0.2, options=options))
    assert np.abs(first_frame(video)[300, 300] - 108).max() <= 4
    assert conforms(probe(video.path))


def test_a_replaced_file_is_measured_again(tmp_path):
    lengths_s = [probe(make_video(tmp_path / "in.mp4", seconds=s)).duration_s for s in (0.2, 0.4)]
    assert lengths_s == [0.2, 0.4]


def test_a_rotation_flag_turns_the_picture_once(tmp_path):
    top_left = ("-vf", "drawbox=w=40:h=40:color=white:t=fill")
    source = make_video(tmp_path / "in.mp4", seconds=0.2, source="color=black", options=top_left)
    # Releases of ffmpeg write the flag in different ways, so the track's matrix is edited here.
    upright, clockwise = (
        struct.pack(">5i", *(entry << 16 for entry in matrix))
        for matrix in ((1, 0, 0, 0, 1), (0, 1, 0, -1, 0))
    )
    head, _, tail = source.read_bytes().rpartition(upright)
    source.write_bytes(head + clockwise + tail)
    frame = first_frame(resampled(source))
    assert frame.shape == (720, 404, 3)
    assert [frame[y, x].min() > 200 for y in (20, -20) for x in (20, -20)] == [0, 1, 0, 0]


def test_interlaced_video_loses_its_combs(tmp_path):
    fields = ("-vf", "geq=lum='60+120*mod(Y,2)':cb=128:cr=128,setfield=tff", "-flags", "+ildct")
    source = make_video(tmp_path / "in.ts", seconds=0.2, size="64x720", options=fields)
    assert np.abs(np.diff(first_frame(resampled(source))[100:-100], axis=0)).mean() < 5
