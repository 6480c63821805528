"""Reading and validating a sweep's YAML spec."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal, get_args

import yaml
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import Field

from transferlab.config import (
    Options,
    ResolvedSettings,
    Settings,
    TrainingOptions,
    as_params,
    as_size,
    parse,
    sides,
)
from transferlab.data.files import read_text
from transferlab.data.options import DataOptions
from transferlab.host.paths import Location, digest, user_path
from transferlab.runtime.errors import InputError, suggestion
from transferlab.runtime.tasks import MetricName
from transferlab.studies.sweep.interface import SweepOptions

# A wheel carries the specs here; a checkout keeps them at its top.
_SHIPPED = (Path(__file__).parent / "shipped", Path(__file__).parents[4] / "sweeps")
_MOST_BYTES, _MOST_VALUES, _DEEPEST = 1_000_000, 20_000, 20
_NOT_SEARCHED = {
    "seed": "`seeds`",
    "monitor": "`objective`",
    "device": "--device",
    "costs": "--costs",
}
_MOST_POINTS = 10_000
_SMALLEST_SCREEN = 64
Params = dict[str, Any]


class Range(Options):
    low: float
    high: float
    log: bool = False
    step: float | None = Field(None, gt=0)
    relative: bool = False  # Whether low and high multiply the value that the field would have.


class Figures(Options):
    accuracy: float
    loss: float


class Published(Options):
    data: Literal["caltech16"]
    rows: list[Figures]  # One for each point.


class Screen(Options):
    """How much of a full training a search trial gets: each is a share, from 0 to 1."""

    size: float = Field(1, gt=0, le=1)
    epochs: float = Field(1, gt=0, le=1)
    images: float = Field(1, gt=0, le=1)

    def shrink(self, full: ResolvedSettings) -> ResolvedSettings:
        size = [
            min(side, max(_SMALLEST_SCREEN, 16 * round(self.size * side / 16)))
            for side in sides(full.img_size)
        ]
        changes: Params = {"img_size": as_size(size)} if self.size < 1 else {}
        for name in ("epochs", "freeze_epochs", "min_steps"):
            changes[name] = math.ceil(round(self.epochs * getattr(full, name), 9))
        return full.changed(**changes)


class Spec(Options):
    """The file's keys. docs/studies.md explains them."""

    settings: Params = {}
    points: list[Params] = []
    space: Params = {}
    baseline: Params = {}
    objective: MetricName | None = None
    sampler: Literal["tpe", "gp", "random", "grid"] = "tpe"
    pruner: Literal["none", "median"] = "none"
    seeds: int = Field(1, ge=1, le=1000)
    trials: int | None = Field(None, ge=1)
    minutes: float | None = Field(None, gt=0)
    finalists: int = Field(3, ge=0)
    confirm_seeds: int = Field(3, ge=2, le=1000)
    screen: Screen | None = None
    drop: Literal["clearly_worse", "behind", "never"] = "clearly_worse"
    published: Published | None = None

    @property
    def full_seeds(self) -> int:
        """For each setting that trains after the search. Without finalists, that is its winner."""
        return self.confirm_seeds if self.finalists else 1


@dataclass(frozen=True)
class Plan:
    """A spec with the options laid over it, and every value checked."""

    name: str
    content: Params  # The file's, as read.
    options: Params  # The data and training options that were laid over it.
    spec: Spec
    fixed: Params  # Training settings only.
    data: DataOptions
    distributions: dict[str, BaseDistribution]
    points: list[Params]
    baseline: Params  # The searched fields' values in the setting to beat.

    @property
    def searches(self) -> bool:
        return bool(self.spec.space) and self.spec.sampler != "grid"

    @property
    def base(self) -> Settings:
        return self.settings(self.baseline)

    @property
    def trials(self) -> int | None:
        """How many in all, and no more than there are to try; None if only time limits them."""
        listed = len(self.points) * self.spec.seeds
        if self.searches:
            sizes = [len(values(each)) for each in self.distributions.values()]
            if not all(sizes):
                return self.spec.trials
            listed = math.prod(sizes) * self.spec.seeds
        return min(listed, self.spec.trials or listed)

    @property
    def networks(self) -> list[Settings]:
        """Settings that between them use every listed model and every choice of weights."""
        choices = [
            self.baseline | {key: choice}
            for key in ("model_name", "weights")
            for choice in getattr(self.distributions.get(key), "choices", ())
        ]
        return [self.settings(params) for params in (self.baseline, *self.points, *choices)]

    @property
    def fixed_params(self) -> Params:
        everything = as_params(self.base, self.data)
        return {key: value for key, value in everything.items() if key not in self.distributions}

    def settings(self, params: Params, **more: Any) -> Settings:
        return parse(Settings, self.fixed | params | more)

    def is_baseline(self, params: Params) -> bool:
        return setting_id(params) == setting_id(self.baseline)


