"""Choosing images to label from a pool of any size, which is read a piece at a time."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from transferlab.data import fingerprints, groups, recognition, scan
from transferlab.data.dataset import Item, Mark
from transferlab.data.files import as_text
from transferlab.data.options import DataOptions
from transferlab.host.paths import digest, user_path
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import SHORT_HASH
from transferlab.runtime.tasks import Regression
from transferlab.studies.labelling import acquisition, doubts, label_table, labelled_probe, page
from transferlab.studies.labelling.interface import Selected, SelectOptions, SelectResult
from transferlab.text import console

_PIECE = 512
# The final choice compares every pair, so it is made from a sample of this many images.
_SHORTLIST = 2048


@dataclass(frozen=True)
class _PoolImage:
    item: Item  # With the suggested label.
    confidence: float
    uncertainty: float
    features: np.ndarray
    lot: float  # The highest are kept, which draws in proportion to uncertainty.


@dataclass
class _Shortlist:
    """A weighted sample of the pool's images that are readable, new and of no held-out group."""

    opinion: labelled_probe.Opinion
    size: int
    seed: int
    named: dict[str, str]  # Each file's group, if a pattern gives them.
    candidates: list[_PoolImage] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # Each name with the reason.
    already_labelled: int = 0

    @property
    def held_out(self) -> list[Item]:
        splits = self.opinion.dataset.splits
        return [*splits.get("val", ()), *splits.get("test", ())]

    def add(self, files: list[str]) -> None:
        if not (items := self._new(files)):
            return
        scores = self.opinion.features.measure(items)[0]
        rows = self.opinion.features.split(items).array
        task, suggested = scores.task, scores.task.decode(scores.predicted)
        unsure = doubts.uncertainty(task, scores.values)
        weights = acquisition.weights_of(unsure, len(self.opinion.items), len(task.outputs))
        for place, doubt in enumerate(weights):
            item = replace(items[place], label=suggested[place])
            # From the file's content, so that the order of the pool does not matter.
            lot = np.log((int(digest(self.seed, item.hash), 16) + 1) / 16**32) / doubt
            features = np.array(rows[place])
            self.candidates.append(_PoolImage(item, scores.confidence[place], doubt, features, lot))
        distinct = {each.item.hash: each for each in reversed(self.candidates)}
        self.candidates = sorted(distinct.values(), key=lambda each: -each.lot)[: self.size]

    def _new(self, files: list[str]) -> list[Item]:
        dataset, paths = self.opinion.dataset, [user_path(file) for file in files]
        scanned = scan.scan(paths)
        for place, why in sorted(scanned.errors.items()):
            console.say(f"Cannot read {files[place]}: {why}.")
            self.unreadable.append(as_text(files[place]))
        if not scanned.places:
            return []
        known = [item for items in dataset.splits.values() for item in items]
        prints = fingerprints.of(scanned.thumbnails, scanned.rows)
        items = [
            Item(
                paths[p],
                as_text(files[p]),
                known[0].label,
                content,
                "train",
                "",
                each,
                self.named.get(files[p], ""),
            )
            for p, content, each in zip(scanned.places, scanned.hashes, prints, strict=True)
        ]
        marks = [Mark(item.hash[:SHORT_HASH], item.fingerprint) for item in known]
        held = {item.own_group for item in self.held_out if item.own_group}
        for item, place in zip(items, recognition.originals(items, marks), strict=True):
            if place >= 0:
                self.left_out[item.name] = f"labelled already, as {known[place].name}"
                self.already_labelled += 1
            elif item.own_group in held:
                self.left_out[item.name] = f"its group, {item.own_group}, is held out"
        return [item for item in items if item.name not in self.left_out]

    def distinct(self) -> list[_PoolImage]:
        """One of each set of duplicates, and none of a set that has a held-out image."""
        held = self.held_out
        items = [*held, *(each.item for each in self.candidates)]
        paths = [item.path for item in items]
        scanned = scan.scan(paths)
        if scanned.errors:
            raise InputError("The images changed while they were in use. Run the command again.")
        found = scan.duplicates_among(scanned, paths, [item.label for item in items])
        prints = fingerprints.of(scanned.thumbnails, scanned.rows)
        crowded, firsts = fingerprints.crowded(prints, prints), dict[int, int]()
        kept = []
        for place, item in enumerate(items):
            first = firsts.setdefault(found.sets[place], place)
            if place < len(held):
                continue
            # What passes for a duplicate among look-alikes may well be another part.
            if first == place or crowded[place] or (found.look_alikes and first < len(held)):
                kept.append(self.candidates[place - len(held)])
            elif first < len(held):
                self.left_out[item.name] = f"duplicates {held[first].name}, which is held out"
        return kept


