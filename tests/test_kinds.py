"""The checks that every kind of target must pass, from its task's methods to each command."""

import csv
import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import ROOT, artifact, interrupted_after, of_kind, run

import transferlab
from transferlab.evaluation import statistics
from transferlab.evaluation.predictions import Predictions
from transferlab.reports import tables
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks import KINDS, METRICS
from transferlab.runtime.tasks.multilabel import as_label
from transferlab.runtime.view import View

SMALL = {"model_name": "resnet18.a1_in1k", "img_size": 32, "precision": "fp32"}
GRADES = ("none", "<mild>", "severe", "=dead")
LABELS = ("=red", "gr,een <b>", "猫")
OFFSET, UNIT = 5e6, 1e-2  # The numbers differ only in their last figures.
DEFAULT_METRIC = {
    "classification": "accuracy",
    "ordinal": "kappa",
    "regression": "mae",
    "multilabel": "mean_ap",
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def labels_and_tints(kind, rng, count):
    """Each image's label, and the colour by which it shows."""
    if kind == "multilabel":
        tints = rng.random((count, 3)) < (0.5, 0.3, 0.2)
        return [as_label(np.array(LABELS)[each].tolist()) for each in tints], tints
    if kind == "regression":
        amounts = rng.random(count)
        return [*map(repr, (OFFSET + UNIT * amounts).tolist())], np.outer(amounts, [1, 0, 0])
    places = np.arange(count) % len(GRADES)
    return [GRADES[place] for place in places], np.outer(places / 3, [1, 0, 0])


def drawn(kind, seed, count=60):
    """A model's predictions, in groups of uneven size."""
    rng = np.random.default_rng(seed)
    labels = labels_and_tints(kind, rng, count)[0]
    task = KINDS[kind].for_labels(labels)
    values = task.link(rng.normal(size=(count, len(task.outputs))).round(1))  # With ties.
    names, groups = [*map(str, range(count))], rng.integers(0, 20, count)
    task = task.fitted(values, task.encode(labels), groups)
    return Predictions(task, names, names, [*map(str, groups)], task.encode(labels), values)


@every_kind
@given(seed=st.integers(0, 10**6))
def test_arrays_and_tensors_get_the_same_answers(kind, seed):
    task = drawn(kind, seed).task
    outputs = np.random.default_rng(seed).normal(size=(8, len(task.outputs)))
    found = []
    for each in (outputs, torch.tensor(outputs)):
        values = task.link(each)
        found.append([values, task.decide(values), task.confidence(values, task.decide(values))])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-12)
    assert task.evidence(torch.tensor(outputs)).shape == outputs.shape


@every_kind
@given(seed=st.integers(0, 10**6))
def test_leaving_a_group_out_of_the_sums_is_as_scoring_without_it(kind, seed):
    scores = drawn(kind, seed)
    groups = scores.group_numbers
    rest = scores.subset(np.flatnonzero(groups != 0)).metrics
    for metric in scores.task.metrics:
        left_out = statistics.SeedRuns("", {0: scores}, metric).jackknife(groups)[0]
        near = 0.1 if metric.name == "mean_ap" else 1e-7  # Its jackknife is a linear one.
        assert left_out == pytest.approx(rest[metric.name], abs=near), metric.name


@every_kind
def test_exact_values_are_flawless_and_beat_every_constant_answer(kind):
    scores = drawn(kind, 0)
    task = scores.task
    exact = Predictions(
        **vars(scores.subset(np.arange(60))) | {"values": task.exact_values(scores.targets)}
    )
    assert exact.correct.all() and task.decode(exact.predicted) == scores.labels
    for metric in task.metrics:
        best = max(metric.bounds, key=metric.signed)
        assert exact.metrics[metric.name] == pytest.approx(best, abs=1e-9)
        assert metric.signed(statistics.best_constant(exact, metric)) < metric.signed(best)


@every_kind
def test_a_task_and_its_predictions_read_back_exactly(kind, tmp_path):
    scores = drawn(kind, 1)
    config = ModelConfig("resnet18", scores.task, View(8, 8, channels=1), (0,), (1,))
    assert ModelConfig.from_json(json.loads(json.dumps(config.to_json())), "").task == scores.task
    tables.write_predictions(tmp_path, "val", scores)
    back = tables.read_predictions((tmp_path / "predictions/val.csv").read_bytes().decode())
    assert back.labels == scores.labels and back.metrics == scores.metrics
    np.testing.assert_array_equal(back.predicted, scores.predicted)


