import shlex
import shutil

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import all_runs, answers, history, interrupted_at, of_kind, write_classes, write_noise

import transferlab
from transferlab import InputError
from transferlab.evaluation.metrics import ACCURACY
from transferlab.studies.auto import decisions, search
from transferlab.training.timing import Pace

BACKBONE = "mobilenetv3_small_100"
UNAVAILABLE = "mobilenetv3_large_075"  # timm has no weights for it.


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    return write_noise(tmp_path_factory.mktemp("hard"))


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(decisions, "SIZES", (32,))
    monkeypatch.setattr(decisions, "FIRST_TIMED", 32)
    monkeypatch.setattr(decisions, "_MOST_EPOCHS", 3)


def run_again(command):
    _, name, *words = shlex.split(command)
    options = {n[2:].replace("-", "_"): v for n, v in zip(words[::2], words[1::2], strict=True)}
    return getattr(transferlab, name)(**options)


def test_it_stops_after_its_probes_when_little_is_left_to_gain(client, photos):
    result = transferlab.auto(photos, model_name=f"{UNAVAILABLE},{BACKBONE},resnet18.a1_in1k")
    assert [(each.method, each.value) for each in result.candidates] == [("probe", 1.0)] * 2
    assert list(result.skipped) == [UNAVAILABLE] and f"Skipped {UNAVAILABLE}" in result.verdict
    assert result.model_name == BACKBONE and "is the cheaper" in result.verdict
    assert "No fine-tune was tried: the probe gets 0 of 18" in result.verdict
    study = optuna.load_study(study_name=result.study, storage="sqlite:///optuna.db")
    assert [t.user_attrs["mlflow_run_id"] for t in study.trials] == [
        c.run_id for c in result.candidates
    ]
    tested = [
        r.info.run_id for r in of_kind(client, "candidate") if "test_accuracy" in r.data.metrics
    ]
    assert tested == [result.winner_run_id]
    assert transferlab.evaluate(result.run_id, split="test").accuracy == result.test_accuracy
    assert run_again(result.command).scores == result.scores


def test_it_fine_tunes_where_that_could_show_and_resumes_where_it_was(client, hard, short, capsys):
    with interrupted_at("epoch 1/3"):
        transferlab.auto(hard, model_name=BACKBONE, flip=False)
    result = transferlab.resume(of_kind(client, "auto")[0].info.run_id)
    assert "goes on after epoch 1" in capsys.readouterr().err
    probe, tuned = result.candidates
    assert (probe.method, tuned.method, tuned.img_size, tuned.epochs) == (
        "probe",
        "finetune",
        32,
        3,
    )
    assert result.method == ("finetune" if tuned.value > probe.value else "probe")
    assert result.comparison.verdict == "unclear" and "is real" not in result.verdict
    statuses = sorted(run.info.status for run in of_kind(client, "candidate"))
    assert statuses == ["FINISHED", "FINISHED", "KILLED"]


def test_the_command_for_a_fine_tune_trains_it_again(client, hard, short, monkeypatch):
    monkeypatch.setattr(search.Search, "best", lambda self: self.ended[::-1])
    result = transferlab.auto(hard, model_name=BACKBONE, flip=False, seed=3)
    again = run_again(result.command)
    curves = [history(client, run, "val_loss") for run in (again.run_id, result.winner_run_id)]
    assert result.method == "finetune" and curves[0] == curves[1]


def test_a_failed_fine_tune_leaves_the_probe(client, hard, short, monkeypatch):
    monkeypatch.setattr("transferlab.config.FAMILY_LEARNING_RATES", {"": 1e25})
    result = transferlab.auto(hard, model_name=BACKBONE)
    assert (result.method, result.candidates[1].value) == ("probe", None)
    assert "NaN" in result.verdict and transferlab.load(result.run_id).classes == ("a", "b")


def test_a_small_set_is_chosen_and_scored_by_cross_validation(client, photos):
    result = transferlab.auto(shutil.copytree(photos / "train", "flat"), model_name=BACKBONE)
    assert (result.scored_on, result.scores["cv"].images) == ("cv", 33)
    assert "too few images" in result.verdict


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"minutes": 0.001}, r"does not fit in 0.001 minutes.*Give --minutes"),
        ({"model_name": UNAVAILABLE}, "No backbone can be used"),
    ],
)
def test_bad_input_is_refused_before_the_work(client, tmp_path, options, cause):
    root = write_classes(tmp_path / "set", "ab", 9, seed=81)
    with pytest.raises(InputError, match=cause):
        transferlab.auto(root, **{"model_name": BACKBONE} | options)
    assert all_runs(client) == []


@pytest.mark.parametrize(
    ("mistakes", "expected"), [(0, False), (10, False), (11, True), (90, True)]
)
def test_a_gain_can_be_shown_only_with_enough_mistakes(mistakes, expected):
    assert decisions.could_show_a_gain(answers(np.arange(205) >= mistakes), ACCURACY) == expected


@given(seconds=st.floats(0, 3000), overhead=st.floats(0, 0.02))
def test_the_planned_fine_tune_fits_its_time(seconds, overhead):
    def pace(size):
        """Not quite in proportion to the pixels, as on a real machine."""
        return Pace(overhead + 0.1 * (size / 224) ** 2, 0.03 * (size / 224) ** 2)

    def cost(size, epochs):
        return epochs * pace(size).epoch(1000, 200)

    found = decisions.size_and_epochs(pace, lambda _: seconds, 1000, 200)
    if found:
        size, epochs = found
        assert cost(size, epochs) <= seconds + 1e-6
        assert epochs == 12 or cost(size, epochs + 1) > seconds
        assert epochs >= 6 or size == 64
    else:
        assert cost(64, 2) > seconds
