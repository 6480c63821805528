"""A pandas DataFrame, or images and their labels, as a data set."""

import hashlib
import io
import os
from pathlib import Path
from typing import Any

from PIL import Image

from transferlab.data import in_memory
from transferlab.host.paths import data_dir, digest, replacing, write_whole
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.images import decode, map_threads


def labelled(images: in_memory.Images, labels: Any) -> Any:
    """A DataFrame of scikit-learn's X and y."""
    import pandas as pd

    given = in_memory.listed(images)
    if isinstance(labels, str) or getattr(labels, "ndim", 1) != 1:
        raise InputError("The labels must be a list or a column, with one class for each image.")
    if len(given) != len(names := list(labels)):
        raise InputError(f"There are {len(given):,} images but {len(names):,} labels.")
    return pd.DataFrame({"path": pd.Series(given, dtype=object), "label": names})


def save(frame: Any) -> Path:
    """A manifest of the frame, kept under the name of its content. Paths are made absolute."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    frame = frame.reset_index(drop=frame.index.dtype.kind in "iu" and frame.index.name is None)
    found = False
    for place in range(frame.shape[1]):
        cells = frame.iloc[:, place]
        if any(map(in_memory.is_picture, cells)):
            frame.isetitem(place, list(map_threads(_as_file, enumerate(cells))))
            cells = frame.iloc[:, place]
        sample = cells.iloc[:: len(cells) // 50 + 1]
        if any(isinstance(cell, str | os.PathLike) and os.path.isfile(cell) for cell in sample):
            frame.isetitem(place, cells.map(os.path.abspath, na_action="ignore"))
            found = True
    if not found:
        raise ValueError(
            "no column of the DataFrame holds images or paths of image files, "
            f"either absolute or relative to {Path.cwd()}"
        )
    text = frame.to_csv(index=False, lineterminator="\n")
    file = data_dir() / "frames" / digest(text) / "DataFrame.csv"
    write_whole(file, text)
    return file


def _as_file(row: tuple[int, Any]) -> str:
    """An image in memory is written without loss, so that its run can be resumed and evaluated."""
    place, source = row[0], in_memory.as_source(row[1])
    if not isinstance(source, bytes | Image.Image):
        return os.fspath(source)
    stream = io.BytesIO()
    try:
        decode(source, side=2**16).save(stream, "PNG", compress_level=1)
    except UnreadableImage as error:
        raise InputError(f"Cannot read image {place}: {error}.") from None
    content = stream.getvalue()
    file = (
        data_dir() / "frames" / "images" / f"{place}-{hashlib.sha256(content).hexdigest()[:16]}.png"
    )
    if not file.exists():
        with replacing(file) as unfinished:
            unfinished.write_bytes(content)
    return str(file)
