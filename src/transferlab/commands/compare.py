"""Verdicts on any runs that were scored on the same images."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import and_, or_
from typing import TYPE_CHECKING, Literal

from transferlab import migrations
from transferlab.commands.base import command
from transferlab.config import DeviceOptions, TrainingOptions, setting
from transferlab.console import count
from transferlab.data.options import DataOptions
from transferlab.evaluation.metrics import METRICS, MetricName
from transferlab.evaluation.predictions import Predictions
from transferlab.evaluation.verdicts import Comparison, caveats
from transferlab.reports import tables
from transferlab.results import Result
from transferlab.runtime.errors import InputError

if TYPE_CHECKING:
    from transferlab.tracking.session import RunTarget
    from transferlab.tracking.store import Store, StoredRun

# What may differ between runs of one setting.
_INCIDENTAL = {"seed", "shuffle_seed", "device", "compile"}


class CompareOptions(DeviceOptions):
    split: Literal["auto", "train", "val", "test", "all"] = setting(
        "auto", "The predictions to compare. auto prefers val, to spare the test split."
    )
    monitor: MetricName | None = setting(None, "The metric. The default is the models' own.")


class CompareResult(Result):
    split: str
    count: int
    settings: dict[str, list[str]]  # The runs behind each side, under the id of the first.
    comparisons: list[Comparison]
    verdict: str

    def text(self) -> str:
        return self.verdict


@dataclass(frozen=True)
class _Scored:
    """A run that holds predictions, with what is known of how its model was trained."""

    run: "StoredRun"
    setting: object
    seed: int
    monitor: str


@command("compare RUN RUN")
def compare(
    *runs: str, target: "RunTarget", options: CompareOptions, data: DataOptions
) -> CompareResult:
    """Say which differences between runs are real, on the images they share or on `data_root`."""
    from transferlab.evaluation import statistics

    store = target.store
    named = {each: store.source_run(each) or store.run(each) for each in runs}
    found = {run.info.run_id: run for run in named.values()}
    if len(found) < 2:
        raise InputError("Name two or more different runs to compare.")
    if data.data_root:
        references = {
            run.info.run_id: run.data.params.get("config.model", each)
            for each, run in named.items()
        }
        split, predictions, selection = _score(references, data, options)
    else:
        split = _split(store, list(found.values()), options.split)
        stored = {run_id: _predictions(store, run, split) for run_id, run in found.items()}
        predictions, selection = _on_shared_images(stored)
    scored = [_describe(store, run) for run in found.values()]
    monitors = {each.monitor for each in scored}
    metric = METRICS[options.monitor or (monitors.pop() if len(monitors) == 1 else "accuracy")]
    groups = {group[0].run.info.run_id: group for group in _by_setting(scored)}
    counts = Counter(group[0].run.info.run_name for group in groups.values())
    sides = {}
    for run_id, group in groups.items():
        name = group[0].run.info.run_name
        name += f" ({run_id[:8]})" if counts[name] > 1 else ""
        name += f" with {len(group) - 1} more seeds" if len(group) > 1 else ""
        scores = {each.seed: predictions[each.run.info.run_id] for each in group}
        sides[run_id] = statistics.SeedRuns(name, scores, metric)
    pairs = list(combinations(sides, 2))
    comparisons = statistics.compare([(sides[a], sides[b]) for a, b in pairs])
    images = f"{len(sides[pairs[0][0]].first):,} images ({split})"
    lines = [each.sentence() for each in comparisons] + caveats(comparisons, images)
    lines.append(selection)
    if split == "val":
        lines.append("This is exploratory: the same validation images chose each run's best epoch.")
    return CompareResult(
        split=split,
        count=len(sides[pairs[0][0]].first),
        settings={first: [each.run.info.run_id for each in g] for first, g in groups.items()},
        comparisons=[
            comparison.model_copy(update={"a": a, "b": b})
            for comparison, (a, b) in zip(comparisons, pairs, strict=True)
        ],
        verdict="\n".join(lines),
    )


def _score(
    models: dict[str, str], data: DataOptions, options: CompareOptions
) -> tuple[str, dict[str, Predictions], str]:
    """Each model's answers on the images of a folder that are new to them all."""
    from transferlab.runs import references, runner, scoring

    configs = [references.model_config(reference) for reference in models.values()]
    if len({config.classes for config in configs}) > 1:
        raise InputError("These models have different classes, so they cannot be compared.")
    selection = scoring.new_images(
        data, configs, None if options.split == "auto" else options.split
    )
    predictions = {
        run_id: runner.score(
            references.load(reference, options.device, options.precision), selection.items
        )
        for run_id, reference in models.items()
    }
    return selection.split, predictions, selection.text()


