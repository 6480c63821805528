"""A sweep's result, with its trials.csv, figures and page."""

import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from transferlab.config import Settings
from transferlab.data import caltech
from transferlab.data.dataset import Dataset
from transferlab.evaluation import statistics
from transferlab.reports import pages, tables
from transferlab.runs.opening import Opening
from transferlab.runs.run_files import command_line
from transferlab.runtime.tasks import Task
from transferlab.studies.sweep import batch_sizes, figures, power, verdict
from transferlab.studies.sweep.interface import Ranked, SweepResult, TrialRow, Winner
from transferlab.studies.sweep.search import Search, Setting, trial_key
from transferlab.studies.sweep.selection import Selection
from transferlab.studies.sweep.spec import setting_id
from transferlab.studies.sweep.storage import RUN_ID, counts
from transferlab.text import wording
from transferlab.text.console import redact
from transferlab.training.job import Job

_ENOUGH_FOR_IMPORTANCE = 4


def conclude(
    opening: Opening, search: Search, selection: Selection, job: Job, model_uri: str, storage: str
) -> SweepResult:
    """The result, with its files logged and its runs marked. `job` trained the winner's model."""
    session, winner, settings = search.runner.session, selection.winner, job.settings
    dataset = opening.dataset
    search.runner.mark(_roles(search, selection, job.key))
    # A sampler tries each batch size at other rates, which is no fair comparison of the sizes.
    points = set(map(setting_id, search.plan.points))
    listed = [each for each in selection.searched if setting_id(each.params) in points]
    rates, by_batch = batch_sizes.analyse(listed, search.plan.baseline, selection.seed_variance)
    saved = search.runner.results[job.key].scores.get("test")
    saved_score = saved.metrics[winner.metric.name] if saved else None
    notes = verdict.notes(selection, search.plan.baseline, saved_score)
    notes += batch_sizes.in_words(rates, by_batch)
    if not selection.confirmed:
        notes += power.little_to_gain(dataset, winner.metric, winner.values.max())
    result = SweepResult(
        run_id=session.run_id,
        study=search.study.study_name,
        storage=redact(storage),
        objective=winner.metric.name,
        trials=_rows(search),
        ranking=list(map(_ranked, selection.searched)),
        finalists=list(map(_ranked, selection.finalists)),
        best=Winner(
            **dict(_ranked(winner)),
            run_id=search.runner.run_id(winner.keys[settings.seed]),
            model_uri=model_uri,
            command=command_line(job, opening.data, opening.model),
        ),
        search_comparisons=selection.search_comparisons,
        finalist_comparisons=selection.finalist_comparisons,
        test=selection.test,
        confirmed=selection.confirmed,
        test_scorings=selection.test_scorings,
        conclusion=verdict.conclude(selection, session.run_id, notes),
        screened=bool(search.plan.spec.screen),
        dropped=list(map(_ranked, selection.confirmation.dropped)),
        best_rates=rates,
        batch_size_comparisons=by_batch,
    )
    with session.run.artifacts() as folder:
        _write_trials(folder / "trials.csv", result, search, dataset.task)
        _write_page(folder, result, search, dataset)
    return result


def _roles(search: Search, selection: Selection, saved: str) -> dict[str, list[str]]:
    """By job key. Of the winning setting's runs, the one whose model is handed over says so."""
    roles: dict[str, list[str]] = defaultdict(list)
    settings = [(trial.params, trial_key(trial.number)) for trial in search.study.trials]
    confirmed = [*selection.finalists, *selection.confirmation.dropped]
    settings += [(each.params, key) for each in confirmed for key in each.keys.values()]
    for params, key in settings:
        if setting_id(params) == setting_id(selection.winner.params):
            roles[key].append("winner")
        if search.plan.is_baseline(params):
            roles[key].append("baseline")
    roles[saved].append("saved")
    for trial in search.study.get_trials(states=[TrialState.PRUNED]):
        roles[trial_key(trial.number)].append("pruned")
    return roles


def _ranked(each: Setting) -> Ranked:
    interval, seeds = statistics.interval(each), len(each.runs)
    return Ranked(
        name=each.name, params=each.params, value=each.mean, interval=interval, seeds=seeds
    )


