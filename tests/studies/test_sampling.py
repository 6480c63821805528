import math

import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from transferlab.studies.sweep import sampling

RATES = FloatDistribution(1e-6, 0.1, log=True)


def drawn(space, count, seed, kind="tpe", first=None, seeds=1):
    study, found = optuna.create_study(), []
    for slot in range(count):
        params = (first if not slot else None) or sampling.propose(study, space, kind, seed, slot)
        trial = optuna.trial.create_trial(params=params, distributions=space, value=slot)
        study.add_trials([trial] * seeds)
        found.append(params)
    return found


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**31),
    choices=st.integers(2, 8),
    kind=st.sampled_from(["tpe", "gp", "random"]),
    first=st.sampled_from([None, {"batch_size": 16, "lr": 3e-4}]),
    seeds=st.integers(1, 3),
)
def test_every_choice_and_decade_is_tried_before_any_is_repeated(seed, choices, kind, first, seeds):
    sizes = [8 * 2**power for power in range(choices)]
    space = {"batch_size": CategoricalDistribution(sizes), "lr": RATES}
    found = drawn(space, choices, seed, kind, first, seeds)
    assert sorted(params["batch_size"] for params in found) == sizes
    assert len({math.floor(math.log10(params["lr"])) for params in found[:5]}) == min(choices, 5)


@pytest.mark.parametrize("seed", range(5))
def test_a_range_of_four_steps_is_covered_by_four_trials(seed):
    space = {"batch_size": IntDistribution(8, 32, step=8), "epochs": IntDistribution(3, 3)}
    assert {params["batch_size"] for params in drawn(space, 4, seed)} == {8, 16, 24, 32}


def test_the_draws_follow_from_the_seed():
    space = {"batch_size": CategoricalDistribution([8, 16]), "lr": RATES}
    assert drawn(space, 7, 1) == drawn(space, 7, 1) != drawn(space, 7, 2)
