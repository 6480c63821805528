"""What a reader meets first: a result's opening, a report's summary, and a run's description."""

import json
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from urllib.parse import parse_qs

import numpy as np
import optuna
import optuna_dashboard
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from support import TINY, artifact, of_kind, run, write_classes

import transferlab
from transferlab.cli.main import cli
from transferlab.commands import COMMANDS
from transferlab.evaluation.predictions import Predictions
from transferlab.reports.classification import varied_mistakes
from transferlab.reports.model_report import Calibration, ModelReport
from transferlab.runtime.errors import TrainingFailed
from transferlab.runtime.tasks import METRICS, Classification
from transferlab.studies.sweep import figures, storage
from transferlab.text import wording
from transferlab.tracking.run_logging import DESCRIPTION, ROLE, markdown


def scores(sizes, right):
    """Of each class, so many are right, and the rest are taken for the next class."""
    labels = np.repeat(range(len(sizes)), sizes)
    wrong = np.concatenate([np.arange(size) >= r for size, r in zip(sizes, right, strict=True)])
    said = (labels + wrong) % len(sizes)
    names = [f"file{row}.png" for row in range(len(labels))]
    shares = np.where(np.eye(len(sizes))[said], 0.8, 0.2 / (len(sizes) - 1))
    return Predictions(
        Classification(tuple("abcd"[: len(sizes)])), names, names, [""] * len(names), labels, shares
    )


def links_of(client, run_id):
    return dict(
        re.findall(r"\[([^]]+)\]\((#[^)]+)\)", client.get_run(run_id).data.tags[DESCRIPTION])
    )


def opens_plainly(result):
    opening = result.text().partition("\n\n")[0]
    return opening == result.headline() and 1 <= len(re.findall(r"\.(?:\s|$)", opening)) <= 3


def test_settings_are_spelt_out():
    spelt = wording.spelt_out({"batch_size": 8, "lr": 0.0025, "weight_decay": 1e-5, "flip": False})
    assert spelt == "batch size 8, learning rate 0.0025, weight decay 0.00001, flip false"


@pytest.mark.parametrize(
    ("sizes", "right", "advised"),
    [
        ((50, 50, 2), (48, 48, 0), False),
        ((50, 50, 12), (40, 40, 8), False),
        ((50, 50, 30), (48, 48, 15), True),
    ],
)
def test_a_class_is_called_weak_only_on_evidence(sizes, right, advised):
    verdict = ModelReport("", {"val": scores(sizes, right)}, {}).verdict.headline()
    assert ("weakest class is c" in verdict) == advised


@pytest.mark.parametrize("monitor", ["accuracy", "balanced_accuracy"])
def test_a_model_that_always_answers_the_largest_class_is_called_that(monitor):
    verdict = ModelReport(
        "", {"val": scores((90, 10), (90, 0))}, {"monitor": monitor}
    ).verdict.headline()
    assert verdict.splitlines()[2].startswith("Do not rely on it")


def test_the_report_names_every_mistake_under_its_pair(tmp_path):
    found = scores((300, 300, 300), (10, 100, 295))
    report = ModelReport("", {"val": found}, {})
    report.calibration = Calibration.of("these images", 2, found.tempered(9), found)
    report.write(tmp_path)
    page = (tmp_path / "report.html").read_text()
    pairs = re.findall(r"<summary>(\w taken for \w) \((\d+)\)</summary>(.*?)</details>", page, re.S)
    assert [(pair, int(size)) for pair, size, _ in pairs] == [
        ("a taken for b", 290),
        ("b taken for c", 200),
        ("c taken for a", 5),
    ]
    named = {name for *_, body in pairs for name in re.findall(r"file\d+\.png", body)}
    assert named == {found.paths[row] for row in np.flatnonzero(~found.correct)}
    assert "Every mistake (495 of the 900" in page and "calibration made it worse" in page
    assert list(found.targets[varied_mistakes(found, 6)]) == [0, 1, 2] * 2
    swapped = replace(report, calibration=Calibration.of("", 2, found, found.tempered(9)))
    swapped.write(tmp_path)
    assert "made it worse" not in (tmp_path / "report.html").read_text()


