"""A pandas DataFrame, or images and their labels, as a data set."""

import hashlib
import io
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from transferlab.data import in_memory
from transferlab.data.reading.tables import FRAME
from transferlab.host.paths import data_dir, digest, replacing, write_whole
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.images import decode, map_threads


def labelled(images: in_memory.Images, labels: Any, task: Any = None) -> dict[str, Any]:
    """The data options for scikit-learn's X and y."""
    import pandas as pd

    given, options = in_memory.listed(images), dict[str, Any]()
    if hasattr(labels, "columns") and labels.shape[1] > 1:
        table = pd.DataFrame({str(name): _cells(labels[name]) for name in labels.columns})
        options["label_column"] = ",".join(name.replace(",", "") for name in table.columns)
    else:
        table = pd.DataFrame({"label": _cells(labels)})
    if len(given) != len(table):
        raise InputError(f"There are {len(given):,} images but {len(table):,} labels.")
    if task == "ordinal" and getattr(getattr(labels, "dtype", None), "ordered", False):
        options["grades"] = [grade for grade in labels.dtype.categories if (labels == grade).any()]
    if odd := [c for c in given if isinstance(c, tuple | list | dict | int)]:
        in_memory.as_source(odd[0])  # It says what is wrong.
    table.insert(0, "path", pd.Series(given, dtype=object))
    return options | {"data_root": table}


def _cells(labels: Any) -> list[Any]:
    """One for each image, from a list, a column, an array or a tensor."""
    if hasattr(labels, "__array__") and not hasattr(labels, "isna"):
        labels = in_memory.as_array(labels)
    if getattr(labels, "ndim", 1) == 2 and labels.shape[1] == 1:
        labels = np.asarray(labels)[:, 0]
    unfit = isinstance(labels, str | bytes | Mapping | set) or not isinstance(labels, Iterable)
    if unfit or getattr(labels, "ndim", 1) not in (1, 2):
        raise InputError("The labels must be a list, a column or an array, in the images' order.")
    is_matrix = getattr(labels, "ndim", 1) == 2 and labels.dtype.kind in "biuf"
    if is_matrix and not np.isin(labels, (0, 1)).all():
        raise InputError(
            f"Labels of shape {labels.shape} must be 0 or 1, with a column for each label. "
            "For regression, give one number for each image."
        )
    return [in_memory.as_array(cell)[()] if hasattr(cell, "__array__") else cell for cell in labels]


def _is_collection(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset) or getattr(cell, "ndim", 0) == 1


def _as_list(cell: Any) -> Any:
    """As JSON, since pandas would write a long array with lines broken and items left out."""
    if not _is_collection(cell):
        return cell
    items = cell.tolist() if hasattr(cell, "tolist") else cell
    names = [str(item) for item in items]
    return json.dumps(sorted(names) if isinstance(cell, set | frozenset) else names)


def save(frame: Any) -> Path:
    """A manifest of the frame, kept under the name of its content. Paths are made absolute."""
    frame = in_memory.as_pandas(frame)
    frame = frame.to_frame() if frame.ndim == 1 else frame
    frame = frame.reset_index(drop=frame.index.dtype.kind in "iu" and frame.index.name is None)
    found = False
    for place in range(frame.shape[1]):
        if frame.iloc[:, place].dtype == object:
            frame.isetitem(place, frame.iloc[:, place].map(in_memory.unwrapped))
        cells = frame.iloc[:, place]
        if any(map(in_memory.is_picture, cells)):
            frame.isetitem(place, list(map_threads(_as_file, enumerate(cells))))
            cells = frame.iloc[:, place]
        elif any(map(_is_collection, cells)):
            frame.isetitem(place, [*map(_as_list, cells)])
        sample = in_memory.sample(cells)
        if any(isinstance(cell, str | os.PathLike) and os.path.isfile(cell) for cell in sample):
            frame.isetitem(place, cells.map(_absolute))
            found = True
    if not found:
        raise ValueError(
            "no column of the DataFrame holds images or paths of image files, "
            f"either absolute or relative to {Path.cwd()}"
        )
    text = frame.to_csv(index=False, lineterminator="\n")
    file = data_dir() / "frames" / digest(text) / FRAME
    write_whole(file, text)
    return file


def _absolute(cell: Any) -> str:
    if not in_memory.is_missing(cell) and not isinstance(cell, str | os.PathLike):
        raise InputError(f"Cannot take {cell!r:.60} for the path of an image.")
    return "" if in_memory.is_missing(cell) else os.path.abspath(cell)


def _as_file(row: tuple[int, Any]) -> str:
    """An image in memory is written without loss, so that its run can be resumed and evaluated."""
    if in_memory.is_missing(row[1]):
        return ""
    place, source = row[0], in_memory.as_source(row[1])
    if not isinstance(source, bytes | Image.Image):
        return os.fspath(source)
    stream = io.BytesIO()
    try:
        decode(source, side=2**16).save(stream, "PNG", compress_level=1)
    except UnreadableImage as error:
        if not isinstance(source, bytes):
            raise InputError(f"Cannot read image {place}: {error}.") from None
        stream = io.BytesIO(source)  # The audit reports it, as it does any damaged file.
    content = stream.getvalue()
    file = (
        data_dir() / "frames" / "images" / f"{place}-{hashlib.sha256(content).hexdigest()[:16]}.png"
    )
    if not file.exists():
        with replacing(file) as unfinished:
            unfinished.write_bytes(content)
    return str(file)
