import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    all_runs,
    answers,
    history,
    interrupted_after,
    of_kind,
    picture,
    write_classes,
    write_noise,
)
from timm.models._hub import save_for_hf

import transferlab
from transferlab import InputError
from transferlab.runtime.tasks.classification.metrics import ACCURACY
from transferlab.studies.auto import driver, finetune_plan
from transferlab.training.finetune.timing import Pace

BACKBONE = "mobilenetv3_small_100"
UNAVAILABLE = "mobilenetv3_large_075"  # timm has no weights for it.


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    return write_noise(tmp_path_factory.mktemp("hard"))


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(finetune_plan, "SIZES", (32,))
    monkeypatch.setattr(finetune_plan, "FIRST_TIMED", 32)
    monkeypatch.setattr(finetune_plan, "_MOST_EPOCHS", 3)


def run_again(command):
    _, name, *words = shlex.split(command)
    options = {n[2:].replace("-", "_"): v for n, v in zip(words[::2], words[1::2], strict=True)}
    return getattr(transferlab, name)(**options)


def test_it_stops_after_its_probes_when_little_is_left_to_gain(client, photos):
    names = f"{UNAVAILABLE},{BACKBONE},resnet18.a1_in1k"
    result = transferlab.auto(
        photos, model_name=names, crop="center", max_error=0.4, unfamiliar_share=0.1
    )
    assert [(each.method, each.value) for each in result.candidates] == [("probe", 1.0)] * 2
    assert list(result.skipped) == [UNAVAILABLE] and f"Skipped {UNAVAILABLE}" in result.verdict
    assert result.model_name == BACKBONE and "is the cheaper" in result.verdict
    assert "No fine-tune was tried: the probe errs too little on the 18" in result.verdict
    study = optuna.load_study(study_name=result.study, storage="sqlite:///optuna.db")
    assert [t.user_attrs["mlflow_run_id"] for t in study.trials] == [
        c.run_id for c in result.candidates
    ]
    tested = [
        r.info.run_id for r in of_kind(client, "candidate") if "test_accuracy" in r.data.metrics
    ]
    assert tested == [result.winner_run_id]
    assert transferlab.evaluate(result.run_id, split="test").accuracy == result.test_accuracy
    again = run_again(result.command)
    assert (again.scores, again.decisions) == (result.scores, result.decisions)
    assert transferlab.compare(result, again).comparisons[0].difference == 0


def test_it_fine_tunes_where_that_could_show_and_resumes_where_it_was(client, hard, short, capsys):
    with interrupted_after(epoch=1):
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


def test_a_fine_tune_that_is_better_wins_and_its_command_trains_it_again(
    client, short, tmp_path, monkeypatch
):
    # Frozen, this backbone gives every picture the same features. A fine-tune can revive it.
    backbone = timm.create_model("test_convnext")
    torch.nn.init.zeros_(backbone.stem[1].weight)
    save_for_hf(backbone, tmp_path / "blind", safe_serialization=True)
    for seed, (split, count) in enumerate({"train": 64, "val": 20, "test": 20}.items()):
        write_classes(tmp_path / "tints" / split, "ab", count, seed)
    monkeypatch.setattr("transferlab.config.FAMILY_LEARNING_RATES", {"": 3e-3})
    result = transferlab.auto(tmp_path / "tints", model_name=str(tmp_path / "blind"), seed=3)
    probe, tuned = result.candidates
    assert probe.value < 0.7 < 0.9 < tuned.value and result.winner_run_id == tuned.run_id
    assert (result.compared_on, result.comparison.verdict) == ("test", "better")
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


def test_on_a_small_set_the_winner_has_one_score_and_its_lead_is_judged(client, hard):
    names = f"{BACKBONE},resnet18.a1_in1k,resnet18.tv_in1k"
    result = transferlab.auto(hard / "val", model_name=names)
    (listed,) = (each for each in result.candidates if each.run_id == result.winner_run_id)
    study = optuna.load_study(study_name=result.study, storage="sqlite:///optuna.db")
    logged = [client.get_run(r).data.metrics["cv_accuracy"] for r in (result.run_id, listed.run_id)]
    assert {listed.value, *logged} == {result.accuracy}
    assert [trial.value for trial in study.trials] == [each.value for each in result.candidates]
    assert (result.compared_on, result.comparison.verdict) == ("cv", "unclear")


