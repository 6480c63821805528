"""The probe as a way of training. training/methods.py says what each part is for."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from transferlab.config import ProbeOptions, ProbeSettings, as_params
from transferlab.data.cached_splits import CachedSplit
from transferlab.data.dataset import Item
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime import networks
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.predictor import Predictor
from transferlab.training import weights
from transferlab.training.job import Job
from transferlab.training.probe import linear_fit
from transferlab.training.probe.features import FeatureCache, as_probe, probe_weights
from transferlab.training.probe.trainer import (
    FOLDS,
    SAMPLED_CLASSES,
    ProbeTrainer,
    has_many_classes,
)

if TYPE_CHECKING:
    from transferlab.runs.planner import Planner

_FIT_SECONDS = 0.0015  # Per image, with few outputs. It is then a small part of the whole.
_STORING_SECONDS = 5e-6  # To calibrate and write one output of one image.
# How often a fit usually computes its loss: for all the strengths, and for a single one.
_PASSES, _PASSES_OF_ONE = 100, 60


class Probe:
    noun: ClassVar[str] = "probe"

    def __init__(self, planner: "Planner") -> None:
        self._planner, self._splits = planner, planner.dataset.splits
        self._config = cache(self._find_config)
        self._features = lru_cache(maxsize=2)(self._load)

    def _find_config(self, settings: ProbeSettings) -> tuple[ModelConfig, str]:
        if settings.weights == "none" or not networks.is_timm(settings.model_name):
            raise InputError(
                f"A probe pools the spatial features of a pretrained timm backbone, and "
                f"{settings.model_name} with --weights {settings.weights} is not one."
            )
        config, backbone = self._planner.network(settings)
        assert backbone
        with self._planner.starting_file(settings.weights) as file:
            resizing = weights.interpolation(config.model_name, file)
        return as_probe(config, backbone, resizing, skewed=settings.crop == "whole"), backbone

    def _load(self, settings: ProbeSettings, precision: str) -> FeatureCache:
        (config, backbone), hardware = (
            self._config(settings),
            Hardware.choose(settings.device, precision),
        )
        return FeatureCache(Predictor(config, probe_weights(config, backbone), hardware))

    def backbone(self, settings: ProbeSettings, exact: bool = False) -> FeatureCache:
        """Refuses one that cannot be probed. `exact` gives fp32, as a saved model uses."""
        return self._features(settings.changed(seed=0), "fp32" if exact else settings.precision)

    def job(
        self, settings: ProbeSettings, rows: np.ndarray | None = None, test: bool = False
    ) -> Job:
        """Making it is the one pass of the backbone over new images."""
        items, backbone = self._splits["train"], self.backbone(settings)
        train = backbone.split(items if rows is None else [items[row] for row in rows])
        # A study that scores every job on test publishes no model, and so can spare the fp32 pass.
        held_out = self.backbone(settings, exact=not test) if "val" in self._splits else backbone
        val = train.subset(np.arange(0))
        if "val" in self._splits:
            val = held_out.split(self._splits["val"])
        tested = held_out.split(self._splits["test"]) if test else None
        return self._planner.job(settings, backbone.config, train, val, tested)

    def seconds(self, settings: ProbeSettings, sizes: Sequence[int] | None = None) -> float:
        train, val = self._splits["train"], self._splits.get("val", [])
        sizes = sizes or [len(train)]
        fitting = sum(self._fit_seconds(self.backbone(settings).config, size) for size in sizes)
        passing = self.backbone(settings).seconds(train[: sum(sizes)])
        return fitting + passing + self.backbone(settings, exact=True).seconds(val)

    def _fit_seconds(self, config: ModelConfig, images: int) -> float:
        outputs = len(config.task.outputs)
        usual = 1 + images * (_FIT_SECONDS + _STORING_SECONDS * outputs)
        width = config.features - config.skews
        each = linear_fit.pass_seconds(images, width, outputs)
        if has_many_classes(config.task):
            sampled = images * SAMPLED_CLASSES // outputs
            choosing = _PASSES * linear_fit.pass_seconds(sampled, width, SAMPLED_CLASSES)
            return usual + (1 + FOLDS) * (choosing + _PASSES_OF_ONE * each)
        subsets = 1 + FOLDS + (0 if "val" in self._splits else math.comb(FOLDS, 2))
        return max(usual, subsets * _PASSES * each) * (2 if config.skews else 1)

    def testing_seconds(self, settings: ProbeSettings, models: int = 1) -> float:
        return self.backbone(settings, exact=True).seconds(self._splits.get("test", []))

    def steps(self, job: Job) -> list[float]:
        return []

    @staticmethod
    def trainer(job: Job, cache: object) -> ProbeTrainer:
        return ProbeTrainer(job)

    @staticmethod
    def measure(predictor: Predictor, items: list[Item]) -> tuple[Predictions, np.ndarray]:
        return FeatureCache(predictor).measure(items)

    @staticmethod
    def features(predictor: Predictor, split: CachedSplit) -> tuple[Sequence[str], np.ndarray]:
        return predictor.config.taps, split.array[split.rows, predictor.config.descriptive]

    @staticmethod
    def defaults(settings: ProbeSettings) -> dict[str, Any]:
        return as_params(ProbeOptions())