@dataclass
class Case:
    """A table of one kind, whose images come in pairs, and a probe of it."""

    kind: str
    folder: Path
    data: dict
    probe: object = None

    @property
    def images(self):
        return sorted((self.folder / "images").iterdir())[:12]


def write_set(folder, kind, count=120, seed=0):
    rng, rows = np.random.default_rng(seed), [["path", "label", "group"]]
    (folder / "images").mkdir(parents=True)
    for place, (label, tint) in enumerate(zip(*labels_and_tints(kind, rng, count), strict=True)):
        blotches = (rng.integers(0, 90, (6, 6, 3)) + 160 * tint).astype(np.uint8)
        image = Image.fromarray(blotches).resize((64, 64), Image.Resampling.BICUBIC)
        image.save(folder / f"images/{place}.png")
        rows.append([f"images/{place}.png", label, f"{seed}-{place // 2}"])
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    order = {"grades": ",".join(GRADES)} if kind == "ordinal" else {}
    return {"data_root": folder / "labels.csv", "task": kind, **order}


@pytest.fixture(scope="module", params=KINDS)
def fitted(request, tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp(request.param)
    case = Case(request.param, folder, write_set(folder, request.param))
    shutil.copyfile(empty_store, folder / "mlflow.db")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        splits = {"val_fraction": 0.2, "test_fraction": 0.25}
        case.probe = transferlab.probe(**case.data, **SMALL, **splits, save_dir="out")
    return case


@pytest.fixture
def case(fitted, monkeypatch):
    monkeypatch.chdir(fitted.folder)
    return fitted


def assert_learnt(result, kind, split):
    metric, score = METRICS[result.monitor], result.scores[split]
    assert (result.task, metric.name) == (kind, DEFAULT_METRIC[kind])
    assert score.interval[0] <= score.value <= score.interval[1]
    assert metric.signed(score.value) > metric.signed(result.constant)
    assert len(result.headline().split("\n")) == 3 and metric.label in result.headline()


@pytest.mark.cuda
def test_a_probe_learns_it_and_keeps_groups_apart(case):
    assert_learnt(case.probe, case.kind, "test")
    assert "Do not rely" not in case.probe.headline()
    split = pd.read_csv("out/split.csv")
    assert (split.groupby("group")["split"].nunique() == 1).all()
    page = Path("out/report.html").read_text("utf-8")
    assert "data:image/jpeg" in page and "<mild>" not in page and "een <b>" not in page
    assert transferlab.check(**case.data).task == case.kind


def test_review_and_select_hand_over_a_table_that_reads_as_the_set_did(case, tmp_path):
    write_set(tmp_path, case.kind, count=12, seed=1)
    reviewed = transferlab.review(**case.data, **SMALL, save_dir=tmp_path / "review")
    again = {"data_root": reviewed.manifest, "grades": case.data.get("grades")}
    assert transferlab.check(**again).digest == transferlab.check(**case.data).digest
    chosen = transferlab.select(tmp_path / "images", count=4, **again, **SMALL)
    assert (reviewed.task, chosen.task) == (case.kind, case.kind)
    assert len(chosen.selected) == 4 and chosen.needs_groups
    assert ("--grades" in chosen.headline()) == (case.kind == "ordinal")
    assert all(len(each.headline().split("\n")) == 3 for each in (reviewed, chosen))


def test_evaluate_repeats_the_score_and_scores_new_images(case, tmp_path):
    again = transferlab.evaluate(case.probe, split="test", figure=tmp_path / "sheet.png")
    assert again.metrics["test"] == pytest.approx(case.probe.metrics["test"])
    new = write_set(tmp_path, case.kind, count=24, seed=1)
    assert_learnt(transferlab.evaluate(case.probe, data_root=new["data_root"]), case.kind, "all")


@pytest.mark.cuda
def test_every_consumer_gives_the_same_answers(case, tmp_path):
    Image.fromarray(np.indices((64, 64)).sum(0) // 4 % 2 > 0).save(odd := tmp_path / "odd.png")
    files = [*case.images, odd]
    predicted = [each.model_dump() for each in transferlab.predict(case.probe, files).predictions]
    assert predicted[-1]["reason"] == "unfamiliar"
    loaded = transferlab.load(case.probe)
    frame = pd.DataFrame({"image": [file.read_bytes() for file in files]})
    transferlab.export(case.probe, format="onnx", save_dir=tmp_path / "onnx")
    printed = run(sys.executable, tmp_path / "onnx/classify.py", *files).stdout
    consumers = [
        [*map(vars, loaded.predict(files))],
        mlflow.pyfunc.load_model(case.probe.model_uri).predict(frame).to_dict("records"),
        [*map(json.loads, printed.splitlines())],
    ]
    near = 1e-4 * (UNIT / 4 if case.kind == "regression" else 1)
    for answers in consumers:
        for ours, theirs in zip(predicted, answers, strict=True):
            assert ours["reason"] == theirs["reason"]
            for name, form in loaded.config.task.served.items():
                if form.startswith("double"):
                    np.testing.assert_allclose(theirs[name], ours[name], rtol=0, atol=near)
                else:
                    assert sorted(np.ravel(theirs[name])) == sorted(np.ravel(ours[name]))


@pytest.mark.cuda
def test_a_finetune_resumes_and_meets_the_probe_in_compare_and_promote(case):
    options = case.data | SMALL | {"epochs": 4, "split_from": case.probe.run_id}
    with interrupted_after(epoch=2):
        transferlab.finetune(**options)
    (killed,) = of_kind(mlflow.MlflowClient(f"sqlite:///{case.folder}/mlflow.db"), "finetune")
    tuned = transferlab.resume(killed.info.run_id)
    assert_learnt(tuned, case.kind, "test")

    gap = tuned.scores["test"].value - case.probe.scores["test"].value
    for more in ({}, {"data_root": case.data["data_root"]}):
        (found,) = transferlab.compare(tuned, case.probe, **more).comparisons
        assert (found.metric, found.difference) == (tuned.monitor, pytest.approx(gap, abs=1e-6))
    assert transferlab.promote(case.probe, "model@live").promoted
    second = transferlab.promote(tuned, "model@live")
    assert second.comparison.difference == pytest.approx(gap, abs=1e-6)
    assert second.promoted == (second.verdict == "better" and not second.objections)


def test_auto_hands_over_a_model(case):
    result = transferlab.auto(**case.data, model_name=SMALL["model_name"], minutes=2)
    assert_learnt(result, case.kind, "cv")
    assert f"--task {case.kind}" in result.command


def test_a_sweep_ends_with_a_verdict(case):
    budget = {"trials": 2, "epochs": 1, "finalists": 1, "confirm_seeds": 2, "screen": False}
    result = transferlab.sweep("quick", **case.data, **SMALL, **budget)
    assert result.objective == DEFAULT_METRIC[case.kind]
    assert [each.state for each in result.trials] == ["COMPLETE"] * 2
    assert METRICS[result.objective].label in result.headline()


def test_transfer_compares_budgets(case):
    design = {"methods": "frozen,probe", "budgets": "2,6", "seeds": 1, "epochs": 1, "min_steps": 0}
    result = transferlab.transfer(**case.data, **SMALL, **design)
    assert result.monitor == DEFAULT_METRIC[case.kind] and len(result.summary) == 4
    sizes = {each.per_class: each.train_size for each in result.runs}
    assert 2 <= sizes[2] < sizes[6] <= 6 * 5
    client = mlflow.MlflowClient(f"sqlite:///{case.folder}/mlflow.db")
    assert artifact(client, result.run_id, "samples.png").exists()


@pytest.mark.slow
def test_mlflow_run_trains_it(case):
    options = [f"-P{name}={value}" for name, value in (case.data | SMALL).items()]
    env = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{case.folder}/mlflow.db"}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    done = run("mlflow", "run", ROOT, "-e", "probe", "--env-manager", "local", *options, env=env)
    assert f"The model's {METRICS[DEFAULT_METRIC[case.kind]].label} is" in done.stdout


def test_an_option_without_meaning_is_refused_by_name_before_any_run(case, client):
    values = {"costs": "none=2", "class_weight": "balanced", "label_smoothing": 0.2}
    values |= {"max_error": 0.3, "max_missed": "none=0.5", "max_review": 0.3, "calibrate": False}
    useless = {name: values[name] for name in KINDS[case.kind].meaningless}
    useless["monitor"] = next(n for n, m in METRICS.items() if m not in KINDS[case.kind].metrics)
    for name, value in useless.items():
        for command, arguments in ((transferlab.finetune, []), (transferlab.sweep, ["quick"])):
            with pytest.raises(
                transferlab.InputError, match=f"--{name.replace('_', '-')} .*no mea"
            ):
                command(*arguments, **case.data, **SMALL, **{name: value})
    assert not client.search_runs(["0"])
