"""The figures in docs/targets.md. --data holds the sets, under the names that the docs use."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

import transferlab
from benchmarks.bench import Bench, Row
from benchmarks.decisions import named
from benchmarks.images import splits
from transferlab.reports import tables
from transferlab.runtime.tasks import METRICS

COFFEE = {
    "classification": "main_stress",
    "ordinal": "severity",
    "regression": "severity",
    "multilabel": "miner,rust,phoma,cercospora",
}


def probe(bench: Bench, data: Any, **options: Any) -> Any:
    """In a home that these parts share, so that each image's features are computed once."""
    with bench.home("kinds").entered():
        return transferlab.probe(data, **bench.network | options)


def scores(bench: Bench) -> Iterator[Row]:
    """A default probe of each kind of target: its time on coffee, and its scores."""
    yield from _on_coffee(bench)
    yield from _on_knees(bench)
    yield from _on_portions(bench)


def _on_coffee(bench: Bench) -> Iterator[Row]:
    """The backbone's pass is the same for every kind, so a first run puts it in the cache."""
    home, data = bench.home("kinds"), bench.network | {"data_root": named(bench, "coffee")}
    for place, kind in enumerate(["classification", *COFFEE]):
        columns = bench.size({"label_column": COFFEE[kind]}, {})
        run = home.product("probe", **data, **columns, task=kind)
        metric, test = METRICS[run.printed["monitor"]], run.printed["scores"]["test"]
        yield {
            "coffee": kind if place else "the first run",
            "CPU seconds": f"{run.cpu_seconds:.0f}",
            "test score": f"{metric.with_interval(test['value'], test['interval'])} {metric.name}",
        }


def _on_knees(bench: Bench) -> Iterator[Row]:
    size = {"img_size": bench.args.img_size} if bench.args.img_size else {}
    for kind in ("classification", "ordinal"):
        saved = bench.folder / "knees" / kind
        probe(bench, named(bench, "knees"), task=kind, save_dir=saved, **size)
        test = tables.read_predictions((saved / "predictions/test.csv").read_text("utf-8"))
        yield {
            "knees": kind,
            "kappa": f"{test.metrics['kappa']:.3f}",
            "far errors": f"{np.mean(abs(test.predicted - test.targets) > 1):.1%}",
            "accuracy": f"{test.metrics['accuracy']:.1%}",
        }


def _on_portions(bench: Bench) -> Iterator[Row]:
    """A split follows from the groups' names, so other names give another."""
    columns = bench.size({"label_column": "grams", "group_column": "portion"}, {})
    items = [*chain(*splits(named(bench, "portions"), task="regression", **columns).values())]
    file, found = bench.folder / "portions.csv", []
    for seed in range(bench.size(10, 1)):
        rows = ([item.path, item.label, f"{seed} {item.unit}"] for item in items)
        tables.write(file, ["path", "label", "group"], rows)
        result = probe(bench, file, task="regression", test_fraction=0.15)
        found.append((result.scores["test"].value, result.constant, result.coverage.value))
    summaries: dict[str, Any] = {"mean": np.mean, "least": np.min, "most": np.max}
    for name, summary in summaries.items():
        error, constant, held = summary(found, axis=0)
        yield {
            "splits of portions": name,
            "MAE": f"{error:.1f}",
            "the median's MAE": f"{constant:.1f}",
            "inside the 90% interval": f"{held:.1%}",
        }