@pytest.mark.parametrize(("on_test", "verdict"), [(True, "better"), (False, "unclear")])
def test_only_the_test_images_can_show_a_lead_to_be_real(on_test, verdict):
    places = np.arange(200)
    val, test = (places < 190, places < 150), (places < 190, places < (150 if on_test else 190))
    settings = SimpleNamespace(metric=ACCURACY)
    ranked = [
        (
            SimpleNamespace(key=key, settings=settings),
            SimpleNamespace(scores={"val": answers(val[key])}, history=[1]),
        )
        for key in (0, 1)
    ]

    def score_on_test(key, _):
        ranked[key][1].scores["test"] = answers(test[key])

    found = SimpleNamespace(
        best=lambda: ranked,
        has_time_to_test=lambda _: True,
        runner=SimpleNamespace(score_on_test=score_on_test),
    )
    names = {key: SimpleNamespace(name=str(key)) for key in (0, 1)}
    lead, split = driver._lead(found, names, SimpleNamespace(splits={"val": [1], "test": [1]}))
    assert (lead.verdict, split) == (verdict, "test")
    lead, split = driver._lead(found, names, SimpleNamespace(splits={"val": [1]}))
    assert (lead.verdict, split) == ("unclear", "val")


def test_a_backbone_is_known_by_its_weights(client, hard, short):
    for seed, (folder, resizing) in enumerate({"one": "bilinear", "two": "nearest"}.items()):
        torch.manual_seed(seed)
        network = timm.create_model("test_resnet")
        network.pretrained_cfg |= {"input_size": (3, 32, 32), "interpolation": resizing}
        save_for_hf(network, folder, safe_serialization=True)
    result = transferlab.auto(hard, model_name="./one,./two")
    first, second, tuned = result.candidates
    assert [first.model_name, second.model_name] == ["./one", "./two"]
    assert first.run_id != second.run_id
    started_from = client.get_run(tuned.run_id).data.params["config.weights"]
    assert Path(started_from) == Path(tuned.model_name).resolve()
    probed = transferlab.probe(hard, model_name="./two")
    assert transferlab.load(probed).config.view.interpolation == "nearest"


def test_a_resumed_fine_tune_that_has_no_time_left_keeps_its_true_epochs(client, hard, short):
    with interrupted_after(epoch=2):
        transferlab.auto(hard, model_name=BACKBONE, flip=False)
    (parent,) = of_kind(client, "auto")
    study = optuna.load_study(
        study_name=parent.data.tags["optuna.study"], storage="sqlite:///optuna.db"
    )
    study.set_user_attr("seconds", 3600)
    result = transferlab.resume(parent.info.run_id)
    tuned = result.candidates[1]
    seconds = [value for _, value in history(client, tuned.run_id, "epoch_seconds")]
    assert tuned.epochs == len(seconds) == 2 and tuned.seconds >= seconds[0]
    assert "ran out of time after epoch 2 of 3" in result.verdict


def test_a_rare_class_decides_whether_to_fine_tune(client, short):
    for split, count in {"train": 8, "val": 14}.items():
        for label, size in {"ok": 6 * count, "defect": count}.items():
            Path("set", split, label).mkdir(parents=True)
            for index in range(size):
                picture([count, size, index]).save(f"set/{split}/{label}/{index}.png")
    result = transferlab.auto("set", model_name=BACKBONE)
    assert result.monitor == "balanced_accuracy" and result.candidates[-1].method == "finetune"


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
    assert (
        finetune_plan.could_show_a_gain(answers(np.arange(205) >= mistakes), ACCURACY) == expected
    )


@given(seconds=st.floats(0, 3000), overhead=st.floats(0, 0.02))
def test_the_planned_fine_tune_fits_its_time(seconds, overhead):
    def pace(size):
        """Not quite in proportion to the pixels, as on a real machine."""
        return Pace(overhead + 0.1 * (size / 224) ** 2, 0.03 * (size / 224) ** 2)

    def cost(size, epochs):
        return epochs * pace(size).epoch(1000, 200)

    found = finetune_plan.size_and_epochs(pace, lambda _: seconds, 1000, 200)
    if found:
        size, epochs = found
        assert cost(size, epochs) <= seconds + 1e-6
        assert epochs == 12 or cost(size, epochs + 1) > seconds
        assert epochs >= 6 or size == 64
    else:
        assert cost(64, 2) > seconds
