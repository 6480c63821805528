import json
import math
import shlex
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import optuna
import pytest
import timm
import yaml
from safetensors.torch import save_file
from support import TINY, artifact, history, interrupted_after, of_kind, write_classes

import transferlab
from transferlab import InputError, TransferlabError
from transferlab.runs import clock
from transferlab.studies.sweep import storage
from transferlab.tracking.session import take
from transferlab.tracking.store import Store
from transferlab.training.finetune.timing import Pace, Pacer
from transferlab.workers.worker import Worker

SPACE = {"lr": {"low": 1e-4, "high": 1e-2, "log": True}, "batch_size": [8, 16]}


@pytest.fixture
def sweep(client, photos):
    def start(options=None, **spec):
        settings = {"recipe": "lines", "epochs": 2} | spec.pop("settings", {})
        Path("spec.yaml").write_text(yaml.safe_dump({"settings": settings, "finalists": 0} | spec))
        return transferlab.sweep("spec.yaml", **{"data_root": photos} | (options or {}))

    return start


def test_a_study_from_search_to_verdict(sweep, client, photos, monkeypatch):
    jobs, start = [], Worker.start
    monkeypatch.setattr(Worker, "start", lambda self, job: jobs.append(job) or start(self, job))
    spec = {"space": SPACE, "trials": 5, "finalists": 2, "confirm_seeds": 2, "objective": "loss"}
    spec["drop"] = "never"
    result = sweep({"register": "winner"}, **spec)
    study = optuna.load_study(study_name=result.study, storage="sqlite:///optuna.db")
    for trial in study.trials:
        run = client.get_run(trial.user_attrs["mlflow_run_id"])
        assert run.data.tags["optuna.trial"] == str(trial.number)
        assert float(run.data.params["config.lr"]) == trial.params["lr"]
        assert run.data.metrics["best_val_loss"] == trial.value
        assert "test_accuracy" not in run.data.metrics
    assert all(job.test is None for job in jobs)
    kept = [
        t
        for t in result.trials
        if artifact(client, t.run_id, "checkpoints/best.safetensors").exists()
    ]
    assert sorted(t.value for t in kept) == sorted(t.value for t in result.trials)[:3]

    confirmations = of_kind(client, "confirmation")
    assert len(confirmations) == 6
    assert "42" not in {run.data.params["config.seed"] for run in confirmations}
    assert result.best.value == min(each.value for each in result.finalists)
    assert (
        result.test_scorings == sum("test_accuracy" in r.data.metrics for r in confirmations) == 4
    )
    assert "as the mean of 2 trainings" in result.headline() and "The saved model" in result.verdict
    assert len(artifact(client, result.run_id, "trials.csv").read_text().splitlines()) == 6
    assert transferlab.load("models:/winner/1").classes == transferlab.load(result.run_id).classes

    words = shlex.split(result.best.command)[2:]
    options = {
        name[2:].replace("-", "_"): value
        for name, value in zip(words[::2], words[1::2], strict=True)
    }
    again = transferlab.finetune(**options)
    assert history(client, again.run_id, "val_loss") == history(
        client, result.best.run_id, "val_loss"
    )
    assert result.version == 1 and sweep({"register": "winner"}, **spec) == result
    assert len(of_kind(client, "confirmation")) == 6


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_seven_and_seven_more_are_fourteen(sweep, sampler):
    spec = {"space": SPACE, "sampler": sampler, "pruner": "median"}
    first = sweep({"trials": 7}, **spec)
    extended = sweep({"trials": 14}, **spec)
    at_once = sweep({"trials": 14, "study": "at once"}, **spec)
    assert extended.run_id == first.run_id
    rows = [[(t.params, t.state, t.value) for t in each.trials] for each in (extended, at_once)]
    assert rows[0] == rows[1]
    assert len({tuple(t.params.values()) for t in at_once.trials}) == 14


@pytest.mark.parametrize("workers", [1, 2])
def test_the_reference_rows_run_once_a_seed(client, photos, workers):
    options = {k: v for k, v in TINY.items() if k != "batch_size"} | {
        "epochs": 1,
        "freeze_epochs": 1,
    }
    result = transferlab.sweep(
        "reference", data_root=photos, **options, seeds=2, finalists=0, workers=workers
    )
    rows = {
        (t.params["batch_size"], t.params["lr"], t.seed)
        for t in result.trials
        if t.state == "COMPLETE"
    }
    assert len(rows) == len(result.trials) == len(of_kind(client, "trial")) == 14
    assert client.get_run(result.trials[2].run_id).info.run_name.endswith(
        "baseline] bs16-lr1e-4-seed42"
    )
    report = artifact(client, result.run_id, "report.html").read_text()
    assert "99.02%" in report and "not the published set" in report
    alone = transferlab.finetune(
        photos, recipe="reference", **options, **result.trials[-1].params, seed=43
    )
    assert history(client, alone.run_id, "val_loss") == history(
        client, result.trials[-1].run_id, "val_loss"
    )


