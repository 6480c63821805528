"""What seeing the whole picture is worth, and where heat maps point. --data is as in kinds.py."""

import csv
import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps
from sklearn.metrics import average_precision_score

import transferlab
from benchmarks.bench import Bench, Row
from benchmarks.decisions import manifest, named
from benchmarks.images import splits
from benchmarks.kinds import probe
from transferlab.data.dataset import Item
from transferlab.host.paths import digest
from transferlab.reports import tables
from transferlab.runtime.images import decode
from transferlab.training.probe.trainer import assign_folds

SETS = {"coffee": {"label_column": "main_stress"}, "cracks": {}, "waste": {}, "objects16": {}}
Box = np.ndarray  # Left, top, right and bottom, in shares of the width and height.


def whole_picture(bench: Bench) -> Iterator[Row]:
    """A default probe with cold caches, beside that of the commit that --against names."""
    for name in bench.only(bench.size(SETS, ["generated"])):
        options = bench.network | SETS.get(name, {}) | {"duplicates": "keep", "save_dir": "out"}
        for version, home in bench.versions(f"whole-picture/{name}").items():
            run = home.product("probe", data_root=named(bench, name), **options)
            file = home.folder / f"out/predictions/{run.printed['scored_on']}.csv"
            scored = tables.read_predictions(file.read_text("utf-8"))
            rarest = np.bincount(scored.targets).argmin()
            precision = average_precision_score(scored.targets == rarest, scored.values[:, rarest])
            yield {
                "set": name,
                "code": version,
                "accuracy": f"{run.printed['accuracy']:.1%} ({file.stem})",
                "the rarest class's average precision": f"{precision:.3f}",
                "shortcuts": len(shortcuts(run.printed["advice"])),
                "CPU seconds": f"{run.cpu_seconds:.0f}",
            }


def shortcuts(advice: list[str]) -> list[str]:
    return [line for line in advice if "shortcut" in line]


def strips(bench: Bench) -> Iterator[Row]:
    """Whether a mark is learnt that lies in the first or last 4% of generated strips of 1:5."""
    rng, root = np.random.default_rng(0), bench.folder / "strips"
    for split, count in {"train": 24, "val": 8, "test": 24}.items():
        for label, index in product(("ok", "mark"), range(count)):
            blotches = Image.fromarray(rng.integers(150, 200, (6, 6, 3), dtype=np.uint8))
            strip, top = blotches.resize((128, 640)), 616 * (index % 2)
            if label == "mark":
                strip.paste("black", (24, top, 104, top + 24))
            (root / split / label).mkdir(parents=True, exist_ok=True)
            strip.save(root / split / label / f"{index}.png")
    runs = {"probe": {}, "probe --crop center": {}, "finetune": bench.size({}, {"epochs": 1})}
    for words, options in runs.items():
        run = bench.home("kinds").product(*words.split(), data_root=root, **bench.network | options)
        yield {"strips": words, "test accuracy": f"{run.printed['scores']['test']['value']:.1%}"}


def redrawn(items: list[Item], folder: Path, draw: Callable[[Image.Image], Any]) -> list[Item]:
    folder.mkdir(parents=True, exist_ok=True)
    changed = [replace(item, path=folder / f"{item.hash}.jpg") for item in items]
    for item, copy in zip(items, changed, strict=True):
        draw(decode(item.path)).save(copy.path, quality=95)
    return changed


def padding(bench: Bench) -> Iterator[Row]:
    """Squeezing, padding and cropping pictures of mixed shapes into a square, for a small probe."""
    rng = np.random.default_rng(0)
    options = bench.network or {"model_name": "resnet18", "img_size": 128}
    options = options | {"test_fraction": 0, "duplicates": "keep"}

    def upright_or_not(picture: Image.Image) -> Image.Image:
        return picture.rotate(int(rng.choice([0, 90])), expand=True)

    def padded(picture: Image.Image) -> Image.Image:
        return ImageOps.pad(picture, (max(picture.size),) * 2, color="grey")

    for name in bench.size(["objects16", "waste"], ["waste"]):
        items = sorted(splits(named(bench, name))["train"], key=lambda item: digest(item.hash))
        items, folder = items[: bench.args.images or 1000], bench.folder / "padding" / name
        if name == "waste":  # Its photos all have one shape.
            items = redrawn(items, folder / "turned", upright_or_not)
        ways = {
            "squeezed": (items, "whole"),
            "padded": (redrawn(items, folder / "padded", padded), "whole"),
            "centre cropped": (items, "center"),
        }
        yield {"set": name} | {
            way: f"{probe(bench, manifest(bench, shown), crop=crop, **options).cv_accuracy:.1%}"
            for way, (shown, crop) in ways.items()
        }


