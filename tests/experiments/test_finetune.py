import json
import shutil
from pathlib import Path

import mlflow
import pytest
from mlflow import MlflowClient
from support import TINY, all_runs, artifact, history, write_classes

import transferlab
from transferlab import InputError, TransferlabError
from transferlab.config import Settings
from transferlab.reports import tables


def test_a_run_holds_its_whole_record(model):
    client, result = MlflowClient(), model.result
    run = client.get_run(result.run_id)
    assert (run.info.status, run.info.run_name[:15]) == ("FINISHED", "swin_tiny-quick")
    assert {f"config.{name}" for name in Settings.model_fields} <= run.data.params.keys()
    assert run.inputs.dataset_inputs[0].dataset.digest == result.dataset_digest
    for metric in (
        "train_loss",
        "val_accuracy",
        "lr",
        "images_per_second",
        "system/cpu_utilization_percentage",
    ):
        assert [step for step, _ in history(client, result.run_id, metric)] == [1, 2]
    assert run.data.metrics["best_val_accuracy"] == result.best_val_accuracy > 0.6
    assert history(client, result.run_id, "test_accuracy") == [(0, result.test_accuracy)]
    logged = client.get_logged_model(run.outputs.model_outputs[0].model_id)
    assert {m.key: m.value for m in logged.metrics}["test_accuracy"] == result.test_accuracy
    assert "shapes" in logged.tags["mlflow.modelVersions"]
    names = "config.json curves.png report.html augmented.png split.csv predictions/val.csv"
    for name in [*names.split(), "predictions/test.csv", "checkpoints/best.safetensors"]:
        assert artifact(client, result.run_id, name).read_bytes() == (model.out / name).read_bytes()
    assert json.loads((model.out / "config.json").read_text())["img_size"] == 64


def test_the_reference_recipes_rates(client, photos):
    result = transferlab.finetune(photos, recipe="reference", **TINY)
    rates = history(client, result.run_id, "lr")
    assert rates == [(epoch, 1e-4 if epoch <= 5 else 5e-5) for epoch in range(1, 36)]
    pairs = zip(
        *(history(client, result.run_id, m) for m in ("val_accuracy", "val_loss")), strict=True
    )
    assert result.best_epoch == max(pairs, key=lambda pair: (pair[0][1], -pair[1][1]))[0][0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model_name": "resnet81"}, "Unknown model 'resnet81'. Did you mean"),
        ({"model_name": "resnet18.nope"}, "a1_in1k"),
        ({"model_name": "test_vit", "img_size": 8}, "size 8"),
        ({"batch_size": 1}, "BatchNorm"),
        ({"device": "mps"}, "no mps device"),
        ({"weights": "0" * 32}, "no run"),
        ({"save_dir": "mlflow.db/x"}, "Cannot write"),
    ],
)
def test_bad_input_is_refused_before_any_run(client, photos, options, cause):
    with pytest.raises(InputError, match=cause):
        transferlab.finetune(photos, **TINY | options)
    assert all_runs(client) == []


def test_divergence_fails_the_run(client, photos):
    with pytest.raises(TransferlabError, match="NaN"):
        transferlab.finetune(photos, **TINY, lr=1e25)
    (run,) = all_runs(client)
    assert run.info.status == "FAILED"
    assert "NaN" in run.data.tags["mlflow.note.content"]


def test_without_report_images_no_picture_is_logged(client, photos):
    result = transferlab.finetune(photos, **TINY, epochs=1, report_images=False, experiment="mine")
    scored = transferlab.evaluate(result.run_id, report_images=False)
    assert client.get_run(result.run_id).info.experiment_id != "0"
    for run_id, figures in ((result.run_id, ["curves.png"]), (scored.run_id, [])):
        assert [file.name for file in artifact(client, run_id).rglob("*.png")] == figures
        assert "image/jpeg" not in artifact(client, run_id, "report.html").read_text()


def test_a_made_split_ignores_the_seed_and_is_the_one_evaluated(client, photos, tmp_path):
    root = shutil.copytree(photos / "train", tmp_path / "flat")
    with mlflow.start_run() as outer:
        first = transferlab.finetune(root, **TINY, epochs=1, seed=1)
    second = transferlab.finetune(root, **TINY | {"weights": first.run_id}, epochs=1, seed=2)
    assert client.get_run(first.run_id).data.tags["mlflow.parentRunId"] == outer.info.run_id
    assert first.dataset_digest == second.dataset_digest
    for given in ({}, {"data_root": root}):
        scored = transferlab.evaluate(first.run_id, **given)
        assert scored.uncalibrated_loss == pytest.approx(first.best_val_loss, abs=1e-5)
    assert transferlab.evaluate(first.run_id, split="all").count == 12
    next(root.glob("*/*")).unlink()
    with pytest.raises(InputError, match="changed since training"):
        for split in ("train", "val", "test"):
            transferlab.evaluate(first.run_id, split=split)


def test_no_image_is_scored_that_the_starting_weights_trained_on(client, photos, tmp_path):
    def tuned(root, weights, **options):
        return transferlab.finetune(root, **TINY | {"weights": weights}, epochs=1, **options).run_id

    def scored(run_id):
        files = artifact(client, run_id, "predictions").iterdir()
        return {Path(p).name for f in files for p in tables.read_predictions(f.read_text()).paths}

    first, old = tuned(photos, "none"), {file.name for file in photos.glob("train/*/*")}
    with pytest.raises(InputError, match="trained on all the val images"):
        tuned(photos / "train", first)
    assert scored(tuned(photos / "train", first, duplicates="keep")) <= old
    # A model in between, which never met the first one's images itself.
    new = write_classes(tmp_path / "new", ["blue", "green", "red"], 12, seed=9)
    second = tuned(new, first)
    both = shutil.copytree(
        photos / "train", shutil.copytree(new, tmp_path / "both"), dirs_exist_ok=True
    )
    assert not scored(transferlab.evaluate(second, data_root=both, split="all").run_id) & old
    third = tuned(both, second)
    assert scored(third) and not scored(third) & old
    assert "starting weights trained on it" in artifact(client, third, "left_out.csv").read_text()
