"""What is particular to grades, numbers and several labels, against independent references."""

import kinds_simulation as simulation
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from transferlab.evaluation import calibration, common_metric, common_task, statistics
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import METRICS, Classification, Multilabel, Ordinal, Regression

seeds = st.integers(0, 10**6)


def predictions(task, targets, values):
    names = [*map(str, range(len(targets)))]
    return Predictions(task, names, names, [""] * len(names), targets, values)


def simulated(kind, seed, images=200):
    scenario = simulation.Scenario(kind, "", "poor")
    return scenario.pair(np.random.default_rng(seed), np.arange(images), 0, 1)[0]


@given(seeds)
def test_the_metrics_are_scikit_learns(seed):
    labels = simulated("multilabel", seed)
    labels = predictions(labels.task, labels.targets, labels.values.round(1))  # With ties.
    numbers, grades = simulated("regression", seed), simulated("ordinal", seed)
    truth, answers = numbers.targets, numbers.values[:, 0]
    kappa = {"weights": "quadratic", "labels": range(5)}
    expected = [
        (labels, "mean_ap", metrics.average_precision_score(labels.targets, labels.values)),
        (labels, "macro_f1", metrics.f1_score(labels.targets, labels.predicted, average="macro")),
        (labels, "micro_f1", metrics.f1_score(labels.targets, labels.predicted, average="micro")),
        (numbers, "mae", metrics.mean_absolute_error(truth, answers)),
        (numbers, "rmse", metrics.mean_squared_error(truth, answers) ** 0.5),
        (numbers, "r2", metrics.r2_score(truth, answers)),
        (grades, "kappa", metrics.cohen_kappa_score(grades.targets, grades.predicted, **kappa)),
        (grades, "far_errors", np.mean(np.abs(grades.targets - grades.predicted) >= 2)),
    ]
    for scores, name, value in expected:
        assert scores.metrics[name] == pytest.approx(value), name
    median = np.abs(truth - np.median(truth)).mean()
    assert statistics.best_constant(numbers, METRICS["mae"]) == pytest.approx(median)
    assert statistics.best_constant(numbers, METRICS["r2"]) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("scenario", simulation.SCENARIOS[1::2], ids=repr)
def test_intervals_hold_the_truth(scenario):
    held = np.array([*simulation.coverage(scenario, 30).values()])[:, :3]
    assert held.min() >= 0.76 and held.mean() >= 0.9


@pytest.mark.parametrize(
    ("design", "images"), [("independent", 300), ("20 groups of copies", 300), ("independent", 5)]
)
def test_a_numbers_interval_holds_for_new_images(design, images):
    assert 0.87 <= simulation.answers_held(design, 150, images) <= 0.93


@given(seeds, st.sampled_from([1e-30, 1e-3, 1, 1e12]), st.sampled_from([0, 0.5, 2]))
def test_a_numbers_unit_changes_nothing_that_is_learnt(seed, unit, tail):
    rng = np.random.default_rng(seed)
    numbers = rng.lognormal(0, tail, 200) if tail else rng.normal(size=200)
    plain, task = (Regression.for_labels([*map(str, k * numbers)]) for k in (1, unit))
    standardised = task.for_loss(unit * numbers)
    np.testing.assert_allclose(standardised, plain.for_loss(numbers), atol=1e-5)
    np.testing.assert_allclose(
        task.link(standardised[:, None])[:, 0], unit * numbers, 1e-4, 1e-5 * unit
    )


def test_a_long_tail_gets_intervals_that_grow_and_never_go_below_zero():
    rng = np.random.default_rng(0)
    sets = rng.normal(9, 1, 500), rng.poisson(1.5, 500), rng.lognormal(0, 2, 500)
    tasks = [Regression.for_labels([*map(str, numbers)]) for numbers in sets]
    assert [task.scale for task in tasks] == ["linear", "root", "log"]
    for task, numbers in zip(tasks[1:], sets[1:], strict=True):
        fitted = task.fitted(rng.permutation(numbers)[:, None] + 0.1, numbers, np.arange(500))
        small, large = fitted.decide(np.array([[0.1], [5.0]]))
        assert small[1] >= 0 and np.ptp(small) < np.ptp(large)


