"""A pandas DataFrame, or images and their labels, as a data set."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from transferlab.data import in_memory, memory_images
from transferlab.data.reading.tables import FRAME
from transferlab.host.paths import data_dir, digest, write_whole
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import Classification, Task

_TYPES = ".types.json"  # Beside a manifest: the type of each column, by the values in it.


def labelled(
    images: in_memory.Images, labels: Any, task: Any = None, groups: Any = None
) -> dict[str, Any]:
    """The data options for scikit-learn's X and y."""
    import pandas as pd

    given, options = in_memory.listed(images), dict[str, Any]()
    if hasattr(labels, "columns") and labels.shape[1] > 1:
        table = pd.DataFrame({str(name): label_cells(labels[name]) for name in labels.columns})
        options["label_column"] = ",".join(name.replace(",", "") for name in table.columns)
    else:
        table = pd.DataFrame({"label": label_cells(labels)})
    if len(given) != len(table):
        raise InputError(f"There are {len(given):,} images but {len(table):,} labels.")
    if task == "ordinal" and getattr(getattr(labels, "dtype", None), "ordered", False):
        options["grades"] = [grade for grade in labels.dtype.categories if (labels == grade).any()]
    if odd := [c for c in given if isinstance(c, tuple | list | dict | int)]:
        in_memory.as_source(odd[0])  # It says what is wrong.
    if groups is not None:
        if np.shape(groups) != (len(given),):
            raise InputError(f"There must be one group for each of the {len(given):,} images.")
        table["group"], options["group_column"] = label_cells(groups), "group"
    table.insert(0, "path", pd.Series(given, dtype=object))
    return options | {"data_root": table}


def label_cells(labels: Any) -> list[Any]:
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
    found, entry, types = False, "", dict[str, str]()
    for place in range(frame.shape[1]):
        if frame.iloc[:, place].dtype == object:
            frame.isetitem(place, frame.iloc[:, place].map(in_memory.unwrapped))
        cells = frame.iloc[:, place]
        if any(map(in_memory.is_picture, cells)) or any(map(_is_file, in_memory.sample(cells))):
            key, paths = memory_images.as_files(list(cells))
            frame.isetitem(place, paths)
            found, entry = True, entry or key
        elif any(map(_is_collection, cells)):
            frame.isetitem(place, [*map(_as_list, cells)])
        else:
            names, own = _names(map(str, cells.dropna().tolist())), _type_of(cells)
            types[names] = own if types.get(names, own) == own else "str"
    if not found:
        raise ValueError(
            "no column of the DataFrame holds images or paths of image files, "
            f"either absolute or relative to {Path.cwd()}"
        )
    text = frame.to_csv(index=False, lineterminator="\n")
    # The name of the cache entry with its images is part of its path, for `memory_images.hold`.
    file = data_dir() / "frames" / entry / digest(text, types) / FRAME
    write_whole(file.with_name(_TYPES), json.dumps(types))
    write_whole(file, text)
    return file


def _is_file(cell: Any) -> bool:
    return isinstance(cell, str | os.PathLike) and os.path.isfile(cell)


def _type_of(cells: Any) -> str:
    from pandas.api.types import infer_dtype

    kind = infer_dtype(cells.astype(object))
    return {"integer": "int", "floating": "float", "boolean": "bool"}.get(kind, "str")


def _names(names: Iterable[str]) -> str:
    return digest(sorted(set(names)))


def label_type(table: Path | None, task: Task) -> str:
    """The type of the column that held just these classes, if the table was a DataFrame."""
    if not (table and table.name == FRAME and isinstance(task, Classification)):
        return "str"
    file = table.with_name(_TYPES)
    return json.loads(file.read_text()).get(_names(task.classes), "str") if file.exists() else "str"
