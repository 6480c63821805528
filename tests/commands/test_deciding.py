"""Costs and the marks for a person, from training to every consumer; and `promote`."""

import csv
import json
import shutil
import sys
from functools import partial
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import ROOT, all_runs, artifact, history, run, write_classes, write_parts

import transferlab
from transferlab import InputError

RULES = {"costs": "defect=6", "max_error": 0.2}
WITHOUT_TRANSFERLAB = (
    "import runpy, sys; sys.modules.update(transferlab=None, torch=None); del sys.argv[0]; "
    "sys.path.insert(0, 'onnx'); runpy.run_path(sys.argv[0], run_name='__main__')"
)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("parts"))


@pytest.fixture
def small(backbone_file):
    return {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}


@pytest.mark.parametrize("method", ["probe", "finetune"])
def test_every_consumer_applies_the_same_rules(client, parts, small, method):
    more = {"epochs": 3, "lr": 3e-3, "augment": False} if method == "finetune" else {}
    result = getattr(transferlab, method)(parts, **small, **RULES, **more, register="parts")
    assert result.version == 1 and "Always answering defect would cost 0.5000" in result.text()
    stripes = np.uint8(np.indices((64, 64))[0] // 4 % 2 * 255)
    Image.fromarray(stripes).save("stripes.png")
    files = [*map(str, sorted(parts.glob("test/*/*"))), "stripes.png"]
    found = transferlab.predict(result.run_id, files, output="a.csv", class_columns=True)
    expected = [(each.label, each.review, each.reason) for each in found.predictions]
    assert expected[-1][1:] == (True, "unfamiliar")
    assert {reason for _, _, reason in expected} == {None, "uncertain", "unfamiliar"}
    assert sum(reason == "unfamiliar" for _, _, reason in expected) <= 15
    shares = np.array([each.probabilities["defect"] for each in found.predictions])
    assert [label == "defect" for label, _, _ in expected] == (shares > 1 / 7).tolist()
    assert ((shares > 1 / 7) & (shares < 1 / 2)).any()

    def of(rows):
        return [(r["label"], str(r["review"]).lower() == "true", r["reason"] or None) for r in rows]

    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert of(rows) == expected and [float(row["p(defect)"]) for row in rows] == shares.tolist()
    frame = pd.DataFrame({"image": [Path(file).read_bytes() for file in files]})
    served = mlflow.pyfunc.load_model(result.model_uri).predict(frame).to_dict("records")
    assert of(json.loads(json.dumps(served, allow_nan=False))) == expected
    transferlab.export(result.run_id, format="onnx", save_dir="onnx")
    printed = run(sys.executable, "-c", WITHOUT_TRANSFERLAB, "onnx/classify.py", *files).stdout
    assert of(map(json.loads, printed.splitlines())) == expected

    scored = transferlab.evaluate(result.run_id, split="test")
    paid = sum((6 if p < 100 else 1) * ((p < 100) != (shares[p] > 1 / 7)) for p in range(200))
    assert scored.cost == pytest.approx(paid / 200) == result.decisions.cost.value
    assert scored.decisions == result.decisions
    assert scored.decisions.review.share == np.mean([review for _, review, _ in expected[:-1]])
    page = artifact(client, result.run_id, "report.html").read_text("utf-8")
    assert "Precision and recall" in page and "of the test images for a person" in page


def test_costs_make_a_model_cheaper_and_promote_knows_it(client, parts, small):
    plain = transferlab.probe(parts, **small, unfamiliar_share=0, save_dir="plain")
    aware = transferlab.probe(parts, **small, costs={"defect": 6}, save_dir="aware")
    assert plain.decisions is None and not transferlab.load(plain.run_id).config.familiar
    priced = transferlab.evaluate(plain.run_id, split="test", costs="defect=6")
    assert priced.accuracy == plain.test_accuracy
    assert aware.decisions.cost.value < min(priced.cost, aware.decisions.cost.constant_cost)
    stored = transferlab.compare(aware.run_id, plain.run_id, split="test").comparisons[0]
    assert stored.difference == pytest.approx(aware.decisions.cost.value - priced.cost)
    afresh = transferlab.compare("aware/model", "plain/model", data_root=parts, split="test")
    assert afresh.comparisons[0].interval == pytest.approx(stored.interval)
    assert "Where they disagree" in Path(afresh.page).read_text("utf-8")

    def promote(model, **options):
        result = transferlab.promote(model.run_id, "parts@live", **options)
        holder = client.get_model_version_by_alias("parts", "live")
        return result.promoted, result.verdict, result.version, int(holder.version)

    assert promote(plain) == (True, "first", 1, 1)
    assert promote(plain) == (False, "same", 1, 1)
    assert promote(aware, monitor="cost") == (True, "better", 2, 2)
    assert promote(plain, data_root=parts) == (False, "worse", 1, 2)
    assert client.get_model_version("parts", "1").tags["transferlab.verdict"] == "worse"
    twin = transferlab.probe(parts, **small, costs="defect=6")
    assert promote(twin) == (False, "unclear", 3, 2)
    assert promote(twin, margin=0.3) == (True, "no_worse", 3, 3)
    with pytest.raises(InputError, match="every one of these images"):
        promote(plain, data_root=shutil.copytree(parts / "train", "learnt"))
    with pytest.raises(InputError, match="no logged model"):
        transferlab.promote("plain/model", "parts@live")
    assert len(client.search_model_versions("name = 'parts'")) == 3


def test_a_sweep_minimises_the_cost_and_takes_a_new_promise(client, parts):
    options = {"data_root": parts, "costs": "defect=6", "trials": 2, "epochs": 1, "finalists": 0}
    spec = ROOT / "sweeps/synthetic.yaml"
    result = transferlab.sweep(spec, **options, monitor="cost")
    costs = [client.get_run(t.run_id).data.metrics["best_val_cost"] for t in result.trials]
    assert [trial.value for trial in result.trials] == costs
    assert transferlab.evaluate(result.run_id).cost == pytest.approx(min(costs))
    again = transferlab.sweep(spec, **options, monitor="cost", max_error=0.3)
    config = transferlab.load(result.run_id).config
    assert (again.run_id, config.task.costs, config.max_error) == (result.run_id, (6, 1), 0.3)
    assert "--max-error 0.3" in again.best.command and config.temperature != 1
    transferlab.sweep(spec, **options, monitor="cost", max_error=0.3, calibrate=False)
    assert transferlab.load(result.run_id).config.temperature == 1
    uri = client.get_run(result.run_id).data.tags["transferlab.model_uri"]
    params = client.get_logged_model(uri.removeprefix("models:/")).params
    assert (params["config.calibrate"], params["config.max_error"]) == ("False", "0.3")


def test_with_costs_the_epoch_is_chosen_by_its_loss(client, parts, small):
    result = transferlab.finetune(parts, **small, costs="defect=50", epochs=4, lr=3e-3)
    losses, costs = (dict(history(client, result.run_id, f"val_{n}")) for n in ("loss", "cost"))
    assert result.best_epoch == min(losses, key=losses.get) and len(set(costs.values())) < 4


def test_a_cross_validated_cost_has_one_interval_under_its_own_name(client, parts, small):
    result = transferlab.probe(parts / "train", **small, costs="defect=6", save_dir="auto")
    assert result.decisions.cost.interval == result.scores["cv"].interval
    run = client.get_run(result.run_id).data
    assert "cv_cost" in run.metrics and not [name for name in run.metrics if "val_" in name]
    assert run.params["config.unfamiliar_share"] == "0.02" and Path("auto/model").is_dir()


@pytest.mark.parametrize("command", ["probe", "finetune"])
def test_a_very_rare_class_is_served_unless_the_user_says_otherwise(client, small, command):
    write_classes(write_classes(Path("set"), ["ok"], 60), ["ok", "defect"], 6, seed=1)
    train = partial(getattr(transferlab, command), "set", **small)
    train = partial(train, epochs=1) if command == "finetune" else train

    def settings(**options):
        params = client.get_run(train(**options).run_id).data.params
        return params["config.monitor"], params["config.class_weight"]

    assert settings() == ("balanced_accuracy", "balanced")
    assert settings(monitor="accuracy") == ("accuracy", "none")
    assert settings(costs="defect=5") == ("cost", "none")


@pytest.mark.parametrize("command", ["probe", "finetune"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"costs": "defekt=10"}, "Did you mean 'defect'"),
        ({"costs": "defect=-1"}, "above 0"),
        ({"max_error": 0.02}, "at least 153 validation images, and there are 80"),
    ],
)
def test_bad_rules_are_refused_before_any_run(client, parts, small, command, options, cause):
    with pytest.raises(InputError, match=cause):
        getattr(transferlab, command)(parts, **small, **options)
    assert not all_runs(client)


@pytest.mark.parametrize("destination", ["parts", "parts@", "parts@latest", "parts@v2", "a/b@c"])
def test_a_bad_alias_is_refused(client, destination):
    with pytest.raises(InputError, match="none of /" if "/" in destination else "NAME@ALIAS"):
        transferlab.promote("0" * 32, destination)
