from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up_features import blobs, fitted
from sklearn.linear_model import LogisticRegression

from transferlab.runtime.tasks import Classification
from transferlab.runtime.tasks.classification import softmax
from transferlab.studies import probing
from transferlab.training.probe import linear_fit
from transferlab.training.probe.trainer import ProbeTrainer, assign_folds


@pytest.mark.parametrize(("images", "width"), [(60, 200), (200, 20), (2500, 8)])
def test_the_fit_is_scikit_learns(images, width):
    features, labels = blobs(np.random.default_rng(0), images, width)
    half = np.arange(images) < images // 2
    shares = np.stack([np.ones(images), half], axis=1)
    design = linear_fit.Design(features, np.arange(images))
    task = Classification(tuple("abc"))
    fit = next(linear_fit.fit_path(design, task, labels, shares / shares.sum(0)))
    scaled = (features - features.mean(0)) / features.std(0) / width**0.5
    for subset, rows in enumerate((np.ones(images, bool), half)):
        peer = LogisticRegression(C=1 / (linear_fit.STRENGTHS[0] * rows.sum()), tol=1e-8)
        expected = peer.fit(scaled[rows], labels[rows]).predict_proba(scaled)
        np.testing.assert_allclose(
            softmax(fit.logits(subset, np.arange(images))), expected, atol=0.01
        )
    linear = (torch.tensor(features) - design.centre) @ design.feature_weights(fit.weights[:, 0]).T
    np.testing.assert_allclose(linear + fit.bias[0], fit.logits(0, np.arange(images)), atol=1e-3)


def test_subsets_are_fitted_a_few_at_a_time_to_the_same_result(monkeypatch):
    data = blobs(np.random.default_rng(0), 120, 10, distance=1.5)
    together = fitted(*data)[1].scores["cv"].values
    sizes, fit = [], linear_fit._fit
    monkeypatch.setattr(linear_fit, "_MOST_OUTPUTS", 10)
    monkeypatch.setattr(linear_fit, "_fit", lambda *a: sizes.append(a[-1].numel()) or fit(*a))
    np.testing.assert_allclose(fitted(*data)[1].scores["cv"].values, together, atol=0.02)
    assert max(sizes) == 9


@pytest.mark.parametrize("distance", [2, 12])
def test_a_strength_from_some_of_many_classes_does_about_as_well(monkeypatch, distance):
    features, labels = blobs(np.random.default_rng(0), 1500, 30, classes=150, distance=distance)
    train, test = (features[:750], labels[:750]), (features[750:], labels[750:])
    job, sampled = fitted(*train, test=test)
    _, _, _, of_all = ProbeTrainer(job)._cross_validate(
        job.train, [slice(None)], linear_fit.STRENGTHS, nested=False
    )
    assert sampled.cross_validation.loss < 1.03 * of_all.loss + 0.02
    claimed, found = (sampled.scores[split].metrics["accuracy"] for split in ("cv", "test"))
    assert claimed < found + 0.02


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=2), st.integers(0, 9))
def test_folds_keep_units_whole_and_none_is_empty(images, seed):
    labels, units = [label for label, _ in images], [str(unit) for _, unit in images]
    folds = assign_folds(labels, units, seed)
    assert len(set(zip(units, folds, strict=True))) == len(set(units))
    assert set(folds) == set(range(min(5, len(set(units)))))


@given(st.lists(st.integers(0, 4), min_size=5), st.integers(0, 9))
def test_folds_are_stratified(labels, seed):
    folds = assign_folds(labels, [str(i) for i in range(len(labels))], seed)
    counts = Counter(zip(labels, folds, strict=True))
    for label in set(labels):
        sizes = [counts[label, fold] for fold in range(5)]
        assert max(sizes) - min(sizes) <= 1


def test_choosing_among_useless_backbones_does_not_flatter_the_score():
    rng, honest, picked = np.random.default_rng(0), [], []
    for _ in range(8):
        probes = [fitted(*blobs(rng, 40, 30, classes=2, distance=0)) for _ in range(8)]
        job, out_of_fold = probing.choose(probes)
        honest.append(out_of_fold.metrics["accuracy"])
        picked += [each.scores["cv"].metrics["accuracy"] for j, each in probes if j is job]
    assert np.mean(honest) < 0.55 < np.mean(picked)


def test_twins_in_one_group_do_not_score_each_other():
    features, labels = blobs(np.random.default_rng(0), 45, 100, distance=0)
    twice = np.tile(features, (2, 1)), np.tile(labels, 2)
    apart = fitted(*twice)[1].scores["cv"].metrics["accuracy"]
    together = fitted(*twice, groups=[*range(45)] * 2)[1].scores["cv"].metrics["accuracy"]
    assert together < 0.5 < 0.7 < apart


def test_class_weights_favour_the_rare_class():
    features, labels = blobs(np.random.default_rng(0), 400, 5, classes=2)
    rows = np.flatnonzero((labels == 0) | (np.arange(400) < 40))
    recalls = [
        fitted(features[rows], labels[rows], class_weight=weight)[1].scores["cv"].tally().recall[1]
        for weight in ("none", "balanced")
    ]
    assert recalls[1] > recalls[0] + 0.2
