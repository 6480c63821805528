from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import AWKWARD, answers

from transferlab import InputError
from transferlab.config import ProbeOptions, Settings, parse
from transferlab.evaluation import (
    calibration,
    common_metric,
    costs,
    decision_scores,
    error_threshold,
    statistics,
)
from transferlab.evaluation.predictions import Predictions
from transferlab.evaluation.promotion import verdict_on
from transferlab.reports import tables
from transferlab.runtime.review_reasons import EVERY_IMAGE
from transferlab.runtime.tasks import METRICS
from transferlab.runtime.tasks.classification import Classification, softmax
from transferlab.runtime.tasks.classification.metrics import ACCURACY, COST
from transferlab.runtime.tasks.classification.tally import grades_of

seeds = st.integers(0, 10_000)
prices = st.tuples(*[st.floats(0.1, 50)] * 3)


def drawn(seed, size=30, classes=AWKWARD):
    """Honest probabilities, with many ties."""
    rng = np.random.default_rng(seed)
    shares = softmax(rng.integers(0, 4, (size, len(classes))))
    labels = (rng.random((size, 1)) > shares.cumsum(1)).sum(1)
    names, groups = [str(n) for n in range(size)], [f"g{g}" for g in rng.integers(0, 6, size)]
    return Predictions(Classification(classes), names, names, groups, labels, shares)


@given(seeds, prices, st.sampled_from([each.name for each in Classification.metrics]))
def test_the_jackknife_is_the_metric_without_each_group(seed, price, name):
    scores = drawn(seed).decided(price)
    groups = scores.group_numbers
    expected = [scores.subset(np.flatnonzero(groups != g)).metrics[name] for g in np.unique(groups)]
    found = statistics.SeedRuns("", {0: scores}, METRICS[name]).jackknife(groups)
    assert found == pytest.approx(expected)


@given(seeds, prices)
def test_no_answer_has_a_lower_expected_cost(seed, price):
    scores = drawn(seed).decided(price)
    expected = scores.values @ (np.array(price)[:, None] * (1 - np.eye(3)))
    assert expected[np.arange(len(scores)), scores.predicted] == pytest.approx(expected.min(1))
    paid = [price[label] for label in scores.targets[scores.predicted != scores.targets]]
    assert scores.metrics["cost"] == pytest.approx(sum(paid) / len(scores))


@given(seeds, prices, st.sampled_from(["accuracy", "macro_f1", "kappa", "cost"]))
def test_constant_answers_score_as_a_model_that_gave_them(seed, price, name):
    scores = drawn(seed).priced(price)
    constants = [replace(scores, answers=np.full(len(scores), c)).metrics[name] for c in range(3)]
    assert METRICS[name].compute(scores.tally().constant_answers()) == pytest.approx(constants)


def test_an_accurate_model_that_costs_more_than_a_constant_answer_is_told_so():
    cost = decision_scores.cost_of(answers(np.arange(400) % 8 > 0).priced((10, 1)))
    assert (cost.value, cost.constant_answer, cost.constant_cost) == (1.25, "a", 0.5)
    assert "cheaper than this model" in cost.sentence(stated=False)


def test_a_few_right_answers_do_not_prove_a_cost_of_zero():
    low, high = statistics.model_interval(answers(np.ones(20, bool)).priced((10, 1)), COST)
    assert low == 0 and high > 1


def test_a_training_is_judged_by_the_answers_that_it_gives_once_calibrated():
    honest = drawn(0, 4000)
    timid = honest.tempered(4)
    best, naive = (each.decided((5, 1, 1)).metrics["cost"] for each in (honest, timid))
    found = calibration.decided({"val": timid}, timid.task.with_costs((5, 1, 1)))["val"].metrics[
        "cost"
    ]
    assert found == pytest.approx(best) and naive > 1.1 * best


def test_grades_go_by_their_numbers():
    assert grades_of(("-1", "10", "2")).tolist() == [0, 2, 1]
    assert grades_of(("grade-10", "grade-9")).tolist() == [1, 0]
    assert METRICS["kappa"] not in drawn(0, classes=("cat", "dog", "eel")).telling_metrics(ACCURACY)


