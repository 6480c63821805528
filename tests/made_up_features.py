"""Real probes on features that are drawn at random, and never go through the cache."""

from dataclasses import dataclass

import numpy as np

from transferlab.config import ProbeSettings
from transferlab.data.cached_splits import CachedSplit
from transferlab.data.dataset import Item
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks import Classification
from transferlab.runtime.view import View
from transferlab.training.job import Job
from transferlab.training.probe.trainer import ProbeTrainer


@dataclass(frozen=True, eq=False)
class InMemory(CachedSplit):
    array: np.ndarray = None


def blobs(rng, images, features, classes=3, distance=1.0):
    labels = np.arange(images) % classes
    centres = distance * rng.normal(size=(classes, features)) / features**0.5
    return (5 + centres[labels] + rng.normal(size=(images, features))).astype(np.float32), labels


def _split(features, labels, groups=None):
    salt = str(features.sum())
    names = [chr(ord("a") + label) for label in range(labels.max() + 1)]
    items = [
        Item(None, str(i), names[label], f"{salt}-{i}", group=str(groups[i] if groups else i))
        for i, label in enumerate(labels)
    ]
    task = Classification(tuple(names))
    return InMemory("", np.arange(len(items)), items, task, features)


def fitted(features, labels, groups=None, test=None, **settings):
    """A probe with no validation split."""
    train = _split(features, labels, groups)
    job = Job(
        ProbeSettings(img_size=8, **settings),
        ModelConfig("made up", train.task, View(8, 8), (0,), (1,)),
        None,
        train,
        train.subset(np.arange(0)),
        test and _split(*test),
    )
    trainer = ProbeTrainer(job)
    trainer.best_weights = {}
    return job, trainer.result()
