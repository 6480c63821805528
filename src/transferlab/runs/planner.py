"""From settings and a data set to jobs, refusing bad settings before any run begins."""

import time
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from transferlab.config import ProbeOptions, ResolvedSettings, Settings, as_params, parse
from transferlab.data import audit, cached_rows, cached_splits
from transferlab.data.cached_splits import CachedSplit
from transferlab.data.dataset import Dataset, Item, short_hashes
from transferlab.data.options import DataOptions
from transferlab.evaluation import costs
from transferlab.host.paths import user_path
from transferlab.runs import earlier_splits, model_lookup
from transferlab.runtime import networks, tensorfile
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import InputError
from transferlab.runtime.images import map_threads, preprocess
from transferlab.runtime.model_config import ModelConfig
from transferlab.tracking.store import DATASET_DIGEST, WEIGHTS_DIGEST
from transferlab.training import checkpoints, familiarity, weights
from transferlab.training.finetune import timing
from transferlab.training.job import Job
from transferlab.training.probe.features import FeatureCache, as_probe

_NO_FILE = ("pretrained", "none")


def resolve(settings: Settings, on_this_machine: bool = True) -> ResolvedSettings:
    """With `auto` replaced by what it means here, and a path made absolute."""
    settings = _by_architecture(settings)
    fields = settings.model_dump()
    if on_this_machine:
        hardware = Hardware.choose(settings.device, settings.precision)
        fields |= {"device": hardware.device.type, "precision": hardware.precision}
    if settings.weights not in _NO_FILE and model_lookup.is_path(settings.weights):
        fields["weights"] = str(user_path(settings.weights))
    fields["img_size"] = weights.make_config(settings, ()).img_size
    return parse(ResolvedSettings, fields)


def _by_architecture(settings: Settings) -> Settings:
    """A model that is named by its folder or hub repository, as timm's name for it and weights."""
    if not checkpoints.is_location(settings.model_name):
        return settings
    pretrained = settings.weights == "pretrained"
    folder, found = checkpoints.locate(settings.model_name, pretrained)
    size = settings.img_size or found.get("input_size", [None])[-1]
    changes = {"model_name": found["model_name"], "img_size": size}
    changes |= {"weights": folder} if pretrained else {}
    return parse(Settings, settings.model_dump(exclude_unset=True) | changes)


def resolve_probe(options: ProbeOptions, model_name: str) -> ResolvedSettings:
    """A probe's settings: one frozen epoch of one backbone."""
    fields = options.model_dump(include=set(ProbeOptions.model_fields))
    fields["model_name"] = model_name
    own = resolve(Settings(**fields, freeze_epochs=1, epochs=0, augment=False))
    return own if options.img_size or own.img_size <= 256 else own.changed(img_size=224)


def _learnt(file: Path | None) -> set[str]:
    """What a file's weights have trained on, if they are from transferlab."""
    header = file and tensorfile.header(file)
    return ModelConfig.from_json(header, str(file)).trained_on if header else set()


def _starting_file(weights: str) -> AbstractContextManager[Path | None]:
    return nullcontext() if weights in _NO_FILE else model_lookup.weights_file(weights)


def load_data(
    data: DataOptions,
    starts: Iterable[str],
    need_test: bool = False,
    begun: Iterable[str | None] = (),
    optional: Collection[str] = (),
) -> Dataset:
    """The audited data, holding out nothing that any of these starting weights have trained on.

    `begun` are runs that the command may be continuing, and it can do without `optional` splits.
    """
    if dataset := earlier_splits.as_begun(data, begun):
        audit.describe(dataset, "the split.csv of the run that is continued")
        return dataset
    trained_on: set[str] = set()
    for start in set(starts):
        with _starting_file(start) as file:
            trained_on |= _learnt(file)
    return audit.load(data, need_test, trained_on, earlier_splits.split_from(data), optional)


