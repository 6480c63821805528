import json
import re
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import mlflow
import pytest
import timm
from mlflow import MlflowClient
from safetensors.torch import save_file
from support import TINY, all_runs, artifact, history, interrupted_after, run, write_classes

import transferlab
from transferlab import InputError, TransferlabError
from transferlab.config import Settings
from transferlab.reports import tables
from transferlab.runs import publishing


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


def test_advice_and_mistakes_come_from_the_validation_split(client, tmp_path):
    root = tmp_path / "set"
    for seed, split in enumerate(("train", "val", "test")):
        write_classes(root / split, ["blue", "green", "red"], 8, seed)
    for file in list((root / "test/red").iterdir())[1:]:
        file.rename(root / "test/blue" / file.name)
    result = transferlab.finetune(root, **TINY, lr=1e-2, epochs=8)
    assert result.best_val_accuracy > 0.9 > 0.8 > result.test_accuracy
    assert "weakest class" not in " ".join(result.advice)
    page = artifact(client, result.run_id, "report.html").read_text()
    assert 'alt="val/' in page and 'alt="test/' not in page


def test_evaluations_are_compared_by_their_models_own_metric_and_seeds(client, photos):
    options = TINY | {"epochs": 1, "monitor": "balanced_accuracy"}
    scored = []
    for lr, seed in ((1e-2, 1), (1e-2, 2), (1e-6, 1), (1e-6, 2)):
        transferlab.finetune(photos, **options, lr=lr, seed=seed, save_dir="out")
        scored.append(transferlab.evaluate("out/model", data_root=photos).run_id)
    result = transferlab.compare(*scored)
    assert list(result.settings.values()) == [scored[:2], scored[2:]]
    (comparison,) = result.comparisons
    assert (comparison.metric, comparison.allows_for_seeds) == ("balanced_accuracy", True)


def test_resume_wants_the_same_starting_weights(client, photos):
    save_file(timm.create_model("test_resnet").state_dict(), "start.safetensors")
    with interrupted_after(epoch=1):
        transferlab.finetune(photos, **TINY | {"weights": "start.safetensors"})
    save_file(timm.create_model("test_resnet").state_dict(), "start.safetensors")
    with pytest.raises(InputError, match=r"start\.safetensors have changed"):
        transferlab.resume(all_runs(client)[0].info.run_id)


def test_a_run_interrupted_after_its_training_is_not_trained_again(client, photos, capsys):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(publishing, "publish", Mock(side_effect=KeyboardInterrupt))
        transferlab.finetune(photos, **TINY, epochs=2)
    capsys.readouterr()
    result = transferlab.resume(all_runs(client)[0].info.run_id)
    assert not re.search(r"epoch \d", capsys.readouterr().err)
    assert transferlab.evaluate(result.run_id).accuracy == result.best_val_accuracy


IN_A_NOTEBOOK = """
import logging, os, sys
import mlflow, optuna, timm, torch, transferlab
from PIL import Image
from transferlab.host import process

def state():
    levels = [logging.getLogger(name).level for name in ("mlflow", "optuna")]
    return dict(os.environ), levels, Image.MAX_IMAGE_PIXELS, torch.get_rng_state().tolist()

process.keep_freed_memory = None  # Calling it would fail.
torch.manual_seed(7)
before = state()
run = transferlab.sweep("synthetic", data_root=sys.argv[1], epochs=1, trials=1, finalists=0).run_id
run = transferlab.finetune(sys.argv[1], recipe="lines", epochs=1).run_id
transferlab.load(run).predict(Image.new("RGB", (9, 9)))
list(transferlab.classify(run, sys.argv[1]))
for old, new in zip(before, state()):
    assert old == new, (old, new)
"""


def test_a_library_call_leaves_the_callers_process_as_it_was(client, photos):
    run(sys.executable, "-c", IN_A_NOTEBOOK, photos)
