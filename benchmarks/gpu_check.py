"""One check of a CUDA card: the CUDA tests, and the main jobs beside the tuned baseline.

It writes gpu-check.json and gpu-check.md, and ends within its minutes. A step that fails or runs
out of its share of the time is reported, and the others go on. It needs no network once the hub's
cache holds the weights.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks import images
from benchmarks.bench import CUDA, Bench, Row, machine, markdown
from benchmarks.home import ROOT, Home, Measured

# Each step's share of the time. What one leaves goes to those after it.
STEPS = {"tests": 3, "probe": 1, "reference": 4, "rows": 4}


class Steps:
    """Each step adds to its table as it goes, so that a failure keeps what came before."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.device, self.deadline = bench, bench.args.device, 0.0
        self.count = bench.option("images", 1772, 48)
        self.network = bench.network | {"img_size": bench.option("img_size", 224, 32)}
        self.recipe = self.network | {
            "freeze_epochs": bench.option("freeze_epochs", 5, 1),
            "epochs": bench.option("epochs", 30, 1),
        }

    @cached_property
    def data(self) -> Path:
        """Split and class folders, which the baseline can read too."""
        folder, given = self.bench.folder / "gpu-check", self.bench.args.data
        root = given[0] if given else images.generate(folder / "made", self.count, 16, (300, 240))
        splits = images.splits(root, test_fraction=0, val_fraction=0.116)
        for split in ("train", "val"):
            images.link(splits[split], None, folder / "images" / split)
        return folder / "images"

    def home(self, name: str) -> Home:
        home = self.bench.home(f"gpu-check/{name}")
        home.deadline = self.deadline
        return home

    def ours(self, home: str, *arguments: str, **options: Any) -> Measured:
        options |= {"data_root": self.data, "duplicates": "keep", "device": self.device}
        return self.home(home).product(*arguments, **options)

    def tests(self, table: list[Row]) -> None:
        home = self.home("tests")
        if self.device == "cuda":
            home.environment["TRANSFERLAB_TEST_GPU"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        which = self.bench.size([f"{ROOT}/tests", "-n4"], [f"{ROOT}/tests/training"])
        found = home.process(sys.executable, "-m", "pytest", "-qm", "cuda", *which)
        table.append({"result": found.last_line})

    def probe(self, table: list[Row]) -> None:
        for name in ("cold", "warm"):
            found = self.ours("probe", "probe", **self.network)
            table.append(_row(name, found, found.printed["accuracy"]))

    def reference(self, table: list[Row]) -> None:
        for name in ("cold", "warm"):
            found = self.ours("reference", "finetune", recipe="reference", **self.recipe)
            table.append(_row(f"transferlab, {name}", found, found.printed["best_val_accuracy"]))
        options = self.recipe | {"style": "tuned", "data": self.data}
        found = self.home("tuned").script("baselines.py", "train", **options)
        table.append(_row("tuned baseline", found, found.printed["accuracy"]))
        for row in table:
            row["tuned over this"] = round(found.seconds / row["seconds"], 2)

    def rows(self, table: list[Row]) -> None:
        found = self.ours("reference", "sweep", "reference", finalists=0, **self.recipe)
        table += [
            {"run": str(trial["params"]), "accuracy": trial["value"], "state": trial["state"]}
            for trial in found.printed["trials"]
        ]
        table.append(_row("all seven", found, found.printed["best"]["value"]))


def _row(name: str, found: Measured, accuracy: float) -> Row:
    return {"run": name, "seconds": round(found.seconds, 2), "accuracy": round(accuracy, 4)}


def page(report: dict[str, Any]) -> str:
    lines = ["# GPU check\n", *(f"- {name}: {value}" for name, value in report["setup"].items())]
    for name, step in report["steps"].items():
        lines.append(f"\n## {name}: {step['result']}\n")
        lines += markdown(step["rows"])
        if step["error"]:
            lines.append(f"```\n{step['error']}\n```")
    return "\n".join(lines)


def check(bench: Bench) -> Iterator[Row]:
    """The CUDA tests and the main jobs on a GPU, within ten minutes."""
    args, steps, names = bench.args, Steps(bench), bench.only(STEPS)
    end = time.monotonic() + 60 * bench.option("minutes", 9.5, 60)
    if args.device == "cuda" and not CUDA:
        sys.exit("PyTorch finds no CUDA device. --device cpu tries the check itself.")
    data = args.data[0] if args.data else f"{steps.count} generated, so accuracy means nothing"
    setup = {"machine": machine(), "device": args.device, "images": str(data)}
    report: dict[str, Any] = {"setup": setup, "steps": {}}
    args.out.mkdir(parents=True, exist_ok=True)
    for place, name in enumerate(names):
        share = STEPS[name] / sum(STEPS[each] for each in names[place:])
        steps.deadline = time.monotonic() + share * (end - time.monotonic())
        step: dict[str, Any] = {"result": "passed", "rows": [], "error": None}
        report["steps"][name] = step
        try:
            getattr(steps, name)(step["rows"])
        except Exception as error:  # Whatever it is, the other steps still have their say.
            step |= {"result": "failed", "error": str(error)}
        (args.out / "gpu-check.json").write_text(json.dumps(report, indent=1))
        (args.out / "gpu-check.md").write_text(page(report), encoding="utf-8")
        yield {"step": name, "result": step["result"]}
    if any(step["error"] for step in report["steps"].values()):
        raise RuntimeError(f"A step failed. {args.out / 'gpu-check.md'} says why.")
