"""Accuracy against time: probe, auto and finetune beside fastai and AutoGluon.

Every contender is a whole process with cold caches, on the same splits, with duplicates kept. The
score is on the test split, or on the validation split of a set that has none. Results add up in
one JSON file, from which the table and the figure are made.
"""

import argparse
import csv
import json
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from measure import PRODUCT, measure, table

from transferlab.config import Settings
from transferlab.data import audit
from transferlab.data.options import DataOptions

PEERS = Path(__file__).with_name("peers.py").resolve()
STYLES = {
    "probe": ("o", "#1f77b4"),
    "auto": ("*", "#d95f02"),
    "finetune": ("s", "#1b9e77"),
    "fastai": ("^", "#7f7f7f"),
    "autogluon": ("v", "#333333"),
}


def write_tables(data: Path, folder: Path) -> None:
    splits = audit.load(DataOptions(data_root=data, duplicates="keep")).splits
    for name in ("train", "val", "test"):
        with (folder / f"{name}.csv").open("w", newline="") as stream:
            rows = [(item.path, item.label) for item in splits.get(name, splits["val"])]
            csv.writer(stream).writerows([("image", "label"), *rows])


def contend(name: str, data: Path, args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    limit = ["--minutes", args.minutes]
    if name in ("fastai", "autogluon"):
        write_tables(data, folder)
        words = [getattr(args, name), PEERS, name, "--data", folder, *limit]
    else:
        words = [*PRODUCT, name, "--data-root", data, "--duplicates", "keep", "--json"]
        words += limit if name == "auto" else []
    if name == "finetune" and args.extrapolate:
        run = measure([*words, "--epochs", 1, "--save-dir", "out"], folder)
        epoch = json.loads((folder / "out/outcome.json").read_text())["seconds"]
        return {"seconds": run.seconds + (Settings().epochs - 1) * epoch, "accuracy": None}
    run = measure(words, folder)
    keys = ("accuracy", "test_accuracy", "best_val_accuracy")
    accuracy = next(run.printed[key] for key in keys if run.printed.get(key) is not None)
    return {"seconds": run.seconds, "accuracy": accuracy, "verdict": run.printed.get("verdict")}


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
    labelled = {line.get_label(): line for plot in figure.axes for line in plot.lines}
    figure.legend(labelled.values(), labelled, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(file)


def cell(point: dict[str, Any] | None) -> str:
    if point is None:
        return ""
    score = "" if point["accuracy"] is None else f"{point['accuracy']:.1%} in "
    return f"{score}{point['seconds']:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="*", default=[], help="Sets in any layout.")
    parser.add_argument("--minutes", type=float, default=8, help="For auto and for each peer.")
    parser.add_argument("--only", nargs="+", choices=STYLES, default=list(STYLES))
    parser.add_argument(
        "--fastai", default=find_spec("fastai") and sys.executable, help="Its Python."
    )
    parser.add_argument(
        "--autogluon", help="The Python of an environment with autogluon.multimodal."
    )
    parser.add_argument("--extrapolate", action="store_true", help="Time finetune by one epoch.")
    parser.add_argument("--results", type=Path, default=Path("accuracy.json"))
    args = parser.parse_args()
    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    for data in args.data:
        for name in (name for name in args.only if getattr(args, name, True)):
            with tempfile.TemporaryDirectory() as folder:
                found = contend(name, data.resolve(), args, Path(folder))
            results.setdefault(data.name, {})[name] = found
            args.results.write_text(json.dumps(results, indent=1))
    rows = [[name, *(cell(found.get(name)) for found in results.values())] for name in STYLES]
    table(["", *results], rows)
    draw(results, args.results.with_suffix(".png"))


if __name__ == "__main__":
    main()
