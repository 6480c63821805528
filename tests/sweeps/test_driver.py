import shlex
from pathlib import Path

import optuna
import pytest
import yaml
from support import TINY, artifact, history, of_kind

import transferlab
from transferlab import InputError, TransferlabError
from transferlab.sweeps import study as studies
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
    assert "Exploratory" in result.verdict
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
    assert sweep(**spec) == result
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
    assert len({t.params["lr"] for t in at_once.trials}) == 14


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
    assert client.get_run(result.trials[2].run_id).info.run_name == "bs16-lr1e-4-seed42"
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
    with studies.own(url, "mine", "loss") as study:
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
