"""What release 0.1.0 stored, at format version 1, must open whole. Its own code writes it."""

import shutil
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient
from PIL import Image
from support import environment, history, of_kind, run, written_by

import transferlab

WRITER = Path(__file__).with_name("write_with_0_1.py")


@pytest.fixture(scope="module")
def written(photos, empty_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.copyfile(empty_store, folder / "mlflow.db")
    shutil.copytree(photos, folder / "photos")
    # The released code missed this duplicate, so its sweep trained on a set that is now smaller.
    turned = shutil.copytree(photos, folder / "turned")
    Image.open(turned / "val/red/1-2-0.png").rotate(180).save(turned / "train/red/turned.png")
    stored = written_by("80b47e3", WRITER, folder)
    env = environment(PYTHONPATH=str(Path(stored["code"]).parents[1]))
    run(sys.executable, WRITER, "die", cwd=folder, env=env, status=9)
    return folder, stored


@pytest.fixture
def old(written, monkeypatch):
    monkeypatch.chdir(written[0])
    return written[1]


def curves(run_id):
    return [history(MlflowClient(), run_id, name) for name in ("train_loss", "val_loss", "lr")]


@pytest.mark.parametrize("reference", ["run", "models:/shapes/1", "out", "out/model"])
def test_a_model_gives_the_same_answers(old, reference):
    reference = old["finetune"]["run_id"] if reference == "run" else reference
    found = transferlab.predict(reference, "photos/val", precision="fp32").predictions
    for now, then in zip(found, old["predict"]["predictions"], strict=True):
        assert now.probabilities == pytest.approx(then["probabilities"], abs=1e-6)


def test_a_model_is_evaluated_on_its_own_images(old):
    scored = transferlab.evaluate("models:/shapes/1", precision="fp32")
    assert (scored.count, scored.accuracy) == (18, old["evaluate"]["accuracy"])
    assert scored.loss == pytest.approx(old["evaluate"]["loss"], abs=1e-6)
    assert transferlab.evaluate("out", data_root="photos", split="all").count == 18 + 15


def test_a_run_compares_as_equal_to_its_own_evaluation(old):
    runs = old["finetune"]["run_id"], old["evaluate"]["run_id"]
    (comparison,) = transferlab.compare(*runs, monitor="loss").comparisons
    assert comparison.difference == pytest.approx(0, abs=1e-6)


def test_a_seeded_finetune_has_the_same_history_and_data(old):
    again = transferlab.finetune("photos", **old["options"], crop="center")
    assert curves(again.run_id) == curves(old["finetune"]["run_id"])
    assert again.dataset_digest == old["finetune"]["dataset_digest"]
    (comparison,) = transferlab.compare(again.run_id, old["finetune"]["run_id"]).comparisons
    assert comparison.difference == 0


def test_a_killed_run_ends_as_an_unbroken_one(old, capsys):
    (killed,) = (r for r in of_kind(MlflowClient(), "finetune") if r.info.status != "FINISHED")
    result = transferlab.resume(killed.info.run_id)
    assert "after epoch 2" in capsys.readouterr().err
    assert curves(result.run_id) == curves(old["finetune"]["run_id"])


@pytest.mark.parametrize("name", ["finetune", "evaluate", "sweep"])
def test_a_finished_runs_result_is_read_back(old, name):
    found = transferlab.resume(old[name]["run_id"]).model_dump(mode="json")
    assert found | old[name] == found | {"ui": old[name]["ui"]}


def test_a_sweep_is_extended_under_its_first_run(old):
    assert transferlab.check("turned").dropped == ["train/red/turned.png"]
    assert transferlab.sweep("spec.yaml", trials=3).run_id == old["sweep"]["run_id"]
    extended = transferlab.sweep("spec.yaml", trials=4)
    assert extended.run_id == old["sweep"]["run_id"]
    assert [dict(trial) for trial in extended.trials[:3]] == old["sweep"]["trials"]
    assert len(extended.trials) == len(of_kind(MlflowClient(), "trial")) == 4
    assert transferlab.load(extended.run_id).classes == ("blue", "green", "red")


def test_an_interrupted_study_keeps_its_arms_and_matches_a_new_one(old):
    client = MlflowClient()
    (parent,) = of_kind(client, "synthetic")
    before = {each.info.run_id for each in of_kind(client, "arm") if each.info.status == "FINISHED"}
    resumed = transferlab.resume(parent.info.run_id)
    assert len(before) == 2 and before < {arm.run_id for arm in resumed.runs}
    new = transferlab.synthetic(seeds=1, budgets=8)
    assert [curves(arm.run_id) for arm in new.runs] == [curves(a.run_id) for a in resumed.runs]
