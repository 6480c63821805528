"""Which sampler and pruner suit a 30-trial study. Prints a Markdown table.

A random sample of extended.yaml's space is really trained, with the line CNN so that it is cheap.
A forest fitted to those learning curves then stands in for training in many whole studies.
"""

import argparse
from statistics import mean, stdev

import numpy as np
import optuna
import torch
from measure import table
from sklearn.ensemble import ExtraTreesRegressor

from transferlab.data import audit
from transferlab.runs.planner import Planner, resolve
from transferlab.studies.sweep import sampling, spec
from transferlab.studies.sweep.interface import SweepOptions
from transferlab.training.finetune.loop import Trainer
from transferlab.training.finetune.model_cache import ModelCache
from transferlab.training.finetune.schedule import settling_epochs

EPOCHS = 12
SEED_NOISE = 0.015


def make_plan() -> spec.Plan:
    """extended.yaml, with rates 20 times higher to suit a small network trained from scratch."""
    content = spec.read(spec.find("extended"))
    content["points"] = [point | {"lr": 20 * float(point["lr"])} for point in content["points"][:7]]
    content["space"]["lr"] |= {"low": 2e-4, "high": 2e-2}
    fixed = {
        "model_name": "linecnn",
        "weights": "none",
        "flip": False,
        "epochs": EPOCHS,
        "crop": "none",
    }
    content["settings"] |= fixed | {"data_root": "builtin:lines"}
    return spec.load(("extended", content), SweepOptions(), {})


def features(params: spec.Params) -> list[float]:
    logged = ("batch_size", "lr", "weight_decay")
    return [
        np.log(v) if k in logged else float(v == "cosine") if k == "schedule" else v
        for k, v in sorted(params.items())
    ]


def fit_curves(plan: spec.Plan, trainings: int) -> ExtraTreesRegressor:
    planner, cache = Planner(audit.load(plan.data), plan.data), ModelCache()
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    points, curves = [], []
    for seed in range(trainings):
        params = study.ask(plan.distributions).params
        epochs = list(
            Trainer(planner.job(resolve(plan.settings(params, seed=seed))), cache).epochs()
        )
        points.append(features(params))
        curves.append([epoch.val_accuracy for epoch in epochs[-EPOCHS:]])
    return ExtraTreesRegressor(40, min_samples_leaf=2, random_state=0).fit(points, curves)


def one_study(
    plan: spec.Plan,
    forest: ExtraTreesRegressor,
    sampler: str,
    pruner: optuna.pruners.BasePruner,
    seed: int,
) -> tuple[float, int]:
    """The noise-free accuracy of the best of the three finalists, and the epochs spent."""
    study = optuna.create_study(direction="maximize", pruner=pruner)
    rng, spent, complete = np.random.default_rng(seed), 0, []
    for slot in range(30):
        listed = plan.points[slot : slot + 1]
        study.enqueue_trial(
            listed[0]
            if listed
            else sampling.propose(study, plan.distributions, sampler, seed, slot)
        )
        trial = study.ask(plan.distributions)
        settings, truth = plan.settings(trial.params), forest.predict([features(trial.params)])[0]
        curve, frozen = truth + rng.normal(0, SEED_NOISE), settings.freeze_epochs
        judged = sampling.first_judged_epoch(frozen, EPOCHS, settling_epochs(settings)) - frozen
        for step, value in enumerate(curve, 1):
            trial.report(value, step)
            if not listed and judged <= step < EPOCHS and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, curve.max())
            complete.append((curve.max(), truth.max()))
        spent += frozen + step
    return max(truth for _, truth in sorted(complete)[-3:]), spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainings", type=int, default=120)
    parser.add_argument("--studies", type=int, default=12)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    torch.set_num_threads(1)
    plan, rows = make_plan(), []
    forest = fit_curves(plan, args.trainings)
    pruners = {name: sampling.pruner(name) for name in ("none", "median")}
    pruners["halving"] = optuna.pruners.SuccessiveHalvingPruner(min_resource=EPOCHS // 3)
    for sampler in ("random", "tpe", "gp"):
        for name, pruner in pruners.items():
            found, spent = zip(
                *(one_study(plan, forest, sampler, pruner, s) for s in range(args.studies)),
                strict=True,
            )
            error = stdev(found) / len(found) ** 0.5
            rows.append(
                [sampler, name, f"{100 * mean(found):.1f} ± {100 * error:.1f}", round(mean(spent))]
            )
    table(["sampler", "pruner", "best finalist, % (± standard error)", "epochs"], rows)


if __name__ == "__main__":
    main()