def test_one_mistyped_number_does_not_squash_the_others():
    numbers = np.append(np.random.default_rng(0).normal(0, 1, 300), 1e9)
    assert Regression.for_labels([*map(str, numbers)]).spread == pytest.approx(1, abs=0.2)


def test_grades_prefer_a_near_miss_in_training_and_in_answers():
    task = Ordinal.for_labels(["10", "2", "1", "3"])
    assert task.classes == ("1", "2", "3", "10")
    losses = task.loss(3 * torch.eye(4), torch.zeros(4, dtype=torch.long))
    assert (losses.diff() > 0).all()
    answer = task.answer(np.array([0.45, 0.1, 0.4, 0.05]), None)
    assert (answer.label, answer.expected) == ("2", pytest.approx(2.05))
    assert task.answer(np.array([0, 0, 0.4, 0.6]), None).expected == pytest.approx(7.2)
    assert Ordinal(("low", "high")).answer(np.array([0.3, 0.7]), None).expected == 0.7


def test_the_cuts_between_grades_undo_a_pull_towards_the_common_ones():
    drawn = [simulated("ordinal", seed, 4000) for seed in (0, 1)]
    task = drawn[0].task
    held_out, new = (
        predictions(task, each.targets, 0.7 * each.values + 0.3 * simulation.GRADES)
        for each in drawn
    )
    fitted = task.fitted(held_out.values, held_out.targets, held_out.group_numbers)
    kappa = predictions(fitted, new.targets, new.values).metrics["kappa"]
    assert kappa > new.metrics["kappa"] + 0.03
    honest = task.fitted(drawn[0].values, drawn[0].targets, held_out.group_numbers)
    assert honest.cuts == pytest.approx([0.5, 1.5, 2.5, 3.5], abs=0.06)


@pytest.mark.parametrize("stated", [[0, 0, 0], [2, 2, 2], [2, 1, 0]])
def test_a_certain_grade_stays_the_answer_whatever_the_cuts_were_fitted_on(stated):
    task = Ordinal(("low", "mid", "high")).fitted(np.eye(3)[stated], np.arange(3), np.arange(3))
    assert task.decide(np.eye(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("temperature", [0.3, 1, 3])
def test_thresholds_reach_nearly_the_best_f1_however_the_model_is_calibrated(temperature):
    drawn = [simulated("multilabel", seed, 4000).tempered(temperature) for seed in (0, 1)]
    held_out, new = (predictions(each.task, each.targets, each.values) for each in drawn)
    found = calibration.decided({"val": held_out, "test": new}, new.task)["test"]
    best = []
    for present, scores in zip(new.targets.T, new.values.T, strict=True):
        precision, recall, _ = metrics.precision_recall_curve(present, scores)
        best.append(np.max(2 * precision * recall / (precision + recall + 1e-12)))
    assert found.metrics["macro_f1"] > np.mean(best) - 0.015
    assert calibration.fit_temperature(held_out) == pytest.approx(1 / temperature, rel=0.1)


def test_classes_are_compared_with_grades_on_the_grades_scale():
    scale = Ordinal(("low", "mid", "high"))
    classes = Classification(("high", "low", "mid"))
    found = predictions(classes, np.array([0, 1, 2]), np.eye(3)[[1, 1, 0]])
    task = common_task.covering([classes, scale])
    graded = common_task.recast(found, task, found.labels)
    assert task.decode(graded.predicted) == ["low", "low", "high"]
    assert graded.errors.tolist() == [2, 0, 1]
    settings = [{"monitor": "accuracy"}, {"monitor": "kappa"}]
    assert common_metric.on_equal_terms([graded] * 2, settings, None, None)[0].name == "kappa"
    with pytest.raises(InputError, match="classification, regression"):
        common_task.covering([classes, Regression()])


def test_a_model_that_lacks_a_label_misses_it():
    task = common_task.covering([Multilabel(("b",)), Multilabel(("a", "b"))])
    found = predictions(Multilabel(("b",)), np.ones((2, 1), bool), np.array([[0.9], [0.2]]))
    among = common_task.recast(found, task, ['["a", "b"]', "[]"])
    assert task.decode(among.predicted) == ['["b"]', "[]"] and among.errors.tolist() == [1, 0]
