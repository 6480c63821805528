"""The figures in docs/decisions.md, which names the sets that --data holds."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np

import transferlab
from benchmarks.bench import Bench, Row
from benchmarks.images import splits
from transferlab.data.dataset import Item
from transferlab.data.options import DataOptions
from transferlab.evaluation import error_threshold
from transferlab.host.paths import digest
from transferlab.reports import tables
from transferlab.runtime.tasks.classification.metrics import COST
from transferlab.runtime.tasks.multilabel import Multilabel, as_label, names_in
from transferlab.studies.labelling import labelled_probe
from transferlab.studies.labelling.interface import BackboneOptions


def named(bench: Bench, name: str) -> Path:
    return bench.sets[0] / bench.size(name, "")


def manifest(bench: Bench, items: Iterable[Item]) -> Path:
    file = Path(tempfile.mkdtemp(dir=bench.folder), "labels.csv")
    tables.write(file, ["path", "label", "split"], ([i.path, i.label, i.split] for i in items))
    return file


def call(bench: Bench, command: str, *arguments: Any, **options: Any) -> Any:
    """These parts share a home, so that each image's features are computed once."""
    if command in ("probe", "finetune", "review", "select"):
        options |= {"duplicates": "keep"} | bench.network
    if command in ("probe", "finetune", "evaluate"):
        options["report_images"] = False
    with bench.home("decisions").entered():
        return getattr(transferlab, command)(*arguments, precision=bench.args.precision, **options)


def costs(bench: Bench) -> Iterator[Row]:
    """What --costs saves on knees, where grade 2 and up is arthritis."""
    items = chain(*splits(named(bench, "knees")).values())
    two = (replace(i, label="arthritis" if i.label >= "2" else "healthy") for i in items)
    data = {"data_root": manifest(bench, two), "group_pattern": r"(\d+)[LR]?\."}
    plain = call(bench, "probe", **data)
    for price in bench.size(["arthritis=3", "arthritis=10"], ["arthritis=3"]):
        aware = call(bench, "probe", costs=price, **data).decisions.cost
        unaware = call(bench, "evaluate", plain.run_id, split="test", costs=price).decisions.cost
        yield {
            "--costs": price,
            "with costs": COST.with_interval(aware.value, aware.interval),
            "without": COST.with_interval(unaware.value, unaware.interval),
            "best constant answer": COST.format(aware.constant_cost),
        }


def max_error(bench: Bench) -> Iterator[Row]:
    """How often --max-error keeps its promise, and how many images it marks.

    Validation sets are drawn from all the held-out predictions, whose error rates are known.
    """
    for name, limits in {"waste": (0.01, 0.02), "knees": (0.2, 0.4)}.items():
        saved = bench.folder / "max-error" / name
        call(bench, "probe", named(bench, name), save_dir=saved)
        files = sorted(saved.glob("predictions/*.csv"))
        parts = [tables.read_predictions(file.read_text("utf-8")) for file in files]
        confidence = np.concatenate([each.confidence for each in parts])
        correct = np.concatenate([each.correct for each in parts])
        for limit, size in product(limits, (400, 2000)):
            held, marked = [], []
            for seed in range(bench.size(1000, 3)):
                drawn = np.random.default_rng(seed).integers(len(correct), size=size)
                threshold = error_threshold.min_confidence(confidence[drawn], correct[drawn], limit)
                rest = correct[confidence >= threshold]
                held.append((~rest).sum() <= limit * len(rest))
                marked.append(1 - len(rest) / len(correct))
            yield {
                "set": name,
                "--max-error": limit,
                "validation images": size,
                "errors unmarked": f"{1 - correct.mean():.1%}",
                "promise kept": f"{np.mean(held):.1%}",
                "median share marked": f"{np.median(marked):.1%}",
            }


def unfamiliar(bench: Bench) -> Iterator[Row]:
    """The share of its own and of other images that a model of waste marks as unfamiliar."""
    waste = named(bench, "waste")
    for command, options in {"probe": {}, "finetune": {"img_size": 112, "epochs": 2}}.items():
        model = call(bench, command, waste, **options)
        row = {"model": command, "its test images": f"{model.decisions.review.unfamiliar:.1%}"}
        for name in ("knees/val", "cells"):
            answers = call(bench, "predict", model.run_id, named(bench, name)).predictions
            row[name] = f"{np.mean([each.reason == 'unfamiliar' for each in answers]):.1%}"
        yield row


def review(bench: Bench) -> Iterator[Row]:
    """How many changed labels `review` finds, beside cleanlab if it is installed.

    A tenth of the training labels are changed to another class, drawn at random.
    """
    for name in ("objects16", "waste"):
        given, found = splits(named(bench, name)), defaultdict(list)
        train, classes = given["train"], sorted({item.label for item in given["train"]})
        count = len(train) // 10
        for seed in range(bench.size(3, 1)):
            rng, noisy, changed = np.random.default_rng(seed), list(train), set()
            for place in rng.choice(len(train), count, replace=False):
                other = rng.choice([each for each in classes if each != train[place].label])
                noisy[place] = replace(train[place], label=str(other))
                changed.add(train[place].path.resolve())
            file = manifest(bench, [*noisy, *given["val"], *given.get("test", [])])
            suspects = call(bench, "review", file, count=count).suspects
            rankings = {"`review`": [file.parent / each.path for each in suspects]}
            for ranking, paths in (rankings | cleanlab_rankings(bench, file)).items():
                found[ranking].append(sum(p.resolve() in changed for p in paths[:count]) / count)
        means = {ranking: f"{np.mean(shares):.1%}" for ranking, shares in found.items()}
        worst = {"`review`'s worst seed": f"{min(found['`review`']):.1%}"}
        yield {"set": name, "changed": count} | means | worst


