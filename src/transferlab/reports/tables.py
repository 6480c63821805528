"""CSV files that a spreadsheet opens safely, and that read back exactly."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from transferlab.data.csv_formulas import escape, unescape
from transferlab.data.dataset import SPLIT_HEADER, Dataset
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.review_reasons import REASONS

_FIXED = ("path", "hash", "group", "label", "predicted", "confidence")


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
    p, names = predictions, np.array(predictions.classes, dtype=object)
    fixed = (
        p.paths,
        p.hashes,
        p.groups,
        names[p.labels],
        names[p.predicted],
        p.confidence.tolist(),
    )
    columns: dict[str, Any] = dict(zip(_FIXED, fixed, strict=True))
    columns |= zip((f"p({name})" for name in names), p.probabilities.T.tolist(), strict=True)
    if p.miss_costs is not None:
        columns["miss_cost"] = p.miss_costs.tolist()
    if p.reasons is not None and p.reasons.any():
        columns["reason"] = [REASONS[reason] for reason in p.reasons]
    write(folder / "predictions" / f"{split}.csv", [*columns], zip(*columns.values(), strict=True))


def read_predictions(text: str, split: str = "") -> Predictions:
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    classes = tuple(name[2:-1] for name in header if name.startswith("p("))
    paths, hashes, groups, *named = (list(map(unescape, columns[name])) for name in _FIXED[:5])
    labels, answers = (np.array([classes.index(name) for name in names]) for names in named)
    shares = np.array([columns[f"p({name})"] for name in classes], dtype=np.float64).T
    found = Predictions(
        classes, paths, hashes, groups, labels, shares, cross_validated=split == "cv"
    )
    if "reason" in columns:
        reasons = [REASONS.index(reason or None) for reason in columns["reason"]]
        found = replace(found, reasons=np.array(reasons))
    if "miss_cost" not in columns:
        return found
    return replace(found, answers=answers, miss_costs=np.array(columns["miss_cost"], np.float64))


def write_split(folder: Path, dataset: Dataset) -> None:
    """split.csv, which is itself a manifest, and left_out.csv if anything was."""
    items = (item for items in dataset.splits.values() for item in items)
    rows = (
        [i.name, i.label, i.split, i.own_group or i.group, i.hash, i.fingerprint] for i in items
    )
    write(folder / "split.csv", SPLIT_HEADER, rows)
    if dataset.left_out:
        write(folder / "left_out.csv", ["path", "reason"], dataset.left_out)
