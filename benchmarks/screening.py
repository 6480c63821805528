"""`sweep quick` beside the same command at another commit. Prints a Markdown table.

Training time is the sum of every epoch of every trial and finalist.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import mean

from measure import PRODUCT, measure, table
from mlflow import MlflowClient

from run import link
from transferlab.data import audit
from transferlab.data.options import DataOptions

IMAGES = {"train": 300, "val": 150, "test": 378}


def sweep(words: list[object], home: Path) -> list[str]:
    done = measure(words, home)
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    runs = client.search_runs(["0"])
    epochs = (client.get_metric_history(run.info.run_id, "epoch_seconds") for run in runs)
    winner = {
        f"config.{name}": str(value) for name, value in done.printed["best"]["params"].items()
    }
    scores = [
        run.data.metrics["test_accuracy"]
        for run in runs
        if "test_accuracy" in run.data.metrics and winner.items() <= run.data.params.items()
    ]
    return [
        f"{sum(point.value for history in epochs for point in history):.0f} s",
        f"{done.seconds:.0f} s",
        f"{mean(scores):.1%} (by seed: {', '.join(f'{each:.1%}' for each in scores)})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the sweeps.")
    parser.add_argument(
        "--data", type=Path, nargs="+", required=True, help="Sets with a test split."
    )
    parser.add_argument("--against", required=True, help="A commit of this repository.")
    (args, more), rows = parser.parse_known_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(["git", "archive", "-o", folder / "old.tar", args.against], check=True)
        shutil.unpack_archive(folder / "old.tar", folder / "old")
        versions = {args.against: ["env", f"PYTHONPATH={folder}/old/src"], "this version": []}
        for data in args.data:
            images = folder / data.name
            for split, items in audit.load(DataOptions(data_root=data)).splits.items():
                link(items, IMAGES[split], images / split)
            for version, prefix in versions.items():
                words = [
                    *prefix,
                    *PRODUCT,
                    "sweep",
                    "quick",
                    "--data-root",
                    images,
                    "--json",
                    *more,
                ]
                rows.append([data.name, version, *sweep(words, folder / f"home-{len(rows)}")])
    table(["set", "code", "training", "whole command", "the winner's test accuracy"], rows)


if __name__ == "__main__":
    main()
