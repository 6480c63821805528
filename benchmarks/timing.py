"""How well a command's time is foreseen, how it grows, and how much of it is not training."""

import json
from collections.abc import Iterator
from typing import Any

from benchmarks import images
from benchmarks.bench import Bench, Row

JOBS: dict[str, tuple[list[str], dict[str, int]]] = {
    "finetune": ([], {"epochs": 3}),
    "transfer": ([], {"budgets": 4, "seeds": 1, "epochs": 2, "min_steps": 8}),
    "sweep": (["quick"], {"trials": 3, "epochs": 1}),
}
NETWORKS: dict[str, dict[str, Any]] = {
    f"{name} at {size}": {"model_name": model, "img_size": size}
    for name, model in {"Swin-T": "swin_tiny_patch4_window7_224", "ResNet-18": "resnet18"}.items()
    for size in (56, 112)
}


def estimates(bench: Bench) -> Iterator[Row]:
    """What --dry-run predicts, beside what the command then takes."""
    home = bench.home("estimates")
    train = images.splits(bench.sets[0], duplicates="auto")["train"]
    data = images.link(train, bench.option("images", 180, None), home.folder / "images")
    for name, network in bench.size(NETWORKS, {"tiny": bench.network}).items():
        row = {"said / took, s": name}
        for command, (arguments, own) in JOBS.items():
            options = own | network | {"data_root": data}
            dry = home.product(command, *arguments, **options, dry_run=True)
            said = dry.printed["estimated_seconds"]
            took = home.product(command, *arguments, **options).seconds
            row[f"`{command}`"] = f"{said:.0f} / {took:.0f} ({said / took - 1:+.0%})"
        yield row


def scaling(bench: Bench) -> Iterator[Row]:
    """How the audit, an epoch and memory grow with the number of images."""
    small = {"model_name": "test_resnet", "weights": "none", "img_size": 64, "epochs": 1}
    for count in bench.size([2_000, 6_000, 20_000], [30]):
        home = bench.home(f"scaling/{count}")
        data = images.generate(home.folder / "images", count, bench.size(100, 3), (256, 192))
        cold, warm = (home.product("check", data_root=data) for _ in range(2))
        training = home.product("finetune", data_root=data, save_dir="out", **small)
        yield {
            "images": f"{count:,}",
            "`check` cold, s": f"{cold.seconds:.1f}",
            "`check` warm, s": f"{warm.seconds:.1f}",
            "an epoch, s": f"{home.outcome()['seconds']:.1f}",
            "`check`, GB": f"{cold.peak_gb:.2f}",
            "`finetune`, GB": f"{training.peak_gb:.2f}",
        }


def overhead(bench: Bench) -> Iterator[Row]:
    """What tracking, saving and driving a study cost beside the training."""
    home = bench.home("overhead")

    # Swin-T with short epochs: its whole state is copied after each, and written each minute.
    options = {"data_root": "builtin:lines", "img_size": 32, "epochs": bench.size(12, 2)}
    run = home.product("finetune", **options | bench.network).printed["run_id"]
    first, *rest = sorted(
        home.client.get_metric_history(run, "epoch_seconds"), key=lambda m: m.step
    )
    wall = (rest[-1].timestamp - first.timestamp) / 1000
    yield _overhead("`finetune`", wall, [each.value for each in rest])

    # The whole process, so start-up, sampling and the report count too.
    spec = {
        "settings": {"recipe": "lines", "data_root": "builtin:lines", "epochs": 3},
        "space": {"lr": {"low": 1e-4, "high": 1e-2, "log": True}, "batch_size": [64, 128]},
        "pruner": "median",
        "trials": bench.size(200, 2),
        "finalists": 0,
    }
    (home.folder / "spec.yaml").write_text(json.dumps(spec))
    sweep = home.product("sweep", "spec.yaml")
    runs = [trial["run_id"] for trial in sweep.printed["trials"]]
    epochs = [m.value for run in runs for m in home.client.get_metric_history(run, "epoch_seconds")]
    yield _overhead(f"`sweep`, {len(runs)} trials", sweep.seconds, epochs)


def _overhead(job: str, wall: float, epochs: list[float]) -> Row:
    return {
        "job": job,
        "epochs": len(epochs),
        "training, s an epoch": f"{sum(epochs) / len(epochs):.2f}",
        "all else, s an epoch": f"{(wall - sum(epochs)) / len(epochs):.3f}",
    }
