"""The figures in docs/decisions.md: costs, marks for a person, `review` and `select`.

    python benchmarks/decisions.py DATA [review select unfamiliar max-error costs]

DATA holds the sets objects16, waste, knees and cells. `review` needs `pip install cleanlab`.
"""

import argparse
import os
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from measure import table

import transferlab
from transferlab.data import audit
from transferlab.data.dataset import Item
from transferlab.data.options import DataOptions
from transferlab.evaluation import error_threshold
from transferlab.reports import tables
from transferlab.runtime.tasks.classification.metrics import COST
from transferlab.studies.labelling import opinion
from transferlab.studies.labelling.interface import BackboneOptions

SHARED: dict[str, Any] = {"duplicates": "keep"}
QUIET = {"report_images": False}


def splits(root: Path) -> dict[str, list[Item]]:
    return audit.load(DataOptions(data_root=root, duplicates="keep")).splits


def manifest(items: Iterable[Item]) -> Path:
    file = Path(tempfile.mkdtemp(dir=".")).resolve() / "labels.csv"
    tables.write(file, ["path", "label", "split"], ([i.path, i.label, i.split] for i in items))
    return file


def review(data: Path) -> None:
    """A tenth of the training labels are changed to another class, drawn at random."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    rows = []
    for name in ("objects16", "waste"):
        given, found = splits(data / name), []
        train, classes = given["train"], sorted({item.label for item in given["train"]})
        count = len(train) // 10
        for seed in range(3):
            rng, noisy, flipped = np.random.default_rng(seed), list(train), set()
            for place in rng.choice(len(train), count, replace=False):
                other = rng.choice([each for each in classes if each != train[place].label])
                noisy[place] = replace(train[place], label=str(other))
                flipped.add(train[place].path)
            file = manifest([*noisy, *given["val"], *given.get("test", [])])
            result = transferlab.review(file, count=count, **SHARED)
            ours = [(file.parent / each.path).resolve() in flipped for each in result.suspects]
            # The same predictions again, for cleanlab.
            options = BackboneOptions(precision=SHARED["precision"])
            opinion = opinion.fit(DataOptions(data_root=file, duplicates="keep"), options)
            is_flip = np.array([item.path in flipped for item in opinion.items])
            both = opinion.out_of_fold.labels, opinion.out_of_fold.probabilities
            tops = [
                np.argsort(get_label_quality_scores(*both, method=method))
                for method in ("self_confidence", "normalized_margin")
            ]
            tops += [find_label_issues(*both, return_indices_ranked_by="self_confidence", n_jobs=1)]
            found.append([np.mean(ours), *(is_flip[top[:count]].sum() / count for top in tops)])
        rows.append([name, count, *(f"{share:.1%}" for share in np.mean(found, axis=0))])
        rows[-1].append(f"{min(each[0] for each in found):.1%}")
    header = ["review", "cleanlab: self-confidence", "margin", "find_label_issues", "worst seed"]
    table(["set", "flips", *header], rows)


def select(data: Path) -> None:
    """From 2 labels per class, with the rest of the training split as the pool."""
    given = splits(data / "waste")
    train, by_path = given["train"], {str(item.path): item for item in given["train"]}

    def accuracy(labelled: list[Item]) -> float:
        file = manifest([*labelled, *given["test"]])
        return transferlab.probe(file, **SHARED, **QUIET).test_accuracy

    def chosen(labelled: list[Item], rounds: int, seed: int) -> list[Item]:
        for _ in range(rounds):
            options = {"data_root": manifest(labelled), "count": 100 // rounds, "seed": seed}
            result = transferlab.select(list(by_path), **options, **SHARED)
            labelled = labelled + [by_path[each.path] for each in result.selected]
        return labelled

    found: dict[str, list[float]] = {}
    for seed in range(5):
        order = [train[place] for place in np.random.default_rng(seed).permutation(len(train))]
        classes = sorted({item.label for item in train})
        start = [item for c in classes for item in [i for i in order if i.label == c][:2]]
        rest = [item for item in order if item not in start]
        for name, labelled in {
            "100 at random": start + rest[:100],
            "200 at random": start + rest[:200],
            "100 by `select`, at once": chosen(start, 1, seed),
            "100 by `select`, in four rounds": chosen(start, 4, seed),
        }.items():
            found.setdefault(name, []).append(accuracy(labelled))
    rows = [[n, f"{np.mean(v):.1%}", f"{min(v):.1%} to {max(v):.1%}"] for n, v in found.items()]
    table(["labels added", "test accuracy", "range over five seeds"], rows)


def unfamiliar(data: Path) -> None:
    options = SHARED | QUIET
    models = {
        "probe": transferlab.probe(data / "waste", **options),
        "Swin-T, size 112, 2 epochs": transferlab.finetune(
            data / "waste", img_size=112, epochs=2, **options
        ),
    }
    others = {"knees": "knees/val", "cells": "cells"}
    rows = []
    for name, model in models.items():
        shares = [model.decisions.review.unfamiliar]
        for folder in others.values():
            found = transferlab.predict(model.run_id, data / folder, precision=SHARED["precision"])
            shares.append(np.mean([each.reason == "unfamiliar" for each in found.predictions]))
        rows.append([name, *(f"{share:.1%}" for share in shares)])
    table(["model of waste", "its test images", *others], rows)


def max_error(data: Path) -> None:
    """Validation sets are drawn from all the held-out predictions, whose error rates are known."""
    rows = []
    for name, limits in {"waste": (0.01, 0.02), "knees": (0.2, 0.4)}.items():
        transferlab.probe(data / name, save_dir=name, **SHARED, **QUIET)
        files = sorted(Path(name, "predictions").glob("*.csv"))
        parts = [tables.read_predictions(file.read_text("utf-8")) for file in files]
        confidence = np.concatenate([each.confidence for each in parts])
        correct = np.concatenate([each.correct for each in parts])
        for limit, size in ((limit, size) for limit in limits for size in (400, 2000)):
            held, marked = [], []
            for seed in range(1000):
                drawn = np.random.default_rng(seed).integers(len(correct), size=size)
                threshold = error_threshold.min_confidence(confidence[drawn], correct[drawn], limit)
                rest = correct[confidence >= threshold]
                held.append((~rest).sum() <= limit * len(rest))
                marked.append(1 - len(rest) / len(correct))
            shares = (1 - correct.mean(), np.mean(held), np.median(marked))
            rows.append([name, limit, size, *(f"{share:.1%}" for share in shares)])
    header = ["validation images", "errors unmarked", "promise kept", "median share marked"]
    table(["set", "--max-error", *header], rows)


def costs(data: Path) -> None:
    """Knees as two classes: grade 2 and up is osteoarthritis."""
    items = (item for items in splits(data / "knees").values() for item in items)
    file = manifest(replace(i, label="arthritis" if i.label >= "2" else "healthy") for i in items)
    options = SHARED | QUIET | {"group_pattern": r"(\d+)[LR]\."}
    plain, rows = transferlab.probe(file, **options), []
    for price in ("arthritis=3", "arthritis=10"):
        aware = transferlab.probe(file, costs=price, **options).decisions.cost
        unaware = transferlab.evaluate(
            plain.run_id, split="test", costs=price, precision=SHARED["precision"], **QUIET
        ).decisions.cost
        cells = [COST.with_interval(each.value, each.interval) for each in (aware, unaware)]
        rows.append([price, *cells, COST.format(aware.constant_cost)])
    table(["--costs", "with costs", "without", "best constant answer"], rows)


if __name__ == "__main__":
    parts = {
        each.__name__.replace("_", "-"): each
        for each in (review, select, unfamiliar, max_error, costs)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    SHARED["precision"] = arguments.precision
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{scratch}/mlflow.db"
        for part in arguments.parts:
            parts[part](arguments.data)
