"""The fine-tune as a way of training. training/methods.py says what each part is for."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from transferlab.config import ResolvedSettings, Settings, as_params
from transferlab.data import cached_splits
from transferlab.data.cached_splits import CachedSplit, cache_images
from transferlab.data.dataset import Item
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.familiarity import FeatureReader
from transferlab.runtime.images import map_threads, preprocess
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.predictor import Predictor
from transferlab.training import familiarity, weights
from transferlab.training.finetune import timing
from transferlab.training.finetune.loop import Trainer
from transferlab.training.finetune.model_cache import ModelCache
from transferlab.training.job import Job
from transferlab.training.probe.features import choose_taps

if TYPE_CHECKING:
    from transferlab.runs.planner import Planner


class Finetune:
    noun: ClassVar[str] = "fine-tune"

    def __init__(self, planner: "Planner") -> None:
        self._planner, self._splits = planner, planner.dataset.splits
        sizes = (len(self._splits.get(name, ())) for name in ("train", "val"))
        self.pacer = timing.Pacer(planner.clock, self.sample_job, *sizes)

    def network(self, settings: ResolvedSettings) -> ModelConfig:
        """Refuses settings that the network cannot train with."""
        config = self._planner.network(settings)[0]
        weights.check_fits(settings, config)
        return config

    def job(
        self, settings: ResolvedSettings, rows: np.ndarray | None = None, test: bool = False
    ) -> Job:
        config, splits = self.network(settings), self._splits
        train = cache_images(splits["train"], config, whole=settings.augment)
        # The test split and the images that a published model is profiled on are decoded now too,
        # so that no file is needed after the training.
        cache_images(train.subset(familiarity.sample(train.strata)).items, config)
        held_out = cache_images(splits["test"], config) if "test" in splits else None
        val = cache_images(splits["val"], config)
        train = train if rows is None else train.subset(rows)
        return self._planner.job(settings, config, train, val, held_out if test else None)

    def sample_job(self, settings: ResolvedSettings) -> Job:
        """A job on just enough images to time it by, so that the rest need not be decoded."""
        config, items = self.network(settings), self._splits["train"]
        count = min(len(items), timing.sample_size(settings))
        sample = items[:: len(items) // count][:count]
        train = cache_images(sample, config, whole=settings.augment)
        return self._planner.job(settings, config, train, cache_images(sample, config), None)

    def seconds(self, settings: ResolvedSettings, sizes: Sequence[int] | None = None) -> float:
        return sum(self.pacer.training(settings, size) for size in sizes or [0])

    def testing_seconds(self, settings: ResolvedSettings, models: int = 1) -> float:
        return models * self.pacer.scoring(settings, len(self._splits.get("test", ())))

    def publishing_seconds(self, settings: ResolvedSettings) -> float:
        """Saving the final model, and running it on the images that its rules and report need."""
        images = min(len(self._splits["train"]), familiarity.SAMPLE) + len(self._splits["val"])
        others = self.pacer.scoring(settings, images) + self.pacer.scoring(settings, 0)
        return others + self.testing_seconds(settings)

    def decoding_seconds(self, settings: ResolvedSettings) -> float:
        """About how long it takes to decode the images that are not yet cached at this size."""
        view, train = self.network(settings).view, self._splits["train"]
        missing = sum(
            cached_splits.count_missing(items, view, whole=settings.augment and name == "train")
            for name, items in self._splits.items()
        )
        sample = train[:: len(train) // 16 + 1] if missing else []
        began = time.perf_counter()
        list(map_threads(lambda item: preprocess(view, item.path), sample))
        return missing * (time.perf_counter() - began) / max(1, len(sample))

    def steps(self, job: Job) -> list[float]:
        return self.pacer.steps(job)

    @staticmethod
    def trainer(job: Job, cache: ModelCache) -> Trainer:
        return Trainer(job, cache)

    @staticmethod
    def measure(predictor: Predictor, items: list[Item]) -> tuple[Predictions, np.ndarray]:
        images = cache_images(items, predictor.config)
        logits, novelty = predictor.outputs(images.array)
        return images.predictions(logits), novelty

    @staticmethod
    def features(predictor: Predictor, split: CachedSplit) -> tuple[Sequence[str], np.ndarray]:
        taps, pixels = (
            [*choose_taps(predictor.config)],
            cache_images(split.items, predictor.config).array,
        )
        return taps, predictor.run(FeatureReader(predictor.model, taps), pixels)[1]

    @staticmethod
    def defaults(settings: Settings) -> dict[str, Any]:
        usual = settings.model_dump(include={"recipe", "model_name"})
        for_crop = as_params(Settings(**usual, crop=settings.crop))
        return for_crop | {"crop": Settings(**usual).crop}