def values(distribution: BaseDistribution) -> Sequence[Any]:
    """All that a distribution can give; nothing if that is continuous, or too many to list."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step
    if not step or (steps := round((high - low) / step)) >= _MOST_POINTS:
        return ()
    return [min(low + k * step, high) for k in range(steps + 1)]


def setting_id(params: Params) -> str:
    """What tells one setting from another, whatever rounding a step of a range has met."""
    return digest({k: f"{v:.12g}" if isinstance(v, float) else v for k, v in params.items()})


class _Loader(yaml.BaseLoader):
    """Leaves values as text for the settings to parse: YAML's own rules misread 1e-4 and 010."""

    depth = values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Within limits, in which an alias counts as all that it stands for."""
        alias, before = self.check_event(yaml.AliasEvent), self.values
        self.depth += 1
        if self.depth > _DEEPEST:
            raise yaml.YAMLError(f"it is nested more than the limit of {_DEEPEST} levels deep.")
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        self.values += getattr(node, "size", _MOST_VALUES) if alias else 1
        if not alias:
            node.size = self.values - before
        if self.values > _MOST_VALUES:
            raise yaml.YAMLError(f"it holds more than the limit of {_MOST_VALUES:,} values.")
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in keys[:place]:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice", problem_mark=key.start_mark
                )
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("null", "~")}


def find(reference: str) -> Path:
    shipped = {file.stem: file for folder in _SHIPPED[::-1] for file in folder.glob("*.yaml")}
    if reference in shipped:
        return shipped[reference]
    if (file := user_path(reference)).is_file():
        return file
    raise InputError(
        f"{reference} is neither a file nor a shipped spec ({', '.join(sorted(shipped))})."
        + suggestion(Path(reference).stem, shipped)
    )


def read(file: Path) -> Params:
    try:
        content = yaml.load(read_text(file, _MOST_BYTES), _Loader)
    except yaml.YAMLError as error:
        raise InputError(
            f"{file} is not valid YAML: {error}".replace('"<unicode string>"', "it")
        ) from None
    if not isinstance(content, dict):
        raise InputError(f"{file} must hold keys such as settings, points and space.")
    return {key: value for key, value in content.items() if value != ""}


def load(spec: Location | tuple[str, Params], sweep: SweepOptions, options: Params) -> Plan:
    """The plan of a spec's file or name, or of its name and content as `resume` has them.

    The sweep's own options replace the spec's keys, and `options` its fixed settings.
    """
    if isinstance(spec, str | os.PathLike):
        file = find(os.fspath(spec))
        spec = file.stem, read(file)
    name, content = spec
    overrides = sweep.model_dump(include=Spec.model_fields.keys() - {"screen"}, exclude_none=True)
    if not sweep.screen:
        overrides["screen"] = None
    try:
        return _plan(name, content, parse(Spec, content | overrides), options)
    except InputError as error:
        raise InputError(f"In the spec {name}: {error}") from None


def _plan(name: str, content: Params, spec: Spec, options: Params) -> Plan:
    known = [*Settings.model_fields, *DataOptions.model_fields]
    for key in spec.settings.keys() - known:
        raise InputError(f"settings.{key}: unknown key.{suggestion(key, known)}")
    if spec.objective and spec.settings.get("monitor", spec.objective) != spec.objective:
        raise InputError("objective and settings.monitor disagree. Keep one.")
    given = spec.settings | ({"monitor": spec.objective} if spec.objective else {}) | options
    data = parse(
        DataOptions, {k: v for k, v in given.items() if k in DataOptions.model_fields}, "settings."
    )
    fixed = _checked({k: v for k, v in given.items() if k in Settings.model_fields}, "settings")
    distributions = {key: _distribution(key, value, fixed) for key, value in spec.space.items()}
    points = [_varied(point, f"points.{number}") for number, point in enumerate(spec.points)]
    varied = list(dict.fromkeys([*(key for point in points for key in point), *distributions]))
    if not varied:
        raise InputError("there is nothing to try. Give points, a space, or both.")
    for key in varied:
        if key in options:
            raise InputError(f"{key} is searched, so --{key.replace('_', '-')} cannot fix it.")
    beaten = _varied(spec.baseline, "baseline")
    for key in beaten.keys() - varied:
        raise InputError(f"baseline.{key} is not searched. Put it under settings.")

    def usual(params: Params) -> Params:
        """With the other varied fields as they would be without a search."""
        settings = parse(Settings, fixed | params)
        return {key: getattr(settings, key) for key in varied}

    points = [_completed(point, usual(point), distributions) for point in points]
    for key in [key for key in varied if key not in distributions]:
        values = [point[key] for point in points]
        distributions[key] = CategoricalDistribution(list(dict.fromkeys(values)))
    if spec.sampler == "grid":
        points += _grid({key: distributions[key] for key in varied})
    points = list({tuple(point.items()): point for point in points}.values())
    if spec.published and len(spec.published.rows) != len(spec.points):
        raise InputError("published.rows must have one row for each point.")
    ordered = {key: distributions[key] for key in varied}
    plan = Plan(name, content, options, spec, fixed, data, ordered, points, usual(beaten))
    if plan.searches and not (spec.trials or spec.minutes):
        raise InputError("a search needs a budget. Give trials or minutes.")
    return plan


def _checked(params: Params, place: str) -> Params:
    options = parse(TrainingOptions, params, f"{place}.")
    return {key: getattr(options, key) for key in params}


def _varied(params: Params, place: str) -> Params:
    for key in params.keys() & _NOT_SEARCHED:
        raise InputError(f"{place}.{key} cannot vary in a study. Use {_NOT_SEARCHED[key]}.")
    return _checked(params, place)


def _distribution(key: str, raw: Any, fixed: Params) -> BaseDistribution:
    def checked(value: Any) -> Any:
        return _varied({key: value}, "space")[key]

    if isinstance(raw, list) and raw:
        return CategoricalDistribution(list(dict.fromkeys(map(checked, raw))))
    if not isinstance(raw, dict):
        checked(raw)
        raise InputError(f"space.{key}: give a list of choices, or low and high.")
    span = parse(Range, raw, f"space.{key}.")
    unit = getattr(parse(Settings, fixed), key, 1) if span.relative else 1
    if not isinstance(unit, int | float):
        raise InputError(f"space.{key}: a relative range needs a number to multiply.")
    ends = (float(f"{unit * end:.12g}") if span.relative else end for end in (span.low, span.high))
    low, high = map(checked, ends)
    kind = Settings.model_fields[key].annotation
    if isinstance(low, str) or isinstance(high, str):
        raise InputError(f"space.{key}: a range needs numbers. Give a list of choices.")
    if low >= high:
        raise InputError(f"space.{key}: low ({low}) must be below high ({high}).")
    try:
        if int in (kind, *get_args(kind)):
            if span.step and not span.step.is_integer():
                raise ValueError("step must be a whole number")
            return IntDistribution(low, high, span.log, int(span.step or 1))
        if kind is bool:
            raise ValueError("give [true, false]")
        return FloatDistribution(low, high, span.log, span.step)
    except ValueError as error:
        raise InputError(f"space.{key}: {error}") from None


def _holds(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return value is not None and distribution._contains(value)


def _completed(point: Params, full: Params, distributions: dict[str, BaseDistribution]) -> Params:
    """A listed point runs as written, so all of it must lie in the space."""
    for key, distribution in distributions.items():
        if not _holds(distribution, full[key]):
            origin = "" if key in point else ", which it leaves at the default"
            raise InputError(
                f"the point {point} has {key} {full[key]}{origin}, outside space.{key}. "
                "Widen the space, or change the point."
            )
    return full


def _grid(distributions: dict[str, BaseDistribution]) -> list[Params]:
    choices = []
    for key, distribution in distributions.items():
        if not isinstance(distribution, CategoricalDistribution):
            raise InputError(f"space.{key}: the grid sampler needs a list of choices, not a range.")
        choices.append(distribution.choices)
    if (size := math.prod(map(len, choices))) > _MOST_POINTS:
        raise InputError(f"the grid has {size:,} points, above the limit of {_MOST_POINTS:,}.")
    return [dict(zip(distributions, values, strict=True)) for values in product(*choices)]