def heat_maps(bench: Bench) -> Iterator[Row]:
    """How often a map's peak is on a crack, and what maps cost."""
    items = [*chain(*splits(named(bench, "cracks")).values())]
    labels, units = [item.label for item in items], [item.unit for item in items]
    halves, boxes = assign_folds(labels, units, seed=0) % 2, _boxes(bench, items)
    given = {"model_name": bench.args.model_name, "img_size": bench.args.img_size}
    tuning = bench.size({k: v for k, v in given.items() if v}, bench.network | {"epochs": 1})
    hits: dict[str, list[dict[str, bool]]] = {"probe": [], "finetune": []}
    with bench.home("kinds").entered():
        for half in range(bench.size(2, 1)):
            known = [item for item, h in zip(items, halves, strict=True) if h != half]
            cracked = [item.path for item in items if item not in known and item.path in boxes]
            file = manifest(bench, [replace(item, split="train") for item in known])
            probed = transferlab.load(result := probe(bench, file))
            tuned = transferlab.load(transferlab.finetune(file, test_fraction=0, **tuning))
            patch = 14 / np.array(probed.config.view.size[::-1])
            for name, model in {"probe": probed, "finetune": tuned}.items():
                hits[name] += [_hits(model, path, boxes[path], patch, bench) for path in cracked]
        for name, found in hits.items():
            yield {"peaks on a crack": name} | {
                way: f"{sum(each[way] for each in found)} of {len(found)}" for way in found[0]
            }
        yield from _cost_and_onnx(bench, result, cracked)


def _boxes(bench: Bench, items: list[Item]) -> dict[Path, Box]:
    if bench.args.tiny:
        return {item.path: np.array([0.4, 0.4, 0.6, 0.6]) for item in items[::6]}
    with named(bench, "cracks-boxes.csv").open() as stream:
        _, *rows = csv.reader(stream)
    return {named(bench, "cracks") / path: np.array(box, float) for path, *box in rows}


def _hits(model: Any, path: Path, box: Box, patch: np.ndarray, bench: Bench) -> dict[str, bool]:
    """Whether the peak is within a patch of the box. Most cracks lie near the middle."""
    picture, rng = decode(path), np.random.default_rng([*path.name.encode()])
    # Mirrored rows fill the gap. The shift is short enough that the crack is not among them.
    reach = int(picture.height * min(box[1], 1 - box[3]))
    shift = rng.integers(-reach, reach + 1)
    longer = np.pad(np.asarray(picture), [(reach, reach), (0, 0), (0, 0)], "reflect")
    shifted = Image.fromarray(longer[reach - shift :][: picture.height])
    exif, turned = Image.Exif(), bench.folder / "turned.jpg"
    exif[ExifTags.Base.Orientation] = 6
    picture.rotate(90, expand=True).save(turned, exif=exif, quality=95)
    ways = {"as they are": (path, 0), "shifted": (shifted, shift), "EXIF-rotated": (turned, 0)}
    found = {}
    for way, (source, down) in ways.items():
        peak = np.subtract(model.predict(source, explain=True)[0].peak, (0, down)) / picture.size
        found[way] = bool(all(box[:2] - patch <= peak) and all(peak <= box[2:] + patch))
    return found


def _cost_and_onnx(bench: Bench, result: Any, files: list[Path]) -> Iterator[Row]:
    model, ratios = transferlab.load(result), []
    answers: list[Any] = []
    for file in files:  # In turns, so that a busy machine slows both alike.
        began = time.process_time()
        model.predict(file)
        between = time.process_time()
        answers += model.predict(file, explain=True)
        ratios.append((time.process_time() - between) / (between - began))
    folder = bench.folder / "exported"
    transferlab.export(result, format="onnx", save_dir=folder)
    run = bench.home("kinds").process(sys.executable, folder / "classify.py", "--explain", *files)
    exported = [json.loads(line)["heatmap"] for line in run.output.splitlines()]
    gap = np.abs(np.subtract(exported, [each.heatmap for each in answers])).max()
    yield {
        "maps of": "probe",
        "time added": f"{median(ratios) - 1:.1%}",
        "largest difference in ONNX": f"{gap:.5f}",
    }


def stamp(bench: Bench) -> Iterator[Row]:
    """Whether a small stamp in a corner of one class of waste is reported as a shortcut."""

    def stamped(picture: Image.Image) -> Image.Image:
        side = picture.height // 12
        left, top = picture.width - side * 3 // 2, picture.height - side * 3 // 2
        picture.paste("red", (left, top, left + side, top + side))
        return picture

    items, label = [*chain(*splits(named(bench, "waste")).values())], bench.size("metal", "0")
    marked = redrawn([i for i in items if i.label == label], bench.folder / "stamped", stamped)
    file = manifest(bench, [*marked, *(item for item in items if item.label != label)])
    found = shortcuts(probe(bench, file).advice)
    yield {"stamped": label, "shortcuts": len(found), "result": " ".join(found)}
