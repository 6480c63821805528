"""transferlab beside the stock baselines, as whole processes. Prints Markdown tables.

The first repeat of each contender has cold caches and no store; later ones reuse both.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path
from statistics import mean, median
from typing import Any

import torch
from measure import PRODUCT, Measured, measure, table
from PIL import Image

from transferlab.data import audit
from transferlab.data.dataset import Item
from transferlab.data.options import DataOptions
from transferlab.runtime.devices import Hardware

BASELINE = [sys.executable, Path(__file__).with_name("baselines.py").resolve()]
CUDA = torch.cuda.is_available()
SEED = object()  # Stands for another seed in each repeat.
Results = dict[str, list[Measured]]


def link(items: list[Item], count: int | None, folder: Path) -> Path:
    """An even sample of the images as class folders, which every contender can read."""
    count = min(count or len(items), len(items))
    for index in range(count):
        item = items[index * len(items) // count]
        (folder / item.label).mkdir(parents=True, exist_ok=True)
        (folder / item.label / f"{index}{item.path.suffix}").symlink_to(item.path)
    return folder


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.data = args, folder, folder / "images"
        self.splits = audit.load(DataOptions(data_root=args.data, duplicates="keep")).splits
        link(self.splits["train"], args.images, self.data / "train")
        link(self.splits["val"], args.images and args.images // 3, self.data / "val")
        phases = (5, 30) if CUDA else (1, 1)
        self.phases = ["--freeze-epochs", phases[0], "--epochs", phases[1], "--seed", SEED]

    def race(
        self, title: str, contenders: dict[str, list[Any]], accuracy: Callable[[dict], float]
    ) -> Results:
        results: Results = {name: [] for name in contenders}
        for repeat in range(self.args.repeats):  # In turn, so that a busy spell hits all alike.
            for name, words in contenders.items():
                seeded = [42 + repeat if word is SEED else word for word in words]
                if CUDA and (repeat, title, name) == (1, "finetune", "transferlab"):
                    # One run is too short to fill the compiler's cache unasked, as a study would.
                    once = ["--compile", "always", "--freeze-epochs", 0, "--epochs", 1]
                    measure([*seeded, *once], self.folder / title / name)
                results[name].append(measure(seeded, self.folder / title / name))
        ours, rows = [each.seconds for each in results["transferlab"]], []
        for name, runs in results.items():
            cold, *warm = [each.seconds for each in runs]
            scores = [r.printed.get("accuracy") or accuracy(r.printed) for r in runs]
            spread = f"{median(warm):.1f} ({min(warm):.1f} to {max(warm):.1f})" if warm else "-"
            ratios = f"{cold / ours[0]:.2f}" + (
                f" / {median(warm) / median(ours[1:]):.2f}" if warm else ""
            )
            peak = max(each.peak_gb for each in runs)
            rows.append(
                [
                    name,
                    f"{cold:.1f}",
                    spread,
                    ratios,
                    f"{peak:.1f}",
                    ", ".join(f"{score:.1%}" for score in scores),
                ]
            )
        print(f"### {title}\n")
        table(
            [
                "",
                "cold, s",
                "warm, s (range)",
                "time over ours, cold / warm",
                "peak GB",
                "accuracy",
            ],
            rows,
        )
        return results

    def stock(self, job: str, styles: list[str]) -> dict[str, list[Any]]:
        styles = [*styles, "compiled"] if CUDA else styles
        return {
            s: [*BASELINE, job, "--style", s, "--data", self.data, *self.phases] for s in styles
        }

    def finetune(self) -> None:
        ours = [
            *PRODUCT,
            "finetune",
            "--recipe",
            "reference",
            "--data-root",
            self.data,
            *self.phases,
        ]
        ours += ["--duplicates", "keep", "--save-dir", "out", "--json"]
        contenders = {"transferlab": ours, **self.stock("train", ["plain", "tuned"])}
        if find_spec("fastai"):
            contenders["fastai"] = [*BASELINE, "fastai", "--data", self.data, *self.phases]
        results = self.race("finetune", contenders, itemgetter("best_val_accuracy"))
        # Ours are read from its last run, so take the others' from their last too.
        epochs = {name: runs[-1].printed.get("epoch_seconds") for name, runs in results.items()}
        outcome = json.loads((self.folder / "finetune/transferlab/out/outcome.json").read_text())
        epochs["transferlab"] = own = [each["epoch_seconds"] for each in outcome["history"]]
        table(
            [
                "",
                "frozen epoch, s",
                "full epoch, s",
                "full epoch over ours",
                "its `reference` over our `quick`",
            ],
            [
                [
                    name,
                    f"{s[0]:.1f}",
                    f"{s[-1]:.1f}",
                    f"{s[-1] / own[-1]:.2f}",
                    f"{(5 * s[0] + 30 * s[-1]) / (10 * own[-1]):.1f}",
                ]
                for name, s in epochs.items()
            ],
        )

    def quick(self) -> None:
        """The default recipe's accuracy on the data as given, which needs a test split."""
        ours = [*PRODUCT, "finetune", "--data-root", self.args.data.resolve(), "--seed", SEED]
        self.race("quick", {"transferlab": [*ours, "--json"]}, itemgetter("test_accuracy"))

    def accuracy(self) -> None:
        """Accuracy against time, beside the peers. accuracy.py has more options."""
        script = Path(__file__).with_name("accuracy.py")
        results = self.folder / "accuracy.json"
        subprocess.run(
            [
                sys.executable,
                script,
                "--data",
                self.args.data,
                "--results",
                results,
                *self.args.more,
            ],
            check=True,
        )

    def study(self) -> None:
        ours = [*PRODUCT, "sweep", "reference", "--data-root", self.data, *self.phases]
        # A study that is run again only continues, so each repeat gets a storage of its own.
        ours = ["sh", "-c", 'rm -f optuna.db; exec "$@"', "sh", *ours, "--finalists", 0, "--json"]
        contenders = {"transferlab": ours, **self.stock("study", ["tuned"])}
        self.race("study", contenders, lambda printed: printed["best"]["value"])

    def _predict(self, title: str, images: Path) -> None:
        home = self.folder / "model"
        if not home.exists():
            short = ["--epochs", 0, "--freeze-epochs", 1, "--lr", 1e-3, "--save-dir", "out"]
            measure([*PRODUCT, "finetune", "--data-root", self.data, *short, "--json"], home)
            measure(
                [*PRODUCT, "export", "out", "--format", "timm", "--save-dir", "timm", "--json"],
                home,
            )
        contenders = {
            "transferlab": [*PRODUCT, "predict", home / "out", images, "--device", "cpu", "--json"],
            "plain": [*BASELINE, "predict", "--data", images, "--model", home / "timm"],
        }
        self.race(
            title,
            contenders,
            lambda printed: mean(
                Path(p["path"]).parent.name == p["label"] for p in printed["predictions"]
            ),
        )

    def predict(self) -> None:
        self._predict("predict", link(self.splits["train"], 1000, self.folder / "photos"))

    def predict_large(self) -> None:
        """On photos enlarged to 12 megapixels, with noise that makes them as slow to decode."""
        folder = link(self.splits["val"], 96, self.folder / "large")
        noise = Image.effect_noise((4000, 3000), 60).convert("RGB")
        for file in list(folder.glob("*/*")):
            image = Image.blend(Image.open(file).convert("RGB").resize(noise.size), noise, 0.08)
            file.unlink()  # The link, not the user's photo.
            image.save(file.with_suffix(".jpg"), quality=90)
        self._predict("predict_large", folder)

    def synthetic(self) -> None:
        ours = [*PRODUCT, "synthetic", "--seeds", 20, "--device", "cpu", "--json"]
        contenders = {"transferlab": ours, "plain": [*BASELINE, "synthetic"]}
        self.race(
            "synthetic",
            contenders,
            lambda printed: mean(r["test_accuracy"] for r in printed["runs"]),
        )


def main() -> None:
    usual = ["finetune", *["study"] * CUDA, "predict", "predict_large", "synthetic"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="Photos in any layout.")
    parser.add_argument(
        "--jobs", nargs="+", choices={*usual, "study", "quick", "accuracy"}, default=usual
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--images", type=int, default=None if CUDA else 96, help="To train on.")
    args, more = parser.parse_known_args()
    if more and "accuracy" not in args.jobs:
        parser.error(f"unrecognised arguments: {' '.join(more)}")
    args.more = more
    device = torch.cuda.get_device_name() if CUDA else f"{torch.get_num_threads()} CPU threads"
    print(f"torch {torch.__version__}, {device}, {Hardware.choose().precision}\n")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        for job in args.jobs:
            getattr(bench, job)()


if __name__ == "__main__":
    main()