def test_pruning_spares_the_frozen_phase_and_warm_up(sweep, client):
    settings = {"freeze_epochs": 2, "epochs": 6, "schedule": "cosine", "warmup": 0.5}
    points = [{"lr": 1e-2 + index * 1e-4} for index in range(5)]
    space = {"lr": {"low": 1e-12, "high": 2e-2, "log": True}}
    result = sweep(
        settings=settings,
        points=points,
        space=space,
        sampler="random",
        pruner="median",
        trials=8,
        objective="loss",
    )
    pruned = [client.get_run(t.run_id) for t in result.trials if t.state == "PRUNED"]
    assert pruned
    for run in pruned:
        assert (run.info.status, run.data.tags["optuna.state"]) == ("FINISHED", "PRUNED")
        assert len(history(client, run.info.run_id, "val_loss")) in (6, 7)


def test_a_diverging_trial_fails_alone(sweep, client):
    result = sweep(points=[{"lr": 1e25}, {"lr": 1e-3}])
    assert [trial.state for trial in result.trials] == ["FAIL", "COMPLETE"]
    assert client.get_run(result.trials[0].run_id).info.status == "FAILED"
    assert result.best.params == {"lr": 1e-3}
    with pytest.raises(TransferlabError, match=r"Every trial failed.*NaN"):
        sweep(points=[{"lr": 1e25}])


def test_a_loss_above_one_is_not_taken_for_an_accuracy(sweep):
    result = sweep(points=[{"lr": 0.5}], objective="loss")
    assert result.best.value > 1.1 and "points to gain" not in result.verdict


def test_a_search_tries_no_setting_twice(sweep):
    result = sweep(space={"batch_size": [4, 8, 16], "lr": [1e-3, 1e-2]}, trials=9)
    assert len({tuple(trial.params.values()) for trial in result.trials}) == len(result.trials) == 6


def test_a_time_budget_ends_the_search(sweep):
    assert 1 <= len(sweep(space=SPACE, minutes=0.01).trials) < 100


def test_a_study_refuses_changes_and_other_drivers(sweep, photos):
    named, spec = {"study": "mine"}, {"space": SPACE, "trials": 1}
    sweep(named, **spec)
    with pytest.raises(InputError, match=r"space\.batch_size: was .*16.* now .*32"):
        sweep(named, **spec | {"space": SPACE | {"batch_size": [8, 32]}})
    with pytest.raises(InputError, match="monitor: was loss, now accuracy"):
        sweep(named, **spec, objective="accuracy")
    with pytest.raises(InputError, match="data set digest"):
        sweep(named | {"data_root": photos / "train"}, **spec)
    url = f"sqlite:///{Path.cwd()}/optuna.db"
    with storage.lock_study(url, "mine") as study:
        with pytest.raises(InputError, match="another process"):
            sweep(named, **spec)
        study.set_user_attr("driver", {"host": "elsewhere"})
    with pytest.raises(InputError, match=r"elsewhere.*--take-over"):
        sweep(named, **spec)
    assert len(sweep(named | {"take_over": True, "trials": 2}, **spec).trials) == 2
    optuna.load_study(study_name="mine", storage=url).set_user_attr("format_version", 99)
    with pytest.raises(InputError, match="format version 99"):
        sweep(named, **spec)


def test_an_unknown_model_in_the_space_is_refused_before_any_trial(sweep, client):
    with pytest.raises(InputError, match="Unknown model 'nonesuch'"):
        sweep(space={"model_name": ["linecnn", "nonesuch"]}, trials=9)
    assert of_kind(client, "trial") == []


def logged_model(client, run_id):
    uri = client.get_run(run_id).data.tags["transferlab.model_uri"]
    return client.get_logged_model(uri.removeprefix("models:/"))


