"""What release 0.2.0 stored, at format version 2, must open whole. Its own code writes it."""

import shutil
from pathlib import Path

import mlflow
import optuna
import pandas as pd
import pytest
from mlflow import MlflowClient
from PIL import Image
from support import history, of_kind, write_classes, write_noise, write_parts, written_by

import transferlab

WRITER = Path(__file__).with_name("write_with_0_2.py")


@pytest.fixture(scope="module")
def written(empty_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.copyfile(empty_store, folder / "mlflow.db")
    write_parts(folder / "parts", test=20)
    write_noise(folder / "noise")
    small = write_classes(folder / "small", ["a", "b"], 15)
    # That release tied the first of these to its original, and missed the second.
    Image.open(small / "a/0-0-0.png").save(small / "a/again.jpg")
    Image.open(small / "b/0-1-0.png").rotate(9).save(small / "b/0-1-0_png.rf.0123456789abcdef.jpg")
    return folder, written_by("3b2902f", WRITER, folder)


@pytest.fixture
def old(written, monkeypatch):
    monkeypatch.chdir(written[0])
    return written[1]


def unfinished(kind):
    (run,) = (each for each in of_kind(MlflowClient(), kind) if each.info.status == "KILLED")
    return run.info.run_id


@pytest.mark.parametrize("reference", ["run", "models:/parts/1", "out", "out/model"])
def test_a_probe_gives_the_same_answers_and_marks(old, reference):
    reference = old["probe"]["run_id"] if reference == "run" else reference
    found = transferlab.predict(reference, "parts/test").predictions
    for now, then in zip(found, old["predict"]["predictions"], strict=True):
        assert now.probabilities == pytest.approx(then["probabilities"], abs=1e-6)
        assert (now.label, now.reason) == (then["label"], then["reason"])
    assert {each.reason for each in found} >= {None, "uncertain"}


def test_the_promoted_model_is_served_exported_and_evaluated_as_before(old):
    then = old["predict"]["predictions"]
    frame = pd.DataFrame({"image": [Path(each["path"]).read_bytes() for each in then]})
    served = mlflow.pyfunc.load_model("models:/parts@production").predict(frame)
    assert list(served["label"]) == [each["label"] for each in then]
    transferlab.export("models:/parts@production", format="onnx", save_dir="onnx")
    scored = transferlab.evaluate("models:/parts@production", split="test")
    assert (scored.count, scored.cost) == (40, old["evaluate"]["cost"])
    assert transferlab.evaluate("out", data_root="parts", split="all").count == 80 + 40


def test_a_new_model_meets_the_alias_holder_and_its_record_stays(old):
    twin = transferlab.probe("parts", **old["network"], **old["rules"])
    assert twin.dataset_digest == old["probe"]["dataset_digest"]
    result = transferlab.promote(twin, "parts@production", margin=2)
    assert (result.promoted, result.holder_version, result.comparison.difference) == (True, 1, 0)
    tags = MlflowClient().get_model_version("parts", "1").tags
    assert any(old["promote"]["explanation"] in value for value in tags.values())


def known_to(old, new):
    """`new` without the keys that were added since, at any depth."""
    return {key: known_to(old[key], new[key]) for key in old} if isinstance(old, dict) else new


@pytest.mark.parametrize("name", ["probe", "small", "auto", "evaluate", "sweep"])
def test_a_finished_runs_result_is_read_back(old, name):
    found, then = transferlab.resume(old[name]["run_id"]), old[name]
    assert found.headline() == then["verdict"].partition("\n\n")[0]
    moved = {"ui": "", "version": 0}
    assert known_to(then, found.model_dump(mode="json")) | moved == then | moved


def test_the_model_and_the_study_of_auto_open(old):
    auto = old["auto"]
    assert transferlab.load(auto["run_id"]).classes == ("a", "b")
    study = optuna.load_study(study_name=auto["study"], storage="sqlite:///optuna.db")
    assert [trial.value for trial in study.trials] == [c["value"] for c in auto["candidates"]]
    compared = transferlab.compare(auto["run_id"], old["small"]["run_id"])
    assert (compared.split, compared.count) == ("cv", 32)


def test_an_interrupted_auto_keeps_its_probe_and_its_epochs(old, capsys):
    client = MlflowClient()
    before = {run.info.run_id for run in of_kind(client, "candidate")}
    result = transferlab.resume(unfinished("auto"))
    assert "goes on after epoch 2" in capsys.readouterr().err
    probe, tuned = result.candidates
    assert probe.run_id in before and (tuned.method, tuned.epochs) == ("finetune", 3)
    assert [step for step, _ in history(client, tuned.run_id, "val_loss")] == [1, 2, 3]


def test_an_interrupted_finetune_hands_over_the_epoch_that_it_names(old):
    result = transferlab.resume(unfinished("finetune"))
    losses = dict(history(MlflowClient(), result.run_id, "val_loss"))
    assert list(losses) == [1, 2, 3, 4]
    scored = transferlab.evaluate(result.run_id)
    assert scored.uncalibrated_loss == pytest.approx(losses[result.best_epoch], abs=1e-4)


def test_an_interrupted_probe_and_a_sweep_go_on_with_their_own_splits(old):
    assert transferlab.resume(unfinished("probe")).dataset_digest == old["small"]["dataset_digest"]
    extended = transferlab.sweep("spec.yaml", trials=3)
    assert extended.run_id == old["sweep"]["run_id"]
    assert [dict(trial) for trial in extended.trials[:2]] == old["sweep"]["trials"]


def test_its_tables_are_read_back(old):
    assert sum(transferlab.check(old["review"]["manifest"]).counts.values()) == 32
    assert transferlab.check("parts", split_from="out").digest == old["probe"]["dataset_digest"]