def test_the_chosen_metric_leads(client, photos, backbone_file, capsys):
    options = TINY | {"weights": backbone_file, "monitor": "macro_f1", "epochs": 1}
    tuned = transferlab.finetune(photos, **options)
    assert "epoch 1/1: validation macro F1" in capsys.readouterr().err
    assert tuned.scores["test"].value == client.get_run(tuned.run_id).data.metrics["test_macro_f1"]
    study = transferlab.transfer(
        photos, **options, budgets=[2, 4], seeds=2, min_steps=0, methods="frozen"
    )
    assert {each.metric for each in study.comparisons} == {"macro_f1"}
    evaluated = transferlab.evaluate(tuned)
    other = transferlab.finetune(photos, **options, lr=0.1)
    for result in (tuned, study, evaluated, transferlab.compare(tuned, other)):
        assert opens_plainly(result) and "macro F1" in result.headline().splitlines()[0]
    assert opens_plainly(transferlab.check(photos))


def test_a_study_in_the_ui(client):
    spec = {
        "settings": {"recipe": "lines", "data_root": "builtin:lines", "epochs": 4},
        "points": [{}],
        "space": {"lr": {"low": 1e-5, "high": 1e-2, "log": True}},
        **{"objective": "accuracy", "sampler": "random", "pruner": "median", "trials": 9},
        **{"finalists": 1, "confirm_seeds": 2, "drop": "never"},
    }
    Path("spec.yaml").write_text(yaml.safe_dump(spec))
    transferlab.sweep("spec.yaml", trials=2)
    result = transferlab.sweep("spec.yaml")
    assert opens_plainly(result) and "learning rate 0.00" in result.verdict

    links = links_of(client, result.run_id)
    (key,) = parse_qs(links["Trials, ranked"].partition("?")[2])["viewStateShareKey"]
    query = json.loads(client.get_experiment("0").tags[f"mlflow.sharedViewState.{key}"])
    order = f"{query['orderByKey']} {'ASC' if query['orderByAsc'] else 'DESC'}"
    ranked = client.search_runs(["0"], query["searchFilter"], order_by=[order])
    values = [each.data.metrics["best_val_accuracy"] for each in ranked]
    assert values == sorted((trial.value for trial in result.trials), reverse=True)
    for label in ("Report", "The saved model's report"):
        assert artifact(
            client, result.run_id, re.search(r"artifacts/(.*)\?", links[label])[1]
        ).exists()

    runs = of_kind(client, "trial") + of_kind(client, "confirmation")

    def having(role):
        found = [each for each in runs if role in each.data.tags.get(ROLE, "")]
        assert all(role in each.info.run_name.partition("]")[0] for each in found)
        return found

    assert [each.info.run_id for each in having("saved")] == [result.best.run_id]
    assert {each.data.params["config.lr"] for each in having("winner")} == {
        str(result.best.params["lr"])
    }
    assert {each.data.params["config.lr"] for each in having("baseline")} == {"0.002"}
    pruned = {trial.run_id for trial in result.trials if trial.state == "PRUNED"}
    assert pruned and {each.info.run_id for each in having("pruned")} == pruned
    for run_id in pruned:
        page = artifact(client, run_id, "report.html").read_text()
        assert "(pruned)" in page and "more epochs" not in page
        assert result.run_id in links_of(client, run_id)["Its study"]

    study = optuna.load_study(study_name=result.study, storage=result.storage)
    assert study.user_attrs["verdict"] == result.headline()
    assert f"/runs/{result.run_id}" in optuna_dashboard.get_note(study)
    optuna_dashboard.save_note(study, "My own words.")
    storage.show_verdict(study, "Another verdict.", "")
    assert optuna_dashboard.get_note(study) == "My own words."
    for trial in study.trials:
        url = trial.user_attrs["mlflow_url"]
        assert url.startswith(
            f"http://127.0.0.1:5000/#/experiments/0/runs/{trial.user_attrs['mlflow_run_id']}"
        )
        assert f"]({url})" in optuna_dashboard.get_note(optuna.Trial(study, trial._trial_id))
    assert {each.name for each in client.search_logged_models(["0"])} == {
        "generated-lines-linecnn-finetune"
    }
    assert (
        transferlab.load(result.best.model_uri).config.origin["settings"]["lr"]
        == result.best.params["lr"]
    )


def test_a_failed_study_says_why_and_links_to_its_trials(client, photos):
    Path("spec.yaml").write_text("{settings: {recipe: lines}, points: [{lr: 1e25}]}")
    with pytest.raises(TrainingFailed):
        transferlab.sweep("spec.yaml", data_root=photos)
    (study,) = of_kind(client, "sweep")
    assert "\nFailed: Every trial failed. The loss became NaN" in study.data.tags[DESCRIPTION]
    assert "Trials, ranked" in links_of(client, study.info.run_id)


