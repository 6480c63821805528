import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin
from support import SHARED, needs_shared, picture
from torchvision import transforms

from transferlab.runtime.errors import UnreadableImage
from transferlab.runtime.images import decode, preprocess
from transferlab.runtime.view import View

VIEW = View(64, 64)


def saved(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def gap(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", "CMYK"), ("TIFF", "CMYK"), ("PNG", "P"), ("GIF", "P"), ("BMP", "RGB")]
    + [(kind, "RGB") for kind in ("WEBP", "AVIF", "HEIF")],
)
def test_formats_and_modes(kind, mode):
    image = picture(0).quantize() if mode == "P" else picture(0).convert(mode)
    assert (
        gap(decode(saved(image, kind, **({} if kind == "TIFF" else {"quality": 95}))), picture(0))
        < 6
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = picture(0).transpose(Image.Transpose.ROTATE_90)
    assert gap(decode(saved(sideways, kind, exif=exif)), picture(0)) < 6


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_keep_their_brightness(kind):
    grey = np.asarray(picture(0).convert("L")) // 4
    deep = Image.fromarray(grey.astype(np.uint16) * 257)
    assert np.array_equal(np.asarray(decode(saved(deep, kind)))[..., 0], grey)


@pytest.mark.parametrize("mode", ["L", "I;16", "RGBA"])
def test_a_turned_tiff_is_the_same_by_path_as_by_bytes(mode, tmp_path):
    upright = picture(0).convert("RGBA" if mode == "RGBA" else "L")
    stored = upright.transpose(Image.Transpose.ROTATE_90)
    if mode == "I;16":
        stored = Image.fromarray(np.asarray(stored).astype(np.uint16) * 257)
    stored.save(tmp_path / "a.tif", tiffinfo={0x0112: 6})
    for source in (tmp_path / "a.tif", (tmp_path / "a.tif").read_bytes()):
        assert gap(decode(source), upright.convert("RGB")) == 0


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero(dtype):
    values = np.array([[0, np.iinfo(dtype).max]], dtype)
    black_is_zero = struct.pack("<HHIH", 262, 3, 1, 1)
    content = saved(Image.fromarray(values), "TIFF")
    content = content.replace(black_is_zero, struct.pack("<HHIH", 262, 3, 1, 0))
    assert np.asarray(decode(content))[0, :, 0].tolist() == [255, 0]


def test_a_tiff_that_is_more_than_one_picture_is_refused_with_the_cause():
    with pytest.raises(UnreadableImage, match="stack of 2 pages"):
        decode(saved(picture(0), "TIFF", save_all=True, append_images=[picture(1)]))
    preview = [picture(0).resize((20, 16))]
    assert (
        gap(decode(saved(picture(0), "TIFF", save_all=True, append_images=preview)), picture(0))
        == 0
    )
    bands = picture(0)
    bands.putalpha(picture(1).getchannel("G"))
    with pytest.raises(UnreadableImage, match="fourth band"):
        decode(saved(bands, "TIFF"))
    bands.putalpha(picture(1).getchannel("G").point(lambda level: 255 * (level > 60)))
    assert gap(decode(saved(bands, "TIFF")), decode(saved(bands, "PNG"))) == 0


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("junk", [b"junk" * 9, b"II*\0\x08\0\0\0\xff\xff" + b"\x01" * 30, b"MM"])
def test_junk_exif_does_not_spoil_a_picture(kind, junk):
    assert gap(decode(saved(picture(0), kind, exif=b"Exif\0\0" + junk)), picture(0)) < 6


def test_large_xmp_does_not_spoil_a_picture():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<x/>" * 600_000, zip=True)
    assert gap(decode(saved(picture(0), "PNG", pnginfo=text)), picture(0)) == 0


def test_a_colour_profile_is_applied_once():
    """In this profile the red and blue primaries have changed places."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    seen = decode(saved(picture(0), "PNG", icc_profile=swapped))
    assert gap(seen, np.asarray(picture(0))[..., ::-1]) < 1
    assert gap(decode(seen), seen) == 0
    for ignored in (srgb, b"damaged"):
        assert gap(decode(saved(picture(0), "PNG", icc_profile=ignored)), picture(0)) == 0


def test_what_transparency_hides_stays_hidden():
    image = picture(0)
    image.putalpha(0)
    assert np.asarray(decode(saved(image, "PNG"))).min() == 255


@pytest.mark.parametrize("size", [(80, 64), (51, 333), (300, 197), (20, 20)])
def test_preprocessing_is_torchvisions(size):
    image = picture(0, size=size)
    expected = transforms.CenterCrop(64)(transforms.Resize(72)(image))
    assert np.array_equal(preprocess(VIEW, image).transpose(1, 2, 0), np.asarray(expected))


def test_a_large_jpeg_is_decoded_small_to_the_same_effect():
    content = saved(picture(0, size=(4000, 3000)), "JPEG")
    assert decode(content).size == (1000, 750)
    assert gap(preprocess(VIEW, content), preprocess(VIEW, Image.open(io.BytesIO(content)))) < 1


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    content = bytearray(saved(picture(0), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UnreadableImage, match="limit of 250,000,000 pixels"):
        decode(bytes(content))


@needs_shared
def test_the_public_test_images():
    folder = SHARED / "formats"
    for file in folder.glob("*/*"):
        if "LICENSE" not in file.name:
            assert preprocess(VIEW, file).shape == (3, 64, 64), file
    upright = preprocess(VIEW, folder / "exif/Landscape_1.jpg")
    assert all(gap(preprocess(VIEW, file), upright) < 4 for file in folder.glob("exif/*.jpg"))
    assert all(
        gap(decode(f), decode(folder / "pillow/hopper.png")) < 12 for f in folder.glob("*/hopper.*")
    )
    assert np.asarray(decode(folder / "pngsuite/tbwn0g16.png"))[0, 0].min() == 255
    assert 60 < np.asarray(decode(folder / "pngsuite/basn0g16.png")).mean() < 200
