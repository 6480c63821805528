"""From the values in an image file to the picture that a person sees."""

import io
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms, TiffImagePlugin

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def as_seen(image: Image.Image) -> Image.Image:
    """Upright, in 8-bit sRGB, over white. Raises ValueError where no one picture can be meant."""
    tags = {}
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        _check_one_page(image)
        tags = dict(image.tag_v2)
    image.load()
    profile, turn = image.info.get("icc_profile"), _turn(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image, tags)
    if tags and image.mode == "RGBA":
        _check_alpha(image)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    image = _in_srgb(image, profile)
    if alpha:
        image.putalpha(alpha)
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    return image if turn is None else image.transpose(turn)


def size_as_seen(image: Image.Image) -> tuple[int, int]:
    """A JPEG's width and height once it is upright, from its header alone."""
    sideways = _turn(image) in [_TURNS[orientation] for orientation in (5, 6, 7, 8)]
    return (image.height, image.width) if sideways else image.size


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged metadata, which fails in many ways, leaves the picture sound.
        return None


def _check_one_page(image: TiffImagePlugin.TiffImageFile) -> None:
    # Smaller pages are previews of the first. A caller's own image may stand at the page it means.
    if not image.is_animated or image.tell() or not image.fp:
        return
    size = image.size
    image.seek(1)
    stack = image.size == size
    image.seek(0)
    if stack:
        raise ValueError(f"a TIFF stack of {image.n_frames} pages; save one picture per file")


def _check_alpha(image: Image.Image) -> None:
    """Real transparency is even, or else clear or opaque somewhere. A measured band is neither."""
    levels = image.getchannel("A").histogram()
    pixels = image.width * image.height
    if max(levels) < pixels and levels[255] < 0.02 * pixels and levels[0] < 0.5 * pixels:
        raise ValueError(
            "its fourth band is marked as transparency but looks like a measurement, such as "
            "infrared; save the three bands to train on as RGB"
        )


def _eight_bits(image: Image.Image, tags: dict) -> Image.Image:
    # One scale for every image: stretching each to its own range would erase brightness.
    values = np.asarray(image, dtype=np.float32)
    twelve_bits = tags.get(TiffImagePlugin.BITSPERSAMPLE) == (12,)
    white = 1 if image.mode == "F" else 4095 if twelve_bits else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"pixel values outside 0 to {white}; save it with 8 or 16 bits")
    if tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0:  # WhiteIsZero
        values = white - values
    if "transparency" in image.info:
        values = np.where(values == image.info["transparency"], white, values)
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _in_srgb(image: Image.Image, profile: object) -> Image.Image:
    """A new RGB image, without the metadata that has now been applied."""
    mode = "CMYK" if image.mode == "CMYK" else "RGB"
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, mode)):
        image = transform.apply(image.convert(mode))
    else:
        image = (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")
    image.info = {}
    return image


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Nothing for sRGB itself, nor for a damaged or unfitting profile, which viewers ignore too."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "srgb" in (source.profile.profile_description or "").lower():
            return None
        # Without its one-pixel cache, a transform can be shared between threads.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
