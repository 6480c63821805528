"""From settings and a data set to jobs, refusing bad settings before any run begins."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from transferlab.config import ResolvedSettings, Settings, as_params, parse
from transferlab.data import audit, cached, decoded
from transferlab.data.dataset import Dataset, short_hashes
from transferlab.data.options import DataOptions
from transferlab.paths import user_path
from transferlab.runs import references
from transferlab.runtime import tensorfile
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import ModelConfig
from transferlab.tracking.store import DATASET_DIGEST, WEIGHTS_DIGEST
from transferlab.training import weights
from transferlab.training.job import Job

_NO_FILE = ("pretrained", "none")


def resolve(settings: Settings, on_this_machine: bool = True) -> ResolvedSettings:
    """With `auto` replaced by what it means here, and a path made absolute."""
    fields = settings.model_dump()
    if on_this_machine:
        hardware = Hardware.choose(settings.device, settings.precision)
        fields |= {"device": hardware.device.type, "precision": hardware.precision}
    if settings.weights not in _NO_FILE and references.is_path(settings.weights):
        fields["weights"] = str(user_path(settings.weights))
    fields["img_size"] = weights.make_config(settings, ()).img_size
    return parse(ResolvedSettings, fields)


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
    """Makes the jobs of one data set, putting their images and weights in the cache."""

    def __init__(self, dataset: Dataset, data: DataOptions) -> None:
        self.dataset, self.data = dataset, data
        self.weights_digests: dict[str, str] = {}  # The content of each --weights met so far.
        self._seen = short_hashes(dataset.splits)
        self._network = cache(self._find_network)

    def network(self, settings: ResolvedSettings) -> tuple[ModelConfig, str | None]:
        """The model's description, and the cache key of its starting weights."""
        design = {"model_name", "weights", "img_size", "crop"}
        config, backbone = self._network(Settings(**settings.model_dump(include=design)))
        weights.check_fits(settings, config)
        return config, backbone

    def _find_network(self, settings: Settings) -> tuple[ModelConfig, str | None]:
        with _starting_file(settings.weights) as file:
            seen = self._seen | {"inherited": sorted(_learnt(file))}
            config = replace(weights.make_config(settings, self.dataset.classes, file), seen=seen)
            weights.check_fits(settings, config)
            if not file:
                return config, None if settings.weights == "none" else weights.backbone(config)
            content = decoded.file_hash(file)
            if self.weights_digests.setdefault(settings.weights, content) != content:
                raise InputError(f"The weights {settings.weights} changed while they were in use.")
            return config, weights.backbone(config, file, content)

    def job(self, settings: ResolvedSettings, test: bool = False) -> Job:
        config, backbone = self.network(settings)
        splits, content = self.dataset.splits, self.weights_digests.get(settings.weights)
        return Job(
            settings,
            config,
            backbone,
            train=cached.cache_images(splits["train"], config, whole=settings.augment),
            val=cached.cache_images(splits["val"], config),
            test=cached.cache_images(splits["test"], config) if test else None,
            tags={DATASET_DIGEST: self.dataset.digest}
            | ({WEIGHTS_DIGEST: content} if content else {}),
            data_params=as_params(self.data),
        )
