"""Accuracy against time: probe, auto and finetune beside fastai and AutoGluon.

Every contender is a whole process with cold caches, on the same splits, with duplicates kept. The
score is on the test split, or on the validation split of a set that has none. Results add up in
accuracy.json, from which the table and accuracy.png are made.
"""

import csv
import json
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks import images
from benchmarks.bench import Bench, Row
from benchmarks.home import SCRIPTS
from transferlab.config import Settings

PEERS = ("fastai", "autogluon")
STYLES = {
    "probe": ("o", "#1f77b4"),
    "auto": ("*", "#d95f02"),
    "finetune": ("s", "#1b9e77"),
    "fastai": ("^", "#7f7f7f"),
    "autogluon": ("v", "#333333"),
}


def write_tables(data: Path, folder: Path) -> None:
    splits = images.splits(data)
    for name in ("train", "val", "test"):
        with (folder / f"{name}.csv").open("w", newline="") as stream:
            rows = [(item.path, item.label) for item in splits.get(name, splits["val"])]
            csv.writer(stream).writerows([("image", "label"), *rows])


def python_of(bench: Bench, peer: str) -> Path | str | None:
    return getattr(bench.args, peer) or (sys.executable if find_spec(peer) else None)


def contend(bench: Bench, name: str, data: Path) -> dict[str, Any]:
    home, minutes = bench.home(f"accuracy/{data.name}/{name}"), bench.option("minutes", 8, 1)
    options = bench.network | {"data_root": data, "duplicates": "keep"}
    if name in PEERS:
        write_tables(data, home.folder)
        script = (python_of(bench, name), SCRIPTS / "peers.py")
        run = home.process(*script, name, data=home.folder, minutes=minutes)
    elif name == "auto":
        options.pop("img_size", None)  # It chooses its own.
        run = home.product(name, minutes=minutes, **options)
    elif name == "finetune" and bench.args.extrapolate:
        run = home.product(name, epochs=1, save_dir="out", **options)
        others = (Settings().epochs - 1) * home.outcome()["seconds"]
        return {"seconds": run.seconds + others, "accuracy": None}
    else:
        run = home.product(name, **options)
    return {"seconds": run.seconds, "accuracy": run.printed["accuracy"]}


def draw(results: dict[str, dict[str, Any]], file: Path) -> None:
    figure = Figure(figsize=(3.3 * len(results), 3.2), dpi=110, layout="constrained")
    for plot, (data, found) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        for name in (name for name in STYLES if name in found):
            point, (marker, colour) = found[name], STYLES[name]
            size = 14 if name == "auto" else 8
            minutes, accuracy = point["seconds"] / 60, point["accuracy"]
            if accuracy is None:
                plot.axvline(minutes, color=colour, linestyle="--", label=f"{name} (time alone)")
            else:
                plot.plot(minutes, 100 * accuracy, marker, color=colour, ms=size, label=name)
        plot.margins(0.12)
        plot.set(title=data, xlabel="minutes", xlim=(0, None))
        plot.spines[["top", "right"]].set_visible(False)
        plot.grid(color="0.92")
    figure.axes[0].set_ylabel("accuracy, %")
    labelled = {str(line.get_label()): line for plot in figure.axes for line in plot.lines}
    figure.legend(labelled.values(), labelled, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(file)


def cell(point: dict[str, Any] | None) -> str:
    if point is None:
        return ""
    score = "" if point["accuracy"] is None else f"{point['accuracy']:.1%} in "
    return f"{score}{point['seconds']:.0f} s"


def against_time(bench: Bench) -> Iterator[Row]:
    """Accuracy against time: probe, auto and finetune, beside fastai and AutoGluon."""
    bench.args.out.mkdir(parents=True, exist_ok=True)
    # Tiny results are kept apart, so that they never join the real ones.
    file = bench.args.out / bench.size("accuracy.json", "accuracy-tiny.json")
    results = json.loads(file.read_text()) if file.exists() else {}
    for data in bench.sets:
        for name in bench.only(STYLES):
            if name in PEERS and not python_of(bench, name):
                print(f"{name} is left out. Give --{name} a Python that has it.", file=sys.stderr)
                continue
            results.setdefault(data.name, {})[name] = contend(bench, name, data)
            file.write_text(json.dumps(results, indent=1))
    for name in STYLES:
        yield {"": name} | {data: cell(found.get(name)) for data, found in results.items()}
    draw(results, file.with_suffix(".png"))
