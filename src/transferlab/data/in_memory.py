"""Images as Python code holds them: paths, bytes, Pillow images, arrays, and tables of those."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from transferlab.data.files import images_under, is_image
from transferlab.host.paths import user_path
from transferlab.runtime.errors import InputError
from transferlab.runtime.images import ImageSource

if TYPE_CHECKING:
    import pandas as pd

type Images = ImageSource | np.ndarray | pd.DataFrame | Iterable[ImageSource | np.ndarray]
_CHANNELS = (1, 3, 4)
_NORMALISED = 8  # No normalised image has a value above this.


def named(images: Images) -> list[tuple[str, ImageSource]]:
    """Each image with its path, or else its place. A folder or an archive stands for its images."""
    found: list[tuple[str, ImageSource]] = []
    given = listed(images)
    for place, each in enumerate(given):
        if is_missing(each) and not all(map(is_missing, given)):
            found.append((f"image {place}", b""))  # Unreadable, so that its row is kept.
        elif not isinstance(each, str | os.PathLike):
            found.append((f"image {place}", as_source(each)))
        elif (path := user_path(name := os.fspath(each))).is_dir():
            found += [(os.path.join(name, f.relative_to(path)), f) for f in images_under(path)]
        elif path.suffix.lower() in (".parquet", ".zip") and path.is_file():
            found += [(f"{name}/{inner}", file) for inner, file in _unpacked(path).items()]
        else:
            found.append((name, path))
    if not found:
        raise InputError(f"There are no images in {', '.join(map(str, given)) or 'an empty list'}.")
    return found


def _unpacked(archive: Path) -> dict[str, Path]:
    from transferlab.data.reading import archives, parquet_files

    if archive.suffix.lower() == ".parquet":
        return parquet_files.images_in(archive)
    folder = archives.unzipped(archive)
    return {file.relative_to(folder).as_posix(): file for file in images_under(folder)}


def index_of(images: Any) -> "pd.Index | None":
    """That of a DataFrame or a Series."""
    return images.index if hasattr(images, "iloc") else None


def listed(images: Any) -> list[Any]:
    """One entry for each image or folder."""
    if hasattr(images := as_pandas(images), "columns"):
        images = images.iloc[:, image_column(images)]
    if isinstance(images := unwrapped(images), str | os.PathLike | bytes | Image.Image):
        return [images]
    if hasattr(images, "__array__") and (array := as_array(images)).dtype.kind in "biuf":
        return [array] if _is_one_image(array.shape) else list(array)
    if isinstance(images, np.ndarray) and images.shape[1:] == (1,):  # As a Pipeline gives a column.
        images = images[:, 0]
    if isinstance(images, Mapping) or not (isinstance(images, Iterable) or _is_indexed(images)):
        raise InputError(f"Cannot take a {type(images).__name__} for images.")
    return [*map(unwrapped, images)]


def _is_indexed(images: Any) -> bool:
    """As a data set of torch's is."""
    return hasattr(images, "__getitem__") and hasattr(images, "__len__")


def as_pandas(table: Any) -> Any:
    """The tables of Hugging Face, Arrow and Polars can each make themselves pandas's."""
    return table.to_pandas() if hasattr(table, "to_pandas") else table


def as_array(values: Any) -> np.ndarray:
    try:
        if hasattr(values, "detach"):  # A tensor, which may be on a GPU, or in bfloat16.
            values = values.detach().cpu()
            values = (
                values.float() if values.is_floating_point() and values.itemsize < 4 else values
            )
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        raise InputError(
            f"Cannot take this {type(values).__name__} for an array. If it is an image with its "
            "label, give the images and the labels as two lists."
        ) from None


def unwrapped(cell: Any) -> Any:
    """The image in a tensor, a buffer, or Hugging Face's dict of its bytes and its path."""
    if isinstance(cell, Mapping) and cell and cell.keys() <= {"bytes", "path"}:
        return cell.get("bytes") or cell.get("path")
    if hasattr(cell, "detach"):
        return as_array(cell)
    return bytes(cell) if isinstance(cell, bytearray | memoryview) else cell


def is_missing(cell: Any) -> bool:
    """None, an empty text, or one of pandas's ways to say so."""
    if isinstance(cell, str | float | np.floating):
        return cell == "" or cell != cell
    return cell is None or type(cell).__name__ == "NAType"


def image_column(frame: "pd.DataFrame") -> int:
    """The place of the one column that holds images or their paths."""
    found = [
        place
        for place in range(frame.shape[1])
        if any(map(_is_image, map(unwrapped, sample(frame.iloc[:, place]))))
    ]
    if len(found) != 1:
        which = f"The columns {list(frame.columns[found])} all hold" if found else "No column holds"
        raise InputError(f"{which} images or their paths. Give one column, as frame['path'].")
    return found[0]


def sample(cells: "pd.Series") -> "pd.Series":
    filled = cells.dropna()
    return filled.iloc[:: len(filled) // 50 + 1]


def is_picture(cell: Any) -> bool:
    return isinstance(cell, bytes | Image.Image) or getattr(cell, "ndim", 0) > 1


def _is_image(cell: Any) -> bool:
    if isinstance(cell, str | os.PathLike):
        path = user_path(cell)
        return is_image(path.parent, path.name)
    return is_picture(cell)


def _is_one_image(shape: tuple[int, ...]) -> bool:
    if len(shape) == 3 and shape[2] not in _CHANNELS and shape[0] in (3, 4):
        raise InputError(
            f"An array of shape {shape} could be one image with its channels first, or {shape[0]} "
            "grey images. Give it as [array] for one image, or as list(array) for several."
        )
    if len(shape) not in (2, 3, 4):
        raise InputError(
            f"An array of shape {shape} is not images. Give (height, width), "
            "(height, width, channels), or a batch of either."
        )
    return len(shape) == 2 or (len(shape) == 3 and shape[2] in _CHANNELS)


def as_source(image: Any) -> ImageSource:
    """An array as a Pillow image. Its values are 0 to 255, or as floats may be 0 to 1."""
    if isinstance(image, str | os.PathLike | bytes | Image.Image):
        return image
    array = as_array(image)
    if array.ndim == 3 and array.shape[2] not in _CHANNELS and array.shape[0] in _CHANNELS:
        array = array.transpose(1, 2, 0)
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS)
    if array.dtype.kind not in "biuf" or not shaped or not array.size:
        raise InputError(
            f"Cannot take a {type(image).__name__} of shape {array.shape} for an image."
        )
    # Keras holds pixels as floats up to 255.
    unscaled = array.max() > _NORMALISED or (array.max() > 1 and not (array % 1).any())
    most = 255 if array.dtype.kind in "iu" or unscaled else 1
    if not 0 <= array.min() <= array.max() <= most:
        raise InputError(
            f"An image of type {array.dtype} must have values from 0 to {most}, and this has "
            f"{array.min():g} to {array.max():g}. Scale it to that range, and do not normalise it."
        )
    pixels = np.rint(array * (255.0 / most)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
