"""From settings and a data set to jobs, refusing bad settings before any run begins."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from transferlab.config import Settings
from transferlab.data import audit, cached
from transferlab.data.dataset import Dataset, short_hashes
from transferlab.data.options import DataOptions
from transferlab.experiments import references
from transferlab.paths import user_path
from transferlab.runtime import tensorfile
from transferlab.runtime.devices import Hardware
from transferlab.runtime.model_config import ModelConfig
from transferlab.training import weights
from transferlab.training.job import Job

_NO_FILE = ("pretrained", "none")


def resolved(settings: Settings, on_this_machine: bool = True) -> Settings:
    """With `auto` replaced by what it means here, and a path made absolute."""
    changes = {}
    if on_this_machine:
        hardware = Hardware.choose(settings.device, settings.precision)
        changes = {"device": hardware.device.type, "precision": hardware.precision}
    if settings.weights not in _NO_FILE and references.is_path(settings.weights):
        changes["weights"] = str(user_path(settings.weights))
    return settings.changed(**changes, img_size=weights.make_config(settings, ()).img_size)


def _learnt(file: Path | None) -> set[str]:
    """What a file's weights have trained on, if they are from transferlab."""
    header = file and tensorfile.header(file)
    return ModelConfig.from_json(header, str(file)).trained_on if header else set()


def _starting_file(weights: str) -> AbstractContextManager[Path | None]:
    return nullcontext() if weights in _NO_FILE else references.weights_file(weights)


def load_data(data: DataOptions, starts: Iterable[str], need_test: bool = False) -> Dataset:
    """The audited data, holding out nothing that any of these starting weights have trained on."""
    trained_on: set[str] = set()
    for start in set(starts):
        with _starting_file(start) as file:
            trained_on |= _learnt(file)
    return audit.load(data, need_test, trained_on)


class Planner:
    def __init__(self, dataset: Dataset, on_this_machine: bool = True) -> None:
        self.dataset, self._here = dataset, on_this_machine
        self._seen = short_hashes(dataset.splits)
        self._network = cache(self._find_network)

    def network(self, settings: Settings) -> tuple[ModelConfig, str | None]:
        """The model_config and the starting weights."""
        design = {"model_name", "weights", "img_size", "crop"}
        model_config, backbone = self._network(Settings(**settings.model_dump(include=design)))
        weights.check_fits(settings, model_config)
        return model_config, backbone

    def _find_network(self, settings: Settings) -> tuple[ModelConfig, str | None]:
        with _starting_file(settings.weights) as file:
            seen = self._seen | {"inherited": sorted(_learnt(file))}
            model_config = replace(
                weights.make_config(settings, self.dataset.classes, file), seen=seen
            )
            weights.check_fits(settings, model_config)
            return model_config, None if settings.weights == "none" else weights.backbone(
                model_config, file
            )

    def job(self, settings: Settings, test: bool = False, repeats: int = 1) -> Job:
        settings = resolved(settings, self._here)
        model_config, backbone = self.network(settings)
        splits = self.dataset.splits
        return Job(
            settings,
            model_config,
            backbone,
            train=cached.cache_images(splits["train"], model_config, whole=settings.augment),
            val=cached.cache_images(splits["val"], model_config),
            test=cached.cache_images(splits["test"], model_config) if test else None,
            repeats=repeats,
        )
