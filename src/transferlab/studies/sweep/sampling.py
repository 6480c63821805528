"""Samplers and pruners, as set up for studies of a few dozen trials."""

import math
from collections import Counter
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import optuna
from optuna import pruners, samplers
from optuna.distributions import BaseDistribution, CategoricalDistribution

from transferlab.config import Settings
from transferlab.host.paths import digest
from transferlab.runtime.errors import InputError
from transferlab.studies.sweep.spec import Params, Plan, setting_id, values

# Optuna's default of ten would spend a third of a 30-trial study before any modelling.
STARTUP_TRIALS = 5
_REDRAWS = 1000
_CANDIDATES = 100
_TYPICAL = 30


def _sampler(kind: str, seed: int) -> samplers.BaseSampler:
    if kind == "gp":
        return samplers.GPSampler(seed=seed, n_startup_trials=STARTUP_TRIALS)
    if kind == "tpe":
        return samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS)
    return samplers.RandomSampler(seed)


def _stratum(distribution: Any, value: Any) -> Any:
    """A choice itself, or which of a range's equal parts a number lies in."""
    if isinstance(distribution, CategoricalDistribution) or distribution.single():
        return value
    ends = np.array([distribution.low, distribution.high, value])
    low, high, place = np.log(ends) if distribution.log else ends
    return min(int(STARTUP_TRIALS * (place - low) / (high - low)), STARTUP_TRIALS - 1)


def _least_tried(distribution: BaseDistribution, tried: list[Any], seed: int) -> Any:
    """A random value from the strata that have had the fewest settings."""
    if isinstance(distribution, CategoricalDistribution):
        order = np.random.default_rng(seed).permutation(len(distribution.choices))
        candidates = [distribution.choices[place] for place in order]
    else:
        sampler = samplers.RandomSampler(seed)
        candidates = [_draw(sampler, distribution) for _ in range(_CANDIDATES)]
    counts = Counter(_stratum(distribution, value) for value in tried)
    return min(candidates, key=lambda value: counts[_stratum(distribution, value)])


def _draw(sampler: samplers.RandomSampler, distribution: BaseDistribution) -> Any:
    return sampler.sample_independent(None, None, "", distribution)  # type: ignore[arg-type]


def _is_covered(space: dict[str, BaseDistribution], tried: list[Params]) -> bool:
    return len(tried) >= STARTUP_TRIALS and all(
        set(distribution.choices) <= {params[key] for params in tried}
        for key, distribution in space.items()
        if isinstance(distribution, CategoricalDistribution)
    )


def propose(
    study: optuna.Study, space: dict[str, BaseDistribution], kind: str, seed: int, slot: int
) -> Params:
    """A setting that has not been tried: with the same seed, a repeat would teach nothing.

    The first settings form a Latin hypercube, and the sampler takes over once every choice has been
    tried. Each slot gets a new sampler, so that a study that stops and goes on draws the same.
    It draws in a copy of the study, since a draw cannot be taken back.
    """
    seed = int(digest(seed, slot)[:8], 16)
    tried = [trial for trial in study.get_trials(deepcopy=False) if trial.params]
    scratch = optuna.create_study(direction=study.direction, sampler=_sampler(kind, seed))
    scratch.add_trials(tried)
    known = {setting_id(trial.params): trial.params for trial in tried}
    if _is_covered(space, [*known.values()]):
        params = scratch.ask(space).params
    else:
        params = {
            key: _least_tried(
                space[key], [each[key] for each in known.values()], int(digest(seed, key)[:8], 16)
            )
            for key in space
        }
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
        draw = {key: _draw(sampler, each) for key, each in plan.distributions.items()}
        with suppress(InputError):  # Values that are sound alone, but not together.
            found.append(plan.settings(chosen[index] if index < len(chosen) else draw))
    return found or [plan.base]
