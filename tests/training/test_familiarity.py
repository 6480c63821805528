import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from transferlab.config import Settings
from transferlab.runtime import networks
from transferlab.runtime.familiarity import FeatureReader, unexplained
from transferlab.runtime.tasks import Classification
from transferlab.training import familiarity, weights
from transferlab.training.probe.features import choose_taps


@given(st.integers(0, 1000), st.integers(10, 200))
def test_a_profile_gives_away_no_images_features(seed, size):
    features = np.random.default_rng(seed).normal(size=(size, 256)).astype(np.float32)
    features[0] *= 5  # So unusual that it makes a cluster of its own.
    distances = unexplained(features, familiarity.profile(features))
    # A mean of five unrelated images explains a fifth of each one's variance.
    assert distances[1:].min() > 0.7 * 16


@pytest.mark.parametrize("size", [60, 400])
def test_the_limit_marks_no_more_ordinary_images_than_its_share(size):
    rng = np.random.default_rng(0)
    marked = [1 - familiarity.limit(rng.random(size), 0.05) for _ in range(500)]
    assert 0.04 < np.mean(marked) <= 0.05


def test_a_rare_class_is_profiled_whole():
    labels = np.random.default_rng(0).permutation([0] * 5000 + [1] * 20)
    assert np.bincount(labels[familiarity.sample(labels)]).tolist() == [492, 20]


@pytest.mark.parametrize("name", ["linecnn", "test_resnet", "test_vit", "test_convnext"])
def test_reading_features_leaves_the_logits_as_they_are(name):
    config = weights.make_config(Settings(model_name=name, img_size=32), Classification(("a", "b")))
    model, images = networks.build(config).eval(), torch.rand(3, *config.view.shape)
    before = model(images)
    logits, features = FeatureReader(model, [*choose_taps(config)])(images)
    assert torch.equal(logits, before) and torch.equal(model(images), before)
    assert len(features) == 3 and features.shape[1] > 32 and features.std(0).max() > 0
