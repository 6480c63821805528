"""What a sweep gains by screening, and by its sampler and pruner."""

from collections.abc import Iterator
from itertools import product
from statistics import mean, stdev

import numpy as np
import optuna
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks import images
from benchmarks.bench import Bench, Row
from benchmarks.home import Home, Measured
from transferlab.data import audit
from transferlab.runs.planner import Planner, resolve
from transferlab.studies.sweep import sampling, spec
from transferlab.studies.sweep.interface import SweepOptions
from transferlab.training.finetune.loop import Trainer
from transferlab.training.finetune.model_cache import ModelCache
from transferlab.training.finetune.schedule import settling_epochs

SAMPLE = {"train": 300, "val": 150, "test": 378}
EPOCHS = 12
SEED_NOISE = 0.015


def screening(bench: Bench) -> Iterator[Row]:
    """`sweep quick`, beside the same command at the commit that --against names."""
    given = {"model_name": bench.args.model_name, "img_size": bench.args.img_size}
    options = bench.network | {name: value for name, value in given.items() if value}
    options |= bench.size({}, {"trials": 2, "epochs": 1})
    for data in bench.sets:
        sample = options["data_root"] = bench.folder / "screening" / data.name
        for split, items in images.splits(data, duplicates="auto").items():
            images.link(items, SAMPLE[split], sample / split)
        for version, home in bench.versions(f"screening/{data.name}").items():
            sweep = home.product("sweep", "quick", **options)
            yield {"set": data.name, "code": version} | spent_and_found(home, sweep)


def spent_and_found(home: Home, sweep: Measured) -> Row:
    """Training time is the sum of every epoch of every trial and finalist."""
    runs = home.client.search_runs(["0"])
    epochs = (home.client.get_metric_history(run.info.run_id, "epoch_seconds") for run in runs)
    winner = {f"config.{k}": str(value) for k, value in sweep.printed["best"]["params"].items()}
    scores = [
        run.data.metrics["test_accuracy"]
        for run in runs
        if "test_accuracy" in run.data.metrics and winner.items() <= run.data.params.items()
    ]
    return {
        "training, s": f"{sum(point.value for history in epochs for point in history):.0f}",
        "whole command, s": f"{sweep.seconds:.0f}",
        "the winner's test accuracy": f"{mean(scores):.1%}",
        "by seed": ", ".join(f"{each:.1%}" for each in scores),
    }


def strategies(bench: Bench) -> Iterator[Row]:
    """Which sampler and pruner suit a 30-trial study, by simulation.

    A random sample of extended.yaml's space is really trained, with the line CNN, which is cheap.
    A forest fitted to those learning curves then stands in for training in many whole studies.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    plan = make_plan()
    with bench.home("strategies").entered():
        forest = fit_curves(plan, bench.size(120, 2))
    pruners = {name: sampling.pruner(name) for name in ("none", "median")}
    pruners["halving"] = optuna.pruners.SuccessiveHalvingPruner(min_resource=EPOCHS // 3)
    trials, seeds = bench.size((30, range(12)), (8, range(2)))
    for sampler, pruner in product(("random", "tpe", "gp"), pruners):
        studies = [one_study(plan, forest, sampler, pruners[pruner], trials, s) for s in seeds]
        found, spent = zip(*studies, strict=True)
        error = stdev(found) / len(found) ** 0.5
        yield {
            "sampler": sampler,
            "pruner": pruner,
            "best finalist (standard error)": f"{mean(found):.1%} ({error:.1%})",
            "epochs": round(mean(spent)),
        }


def make_plan() -> spec.Plan:
    """extended.yaml, with rates 20 times higher to suit a small network trained from scratch."""
    content = spec.read(spec.find("extended"))
    content["points"] = [point | {"lr": 20 * float(point["lr"])} for point in content["points"][:7]]
    content["space"]["lr"] |= {"low": 2e-4, "high": 2e-2}
    network = {"model_name": "linecnn", "weights": "none", "flip": False, "crop": "none"}
    content["settings"] |= network | {"epochs": EPOCHS, "data_root": "builtin:lines"}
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
        job = planner.finetune.job(resolve(plan.settings(params, seed=seed)))
        epochs = list(Trainer(job, cache).epochs())
        points.append(features(params))
        curves.append([epoch.val["accuracy"] for epoch in epochs[-EPOCHS:]])
    return ExtraTreesRegressor(40, min_samples_leaf=2, random_state=0).fit(points, curves)


def one_study(
    plan: spec.Plan,
    forest: ExtraTreesRegressor,
    sampler: str,
    pruner: optuna.pruners.BasePruner,
    trials: int,
    seed: int,
) -> tuple[float, int]:
    """The noise-free accuracy of the best of the three finalists, and the epochs spent."""
    study = optuna.create_study(direction="maximize", pruner=pruner)
    rng, spent, complete = np.random.default_rng(seed), 0, []
    for slot in range(trials):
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
