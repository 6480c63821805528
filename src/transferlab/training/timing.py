"""How long a fine-tune will take on this machine, from a few timed steps."""

import time
from dataclasses import dataclass, replace

from transferlab.config import ResolvedSettings
from transferlab.data import cached
from transferlab.data.dataset import Item
from transferlab.runtime.images import map_threads, preprocess
from transferlab.runtime.model_config import ModelConfig
from transferlab.training.job import Job
from transferlab.training.loop import Trainer

_BATCHES = 4  # A CUDA graph takes over on the fourth, so the second epoch is at full speed.


@dataclass(frozen=True)
class Pace:
    """Seconds per image."""

    decoding: float
    training: float
    scoring: float

    def scaled(self, factor: float) -> "Pace":
        """The pace at another size, with `factor` times the pixels."""
        return replace(self, training=factor * self.training, scoring=factor * self.scoring)

    def epoch(self, train: int, val: int) -> float:
        return train * self.training + val * self.scoring


def measure(
    settings: ResolvedSettings, config: ModelConfig, backbone: str | None, items: list[Item]
) -> Pace:
    """Train the network for two short epochs on a few of these images, and time the second."""
    count = min(len(items), settings.batch_size * (_BATCHES if settings.device == "cuda" else 2))
    sample = items[:: len(items) // count][:count]
    began = time.perf_counter()
    list(map_threads(lambda item: preprocess(config, item.path), sample))
    decoding = (time.perf_counter() - began) / count
    short = Job(
        settings.changed(epochs=2, freeze_epochs=0, min_steps=0, lr=1e-8, compile="never"),
        config,
        backbone,
        train=cached.cache_images(sample, config, whole=settings.augment),
        val=cached.cache_images(sample, config),
    )
    *_, epoch = Trainer(short).epochs()
    training = 1 / epoch.images_per_second
    return Pace(decoding, training, epoch.epoch_seconds / count - training)
