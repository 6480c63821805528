"""Decoding, and the one preprocessing function behind validation, prediction and serving."""

import io
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pillow_heif
from PIL import Image, PngImagePlugin, UnidentifiedImageError

from .appearance import as_seen
from .errors import UnreadableImage, first_line
from .view import View

ImageSource = str | os.PathLike[str] | bytes | Image.Image

MAX_PIXELS = 250_000_000
# Only raster formats: Pillow would hand EPS, for one, to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")
# A JPEG is decoded at 1/2, 1/4 or 1/8 scale only while its short side stays this long.
REDUCED_SIDE = 512
_LONGEST_ASPECT = 16
_MAX_METADATA = 64 * 2**20

pillow_heif.register_heif_opener()


class _Limits:
    """Sets Pillow's limits to ours while any thread decodes, and then puts the caller's back.

    Pillow's own would refuse the 200-megapixel photos that phones take, and an editor's metadata.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
                Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = MAX_PIXELS, _MAX_METADATA
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = self._before


_limits = _Limits()


@contextmanager
def opened(source: str | os.PathLike[str] | bytes) -> Iterator[Image.Image]:
    """The image with only its header read."""
    # Given a path, Pillow maps uncompressed TIFFs into memory, and scrambles those that are turned.
    with (
        io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file,
        _limits,
        Image.open(file, formats=FORMATS) as image,
    ):
        yield image


def decode(source: ImageSource, side: int = REDUCED_SIDE) -> Image.Image:
    """The picture as a viewer shows it, in sRGB; a large JPEG keeps at least `side` pixels."""
    try:
        if isinstance(source, Image.Image):
            return as_seen(source)
        with opened(source) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (side, side))
            return as_seen(image)
    except Image.DecompressionBombError:
        raise UnreadableImage(f"larger than the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadableImage("not an image in a supported format") from None
    except Exception as error:  # Decoders report damage with many exception types.
        raise UnreadableImage(getattr(error, "strerror", None) or first_line(error)) from error


def decode_for(view: View, source: ImageSource) -> Image.Image:
    image = decode(source, max(REDUCED_SIDE, 2 * max(view.resized)))
    return image.convert("L") if view.channels == 1 else image


def preprocess(view: View, source: ImageSource) -> np.ndarray:
    """What the model is shown, as uint8 (channels, height, width), before normalising."""
    image, resampling = decode_for(view, source), Image.Resampling[view.interpolation.upper()]
    if view.fit == "none":
        return to_array(image.resize((view.width, view.height), resampling))
    # Enlarging a whole sliver would take gigabytes, only for its ends to be cut off.
    longest = _LONGEST_ASPECT * min(image.size)
    if max(image.size) > longest:
        image = _centre(image, min(image.width, longest), min(image.height, longest))
    height, width = view.resized
    if width * image.height >= height * image.width:
        height = int(width * image.height / image.width)
    else:
        width = int(height * image.width / image.height)
    return to_array(_centre(image.resize((width, height), resampling), view.width, view.height))


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


def to_array(image: Image.Image) -> np.ndarray:
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def map_threads[T, R](work: Callable[[T], R], items: Iterable[T], ahead: int = 64) -> Iterator[R]:
    """`map` on all cores, in order. Unlike `Executor.map`, it holds only `ahead` results."""
    pool = ThreadPoolExecutor(min(32, os.cpu_count() or 1))
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
