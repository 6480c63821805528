"""A pandas DataFrame as a data set."""

import os
from pathlib import Path
from typing import Any

from transferlab.paths import data_dir, digest, write_whole


def save(frame: Any) -> Path:
    """A manifest of the frame, kept under the name of its content. Paths are made absolute."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    frame = frame.reset_index(drop=frame.index.dtype.kind in "iu" and frame.index.name is None)
    found = False
    for place in range(frame.shape[1]):
        cells = frame.iloc[:, place]
        sample = cells.iloc[:: len(cells) // 50 + 1]
        if any(isinstance(cell, str | os.PathLike) and os.path.isfile(cell) for cell in sample):
            frame.isetitem(place, cells.map(os.path.abspath, na_action="ignore"))
            found = True
    if not found:
        raise ValueError(
            "no column of the DataFrame holds paths of image files, "
            f"either absolute or relative to {Path.cwd()}"
        )
    text = frame.to_csv(index=False, lineterminator="\n")
    file = data_dir() / "frames" / digest(text) / "DataFrame.csv"
    write_whole(file, text)
    return file
