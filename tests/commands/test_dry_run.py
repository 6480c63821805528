import os

import pytest
from support import TINY

import transferlab
from transferlab.training.finetune.timing import Pace, Pacer


@pytest.fixture
def network(backbone_file):
    return {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}


@pytest.mark.parametrize(
    ("command", "options", "trainings"),
    [
        ("finetune", {}, 1),
        ("probe", {}, 1),
        ("transfer", {"budgets": "2,4", "seeds": 2}, 12),
        ("sweep", {"spec": "quick"}, 14),
        ("sweep", {"spec": "reference", "seeds": 2, "finalists": 0}, 14),
        ("auto", {"model_name": "mobilenetv3_small_100", "weights": None, "img_size": None}, 2),
    ],
)
def test_a_dry_run_counts_its_trainings_and_leaves_nothing(
    photos, network, tmp_path, monkeypatch, command, options, trainings
):
    monkeypatch.chdir(tmp_path)
    given = {k: v for k, v in (network | options).items() if v is not None}
    estimate = getattr(transferlab, command)(
        data_root=photos, **given, dry_run=True, save_dir="out"
    )
    assert estimate.trainings == trainings and estimate.estimated_seconds > 0
    assert os.listdir() == []


def test_a_dry_run_of_the_synthetic_study_counts_its_pretraining(client):
    assert transferlab.synthetic(seeds=2, dry_run=True).trainings == 2 * (1 + 6)


def test_the_estimate_follows_the_work_and_the_time_left_is_shown(
    client, photos, monkeypatch, capsys
):
    monkeypatch.setattr(Pacer, "pace", lambda *_: Pace(training=100, scoring=10))
    estimate = transferlab.finetune(photos, **TINY, epochs=3, precision="bf16", dry_run=True)
    epochs, in_fp32, publishing = 3 * (33 * 100 + 18 * 10), 18 * 10, (33 + 18 + 15) * 10
    assert estimate.estimated_seconds == pytest.approx(epochs + in_fp32 + publishing, abs=60)
    transferlab.finetune(photos, **TINY, epochs=3)
    said = capsys.readouterr().err
    assert "Plan: 1 training, in about 3.1 hours on this machine." in said
    assert [line.endswith(" left") for line in said.splitlines() if line.startswith("epoch")] == [
        True
    ] * 3


def test_a_sweep_says_what_it_can_show_and_when_little_is_left_to_gain(client, photos, network):
    def notes():
        return " ".join(transferlab.sweep("quick", data_root=photos, **network, dry_run=True).notes)

    assert "points on the 18 validation images and" in notes() and "probe" not in notes()
    assert transferlab.probe(photos, **network).val_accuracy == 1
    assert "100.0% validation accuracy already" in notes() and "`transferlab probe`" in notes()
