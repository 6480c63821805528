"""From settings and a data set to jobs, refusing bad settings before any run begins."""

from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import cast

from transferlab.config import (
    DeviceOptions,
    ProbeOptions,
    ProbeSettings,
    ResolvedSettings,
    Settings,
    as_params,
    as_size,
    parse,
    pixels_in,
)
from transferlab.data import audit, cached_rows, groups, shapes
from transferlab.data.cached_splits import CachedSplit
from transferlab.data.dataset import Dataset, short_hashes
from transferlab.data.options import DataOptions
from transferlab.data.reading import frames
from transferlab.evaluation import costs
from transferlab.host.paths import user_path
from transferlab.runs import earlier_splits, model_lookup
from transferlab.runs.clock import Clock
from transferlab.runtime import networks, tensorfile
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import ModelConfig
from transferlab.tracking.store import DATASET_DIGEST, WEIGHTS_DIGEST
from transferlab.training import checkpoints, weights
from transferlab.training.finetune.method import Finetune
from transferlab.training.job import Job
from transferlab.training.methods import METHODS
from transferlab.training.probe.method import Probe

_NO_FILE = ("pretrained", "none")


def resolve(settings: Settings, on_this_machine: bool = True) -> ResolvedSettings:
    """With `auto` replaced by what it means here, and a path made absolute."""
    settings = _by_architecture(settings)
    fields, defaults = settings.model_dump(), networks.defaults(settings.model_name)
    if on_this_machine:
        hardware = Hardware.choose(settings.device, settings.precision)
        fields |= {"device": hardware.device.type, "precision": hardware.precision}
    if settings.weights not in _NO_FILE and model_lookup.is_path(settings.weights):
        fields["weights"] = str(user_path(settings.weights))
    fields["img_size"] = settings.img_size or defaults.input_size[-1]
    return parse(ResolvedSettings, fields)


def _by_architecture(settings: Settings) -> Settings:
    """A model that is named by its folder or hub repository, as timm's name for it and weights."""
    if not checkpoints.is_location(settings.model_name):
        return settings
    pretrained = settings.weights == "pretrained"
    folder, found = checkpoints.locate(settings.model_name, pretrained)
    size = settings.img_size or found.get("input_size", [])[1:] or None
    changes = {"model_name": found["model_name"], "img_size": size}
    changes |= {"weights": folder} if pretrained else {}
    return parse(Settings, settings.model_dump(exclude_unset=True) | changes)


def resolve_probe(options: DeviceOptions, model_name: str) -> ProbeSettings:
    """The probe of one backbone, with as many of these options as apply to it."""
    shared = set(ProbeOptions.model_fields)
    own = resolve(parse(Settings, options.model_dump(include=shared) | {"model_name": model_name}))
    if not vars(options)["img_size"] and pixels_in(own.img_size) > 256**2:
        own = own.changed(img_size=224)
    return ProbeSettings(**own.model_dump(include=shared))


def _learnt(file: Path | None) -> set[str]:
    """What a file's weights have trained on, if they are from transferlab."""
    header = file and tensorfile.header(file)
    return ModelConfig.from_json(header, str(file)).trained_on if header else set()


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
        with Planner.starting_file(start) as file:
            trained_on |= _learnt(file)
    return audit.load(data, need_test, trained_on, earlier_splits.split_from(data), optional)


class Planner:
    """What the methods share as they make the jobs of one data set: its networks and weights."""

    def __init__(self, dataset: Dataset, data: DataOptions, clock: Clock | None = None) -> None:
        self.dataset, self.data, self.clock = dataset, data, clock or Clock()
        self.weights_digests: dict[str, str] = {}  # The content of each --weights met so far.
        self._network = cache(self._find_network)
        self.methods = {name: method(self) for name, method in METHODS.items()}
        self.finetune = cast(Finetune, self.methods["finetune"])
        self.probe = cast(Probe, self.methods["probe"])
        self.clock.steps_of = lambda job: self.methods[job.model_config.method].steps(job)

    @staticmethod
    def starting_file(weights: str) -> AbstractContextManager[Path | None]:
        return nullcontext() if weights in _NO_FILE else model_lookup.weights_file(weights)

    @cached_property
    def _aspect(self) -> float:
        splits = self.dataset.splits
        return shapes.aspect([*splits["train"], *splits.get("val", [])])

    def shaped[S: (ResolvedSettings, ProbeSettings)](
        self, settings: S, asked: int | str | None = None
    ) -> S:
        """With the pictures' proportions, unless a size was `asked` for or the network refuses.

        A probe whose backbone takes no smaller size gets the backbone's own.
        """
        if asked:
            return settings
        is_probe, sizes = isinstance(settings, ProbeSettings), []
        if settings.crop == "whole":
            budget = (shapes.PROBE_SHARE if is_probe else 1) * pixels_in(settings.img_size)
            sizes.append(as_size(shapes.nearest(self._aspect, budget, settings.model_name)))
        own = networks.defaults(settings.model_name).input_size[-1]
        if is_probe and own != settings.img_size:
            sizes += [settings.img_size, own]
        for size in sizes:
            with suppress(InputError):  # Any fault but the size is met again when it is used.
                self.network(shaped := settings.changed(img_size=size))
                return shaped
        return settings

    def network(self, settings: ResolvedSettings | ProbeSettings) -> tuple[ModelConfig, str | None]:
        """The model's description, and the cache key of its starting weights."""
        design = {"model_name", "weights", "img_size", "crop"}
        config, backbone = self._network(Settings(**settings.model_dump(include=design)))
        task = config.task.with_costs(costs.by_class(settings.costs, config.task.outputs))
        return replace(config, task=task), backbone

    def _find_network(self, settings: Settings) -> tuple[ModelConfig, str | None]:
        names = (item.name for items in self.dataset.splits.values() for item in items)
        with self.starting_file(settings.weights) as file:
            config = replace(
                weights.make_config(settings, self.dataset.task, file),
                seen=short_hashes(self.dataset.splits) | {"inherited": sorted(_learnt(file))},
                naming=groups.naming(self.data.pattern, names),
                label_type=frames.label_type(self.data.data_root, self.dataset.task),
            )
            weights.check_fits(settings, config)
            if not file:
                return config, None if settings.weights == "none" else weights.backbone(config)
            content = cached_rows.file_hash(file)
            if self.weights_digests.setdefault(settings.weights, content) != content:
                raise InputError(f"The weights {settings.weights} changed while they were in use.")
            return config, weights.backbone(config, file, content)

    def job(
        self,
        settings: ResolvedSettings | ProbeSettings,
        config: ModelConfig,
        train: CachedSplit,
        val: CachedSplit,
        test: CachedSplit | None,
    ) -> Job:
        if len(train) < len(self.dataset.splits["train"]):
            config = replace(config, seen=config.seen | short_hashes({"train": train.items}))
        backbone, tags = self.network(settings)[1], {DATASET_DIGEST: self.dataset.digest}
        if content := self.weights_digests.get(settings.weights):
            tags[WEIGHTS_DIGEST] = content
        params = as_params(self.data)
        return Job(settings, config, backbone, train, val, test, tags=tags, data_params=params)
