"""Samplers and pruners, as set up for studies of a few dozen trials."""

import math
from contextlib import suppress
from itertools import product
from typing import Any

import optuna
from optuna import pruners, samplers
from optuna.distributions import BaseDistribution

from transferlab.config import Settings
from transferlab.host.paths import digest
from transferlab.runtime.errors import InputError
from transferlab.studies.sweep.spec import Plan, setting_id, values

# Optuna's default of ten would spend a third of a 30-trial study on random points.
STARTUP_TRIALS = 5
_REDRAWS = 1000
_TYPICAL = 30


def _sampler(kind: str, seed: int) -> samplers.BaseSampler:
    if kind == "gp":
        return samplers.GPSampler(seed=seed, n_startup_trials=STARTUP_TRIALS)
    if kind == "tpe":
        return samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS)
    return samplers.RandomSampler(seed)


def propose(
    study: optuna.Study, space: dict[str, BaseDistribution], kind: str, seed: int, slot: int
) -> dict[str, Any]:
    """A setting that has not been tried: with the same seed, a repeat would teach nothing.

    Each slot gets a new sampler, so that a study that stops and goes on draws the same. It draws
    in a copy of the study, since a draw cannot be taken back.
    """
    seed = int(digest(seed, slot)[:8], 16)
    tried = [trial for trial in study.get_trials(deepcopy=False) if trial.params]
    scratch = optuna.create_study(direction=study.direction, sampler=_sampler(kind, seed))
    scratch.add_trials(tried)
    params, known = scratch.ask(space).params, {setting_id(trial.params) for trial in tried}
    scratch.sampler = samplers.RandomSampler(seed)
    for _ in range(_REDRAWS):
        if setting_id(params) not in known:
            return params
        params = scratch.ask(space).params
    # The space is nearly used up, so chance may not find what is left of it.
    left = (dict(zip(space, each, strict=True)) for each in product(*map(values, space.values())))
    return next((each for each in left if setting_id(each) not in known), params)


def pruner(kind: str) -> pruners.BasePruner:
    return pruners.MedianPruner(STARTUP_TRIALS) if kind == "median" else pruners.NopPruner()


def first_judged_epoch(frozen: int, epochs: int, settling: int) -> int:
    """Past the frozen phase and warm-up, and a third of the way through the rest."""
    return max(settling + 1, frozen + math.ceil(epochs / 3))


def typical_settings(plan: Plan) -> list[Settings]:
    """The listed points and a few random draws, in about the proportions of the plan's trials."""
    count = min(_TYPICAL, math.ceil((plan.trials or _TYPICAL) / plan.spec.seeds))
    listed = 1
    if plan.trials:
        listed = math.ceil(count * (len(plan.points) * plan.spec.seeds / plan.trials))
    chosen = plan.points[:: max(1, len(plan.points) // count)][:listed]
    sampler, found = samplers.RandomSampler(0), []
    for index in range(count):
        draw = {
            key: sampler.sample_independent(None, None, key, each)  # type: ignore[arg-type]
            for key, each in plan.distributions.items()
        }
        with suppress(InputError):  # Values that are sound alone, but not together.
            found.append(plan.settings(chosen[index] if index < len(chosen) else draw))
    return found or [plan.base]
