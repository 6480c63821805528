"""Verdicts on any runs that were scored on the same images."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from operator import and_, or_
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from transferlab.commands.base import Target, command
from transferlab.config import Costs, DeviceOptions, TrainingOptions, UserPath, setting
from transferlab.data.options import DataOptions
from transferlab.evaluation.comparisons import Comparison, could_be_missed, one_seed
from transferlab.evaluation.predictions import Predictions
from transferlab.host.paths import results_folder, user_path
from transferlab.migrations import records
from transferlab.reports import tables
from transferlab.results import Judged, Verdict
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import MetricName
from transferlab.text.console import abbreviate, count
from transferlab.text.wording import images_of, joined, spelt_out

if TYPE_CHECKING:
    from transferlab.evaluation.statistics import SeedRuns
    from transferlab.tracking.store import Store, StoredRun

# What may differ between runs of one setting.
_INCIDENTAL = {"seed", "shuffle_seed", "device", "compile"}


class JudgingOptions(DeviceOptions):
    monitor: MetricName | None = setting(None, "The metric. The default is the models' own.")
    costs: Costs = setting(
        None, "Judge the answers by these costs, as defect=10. The default is the models' own."
    )


class CompareOptions(JudgingOptions):
    split: Literal["auto", "train", "val", "cv", "test", "all"] = setting(
        "auto", "The predictions to compare. auto prefers test, which chose nothing."
    )
    save_dir: UserPath | None = setting(
        None, "Write a page here. With --data-root, the default is the folder `comparison`."
    )


class CompareResult(Judged):
    split: str
    count: int
    settings: dict[str, list[str]]  # The runs behind each side, under the id of the first.
    comparisons: list[Comparison]
    page: str | None = None
    left_out_images: dict[str, str] = {}  # With --data-root: the reason, by name.

    def details(self) -> list[str]:
        return self.conclusion.notes + ([f"Page: {self.page}"] if self.page else [])

    def rows(self) -> list[dict[str, Any]]:
        return [each.model_dump() for each in self.comparisons]


@dataclass(frozen=True)
class _Scored:
    """A run or a model folder, with what is known of how its model was trained."""

    key: str  # The run's id, or the folder.
    name: str
    settings: Mapping[str, Any]
    tags: Mapping[str, Any]

    @property
    def seed(self) -> int:
        return int(self.settings.get("seed") or 0)

    @property
    def setting(self) -> object:
        from transferlab.tracking.store import SETTING_TAGS, WEIGHTS_DIGEST

        ignored = _INCIDENTAL | ({"weights"} if WEIGHTS_DIGEST in self.tags else set())
        names = (name for name in TrainingOptions.model_fields if name not in ignored)
        return tuple(map(str, (*map(self.settings.get, names), *map(self.tags.get, SETTING_TAGS))))


@command("compare RUN RUN")
def compare(
    *runs: str, target: Target, options: CompareOptions, data: DataOptions
) -> CompareResult:
    """Say which differences are real: between runs, or between models on your images."""
    from transferlab.evaluation import common_metric, common_task, statistics
    from transferlab.reports import pages

    store, items = target.store, []
    scored, stored_runs = {}, {}
    for reference in runs:
        if data.data_root and os.path.exists(reference):
            scored[reference] = _describe_folder(reference), reference
        else:
            run = store.source_run(reference) or store.run(reference)
            model = run.data.params.get("config.model", reference)
            side = _describe(store, run)
            if re.fullmatch(r"models:/[^/@]+[/@].+", reference):  # The user's own name for it.
                side = replace(side, name=reference.removeprefix("models:/"))
            scored[run.info.run_id] = side, model
            stored_runs[run.info.run_id] = run
    if len(scored) < 2:
        raise InputError("Name two or more different runs to compare.")
    described, models = zip(*scored.values(), strict=True)
    folder = options.save_dir or (data.data_root and user_path("comparison"))
    page = folder and pages.report_in(results_folder(folder, data.data_root), "Comparison of")
    if data.data_root:
        from transferlab.runs import head_to_head

        found = head_to_head.score(store, models, data, options, options.split)
        split, items, scores, settings = found.split, found.items, found.scores, found.settings
        remarks, left_out = found.notes, found.left_out
    else:
        split = _split(store, list(stored_runs.values()), options.split)
        stored = {run_id: _predictions(store, run, split) for run_id, run in stored_runs.items()}
        task = common_task.covering([each.task for each in stored.values()])
        shared, selection = _on_shared_images(stored)
        scores = [common_task.recast(each, task, each.labels) for each in shared.values()]
        remarks, left_out = [selection], {}
        settings = [{**each.settings, **each.tags} for each in described]
    metric, scores = common_metric.on_equal_terms(scores, settings, options.monitor, options.costs)
    predictions = dict(zip(scored, scores, strict=True))
    groups = {group[0].key: group for group in _by_setting(list(described))}
    counts = Counter(group[0].name for group in groups.values())
    sides = {}
    for key, group in groups.items():
        name = group[0].name
        name += f" ({key[:8]})" if counts[name] > 1 else ""
        name += f" ({len(group)} seeds)" if len(group) > 1 else ""
        sides[key] = statistics.SeedRuns(name, {e.seed: predictions[e.key] for e in group}, metric)
    pairs = list(combinations(sides, 2))
    family = len(pairs) * common_metric.looks(split, settings)
    comparisons = statistics.compare([(sides[a], sides[b]) for a, b in pairs], family)
    notes = [each.sentence() for each in comparisons] if len(comparisons) > 1 else []
    notes += [*_which_is_which(groups, sides), *one_seed(comparisons), *remarks]
    if split == "val":
        notes.append(common_metric.ON_VALIDATION)
    verdict = _verdict(list(sides.values()), comparisons, images_of(split, len(scores[0])), notes)
    if page:
        from transferlab.reports import compare_page

        compare_page.write(page, list(sides.values()), comparisons, verdict, items)
    return CompareResult(
        split=split,
        count=len(scores[0]),
        settings={first: [each.key for each in group] for first, group in groups.items()},
        comparisons=[
            each.model_copy(update={"a": a, "b": b})
            for each, (a, b) in zip(comparisons, pairs, strict=True)
        ],
        conclusion=verdict,
        page=str(page) if page else None,
        left_out_images=left_out,
    )


def _which_is_which(groups: dict[str, list[_Scored]], sides: dict[str, "SeedRuns"]) -> list[str]:
    """For each side, its runs, its network and the settings in which the sides differ."""
    settings = [group[0].settings for group in groups.values()]
    shared = [name for name in TrainingOptions.model_fields if name not in _INCIDENTAL]
    # A probe has no learning rate, say, which is no difference worth telling.
    differing = [n for n in shared if len({str(s[n]) for s in settings if s.get(n)}) > 1]
    lines = []
    for (key, group), own in zip(groups.items(), settings, strict=True):
        runs = joined([each.key[:8] for each in group])
        source = "a folder" if key == group[0].name else f"run{'s' if group[1:] else ''} {runs}"
        # MLflow's params are text, so a setting that was not given reads "None".
        told = {n: own[n] for n in ("model_name", *differing) if (own.get(n) or "None") != "None"}
        lines.append(f"{sides[key].name} is {source}{f', with {spelt_out(told)}' if told else ''}.")
    return lines


def _verdict(
    sides: list["SeedRuns"], comparisons: list[Comparison], images: str, notes: list[str]
) -> Verdict:
    metric = sides[0].metric
    best = max(sides, key=lambda side: metric.signed(side.mean))
    own = [each for each in comparisons if best.name in (each.a, each.b)]
    close = [each for each in own if each.verdict == "unclear"]
    found = (
        f"The best {metric.label} on the {images} is {metric.format(best.mean)}, from {best.name}."
    )
    if len(own) == 1:
        sure = (own[0] if own[0].a == best.name else own[0].reversed()).sentence()
    elif close:
        rivals = abbreviate([each.b if each.a == best.name else each.a for each in close], 3)
        sure = f"It is unclear whether it is better than {rivals}: that lead may be chance."
    else:
        sure = f"It is better than each of the other {len(own)}, by more than chance."
    then = f"Prefer {best.name}."
    if close:
        then = (
            f"With these images, {could_be_missed(close)}, so compare on more images to settle it."
        )
    return Verdict(found=found, sure=sure, next=then, notes=notes)


def _on_shared_images(stored: dict[str, Predictions]) -> tuple[dict[str, Predictions], str]:
    """Each model is scored only on what it has not learnt, so their images may differ."""
    images = {run_id: [*zip(p.hashes, p.labels, strict=True)] for run_id, p in stored.items()}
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
        narrowed[run_id] = p.subset(np.array(rows))
    return narrowed, f"{said} that not every run was scored on with the same label."


def _file(split: str) -> str:
    return f"predictions/{split}.csv"


def _split(store: "Store", runs: list["StoredRun"], wanted: str) -> str:
    choices = ("test", "all", "cv", "val", "train") if wanted == "auto" else (wanted,)
    for split in choices:
        if all(store.has(run, _file(split)) for run in runs):
            return split
    missed = "val" if wanted == "auto" else wanted
    lacking = next(run for run in runs if not store.has(run, _file(missed)))
    raise InputError(
        f"These runs share no scored split: {lacking.info.run_id} has no {missed} predictions. "
        "Score them on one set with --data-root, or each with `evaluate`."
    )


def _predictions(store: "Store", run: "StoredRun", split: str) -> Predictions:
    scores = tables.read_predictions(store.read(run, _file(split)), split)
    if "temperature" not in run.data.metrics or not store.has(run, "result.json"):
        return scores
    version = json.loads(store.read(run, "result.json"))["format_version"]
    return scores.tempered(records.missing_temperature(version, run.data.metrics))


def _training_run(store: "Store", run: "StoredRun") -> "StoredRun":
    """The run whose params are those of this run's model: a study's winner, or what was scored."""
    params, source = run.data.params, None
    if "optuna.storage" in run.data.tags and store.has(run, "result.json"):
        result = json.loads(store.read(run, "result.json"))
        source = result["best"]["run_id"] if "best" in result else result["winner_run_id"]
    elif "config.seed" not in params and "@" not in params.get("config.model", "@"):
        source = params["config.model"]  # An alias, with its @, may have moved since.
    found = source and store.source_run(source)
    return _training_run(store, found) if found else run


def _describe(store: "Store", run: "StoredRun") -> _Scored:
    data, name = _training_run(store, run).data, run.info.run_name
    if model := run.data.params.get("config.model"):  # An evaluation goes by what it scored.
        source = None if "@" in model else store.source_run(model)
        name = source.info.run_name if source else model
    settings = {name: data.params.get(f"config.{name}") for name in TrainingOptions.model_fields}
    # An evaluation may have priced its model's answers at other costs.
    settings["costs"] = run.data.params.get("config.costs", settings["costs"])
    return _Scored(run.info.run_id, name, settings, data.tags)


def _describe_folder(reference: str) -> _Scored:
    from transferlab.runs import model_lookup

    origin = model_lookup.model_config(reference).origin
    return _Scored(reference, reference, origin.get("settings", {}), origin.get("tags", {}))


def _by_setting(scored: list[_Scored]) -> list[list[_Scored]]:
    """Runs that differ only in their seed stand together, unless nothing else is to compare."""
    groups: dict[object, list[_Scored]] = {}
    for each in scored:
        repeated = any(other.seed == each.seed for other in groups.get(each.setting, []))
        groups.setdefault(each.key if repeated else each.setting, []).append(each)
    return list(groups.values()) if len(groups) > 1 else [[each] for each in scored]
