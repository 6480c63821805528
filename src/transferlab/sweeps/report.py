"""A sweep's trials.csv, figures and report."""

import warnings
from pathlib import Path
from typing import Any

import optuna

from transferlab import wording
from transferlab.config import Settings, as_params
from transferlab.data import caltech
from transferlab.reports import pages, sweep, tables
from transferlab.results import SweepResult, TrialRow
from transferlab.sweeps.search import Search, trial_key

_ENOUGH_FOR_IMPORTANCE = 4


def write(folder: Path, result: SweepResult, search: Search) -> None:
    plan, objective = search.plan, result.objective
    complete = [t for t in result.trials if t.state == "COMPLETE" and t.value is not None]
    figures = {
        "ranking.png": sweep.ranking(result.ranking, objective),
        "history.png": sweep.history(result.trials, objective),
    }
    if {"batch_size", "lr"} & plan.distributions.keys():
        settings = [(plan.settings(trial.params), trial.value or 0.0) for trial in complete]
        points = [(each.batch_size, each.lr, value) for each, value in settings]
        figures["batch_by_rate.png"] = sweep.batch_by_rate(points, objective)
    if len(complete) >= _ENOUGH_FOR_IMPORTANCE and len({trial.value for trial in complete}) > 1:
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            shares = optuna.importance.get_param_importances(search.study, evaluator=evaluator)
        figures["importance.png"] = sweep.importance(shares)
    for name, content in figures.items():
        (folder / name).write_bytes(content)

    keys = list(plan.distributions)
    bests = ["epoch", "val_accuracy", "val_loss"]
    tables.write(
        folder / "trials.csv",
        [
            "number",
            "run_id",
            "state",
            "value",
            "seed",
            *keys,
            *(f"best_{b}" for b in bests),
            "note",
        ],
        (
            [
                *(t.number, t.run_id, t.state, t.value, t.seed, *map(t.params.get, keys)),
                *(_best(search, t).get(name) for name in bests),
                t.note,
            ]
            for t in result.trials
        ),
    )
    fixed = {k: v for k, v in as_params(plan.base, plan.data).items() if k not in keys}
    published = _published(search, complete)
    pages.write(
        folder / "report.html",
        "sweep",
        result=result,
        figures=figures,
        published=published,
        config=fixed,
    )


def _best(search: Search, trial: TrialRow) -> dict[str, Any]:
    trained = search.trained.get(trial_key(trial.number))
    return trained.outcome.best.model_dump() if trained and trial.value is not None else {}


def _published(search: Search, complete: list[TrialRow]) -> dict[str, Any] | None:
    plan, dataset = search.plan, search.planner.dataset
    if not plan.spec.published:
        return None
    sizes = (len(dataset.splits["train"]), len(dataset.splits["val"]))
    same = dataset.classes == tuple(sorted(caltech.CLASSES)) and sizes == (
        caltech.TRAIN,
        caltech.VAL,
    )
    note = (
        "These are the published classes and sizes; which images were held out is not known."
        if same
        else "This data is not the published set, so the figures cannot be compared directly."
    )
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
    for point, figures in zip(plan.points, plan.spec.published.rows, strict=False):
        bests = [_best(search, trial) for trial in complete if trial.params == point]
        ours = [{"accuracy": b["val_accuracy"], "loss": b["val_loss"]} for b in bests if b]
        rows.append({"name": wording.setting_name(point), **dict(figures), "ours": ours})
    return {"note": note, "rows": rows}
