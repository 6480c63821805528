"""Verdicts on any runs that were scored on the same images."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from transferlab import wording
from transferlab.commands import CompareOptions
from transferlab.data.options import DataOptions
from transferlab.evaluation import statistics
from transferlab.reports import tables
from transferlab.results import CompareResult
from transferlab.runtime.errors import InputError
from transferlab.tracking.store import DATASET_DIGEST, Store, StoredRun

# What may differ between runs of one setting.
_INCIDENTAL = {f"config.{name}" for name in ("seed", "shuffle_seed", "device", "compile")}
_INCIDENTAL |= {f"config.{name}" for name in DataOptions.model_fields}


def compare(store: Store, references: Sequence[str], options: CompareOptions) -> CompareResult:
    runs = list({run.info.run_id: run for run in (_run(store, r) for r in references)}.values())
    if len(runs) < 2:
        raise InputError("Name two or more different runs to compare.")
    split = _split(store, runs, options.split)
    monitors = {run.data.params.get("config.monitor", "accuracy") for run in runs}
    metric = options.monitor or (monitors.pop() if len(monitors) == 1 else "accuracy")
    settings = _by_setting(runs)
    counts = Counter(group[0].info.run_name for group in settings)
    sides = {}
    for group in settings:
        first = group[0].info
        name = first.run_name + (f" ({first.run_id[:8]})" if counts[first.run_name] > 1 else "")
        name += f" with {len(group) - 1} more seeds" if len(group) > 1 else ""
        scores = [tables.read_predictions(store.read(run, _file(split))) for run in group]
        sides[first.run_id] = statistics.SeedRuns(
            name, dict(zip(map(_seed, group), scores, strict=True)), metric
        )
    pairs = list(combinations(sides, 2))
    comparisons = statistics.compare([(sides[a], sides[b]) for a, b in pairs])
    images = f"{len(sides[pairs[0][0]].first):,} images ({split})"
    lines = [wording.sentence(each) for each in comparisons] + wording.caveats(comparisons, images)
    if split == "val":
        lines.append("This is exploratory: the same validation images chose each run's best epoch.")
    return CompareResult(
        split=split,
        settings={group[0].info.run_id: [run.info.run_id for run in group] for group in settings},
        comparisons=[
            comparison.model_copy(update={"a": a, "b": b})
            for comparison, (a, b) in zip(comparisons, pairs, strict=True)
        ],
        verdict="\n".join(lines),
    )


def _run(store: Store, reference: str) -> StoredRun:
    return store.source_run(reference) or store.run(reference)


def _file(split: str) -> str:
    return f"predictions/{split}.csv"


def _split(store: Store, runs: list[StoredRun], wanted: str) -> str:
    choices = ("val", "test", "all", "train") if wanted == "auto" else (wanted,)
    for split in choices:
        if all(store.has(run, _file(split)) for run in runs):
            return split
    lacking = next(run for run in runs if not store.has(run, _file(choices[0])))
    raise InputError(
        f"These runs share no scored split: {lacking.info.run_id} has no {choices[0]} predictions. "
        "Score each on one set with `evaluate`, then compare those runs."
    )


def _seed(run: StoredRun) -> int:
    return int(run.data.params.get("config.seed", 0))


def _by_setting(runs: list[StoredRun]) -> list[list[StoredRun]]:
    """Runs that differ only in their seed stand together, unless nothing else is to compare."""
    groups: dict[object, list[StoredRun]] = {}
    for run in runs:
        params = {k: v for k, v in run.data.params.items() if k.startswith("config.")}
        tags = run.data.tags
        trained_on = (tags.get(DATASET_DIGEST), tags.get("transferlab.per_class"))
        key: object = (
            *sorted((k, v) for k, v in params.items() if k not in _INCIDENTAL),
            trained_on,
        )
        if _seed(run) in map(_seed, groups.get(key, [])):
            key = run.info.run_id
        groups.setdefault(key, []).append(run)
    return list(groups.values()) if len(groups) > 1 else [[run] for run in runs]
