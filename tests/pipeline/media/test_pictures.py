import io
import random

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from pipeline.errors import ArticleError
from pipeline.media.pictures import to_cover
from tests.support.shared import SHARED, needs_shared


def cover_of(picture, path, **options):
    picture.save(path, **options)
    return Image.open(io.BytesIO(to_cover(path)))


@needs_shared
@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("exif_rotated.jpg", (1800, 1200)),
        ("cmyk.jpg", (100, 100)),
        ("progressive.jpg", (1020, 768)),
        ("greyscale.jpg", (128, 128)),
        ("alpha.png", (200, 150)),
        ("palette_alpha.png", (162, 150)),
        ("grey_16bit.png", (510, 384)),
        ("lossy.webp", (480, 360)),
        ("still.avif", (1204, 800)),
        ("animated.gif", (245, 245)),
    ],
)
def test_real_pictures_become_upright_rgb_jpegs(name, size):
    cover = Image.open(io.BytesIO(to_cover(SHARED / "media/pictures" / name)))
    assert (cover.format, cover.mode, cover.size) == ("JPEG", "RGB", size)
    assert cover.getexif().get(ExifTags.Base.Orientation, 1) == 1


@pytest.mark.parametrize(
    ("picture", "name", "options", "colour"),
    [
        (Image.new("RGBA", (8, 8), (255, 0, 0, 0)), "a.png", {}, (255, 255, 255)),
        (Image.new("I;16", (8, 8), 128 << 8), "a.png", {}, (128, 128, 128)),
        (Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "a.jpg", {}, (0, 255, 255)),
        (Image.new("RGB", (8, 8), "red"), "a.jpg", {"icc_profile": b"broken"}, (255, 0, 0)),
        (
            Image.new("RGB", (8, 8), "red"),
            "a.webp",
            {
                "icc_profile": ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
                "lossless": True,
            },
            (255, 0, 0),
        ),
    ],
)
def test_colours_come_out_as_a_browser_shows_them(picture, name, options, colour, tmp_path):
    assert (
        np.abs(
            np.subtract(cover_of(picture, tmp_path / name, **options).getpixel((4, 4)), colour)
        ).max()
        <= 3
    )


def test_a_plain_jpeg_keeps_its_bytes(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    assert to_cover(tmp_path / "a.jpg") == (tmp_path / "a.jpg").read_bytes()


def test_a_large_picture_is_reduced_and_a_huge_one_refused(tmp_path):
    assert cover_of(Image.new("L", (4096, 64)), tmp_path / "a.png").size == (2048, 32)
    with pytest.raises(ArticleError, match="cover_too_large"):
        cover_of(Image.new("1", (9000, 9000)), tmp_path / "b.png")


@pytest.mark.parametrize("damage", [lambda jpeg: jpeg[:900], lambda _: b"<html>Gone</html>"])
def test_a_broken_picture_is_refused(damage, tmp_path):
    Image.effect_noise((64, 64), 50).convert("RGB").save(path := tmp_path / "a.jpg")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ArticleError, match="cover_corrupt"):
        to_cover(path)


def turned_picture(kind):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation], tags[ExifTags.Base.XResolution] = 6, 72.0
    Image.new("RGB", (24, 16)).save(buffer := io.BytesIO(), kind, exif=tags)
    return buffer.getvalue()


def test_a_tag_of_the_wrong_type_does_not_spoil_a_picture(tmp_path):
    as_fraction, as_text = b"\x01\x1a\x00\x05", b"\x01\x1a\x00\x02"
    jpeg = turned_picture("JPEG")
    assert as_fraction in jpeg
    (tmp_path / "a.jpg").write_bytes(jpeg.replace(as_fraction, as_text))
    assert Image.open(io.BytesIO(to_cover(tmp_path / "a.jpg"))).size == (16, 24)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
def test_any_damage_gives_a_cover_or_a_reason(kind, tmp_path):
    whole, chance, outcomes = turned_picture(kind), random.Random(0), set()
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[chance.randrange(min(len(whole), 400))] ^= 1 << chance.randrange(8)
        (tmp_path / "picture").write_bytes(damaged)
        try:
            outcomes.add(Image.open(io.BytesIO(to_cover(tmp_path / "picture"))).format)
        except ArticleError as error:
            outcomes.add(error.reason)
    assert "cover_corrupt" in outcomes <= {"JPEG", "cover_corrupt", "cover_too_large"}
