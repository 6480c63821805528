"""The quick form of the simulation behind docs/statistics.md. Few draws need a lower bar."""

import coverage_simulation as simulation
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import answers

from transferlab.evaluation import statistics
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.tasks.classification import Classification
from transferlab.runtime.tasks.classification.metrics import ACCURACY, BALANCED_ACCURACY, COST


@pytest.mark.parametrize("scenario", simulation.SCENARIOS, ids=repr)
def test_intervals_hold_the_truth(scenario):
    found = [
        simulation.score_coverage(scenario, 60),
        simulation.difference_coverage(scenario, 40, 0),
        simulation.difference_coverage(scenario, 40, simulation.GAP),
    ]
    held = np.array([[share for share, _ in each.values()] for each in found])
    assert held.min() >= 0.82 and held.mean() >= 0.9


def test_intervals_are_no_wider_than_they_need_to_be():
    scenario = simulation.Scenario("50:50", "30 unequal groups", 0.25)
    needed = simulation.needed_score_widths(scenario, 60)
    for name, (_, width) in simulation.score_coverage(scenario, 60).items():
        assert width <= 1.3 * needed[name][1], name


@pytest.mark.parametrize("design", simulation.PROMISE_DESIGNS)
def test_max_error_holds_for_each_image_and_not_only_for_each_group(design):
    kept, marked = simulation.promise_kept(design, 0.1, 200)
    assert kept >= 0.95
    assert marked < 0.9 or design == "a few large, hard groups"


@pytest.mark.parametrize("design", simulation.GATE_DESIGNS)
def test_max_missed_and_max_review_hold_for_a_rare_class(design):
    missed, review, marked = simulation.escapes_limited(design, 0.05, 100)
    assert missed >= 0.93 and review >= 0.93 and marked < 0.6


def test_as_many_ordinary_images_are_unfamiliar_as_was_asked():
    assert 0.015 < simulation.marked_unfamiliar(0.02, 1000) <= 0.021


def test_a_cross_validated_interval_holds_the_models_accuracy():
    assert simulation.cross_validated_coverage(2, 20)[0] >= 0.9


def test_a_few_rare_images_that_are_all_right_prove_little():
    labels = (np.arange(300) < 15).astype(int)
    names = [*map(str, range(300))]
    shares = 0.1 + 0.8 * np.eye(2)[labels]
    flawless = Predictions(
        Classification(("ok", "defect")), names, names, [""] * 300, labels, shares
    )
    low, high = statistics.model_interval(flawless, BALANCED_ACCURACY)
    assert (low, high) == pytest.approx(((1 + 15 / (15 + 1.96**2)) / 2, 1), abs=1e-3)
    # The rare class could be five points worse, which these images would not show.
    same = simulation.compared(flawless, flawless, BALANCED_ACCURACY)
    assert same.interval[0] < -0.05


@given(st.integers(0, 1000), st.sampled_from([5, 10, 20, 100]), st.booleans())
def test_a_mistake_never_raises_the_lower_end(seed, count, in_few_groups):
    rng, groups = np.random.default_rng(seed), np.arange(400) // (400 // count)
    order = np.argsort(rng.random(400) + in_few_groups * groups / 2)
    for metric in (ACCURACY, BALANCED_ACCURACY, COST):
        ends = []
        for mistakes in (0, 1, 2, 3, 5, 10, 20, 40):
            scores = answers(~np.isin(np.arange(400), order[:mistakes]), groups).priced((3, 1))
            ends.append(min(map(metric.signed, statistics.model_interval(scores, metric))))
        assert (np.diff(ends) <= 1e-12).all()


def test_twenty_flawless_groups_show_no_more_than_twenty_images():
    scores = answers(np.ones(400, bool), np.arange(400) // 20)
    assert statistics.model_interval(scores, ACCURACY) == pytest.approx((0.839, 1), abs=1e-3)


@pytest.mark.parametrize("name", simulation.METRICS)
def test_the_worst_that_a_flawless_result_leaves_open_is_short_of_flawless(name):
    scores, metric = answers(np.ones(40, bool)), simulation.METRICS[name]
    low, high = statistics.model_interval(scores, metric)
    assert low <= scores.metrics[name] <= high and high - low > 0.01