def test_a_model_carries_its_own_params_and_scores_only(sweep, client, photos, tmp_path):
    spec = {"space": SPACE, "finalists": 1, "confirm_seeds": 2}
    first = sweep({"trials": 1, "save_dir": "out"}, **spec)
    model, winner = logged_model(client, first.run_id), client.get_run(first.best.run_id).data
    rules = {"calibrate": "True", "unfamiliar_share": "0.02"}
    rules |= dict.fromkeys(("max_error", "max_missed", "max_review"), "None")
    assert model.params == winner.params | {f"config.{k}": v for k, v in rules.items()}
    assert model.params["config.seed"] in ("1042", "1043") and "config.lr" in model.params
    assert {m.key: m.value for m in model.metrics}["test_accuracy"] == winner.metrics[
        "test_accuracy"
    ]
    answers = [
        transferlab.predict(run, photos / "val") for run in (first.run_id, first.best.run_id)
    ]
    assert answers[0] == answers[1]
    scored = transferlab.evaluate(first.run_id, precision="fp32").run_id
    for run in (first.run_id, first.best.run_id):
        (comparison,) = transferlab.compare(scored, run).comparisons
        assert (comparison.metric, comparison.difference) == ("loss", pytest.approx(0, abs=1e-6))

    second = sweep({"trials": 2, "finalists": 0, "save_dir": "out"}, **spec)
    metrics = {m.key: m.value for m in logged_model(client, second.run_id).metrics}
    assert metrics["best_val_loss"] == second.best.value
    assert not [name for name in metrics if name.startswith("test_")]
    assert math.isnan(client.get_run(second.run_id).data.metrics["test_accuracy"])
    for folder in (artifact(client, second.run_id), tmp_path / "out"):
        assert [file.name for file in (folder / "predictions").iterdir()] == ["val.csv"]

    # The second winner was calibrated when it was published, which must not lift it in the ranking.
    third = sweep({"trials": 3, "finalists": 0}, **spec)
    values = sorted(trial.value for trial in third.trials)
    assert [each.value for each in third.ranking] == pytest.approx(values)


def test_a_winner_that_loses_on_test_is_not_registered(sweep, client, tmp_path):
    """On test the labels are swapped, so whatever has learnt does worse than what has not."""
    for seed, split in enumerate(("train", "val", "test")):
        write_classes(tmp_path / "swapped" / split, "ba" if split == "test" else "ab", 30, seed)
    settings = TINY | {"recipe": "quick", "epochs": 4, "lr": 1e-12}
    options = {"data_root": "swapped", "register": "model", "finalists": 1, "confirm_seeds": 4}
    result = sweep(options, settings=settings, points=[{"lr": 1e-2}], objective="loss")
    assert (result.test.verdict, result.confirmed) == ("worse", False)
    assert result.best.params == {"lr": 1e-12} and "lost to the baseline" in result.verdict
    assert logged_model(client, result.run_id).params["config.lr"] == "1e-12"
    assert "--lr 1e-12" in result.best.command


def test_starting_weights_are_identified_by_their_content(sweep):
    def overwrite():
        save_file(timm.create_model("test_resnet").state_dict(), "start.safetensors")

    spec = {"settings": TINY | {"recipe": "quick", "weights": "start.safetensors"}}
    spec["space"] = {"lr": SPACE["lr"]}
    overwrite()
    first = sweep({"trials": 1}, **spec)
    with interrupted_after(epoch=1):
        sweep({"trials": 2}, **spec)
    overwrite()
    with pytest.raises(InputError, match="weights content: was"):
        transferlab.resume(first.run_id)
    second = sweep({"trials": 2}, **spec)
    assert second.study != first.study and second.run_id != first.run_id


@pytest.mark.parametrize("again", ["sweep", "resume"])
def test_a_dead_study_whose_storage_is_gone_keeps_its_direction(sweep, client, again):
    spec = {"space": SPACE, "objective": "loss", "trials": 2}
    with interrupted_after(jobs=1):
        sweep(**spec)
    (dead,) = of_kind(client, "sweep")
    session = take(Store(), dead.info.run_id)
    session.run.set_status("RUNNING")  # As kill -9 leaves it.
    session.release()
    Path("optuna.db").unlink()
    result = sweep(**spec) if again == "sweep" else transferlab.resume(dead.info.run_id)
    study = optuna.load_study(study_name=result.study, storage="sqlite:///optuna.db")
    assert study.direction.name == "MINIMIZE"
    assert result.best.value == study.best_value == min(trial.value for trial in result.trials)


