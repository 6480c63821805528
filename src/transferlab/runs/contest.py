"""Several models on the same images, for `compare` and `promote`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from transferlab.config import DeviceOptions
from transferlab.console import abbreviate
from transferlab.data.options import DataOptions
from transferlab.data.recognition import Selection
from transferlab.evaluation.predictions import Predictions
from transferlab.runs import answering, references, scoring
from transferlab.runtime.errors import InputError


@dataclass(frozen=True)
class Contest:
    """Each model's decisions on the selected images, and the settings of its training."""

    selection: Selection
    scores: list[Predictions]
    settings: list[Mapping[str, Any]]


def score(models: Sequence[str], data: DataOptions, device: DeviceOptions, split: str) -> Contest:
    """On images that none has learnt. The split `fairest` is test where there is one, else auto."""
    configs = [references.model_config(reference) for reference in models]
    for reference, config in zip(models, configs, strict=True):
        if odd := sorted(set(config.classes) ^ set(configs[0].classes)):
            raise InputError(
                f"{models[0]} and {reference} have different classes, so they cannot be compared. "
                f"Only one of them has {abbreviate(list(map(repr, odd)), 20)}."
            )
    selection = None
    if split == "fairest":
        with suppress(InputError):
            selection = scoring.new_images(data, configs, "test")
    named = None if split in ("auto", "fairest") else split
    selection = selection or scoring.new_images(data, configs, named)
    scores = [
        answering.score(references.load(each, device.device, device.precision), selection.items)
        for each in models
    ]
    return Contest(selection, scores, [config.origin.get("settings", {}) for config in configs])
