"""What tracking, saving and driving a study cost beside the training. Prints a Markdown table."""

import json
import tempfile
from pathlib import Path

from measure import PRODUCT, measure, table
from mlflow import MlflowClient


def finetune(home: Path) -> list[str]:
    """Swin-T with short epochs: its whole state is copied after each, and written each minute."""
    options = ["--data-root", "builtin:lines", "--img-size", 32, "--epochs", 12, "--json"]
    run_id = measure([*PRODUCT, "finetune", *options], home).printed["run_id"]
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    first, *rest = sorted(client.get_metric_history(run_id, "epoch_seconds"), key=lambda m: m.step)
    wall, training = (rest[-1].timestamp - first.timestamp) / 1000, sum(m.value for m in rest)
    return row("`finetune`, Swin-T at size 32", wall, training, len(rest))


def study(home: Path) -> list[str]:
    """The whole process, so start-up, sampling and the report count too."""
    spec = {
        "settings": {"recipe": "lines", "data_root": "builtin:lines", "epochs": 3},
        "space": {"lr": {"low": 1e-4, "high": 1e-2, "log": True}, "batch_size": [64, 128]},
        "pruner": "median",
        "trials": 200,
        "finalists": 0,
    }
    (home / "spec.yaml").write_text(json.dumps(spec))
    measured = measure([*PRODUCT, "sweep", "spec.yaml", "--json"], home)
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    runs = [trial["run_id"] for trial in measured.printed["trials"]]
    epochs = [m.value for run in runs for m in client.get_metric_history(run, "epoch_seconds")]
    return row("`sweep`, 200 trials of the line CNN", measured.seconds, sum(epochs), len(epochs))


def row(job: str, wall: float, training: float, epochs: int) -> list[str]:
    return [job, str(epochs), f"{training / epochs:.2f}", f"{(wall - training) / epochs:.3f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [finetune(Path(folder)), study(Path(folder))]
    table(["job", "epochs", "training, s an epoch", "all else, s an epoch"], rows)
