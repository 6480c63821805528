import csv
import json

import pytest
import timm
import torch
from safetensors.torch import save_file
from support import TINY, all_runs, artifact, history, of_kind

import transferlab
from transferlab import InputError
from transferlab.runs import run_files
from transferlab.runtime import tensorfile

PUBLISHED = {
    (8, "scratch"): 73.44,
    (8, "frozen"): 80.00,
    (8, "finetune"): 50.94,
    (32, "scratch"): 76.88,
    (32, "frozen"): 82.50,
    (32, "finetune"): 88.44,
}


def test_the_synthetic_study_reproduces_the_published_run(client, tmp_path):
    result = transferlab.synthetic(seeds=1, save_dir="out")
    for arm in result.runs:
        slack = 0.32 if arm.method == "scratch" else 4
        assert 100 * arm.test_accuracy == pytest.approx(
            PUBLISHED[arm.per_class, arm.method], abs=slack
        )
        assert (arm.feature_change == 0) == (arm.method == "frozen")
        assert arm.trainable_parameters == (3460 if arm.method == "frozen" else 8188)
        assert len(history(client, arm.run_id, "val_loss")) == 12
        assert artifact(client, arm.run_id, "checkpoints/best.safetensors").exists()
    (source,) = of_kind(client, "source")
    assert source.data.metrics["best_val_accuracy"] == 1
    assert [r.data.tags.get("mlflow.parentRunId") for r in all_runs(client)].count(
        result.run_id
    ) == 7
    stored = json.loads((tmp_path / "out/results.json").read_text())
    assert (len(stored["test_labels"]), len(stored["runs"][0]["probabilities"])) == (320, 320)
    assert len(list(csv.DictReader((tmp_path / "out/comparison.csv").open()))) == 6
    assert {f.stem for f in (tmp_path / "out").glob("*.png")} == {
        "accuracy",
        "curves",
        "confusion",
        "samples",
    }
    assert "one seed" in result.verdict
    assert "More labels are still paying off: going from 8 to 32" in result.verdict

    runs = {(arm.per_class, arm.method): arm.run_id for arm in result.runs}
    (comparison,) = transferlab.compare(
        runs[8, "finetune"], runs[32, "finetune"], monitor="accuracy"
    ).comparisons
    assert (comparison.a, comparison.verdict) == (runs[8, "finetune"], "worse")
    with pytest.raises(InputError, match="different images"):
        transferlab.compare(runs[8, "frozen"], source.info.run_id)


@pytest.fixture
def small(tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "start.safetensors")
    return TINY | {"weights": "start.safetensors", "epochs": 2, "min_steps": 4}


def test_transfer_nests_its_subsets_and_shares_the_classifier_start(client, photos, small):
    result = transferlab.transfer(photos / "train", **small, budgets="2,4", seeds=2, lr=1e-9)
    assert len(result.runs) == 12
    files = {
        (arm.per_class, arm.method): tensorfile.read(
            artifact(client, arm.run_id, "checkpoints/best.safetensors")
        )
        for arm in result.runs
        if arm.replicate == 0
    }
    few, more = (files[budget, "frozen"][1]["seen"] for budget in (2, 4))
    assert set(few["train"]) < set(more["train"])
    assert (len(few["train"]), few["val"], few["test"]) == (6, more["val"], more["test"])
    for weights, _ in files.values():
        torch.testing.assert_close(weights["fc.weight"], files[2, "scratch"][0]["fc.weight"])
    # At this learning rate nothing is learnt, so twice the labels must make no difference.
    assert (result.comparisons[-1].verdict, result.comparisons[-1].metric) == (
        "unclear",
        "accuracy",
    )
    assert "It is unclear whether more labels still pay off" in result.verdict
    by_method = [a.run_id for a in result.runs if a.per_class == 4 and a.method != "scratch"]
    compared = transferlab.compare(*by_method)
    assert [len(runs) for runs in compared.settings.values()] == [2, 2]
    assert compared.comparisons[0].allows_for_seeds


def test_a_budget_above_a_class_is_refused_by_name(client, photos, small):
    with pytest.raises(InputError, match="'blue' has 11"):
        transferlab.transfer(photos, **small, budgets=[12])
    with pytest.raises(InputError, match="64 images"):
        transferlab.synthetic(budgets=[65])


def test_an_interrupted_study_keeps_its_finished_arms(client, monkeypatch):
    write_result, calls = run_files.write_result, []

    def interrupt_the_third(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        write_result(*arguments)

    monkeypatch.setattr(run_files, "write_result", interrupt_the_third)
    with pytest.raises(KeyboardInterrupt):
        transferlab.synthetic(seeds=1, budgets=[8])
    (parent,) = of_kind(client, "synthetic")
    assert parent.info.status == "KILLED"
    result = transferlab.resume(parent.info.run_id)
    assert (result.run_id, len(result.runs)) == (parent.info.run_id, 3)
    assert sorted(r.info.status for r in of_kind(client, "arm")) == [*["FINISHED"] * 3, "KILLED"]
    assert transferlab.resume(parent.info.run_id) == result


def test_a_finetune_arm_whose_best_epoch_is_frozen_gets_a_verdict(client, photos, small):
    """The second phase has so high a learning rate that it only does harm."""
    options = small | {
        "freeze_epochs": 2,
        "epochs": 1,
        "unfrozen_lr_factor": 1e4,
        "monitor": "loss",
    }
    result = transferlab.transfer(photos, **options, budgets=2, seeds=1, scratch_lr=1e-9, lr=1e-4)
    assert {arm.method: arm.feature_change for arm in result.runs}["finetune"] == 0
    assert "so it did not change: finetune-k2-rep0" in result.verdict


def test_a_diverging_arm_fails_alone(client, photos, small):
    result = transferlab.transfer(photos, **small, budgets=2, seeds=1, scratch_lr=1e30)
    assert [arm.method for arm in result.runs] == ["frozen", "finetune"]
    assert list(result.failed) == ["scratch-k2-rep0"] and "NaN" in result.verdict
    assert len(result.comparisons) == 1
    statuses = {run.info.run_name: run.info.status for run in all_runs(client)}
    assert statuses.pop("scratch-k2-rep0") == "FAILED" and set(statuses.values()) == {"FINISHED"}