def _rows(search: Search) -> list[TrialRow]:
    rows, late, metric = [], {}, search.plan.base.metric
    for trial in search.study.get_trials(deepcopy=False):
        attrs, key = trial.user_attrs, trial_key(trial.number)
        result = search.runner.results.get(key) if trial.state != TrialState.FAIL else None
        note = attrs.get("note", "") if counts(trial) else "interrupted, and run again"
        row = TrialRow(
            number=trial.number,
            run_id=search.runner.run_id(key) or attrs.get(RUN_ID),
            params=trial.params,
            seed=attrs.get("seed"),
            state=trial.state.name,
            value=result.held_out[metric.name] if result else None,
            note=attrs.get("error", note),
        )
        rows.append(row)
        if row.run_id and RUN_ID not in attrs:
            late[trial.number] = row.run_id
    # Optuna cannot change a finished trial, so links that an outage delayed go on the study.
    if late:
        search.study.set_user_attr("mlflow_run_ids", late)
    return rows


def _write_trials(file: Path, result: SweepResult, search: Search, task: Task) -> None:
    fields = ["number", "run_id", "state", "value", "seed"]
    keys, bests = (
        list(search.plan.distributions),
        ["epoch", f"val_{task.metrics[0].name}", "val_loss"],
    )
    rows = (
        [
            *(getattr(trial, name) for name in fields),
            *map(trial.params.get, keys),
            *map(_best(search, trial).get, bests),
            trial.note,
        ]
        for trial in result.trials
    )
    tables.write(file, [*fields, *keys, *(f"best_{name}" for name in bests), "note"], rows)


def _write_page(folder: Path, result: SweepResult, search: Search, dataset: Dataset) -> None:
    plan, metric = search.plan, search.plan.base.metric
    complete = [t for t in result.trials if t.state == "COMPLETE" and t.value is not None]
    drawn = {
        "ranking.png": figures.ranking(result.ranking, metric),
        "history.png": figures.history(result.trials, metric),
    }
    if {"batch_size", "lr"} & plan.distributions.keys():
        settings = [(plan.settings(trial.params), trial.value or 0.0) for trial in complete]
        points = [(each.batch_size, each.lr, value) for each, value in settings]
        drawn["batch_by_rate.png"] = figures.batch_by_rate(points, metric)
    if len(complete) >= _ENOUGH_FOR_IMPORTANCE and len({trial.value for trial in complete}) > 1:
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            shares = optuna.importance.get_param_importances(search.study, evaluator=evaluator)
        drawn["importance.png"] = figures.importance(shares)
    for name, content in drawn.items():
        (folder / name).write_bytes(content)
    values = {
        "figures": drawn,
        "published": _published(search, complete, dataset),
        "metric": metric,
        "baseline": search.setting(plan.baseline, {}).name,
        "data": dataset.name,
    }
    pages.write(folder / "report.html", "sweep", result=result, config=plan.fixed_params, **values)


def _best(search: Search, trial: TrialRow) -> dict[str, Any]:
    result = search.runner.results.get(trial_key(trial.number))
    return result.best.model_dump() if result and result.best and trial.value is not None else {}


def _published(search: Search, complete: list[TrialRow], dataset: Dataset) -> dict[str, Any] | None:
    plan = search.plan
    if not plan.spec.published:
        return None
    sizes = (len(dataset.splits["train"]), len(dataset.splits["val"]))
    note = "This data is not the published set, so the figures cannot be compared directly."
    if set(dataset.task.outputs) == set(caltech.CLASSES) and sizes == (caltech.TRAIN, caltech.VAL):
        note = "These are the published classes and sizes; which images were held out is not known."
    changes = plan.settings({}).differences(Settings(recipe="reference"))
    changed = [
        f"{key} {value}"
        for key, value in changes.items()
        if key not in ("seed", "device", "precision", "compile")
        and (key, value) != ("img_size", 224)
    ]
    if changed:
        note += f" These settings differ from the published ones: {', '.join(changed)}."
    rows = []
    for point, row in zip(plan.points, plan.spec.published.rows, strict=False):
        bests = [_best(search, trial) for trial in complete if trial.params == point]
        ours = [{"accuracy": b["val_accuracy"], "loss": b["val_loss"]} for b in bests if b]
        rows.append({"name": wording.spelt_out(point), **dict(row), "ours": ours})
    return {"note": note, "rows": rows}