def review_kinds(bench: Bench) -> Iterator[Row]:
    """How many changed grades, numbers and label sets `review` finds, with a small backbone."""
    sets = {
        "ordinal": ("coffee", {"label_column": "severity"}),
        "regression": ("portions", {"label_column": "grams", "group_column": "portion"}),
        "multilabel": ("coffee", {"label_column": "miner,rust,phoma,cercospora"}),
    }
    for kind, (name, columns) in sets.items():
        given = splits(named(bench, name), task=kind, **bench.size(columns, {}))
        items = sorted(given["train"], key=lambda item: digest(item.unit))[:600]
        count, found = len(items) // 10, []
        for seed in range(bench.size(3, 1)):
            rng, labels = np.random.default_rng(seed), [item.label for item in items]
            places = rng.permutation(len(items))[:count].tolist()
            changed = {place: _wrong(kind, labels, place, rng) for place in places}
            rows = ([i.path, changed.get(p, i.label), i.own_group] for p, i in enumerate(items))
            file = Path(tempfile.mkdtemp(dir=bench.folder), "labels.csv")
            tables.write(file, ["path", "label", "group"], rows)
            options = {"task": kind, "model_name": "resnet18", "img_size": 128, "test_fraction": 0}
            listed = {s.path for s in call(bench, "review", file, count=count, **options).suspects}
            found.append(sum(items[p].path.as_posix() in listed for p in changed) / count)
        shares = {"found": f"{np.mean(found):.0%}", "worst seed": f"{min(found):.0%}"}
        yield {"task": kind, "changed": count} | shares


def _wrong(kind: str, labels: list[str], place: int, rng: np.random.Generator) -> str:
    """Another of the set's grades or numbers; or the same labels, with one added or taken away."""
    if kind != "multilabel":
        return str(rng.choice(sorted(set(labels) - {labels[place]})))
    name = rng.choice(Multilabel.for_labels(labels).outputs)
    return as_label(set(names_in(labels[place])) ^ {str(name)})


def cleanlab_rankings(bench: Bench, file: Path) -> dict[str, list[Path]]:
    """From the same predictions that `review` ranks."""
    options = BackboneOptions(precision=bench.args.precision, **bench.network)
    with bench.home("decisions").entered():
        opinion = labelled_probe.fit(DataOptions(data_root=file, duplicates="keep"), options)
    both = opinion.out_of_fold.targets, opinion.out_of_fold.values
    if not find_spec("cleanlab"):  # Only now, so that the lines above are tried without it too.
        return {}
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    orders = {
        method: np.argsort(get_label_quality_scores(*both, method=method))
        for method in ("self_confidence", "normalized_margin")
    }
    orders["find_label_issues"] = find_label_issues(
        *both, return_indices_ranked_by="self_confidence", n_jobs=1
    )
    return {f"cleanlab: {k}": [opinion.items[i].path for i in order] for k, order in orders.items()}


def select(bench: Bench) -> Iterator[Row]:
    """What the labels that `select` asks for are worth, beside random ones.

    It starts from 2 labels per class, with the rest of waste's training split as the pool.
    """
    given, added = splits(named(bench, "waste")), bench.size(100, 4)
    train, by_path = given["train"], {str(item.path): item for item in given["train"]}

    def chosen(labelled: list[Item], rounds: int, seed: int) -> list[Item]:
        for _ in range(rounds):
            options = {"data_root": manifest(bench, labelled), "count": added // rounds}
            result = call(bench, "select", list(by_path), seed=seed, **options)
            labelled = labelled + [by_path[each.path] for each in result.selected]
        return labelled

    found = defaultdict(list)
    for seed in range(bench.size(5, 1)):
        order = [train[place] for place in np.random.default_rng(seed).permutation(len(train))]
        classes = sorted({item.label for item in train})
        start = [item for c in classes for item in [i for i in order if i.label == c][:2]]
        rest = [item for item in order if item not in start]
        for name, labelled in {
            f"{added} at random": start + rest[:added],
            f"{2 * added} at random": start + rest[: 2 * added],
            f"{added} by `select`, at once": chosen(start, 1, seed),
            f"{added} by `select`, in four rounds": chosen(start, 4, seed),
        }.items():
            file = manifest(bench, [*labelled, *given["test"]])
            found[name].append(call(bench, "probe", file).test_accuracy)
    for name, scores in found.items():
        spread = f"{min(scores):.1%} to {max(scores):.1%}"
        yield {"labels added": name, "test accuracy": f"{np.mean(scores):.1%}", "range": spread}