class Planner:
    """Makes the jobs of one data set, putting their images and weights in the cache."""

    def __init__(self, dataset: Dataset, data: DataOptions) -> None:
        self.dataset, self.data = dataset, data
        self.weights_digests: dict[str, str] = {}  # The content of each --weights met so far.
        self._seen = short_hashes(dataset.splits)
        self._network = cache(self._find_network)
        self._probe_configs: dict[tuple[object, ...], ModelConfig] = {}
        self._probe = lru_cache(maxsize=2)(self._find_probe)

    def network(self, settings: ResolvedSettings) -> tuple[ModelConfig, str | None]:
        """The model's description, and the cache key of its starting weights."""
        design = {"model_name", "weights", "img_size", "crop"}
        config, backbone = self._network(Settings(**settings.model_dump(include=design)))
        weights.check_fits(settings, config)
        return replace(config, costs=costs.by_class(settings.costs, config.classes)), backbone

    def _find_network(self, settings: Settings) -> tuple[ModelConfig, str | None]:
        with _starting_file(settings.weights) as file:
            seen = self._seen | {"inherited": sorted(_learnt(file))}
            config = replace(weights.make_config(settings, self.dataset.classes, file), seen=seen)
            weights.check_fits(settings, config)
            if not file:
                return config, None if settings.weights == "none" else weights.backbone(config)
            content = cached_rows.file_hash(file)
            if self.weights_digests.setdefault(settings.weights, content) != content:
                raise InputError(f"The weights {settings.weights} changed while they were in use.")
            return config, weights.backbone(config, file, content)

    def probe_features(self, settings: ResolvedSettings, exact: bool = False) -> FeatureCache:
        """Refuses a backbone that cannot be probed. `exact` gives fp32, as a saved model uses."""
        return self._probe(
            settings.changed(seed=0, precision="fp32" if exact else settings.precision)
        )

    def _find_probe(self, settings: ResolvedSettings) -> FeatureCache:
        if settings.weights == "none" or not networks.is_timm(settings.model_name):
            raise InputError(
                f"A probe pools the spatial features of a pretrained timm backbone, and "
                f"{settings.model_name} with --weights {settings.weights} is not one."
            )
        config, backbone = self.network(settings)
        assert backbone
        hardware = Hardware.choose(settings.device, settings.precision)
        if (key := (settings.weights, backbone, config.crop)) not in self._probe_configs:
            with _starting_file(settings.weights) as file:
                resizing = weights.interpolation(config.model_name, file)
            self._probe_configs[key] = as_probe(config, backbone, resizing)
        return FeatureCache.of_backbone(self._probe_configs[key], backbone, hardware)

    def probe_job(
        self, settings: ResolvedSettings, splits: dict[str, list[Item]], exact: bool = False
    ) -> Job:
        """A probe on these splits. Making it is the one pass of the backbone over new images.

        With `exact`, the held-out images go through it as they will through the saved model.
        """
        features = self.probe_features(settings)
        made = {
            name: self.probe_features(settings, exact and name != "train").split(items)
            for name, items in splits.items()
        }
        no_images = made["train"].subset(np.arange(0))
        seen = features.config.seen | short_hashes(splits)
        return self._job(
            settings,
            replace(features.config, seen=seen),
            made["train"],
            made.get("val", no_images),
            made.get("test"),
        )

    def job(self, settings: ResolvedSettings, test: bool = False) -> Job:
        config, splits = self.network(settings)[0], self.dataset.splits
        # The test split and the images that a published model is profiled on are decoded now too,
        # so that no file is needed after the training.
        train = cached_splits.cache_images(splits["train"], config, whole=settings.augment)
        cached_splits.cache_images(train.subset(familiarity.sample(train.labels)).items, config)
        held_out = cached_splits.cache_images(splits["test"], config) if "test" in splits else None
        return self._job(
            settings,
            config,
            train,
            cached_splits.cache_images(splits["val"], config),
            held_out if test else None,
        )

    def sample_job(self, settings: ResolvedSettings) -> Job:
        """A job on just enough images to time it by, so that the rest need not be decoded."""
        config, items = self.network(settings)[0], self.dataset.splits["train"]
        count = min(len(items), timing.sample_size(settings))
        sample = items[:: len(items) // count][:count]
        train = cached_splits.cache_images(sample, config, whole=settings.augment)
        return self._job(settings, config, train, cached_splits.cache_images(sample, config), None)

    def decoding_seconds(self, settings: ResolvedSettings) -> float:
        """About how long it takes to decode the images that are not yet cached at this size."""
        config, splits = self.network(settings)[0], self.dataset.splits
        missing = sum(
            cached_splits.count_missing(items, config, whole=settings.augment and name == "train")
            for name, items in splits.items()
        )
        sample = splits["train"][:: len(splits["train"]) // 16 + 1] if missing else []
        began = time.perf_counter()
        list(map_threads(lambda item: preprocess(config, item.path), sample))
        return missing * (time.perf_counter() - began) / max(1, len(sample))

    def _job(
        self,
        settings: ResolvedSettings,
        config: ModelConfig,
        train: CachedSplit,
        val: CachedSplit,
        test: CachedSplit | None,
    ) -> Job:
        backbone, tags = self.network(settings)[1], {DATASET_DIGEST: self.dataset.digest}
        if content := self.weights_digests.get(settings.weights):
            tags[WEIGHTS_DIGEST] = content
        params = as_params(self.data)
        return Job(settings, config, backbone, train, val, test, tags=tags, data_params=params)