def _on_shared_images(stored: dict[str, Predictions]) -> tuple[dict[str, Predictions], str]:
    """Each model is scored only on what it has not learnt, so their images may differ."""
    images = {
        run_id: [
            (content, p.classes[label]) for content, label in zip(p.hashes, p.labels, strict=True)
        ]
        for run_id, p in stored.items()
    }
    shared = reduce(and_, map(Counter, images.values()))
    if not shared:
        raise InputError(
            "These runs were scored on different images. Score them on one set with --data-root."
        )
    left_out = (reduce(or_, map(Counter, images.values())) - shared).total()
    said = f"Scored {count(shared.total(), 'image')}, and left out {left_out:,}"
    if not left_out:
        return stored, f"{said}."
    narrowed = {}
    for run_id, p in stored.items():
        places = defaultdict(list)
        for place, image in enumerate(images[run_id]):
            places[image].append(place)
        rows = [place for image, number in shared.items() for place in places[image][:number]]
        paths, hashes, groups = (
            [each[row] for row in rows] for each in (p.paths, p.hashes, p.groups)
        )
        narrowed[run_id] = Predictions(
            p.classes, paths, hashes, groups, p.labels[rows], p.probabilities[rows]
        )
    return narrowed, f"{said} that not every run was scored on with the same label."


def _file(split: str) -> str:
    return f"predictions/{split}.csv"


def _split(store: "Store", runs: list["StoredRun"], wanted: str) -> str:
    choices = ("val", "test", "all", "train") if wanted == "auto" else (wanted,)
    for split in choices:
        if all(store.has(run, _file(split)) for run in runs):
            return split
    lacking = next(run for run in runs if not store.has(run, _file(choices[0])))
    raise InputError(
        f"These runs share no scored split: {lacking.info.run_id} has no {choices[0]} predictions. "
        "Score them on one set with --data-root, or each with `evaluate`."
    )


def _predictions(store: "Store", run: "StoredRun", split: str) -> Predictions:
    scores = tables.read_predictions(store.read(run, _file(split)))
    if "temperature" not in run.data.metrics or not store.has(run, "result.json"):
        return scores
    version = json.loads(store.read(run, "result.json"))["format_version"]
    return scores.tempered(migrations.missing_temperature(version, run.data.metrics))


def _training_run(store: "Store", run: "StoredRun") -> "StoredRun":
    """The run whose params are those of this run's model: a sweep's winner, or what was scored."""
    params, source = run.data.params, None
    if "optuna.storage" in run.data.tags and store.has(run, "result.json"):
        source = json.loads(store.read(run, "result.json"))["best"]["run_id"]
    elif "config.seed" not in params and "@" not in params.get("config.model", "@"):
        source = params["config.model"]  # An alias, with its @, may have moved since.
    found = source and store.source_run(source)
    return _training_run(store, found) if found else run


def _describe(store: "Store", run: "StoredRun") -> _Scored:
    from transferlab.tracking.store import SETTING_TAGS, WEIGHTS_DIGEST

    data = _training_run(store, run).data
    settings = {name: data.params.get(f"config.{name}") for name in TrainingOptions.model_fields}
    ignored = _INCIDENTAL | ({"weights"} if WEIGHTS_DIGEST in data.tags else set())
    kept = [value for name, value in settings.items() if name not in ignored]
    identity = (*kept, *map(data.tags.get, SETTING_TAGS))
    return _Scored(run, identity, int(settings["seed"] or 0), settings["monitor"] or "accuracy")


def _by_setting(scored: list[_Scored]) -> list[list[_Scored]]:
    """Runs that differ only in their seed stand together, unless nothing else is to compare."""
    groups: dict[object, list[_Scored]] = {}
    for each in scored:
        repeated = any(other.seed == each.seed for other in groups.get(each.setting, []))
        groups.setdefault(each.run.info.run_id if repeated else each.setting, []).append(each)
    return list(groups.values()) if len(groups) > 1 else [[each] for each in scored]