def test_an_interrupted_trial_goes_on_from_its_last_epoch(sweep, client, capsys):
    spec = {"settings": {"epochs": 4}, "points": [{"lr": 1e-3}]}
    with interrupted_after(epoch=2):
        sweep(**spec)
    resumed, whole = sweep(**spec), sweep({"study": "whole"}, **spec)
    assert "goes on after epoch 2" in capsys.readouterr().err
    curves = [history(client, each.best.run_id, "val_loss") for each in (resumed, whole)]
    assert curves[0] == curves[1]


def test_with_two_workers_no_seed_of_a_pruned_setting_trains(sweep):
    points = [{"lr": 1e-2 + index * 1e-4} for index in range(3)]
    space = {"lr": {"low": 1e-12, "high": 2e-2, "log": True}}
    spec = {"points": points, "space": space, "sampler": "random", "pruner": "median", "seeds": 2}
    result = sweep({"workers": 2}, settings={"epochs": 6}, **spec, trials=12, objective="loss")
    pruned = {trial.params["lr"] for trial in result.trials if trial.state == "PRUNED"}
    later = [trial for trial in result.trials if trial.params["lr"] in pruned and trial.seed == 43]
    assert len(later) == len(pruned) > 0
    assert {(trial.state, trial.run_id) for trial in later} == {("PRUNED", None)}


def test_screening_trials_are_cheap_and_kept_apart_from_full_trainings(sweep, client):
    settings = TINY | {"recipe": "quick", "img_size": 128, "epochs": 4}
    spec = {"settings": settings, "points": [{"lr": 1e-3}, {"lr": 1e-2}]}
    result = sweep(**spec, screen={"size": 0.5, "epochs": 0.3, "images": 0.5})
    for trial in of_kind(client, "trial"):
        params = trial.data.params
        assert [params[f"config.{n}"] for n in ("img_size", "epochs", "screen.images")] == [
            "64",
            "2",
            "0.5",
        ]
        assert (
            json.loads(artifact(client, trial.info.run_id, "outcome.json").read_text())[
                "train_size"
            ]
            == 18
        )
    (full,) = of_kind(client, "confirmation")
    assert (full.info.run_id, full.data.params["config.epochs"]) == (result.best.run_id, "4")
    assert "config.screen.images" not in full.data.params
    assert result.screened and transferlab.load(result.run_id).config.view.size == (128, 128)
    assert "trained less" in artifact(client, result.run_id, "report.html").read_text()


@pytest.mark.parametrize(
    ("minutes", "trials", "confirmations", "words"),
    [
        (100, 10, 4, "difference from the baseline"),
        (6, 4, 4, "difference from the baseline"),
        (4, 6, 2, "Not confirmed"),
        (0.5, 1, 0, "the time ran out"),
    ],
)
def test_minutes_cover_confirmation_and_leave_a_model(
    sweep, client, monkeypatch, minutes, trials, confirmations, words
):
    """On a clock by which an epoch takes 15 s, and nothing else any time."""
    now, advance = [0], Worker.advance

    def one_more_epoch(self):
        epoch = advance(self)
        now[0] += 15 * bool(epoch)
        return epoch

    monkeypatch.setattr(Worker, "advance", one_more_epoch)
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(clock.Clock, "spent", lambda _: now[0])
    monkeypatch.setattr(Pacer, "pace", lambda *_: Pace(15 / 33, 0))
    spec = {"settings": {"epochs": 4, "lr": 1e-9}, "space": SPACE, "trials": 10, "drop": "never"}
    spec |= {"screen": {"epochs": 0.25}, "finalists": 1, "confirm_seeds": 2, "minutes": minutes}
    result = sweep(**spec)
    assert now[0] <= 60 * minutes
    assert len(result.trials) >= trials and len(of_kind(client, "confirmation")) == confirmations
    assert words in result.verdict and transferlab.load(result.run_id).classes
    assert sweep(**spec) == result


def test_batch_sizes_are_compared_only_at_listed_rates(sweep, client):
    grid = sweep(space={"batch_size": [8, 16], "lr": [1e-3, 3e-3]}, sampler="grid")
    assert [row.batch_size for row in grid.best_rates] == [8, 16]
    assert "With the learning rate tuned, batch size" in grid.verdict
    assert "for each batch size" in artifact(client, grid.run_id, "report.html").read_text()
    drawn = sweep(space=SPACE, sampler="random", trials=8)
    assert min(Counter(t.params["batch_size"] for t in drawn.trials).values()) in range(2, 7)
    assert not drawn.best_rates and "With the learning rate tuned" not in drawn.verdict
