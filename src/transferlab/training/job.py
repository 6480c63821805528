"""One training, as data that can be sent to any worker."""

from dataclasses import dataclass

from transferlab.config import Settings
from transferlab.data.cached import CachedSplit
from transferlab.runtime.model_config import ModelConfig


@dataclass(frozen=True)
class Job:
    settings: Settings
    model_config: ModelConfig
    backbone: str | None  # The cache key of the starting weights.
    train: CachedSplit
    val: CachedSplit
    test: CachedSplit | None = None  # Only for final models: a search never has it.
    repeats: int = 1  # How many such jobs this worker can expect, which compiling must repay.

    @property
    def cache_keys(self) -> list[str]:
        parts = [part.key for part in (self.train, self.val, self.test) if part is not None]
        return [*parts, self.backbone] if self.backbone else parts