@given(st.dictionaries(st.sampled_from([*AWKWARD, "a, b"]), st.floats(1e-3, 1e6), min_size=1))
def test_costs_read_back_from_their_text(given_costs):
    classes, text = (*AWKWARD, "a, b"), costs.as_text(given_costs)
    assert costs.by_class(text, classes) == pytest.approx([given_costs.get(c, 1) for c in classes])
    assert costs.as_text(text) == text


@pytest.mark.parametrize("text", ["a=-1", "a=0", "a", "a=x", "a=1,a=2", "a=nan", "a=1e999", "=3"])
@pytest.mark.parametrize("group", [Settings, ProbeOptions])
def test_bad_costs_are_refused(group, text):
    with pytest.raises(InputError, match="costs: "):
        parse(group, {"costs": text})


@pytest.mark.parametrize("group", [Settings, ProbeOptions])
def test_costs_are_monitored_unless_another_metric_is_named(group):
    assert (group().monitor, group(costs="a=2").monitor) == ("accuracy", "cost")
    assert group(costs="a=2", monitor="kappa").monitor == "kappa"


def test_models_are_judged_by_one_set_of_costs():
    scores, aware = [answers(np.arange(8) > 0)] * 2, {"costs": "a=8", "monitor": "cost"}
    metric, priced = common_metric.on_equal_terms(scores, [aware, {"costs": "None"}], None, None)
    assert metric == COST and [each.metrics["cost"] for each in priced] == [1, 1]
    with pytest.raises(InputError, match="different costs"):
        common_metric.on_equal_terms(scores, [aware, aware | {"costs": "a=2"}], None, None)


def test_decisions_read_back_from_their_table(tmp_path):
    scores = replace(drawn(1).decided((9, 1, 2)), reasons=np.arange(30) % 3)
    tables.write_predictions(tmp_path, "val", scores)
    found = tables.read_predictions((tmp_path / "predictions/val.csv").read_text("utf-8"))
    assert found.metrics == scores.metrics != drawn(1).metrics


@pytest.mark.parametrize("size", [150, 1500])
@pytest.mark.parametrize("floor", [0, 0.055])
def test_max_error_holds_as_often_as_it_states(size, floor):
    """The chance of an error falls evenly to `floor` as the confidence rises to 1."""

    def errors_above(threshold):
        return floor + 0.12 * (1 - threshold) if threshold <= 1 else 0

    ours, naive = [], []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        confidence = np.sort(rng.random(size))[::-1]
        correct = rng.random(size) >= floor + 0.24 * (1 - confidence)
        ours.append(error_threshold.min_confidence(confidence, correct, 0.05))
        met = np.cumsum(~correct) <= 0.05 * np.arange(1, size + 1)
        naive.append(confidence[met].min(initial=EVERY_IMAGE))
    kept = [np.mean([errors_above(each) <= 0.05 for each in found]) for found in (ours, naive)]
    assert kept[0] >= 0.95 > kept[1]
    if size == 1500 and not floor:  # Marking every image would keep the promise too.
        assert np.median(ours) < 0.9


@given(st.floats(0.005, 0.3))
def test_the_images_needed_are_enough_and_no_fewer_are(max_error):
    needed = error_threshold.images_needed(max_error)
    found = [
        error_threshold.min_confidence(np.linspace(0.5, 1, size), np.ones(size, bool), max_error)
        for size in (needed, needed - 1, 0)
    ]
    assert found == [0, EVERY_IMAGE, EVERY_IMAGE]


def test_a_threshold_counts_a_group_once_and_never_parts_equal_confidences():
    right = np.ones(400, bool)
    assert error_threshold.fit(answers(right), 0.02) == 0
    assert error_threshold.fit(answers(right, np.arange(400) // 4), 0.02) == EVERY_IMAGE
    assert error_threshold.min_confidence(np.ones(400), np.arange(400) < 300, 0.02) == EVERY_IMAGE


@pytest.mark.parametrize(
    ("wrong", "margin", "verdict"),
    [(0, None, "unclear"), (0, 0.02, "no_worse"), (0, 0.001, "unclear"), (100, 0.02, "worse")],
)
@pytest.mark.parametrize("metric", [ACCURACY, COST])
def test_a_margin_must_hold_the_whole_interval(metric, wrong, margin, verdict):
    new, held = (
        statistics.SeedRuns("", {0: answers(np.arange(1000) >= n)}, metric) for n in (wrong, 0)
    )
    assert verdict_on(statistics.compare([(new, held)])[0], margin) == verdict
