"""One check of a CUDA card: the CUDA tests, and the main jobs beside the tuned baseline.

It writes gpu-check.json and gpu-check.md, and ends within its minutes. A part that fails or runs
out of its share of the time is reported, and the others go on.
"""

import argparse
import json
import os
import platform
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import photos
import torch
from measure import PRODUCT, Measured, markdown, measure

from run import BASELINE, link
from transferlab.data import audit
from transferlab.data.options import DataOptions

ROOT = Path(__file__).resolve().parents[1]
# Each part's share of the time. What one leaves goes to those after it.
PARTS = {"tests": 3, "probe": 1, "reference": 4, "rows": 4}
Rows = list[dict[str, Any]]


class Check:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.deadline = args, folder, 0.0
        self.shape = ["--img-size", args.img_size]
        self.shape += ["--freeze-epochs", args.freeze_epochs, "--epochs", args.epochs]

    @cached_property
    def data(self) -> Path:
        """Split and class folders, which the baseline can read too."""
        root = self.args.data or photos.write(
            self.folder / "made", self.args.images, 16, (300, 240)
        )
        options = DataOptions(
            data_root=root, duplicates="keep", test_fraction=0, val_fraction=0.116
        )
        splits = audit.load(options).splits
        for split in ("train", "val"):
            link(splits[split], None, self.folder / "images" / split)
        return self.folder / "images"

    def run(self, words: list[Any], home: str) -> Measured:
        return measure(words, self.folder / home, self.deadline - time.monotonic())

    def ours(self, home: str, *words: Any) -> Measured:
        common = ["--data-root", self.data, "--duplicates", "keep", "--device", self.args.device]
        return self.run([*PRODUCT, *words, *common, "--json"], home)

    def tests(self, rows: Rows) -> None:
        if self.args.device == "cuda":
            os.environ["TRANSFERLAB_TEST_GPU"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        words = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", ROOT / "tests/training"]
        rows.append({"result": self.run(words, "tests").last_line})

    def probe(self, rows: Rows) -> None:
        for name in ("cold", "warm"):
            found = self.ours("probe", "probe", "--img-size", self.args.img_size)
            rows.append(_row(name, found, found.printed["accuracy"]))

    def reference(self, rows: Rows) -> None:
        for name in ("cold", "warm"):
            found = self.ours("reference", "finetune", "--recipe", "reference", *self.shape)
            rows.append(_row(f"transferlab, {name}", found, found.printed["best_val_accuracy"]))
        words = [*BASELINE, "train", "--style", "tuned", "--data", self.data, *self.shape]
        found = self.run(words, "tuned")
        rows.append(_row("tuned baseline", found, found.printed["accuracy"]))
        for row in rows:
            row["tuned over this"] = round(found.seconds / row["seconds"], 2)

    def rows(self, rows: Rows) -> None:
        found = self.ours("reference", "sweep", "reference", *self.shape, "--finalists", 0)
        rows += [
            {"run": str(trial["params"]), "accuracy": trial["value"], "state": trial["state"]}
            for trial in found.printed["trials"]
        ]
        rows.append(_row("all seven", found, found.printed["best"]["value"]))


def _row(name: str, found: Measured, accuracy: float) -> dict[str, Any]:
    return {"run": name, "seconds": round(found.seconds, 1), "accuracy": round(accuracy, 4)}


def page(report: dict[str, Any]) -> str:
    lines = ["# GPU check\n", *(f"- {name}: {value}" for name, value in report["machine"].items())]
    for name, part in report["parts"].items():
        lines.append(f"\n## {name}: {'failed' if part['error'] else 'passed'}\n")
        if columns := list({column: None for row in part["rows"] for column in row}):
            lines.append(markdown(columns, [[r.get(c, "") for c in columns] for r in part["rows"]]))
        if part["error"]:
            lines.append(f"```\n{part['error']}\n```")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="Photos in any layout. Else some are generated.")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--out", type=Path, default=Path(), help="The folder for the two files.")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    sizes = {"images": 1772, "img-size": 224, "freeze-epochs": 5, "epochs": 30}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args, end = parser.parse_args(), time.monotonic()
    end += 60 * args.minutes
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device. --device cpu tries the script itself.")
    machine = {
        "device": torch.cuda.get_device_name() if args.device == "cuda" else "cpu",
        "versions": f"Python {platform.python_version()}, torch {torch.__version__}",
        "images": str(args.data or f"{args.images} generated ones, so accuracy means nothing"),
    }
    report: dict[str, Any] = {"machine": machine, "parts": {}}
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        check = Check(args, Path(folder))
        for place, name in enumerate(args.parts):
            share = PARTS[name] / sum(PARTS[each] for each in args.parts[place:])
            check.deadline = time.monotonic() + share * (end - time.monotonic())
            part = report["parts"][name] = {"rows": [], "error": None}
            try:
                getattr(check, name)(part["rows"])
            except Exception as error:  # Whatever it is, the other parts still have their say.
                part["error"] = str(error)
            print(f"{name}: {'failed' if part['error'] else 'passed'}", flush=True)
            (args.out / "gpu-check.json").write_text(json.dumps(report, indent=1))
            (args.out / "gpu-check.md").write_text(page(report), encoding="utf-8")
    return int(any(part["error"] for part in report["parts"].values()))


if __name__ == "__main__":
    sys.exit(main())