def test_any_folder_name_makes_a_model_name(client):
    root = write_classes(Path("my 'photos' 100%.v2"), ["a", "b"], 8)
    result = transferlab.finetune(root, **TINY, epochs=1)
    assert result.model_uri.endswith("/my_photos_100-test_resnet-finetune")
    assert transferlab.load(result.model_uri).classes == ("a", "b")


def test_names_tell_runs_and_data_apart_and_a_hint_is_said_once(client, backbone_file, capsys):
    files = sorted(write_classes(Path("line 3"), ["a", "b"], 8).absolute().glob("*/*"))
    frame = pd.DataFrame({"path": files, "label": [file.parent.name for file in files]})
    frame.assign(colour=["x", "y"] * 8).to_csv("line 3/it's 100%.csv", index=False)
    small = {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}
    asked = [("line 3/it's 100%.csv", {})] * 2 + [("line 3", {"seed": 1}), (frame, {})]
    asked.append(("line 3/it's 100%.csv", {"label_column": "colour"}))
    results = [transferlab.probe(data, **small, **more) for data, more in asked]
    runs = [client.get_run(each.run_id) for each in results]
    assert [each.info.run_name.removeprefix("probe-test_resnet-img_size32-") for each in runs] == [
        "line 3/it's 100%.csv",
        "line 3/it's 100%.csv #2",
        "seed1-line 3",
        "DataFrame-16-rows",
        "line 3/it's 100%.csv (colour)",
    ]
    assert results[-1].model_uri.endswith("/line_3_it_s_100_colour-test_resnet-probe")
    assert runs[0].inputs.dataset_inputs[0].dataset.name == "line 3/it's 100%.csv"
    assert not {"lr", "val_loss", "train_loss"} & runs[0].data.metrics.keys()
    assert capsys.readouterr().err.count("could name: colour") == 1
    assert "could name: colour" in transferlab.check("line 3/it's 100%.csv").text()

    other = transferlab.probe("line 3", **small | {"img_size": 48}, costs="a=2")
    said = transferlab.compare(results[2], other).text()
    own = f"is run {other.run_id[:8]}, with model test_resnet, image size 48, costs a=2"
    assert f"img_size48-costs(a=2)-line 3 {own}" in said and "None" not in said


@pytest.mark.parametrize("span", [(1e-3, 6e-3), (1.23e-6, 1e-2), (1e-4, 1.1e-4)])
@pytest.mark.parametrize("count", [1, 3, 8, 40])
def test_learning_rates_do_not_overprint(span, count, monkeypatch):
    monkeypatch.setattr(figures, "png", lambda figure: figure)
    points = [(4 + place, rate, 0.5) for place, rate in enumerate(np.geomspace(*span, count))]
    figure = figures.batch_by_rate(points, METRICS["accuracy"])
    figure.draw_without_rendering()
    for axis in (figure.axes[0].xaxis, figure.axes[0].yaxis):
        boxes = [label.get_window_extent() for label in axis.get_ticklabels(which="both")]
        assert len(boxes) >= min(count, 3) and not any(a.overlaps(b) for a, b in pairwise(boxes))


def test_help_shows_every_command_and_option_once_with_the_main_ones_first():
    page = CliRunner().invoke(cli, ["--help"]).output
    listed = re.findall(r"(?m)^  ([a-z]+)  ", page)
    assert sorted(listed) == sorted(COMMANDS) and listed[:3] == ["demo", "check", "auto"]
    for name, command in COMMANDS.items():
        page = CliRunner().invoke(cli, [name, "--help"]).output
        options = [each.replace("-", "_") for each in re.findall(r"(?m)^  --([\w-]+)", page)]
        assert sorted(options) == sorted([*command.fields, "json"])
        if "data_root" in command.fields:
            main = page.partition("Main options:\n")[2].partition("\n\n")[0]
            assert "--data-root" in main and len(re.findall(r"(?m)^  --", main)) < 10


def test_a_description_keeps_names_as_text():
    text = markdown("Run `transferlab predict 12ab X`.\nClass `[a](b)`.\n\n<b>", {"Report": "#/r"})
    assert text == (
        "[Report](#/r)  \nRun `transferlab predict 12ab X`. Class \\`\\[a\\](b)\\`.\n\n- \\<b\\>"
    )


def test_a_log_gets_no_line_for_each_quick_epoch(client):
    done = run("transferlab", "synthetic", "--seeds", 1)
    assert len(done.stderr.splitlines()) < 7, "There are 7 trainings, with 82 epochs."
    assert len(re.findall("could go unnoticed", done.stdout)) == 2
