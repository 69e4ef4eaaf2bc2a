"""ffmpeg filters that scale a picture and bring its colours to BT.709, in limited range."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.media.ffmpeg import find_program, get_libavfilter_major
from pipeline.media.probe import Probe

REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408.
KNEE = 0.3  # Up to this share of white, HDR light stays as it is.
TABLE_STEPS = 33

# By codec, the bitstream filter that sets the matrix tag to "unspecified".
_MATRIX_RESET_FILTERS = {
    "h264": "h264_metadata=matrix_coefficients=2",
    "hevc": "hevc_metadata=matrix_coefficients=2",
    "av1": "av1_metadata=matrix_coefficients=2",
    "mpeg2video": "mpeg2_metadata=matrix_coefficients=2",
    "vp9": "vp9_metadata=color_space=unknown",
    "prores": "prores_metadata=colorspace=unknown",
}
_FFMPEG_7_LIBAVFILTER_MAJOR = 10

_EXACT = "bicubic+accurate_rnd+full_chroma_int"
_BT2020_TO_BT709 = np.array(  # ITU-R BT.2407.
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)

Colours = NDArray[np.float64]  # (count, 3): red, green and blue.


def has_valid_matrix(source: Probe) -> bool:
    """False if the matrix tag is absent, has the reserved value 3, or says RGB of YUV samples."""
    if source.color_matrix == "gbr":
        return not source.pixel_format.startswith("yuv")
    return source.color_matrix not in (None, "reserved")


def get_decoder_options(source: Probe) -> dict[str, str]:
    """Input options that clear a reserved matrix tag, in the container and in the bitstream.

    ffmpeg 7 rejects such frames before any filter can retag them. Earlier releases accept them,
    and have no bitstream filters on inputs.
    """
    if source.color_matrix != "reserved":
        return {}
    if get_libavfilter_major(find_program("ffmpeg")) < _FFMPEG_7_LIBAVFILTER_MAJOR:
        return {}
    options = {f"colorspace:{source.stream}": "unknown"}
    if bitstream_filter := _MATRIX_RESET_FILTERS.get(source.codec):
        options[f"bsf:{source.stream}"] = bitstream_filter
    return options


def retag_frames(video: Any, matrix: str | None) -> Any:
    """Set the matrix tag unless `matrix` is None, and tag primaries and transfer as BT.709.

    The scale filter converts neither of those two, but in ffmpeg 9 it rejects reserved values.
    """
    tags = {"color_primaries": "bt709", "color_trc": "bt709"}
    return video.filter("setparams", colorspace=matrix or "auto", **tags)


def scale_to_bt709(video: Any, source: Probe, size: tuple[int, int], scratch: Path) -> Any:
    """The filters may read a file in `scratch`, which must last until they have run."""
    is_tagged = has_valid_matrix(source)
    matrix = source.color_matrix if is_tagged else _usual_matrix(source)
    reading = {"in_color_matrix": "auto" if is_tagged else matrix}
    video = retag_frames(video, None if is_tagged else "unknown")
    writing = {"out_color_matrix": "bt709", "out_range": "tv"}
    if source.is_hdr:
        # A table of our own, because the builds of conda-forge and others have no zscale filter.
        fewest_pixels = (f"min(iw,{size[0]})", f"min(ih,{size[1]})")
        video = (
            video.filter("scale", *fewest_pixels, flags=_EXACT, **reading)
            .filter("format", "gbrp10le")
            .filter("lut3d", file=_write_table(source, scratch / "tone-map.cube"))
            .filter("scale", *size, flags=_EXACT, **writing)
        )
    else:
        # A change of matrix goes through RGB, and the quick way there darkens the picture.
        flags = "bicubic" if matrix == "bt709" else _EXACT
        video = video.filter("scale", *size, flags=flags, **reading, **writing)
    tags = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709", "range": "tv"}
    return video.filter("format", "yuv420p").filter("setparams", **tags)


def _usual_matrix(source: Probe) -> str:
    """What players assume of an untagged picture; ffmpeg would take BT.601 at any size."""
    if source.is_hdr:
        return "bt2020"
    sides = (source.width, source.height)
    return "bt709" if max(sides) >= 1280 or min(sides) > 576 else "bt601"


def _write_table(source: Probe, path: Path) -> Path:
    blue_green_red = np.indices([TABLE_STEPS] * 3).reshape(3, -1).T / (TABLE_STEPS - 1)
    to_nits = _pq_to_nits if source.color_transfer == "smpte2084" else _hlg_to_nits
    table = _tone_map(to_nits(blue_green_red[:, ::-1]))
    np.savetxt(path, table, "%.4f", header=f"LUT_3D_SIZE {TABLE_STEPS}", comments="")
    return path


def _tone_map(nits: Colours) -> Colours:
    """Bend the brightest channel towards white, and the others with it, so that hues stay."""
    light = (nits @ _BT2020_TO_BT709.T).clip(min=0) / REFERENCE_WHITE_NITS
    brightest = light.max(axis=1, keepdims=True).clip(min=KNEE)
    bent = 1 - (1 - KNEE) ** 2 / (brightest + 1 - 2 * KNEE)
    return (light * bent / brightest) ** (1 / 2.4)


def _pq_to_nits(signal: Colours) -> Colours:
    """ITU-R BT.2100, table 4."""
    root = signal ** (32 / 2523)
    return 10_000 * ((128 * root - 107).clip(min=0) / (2413 - 2392 * root)) ** (8192 / 1305)


def _hlg_to_nits(signal: Colours) -> Colours:
    """ITU-R BT.2100, table 5, on a display of 1,000 cd/m²."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    return 1000 * scene * (scene @ [[0.2627], [0.6780], [0.0593]]) ** 0.2
