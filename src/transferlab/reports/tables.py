"""CSV files that a spreadsheet opens safely, and that read back exactly."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from transferlab.data.csv_formulas import escape, unescape
from transferlab.data.dataset import SPLIT_HEADER, Dataset
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.review_reasons import REASONS
from transferlab.runtime.tasks import KINDS, Classification


def write_rows(stream: IO[str], rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(stream).writerows(map(escape, row) for row in rows)


def write(
    file: Path, header: Sequence[str], rows: Iterable[Iterable[Any]], encoding: str = "utf-8"
) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", encoding=encoding, newline="") as stream:
        write_rows(stream, [header])
        write_rows(stream, rows)


def write_predictions(folder: Path, split: str, predictions: Predictions) -> None:
    p = predictions
    columns = {
        "path": p.paths,
        "hash": p.hashes,
        "group": p.groups,
        **p.task.to_table(p.targets, p.values, p.predicted),
    }
    if p.reasons is not None and p.reasons.any():
        columns["reason"] = [REASONS[reason] for reason in p.reasons]
    if p.task.name != Classification.name:
        columns["task"] = [p.task.name] * len(p)
    write(folder / "predictions" / f"{split}.csv", [*columns], zip(*columns.values(), strict=True))


def read_predictions(text: str, split: str = "") -> Predictions:
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    columns = {name: [*map(unescape, cells)] for name, *cells in zip(header, *rows, strict=True)}
    kind = KINDS[columns["task"][0]] if "task" in columns else Classification
    task, targets, values, answers = kind.from_table(columns)
    reasons = None
    if "reason" in columns:
        reasons = np.array([REASONS.index(cell or None) for cell in columns["reason"]])
    images = columns["path"], columns["hash"], columns["group"]
    return Predictions(task, *images, targets, values, answers, reasons, split == "cv")


def write_split(folder: Path, dataset: Dataset) -> None:
    """split.csv, which is itself a manifest, and left_out.csv if anything was."""
    items = (item for items in dataset.splits.values() for item in items)
    rows = (
        [i.name, i.label, i.split, i.own_group or i.group, i.hash, i.fingerprint] for i in items
    )
    write(folder / "split.csv", SPLIT_HEADER, rows)
    if dataset.left_out:
        write(folder / "left_out.csv", ["path", "reason"], dataset.left_out)
