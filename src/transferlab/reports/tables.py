"""CSV files that a spreadsheet opens safely, and that read back exactly."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from transferlab.data.dataset import SPLIT_HEADER, Dataset
from transferlab.data.formulas import escape, unescape
from transferlab.evaluation.predictions import Predictions

_FIXED = ("path", "hash", "group", "label", "predicted", "confidence")


def write_rows(stream: IO[str], rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(stream).writerows(map(escape, row) for row in rows)


def write(file: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", encoding="utf-8", newline="") as stream:
        write_rows(stream, [header])
        write_rows(stream, rows)


def write_predictions(folder: Path, split: str, predictions: Predictions) -> None:
    p, names = predictions, predictions.classes
    columns = zip(p.paths, p.hashes, p.groups, p.labels, p.probabilities.tolist(), strict=True)
    write(
        folder / "predictions" / f"{split}.csv",
        [*_FIXED, *(f"p({name})" for name in names)],
        (
            [
                path,
                file,
                group,
                names[label],
                names[shares.index(max(shares))],
                max(shares),
                *shares,
            ]
            for path, file, group, label, shares in columns
        ),
    )


def read_predictions(text: str) -> Predictions:
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    classes = tuple(name[2:-1] for name in header[len(_FIXED) :])
    paths, hashes, groups, labels = ([unescape(row[i]) for row in rows] for i in range(4))
    numbers = np.array([classes.index(label) for label in labels])
    shares = np.array([row[len(_FIXED) :] for row in rows], dtype=np.float64)
    return Predictions(classes, paths, hashes, groups, numbers, shares)


def write_split(folder: Path, dataset: Dataset) -> None:
    """split.csv, which is itself a manifest, and left_out.csv if anything was."""
    items = (item for items in dataset.splits.values() for item in items)
    rows = ([i.name, i.label, i.split, i.group, i.hash, i.fingerprint] for i in items)
    write(folder / "split.csv", SPLIT_HEADER, rows)
    if dataset.left_out:
        write(folder / "left_out.csv", ["path", "reason"], dataset.left_out)