def _groups(pool: dict[str, str], pattern: str | None) -> dict[str, str]:
    if not pattern:
        return {}
    named = {
        file: groups.in_name(pattern, name) or groups.in_name(pattern, Path(file).as_posix())
        for file, name in pool.items()
    }
    cause = f"--group-pattern {pattern} finds no group in the pool's"
    groups.require([*map(as_text, named)], [*named.values()], cause, "Change it, or their names.")
    return named


def select(pool: dict[str, str], data: DataOptions, options: SelectOptions) -> SelectResult:
    """`pool` gives each file with its path inside the folder that was named for it."""
    files, named = list(pool), _groups(pool, data.pattern)
    page_file, manifest = label_table.new_files(options.save_dir, "to-label", data)
    opinion = labelled_probe.fit(data, options)
    shortlist = _Shortlist(opinion, max(_SHORTLIST, 2 * options.count), options.seed, named)
    starts = range(0, len(files), _PIECE)
    for start in console.track(starts, "Pieces of the pool", len(starts)):
        shortlist.add(files[start : start + _PIECE])
    candidates = shortlist.distinct() if shortlist.candidates else []
    if not candidates:
        raise InputError(
            f"The pool has nothing to choose from: {shortlist.already_labelled:,} of its images "
            f"are labelled already, {len(shortlist.left_out) - shortlist.already_labelled:,} go "
            f"with held-out ones, and {len(shortlist.unreadable):,} cannot be read."
        )
    labelled = opinion.features.split(opinion.items)
    places = acquisition.choose(
        np.stack([each.features for each in candidates]),
        np.array([each.uncertainty for each in candidates]),
        labelled.array[labelled.rows[:: len(labelled) // _SHORTLIST + 1]],
        options.count,
    )
    chosen, task = [candidates[place] for place in places], opinion.dataset.task
    selected = [
        Selected(
            path=each.item.name,
            suggested=doubts.as_json(task, each.item.label),
            confidence=None if isinstance(task, Regression) else each.confidence,
        )
        for each in chosen
    ]
    result = SelectResult(
        task=task.name,
        selected=selected,
        pool=len(files),
        already_labelled=shortlist.already_labelled,
        left_out_images=shortlist.left_out,
        needs_groups=not named and any(item.own_group for item in opinion.items),
        unreadable=shortlist.unreadable,
        page=str(page_file),
        manifest=str(manifest),
        options=label_table.options_for(data),
    )
    questions = []
    for each, pick in zip(chosen, selected, strict=True):
        sure = "" if pick.confidence is None else f" ({pick.confidence:.0%} sure)"
        guess = f"The model guesses {task.shown(each.item.label)}{sure}."
        # The label is left empty, so that no guess becomes a label without a person's look.
        questions.append(page.Question(replace(each.item, label=""), guess))
    table = label_table.of(opinion, data, [each.item for each in questions])
    table.write(
        manifest, {"suggested": label_table.suggestions(task, [e.item.label for e in chosen])}
    )
    page.write(result, "Label these pictures", opinion.dataset, table, questions)
    return result
