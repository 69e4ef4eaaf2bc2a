"""Turns any picture into an upright sRGB JPEG."""

import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from pipeline.errors import ArticleError

# Named, because some of Pillow's other readers start programs such as Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
MAX_PIXELS = 80_000_000
MAX_SIDE_PX = 2048  # Over four times what any network reads; larger covers only swell the shards.
JPEG_QUALITY = 95


def to_cover(path: Path) -> bytes:
    """The picture as a JPEG; one that needs no change keeps its bytes. Raises ArticleError."""
    try:
        with Image.open(path, formats=FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError(f"{picture.width}x{picture.height} pixels")
            picture.load()
            return path.read_bytes() if _is_plain_jpeg(picture) else encode_jpeg(_to_srgb(picture))
    except Image.DecompressionBombError as error:
        raise ArticleError("cover_too_large", f"over {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Each of Pillow's readers has its own errors.
        unknown = isinstance(error, UnidentifiedImageError)
        raise ArticleError("cover_corrupt", "not a picture" if unknown else str(error)) from error


def encode_jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=JPEG_QUALITY, subsampling="4:4:4")
    return buffer.getvalue()


def _is_plain_jpeg(picture: Image.Image) -> bool:
    return (
        (picture.format, picture.mode) == ("JPEG", "RGB")
        and max(picture.size) <= MAX_SIDE_PX
        and picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
        and not picture.info.get("icc_profile")
    )


def _to_srgb(picture: Image.Image) -> Image.Image:
    profile = picture.info.get("icc_profile")
    picture.getexif()  # Kept with the picture from here on.
    picture.info.pop("exif", None)  # Or Pillow would write the tags back, and fail on odd ones.
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    if picture.mode not in ("L", "CMYK"):
        picture = picture.convert("RGB")
    picture.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX), Image.Resampling.LANCZOS)
    return _apply_profile(picture, profile) if profile else picture.convert("RGB")


def _apply_profile(picture: Image.Image, profile: bytes) -> Image.Image:
    try:
        srgb = ImageCms.createProfile("sRGB")
        converted = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB")
    except ImageCms.PyCMSError:  # Browsers, too, ignore a profile that does not fit its picture.
        converted = None
    return converted or picture.convert("RGB")
