"""Several models on the same images, for `compare` and `promote`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from transferlab.config import DeviceOptions
from transferlab.data.dataset import Item
from transferlab.data.options import DataOptions
from transferlab.evaluation import common_task, costs
from transferlab.evaluation.predictions import Predictions
from transferlab.runs import fair_images, model_answers, model_lookup, run_files
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import SHORT_HASH, ModelConfig
from transferlab.runtime.tasks import Classification
from transferlab.text.console import abbreviate, count
from transferlab.tracking.store import Store

# With fewer images than this that are new to every model, cross-validation is better evidence.
_ENOUGH = 100


@dataclass(frozen=True)
class Contest:
    """Each model's decisions on the same images, over the classes of all the models."""

    split: str
    items: list[Item]
    scores: list[Predictions]
    settings: list[dict[str, Any]]  # Of each model's training, with its tags.
    left_out: dict[str, str]  # The reason, by the image's name.
    notes: list[str]


@dataclass(frozen=True)
class _Entrant:
    reference: str
    config: ModelConfig
    # Of a model that held nothing out: each training image's answer from a fit without it.
    out_of_fold: Predictions | None

    @property
    def rows(self) -> dict[str, int]:
        hashes = self.out_of_fold.hashes if self.out_of_fold else []
        return {content: row for row, content in enumerate(hashes)}

    def answer(self, items: list[Item], device: DeviceOptions, folds: bool) -> Predictions:
        """Its targets mean nothing, as the images' classes may not be the model's own."""
        task, known = self.config.task, self.rows if folds else {}
        (any_label,) = task.decode(task.decide(task.link(np.zeros((1, len(task.outputs))))))
        unseen = [replace(item, label=any_label) for item in items if item.hash not in known]
        parts = [self.out_of_fold] if self.out_of_fold and folds else []
        if unseen:
            model = model_lookup.load(self.reference, device.device, device.precision)
            parts.append(model_answers.score(model, unseen))
        places = {content: row for row, content in enumerate(chain(*(p.hashes for p in parts)))}
        rows = [places[item.hash] for item in items]
        reasons = [np.zeros(len(p), int) if p.reasons is None else p.reasons for p in parts]
        return Predictions(
            task,
            paths=[item.name for item in items],
            hashes=[item.hash for item in items],
            groups=[item.group for item in items],
            targets=np.zeros(len(items), int),
            values=np.concatenate([each.values for each in parts])[rows],
            answers=np.concatenate([each.predicted for each in parts])[rows],
            reasons=np.concatenate(reasons)[rows],
            cross_validated=bool(known),
        )


def score(
    store: Store, models: Sequence[str], data: DataOptions, device: DeviceOptions, split: str
) -> Contest:
    """On images that none has learnt. The split `auto` is test, where there is one."""
    entrants = [_entrant(store, reference) for reference in models]
    configs = [each.config for each in entrants]
    common_task.covering([config.task for config in configs])  # It refuses different kinds.
    items: list[Item] = []
    for name in ("test", None) if split == "auto" else (split,):
        try:
            selection = fair_images.new_images(data, configs, name)
        except InputError as error:
            refusal = error
        else:
            used, items, left_out = selection.split, selection.items, selection.reasons
            notes = [selection.text()]
            break
    thin = not items or (used != "test" and len(items) < _ENOUGH)
    if thin and split in ("auto", "cv", "test") and any(each.out_of_fold for each in entrants):
        folded, others = _cross_validated(entrants, data)
        if len(folded) > len(items):
            used, items, left_out = "cv", folded, others
            notes = [
                f"Scored {count(len(items), 'image')}, and left out {len(others):,} that not every "
                "model could be fairly scored on. Where a model has trained on an image, the "
                "answer is the one from its cross-validation."
            ]
    if not items:
        raise refusal

    known = [set(config.task.outputs) for config in configs]
    scores, settings = [], []
    for entrant in entrants:
        found = entrant.answer(items, device, folds=used == "cv")
        renamed = _renamed(found, items, known)
        notes += [f"The class {old} is taken to be {new} now." for old, new in renamed.items()]
        if isinstance(found.task, Classification):
            classes = tuple(renamed.get(name, name) for name in found.task.classes)
            found = replace(found, task=replace(found.task, classes=classes))
        scores.append(found)
        own = entrant.config.origin.get("settings", {}) | entrant.config.origin.get("tags", {})
        prices = costs.entries_of(own.get("costs") or "")
        settings.append(
            own | {"costs": costs.as_text({renamed.get(c, c): p for c, p in prices.items()})}
        )
    task = common_task.covering([each.task for each in scores])
    if odd := [name for name in task.outputs if any(name not in s.task.outputs for s in scores)]:
        notes.append(
            f"Not every model knows {abbreviate(odd)}. One that does not, misses those images."
        )
    scores = [common_task.recast(each, task, [item.label for item in items]) for each in scores]
    return Contest(used, items, scores, settings, left_out, notes)


def _entrant(store: Store, reference: str) -> _Entrant:
    config, out_of_fold = model_lookup.model_config(reference), None
    if not model_lookup.is_path(reference):
        config = fair_images.with_logged_groups(store, reference, config)
    if "val" not in config.seen:
        run = None if model_lookup.is_path(reference) else store.source_run(reference)
        if run and store.has(run, "predictions/cv.csv"):
            out_of_fold = run_files.read_predictions(store, run, "cv")
    return _Entrant(reference, config, out_of_fold)


def _cross_validated(
    entrants: list[_Entrant], data: DataOptions
) -> tuple[list[Item], dict[str, str]]:
    """The images on which each model has an answer that it gave without having learnt them."""
    blank = [replace(each.config, seen={}) for each in entrants]
    everything = fair_images.new_images(data, blank, "all").items
    usable, added = {item.hash for item in everything}, set()
    for entrant in entrants:
        new: list[Item] = []
        with suppress(InputError):  # It has learnt them all.
            new = fair_images.new_images(data, [entrant.config, *blank], "all").items
        chosen_on = {mark[:SHORT_HASH] for mark in entrant.config.seen.get("val", ())}
        usable &= {i.hash for i in new if i.hash[:SHORT_HASH] not in chosen_on} | set(entrant.rows)
        if entrant.out_of_fold:
            added |= {item.hash for item in new if _knows(entrant.config, item.label)}
    # Images that only the later model has were probably picked by `select` for stumping the
    # earlier one, so they would count against it unfairly.
    added &= {content for each in entrants for content in each.rows}
    if len(added) < len(usable) / 2:
        usable -= added
    reason = "not every model could be fairly scored on it"
    left_out = {item.name: reason for item in everything if item.hash not in usable}
    return [item for item in everything if item.hash in usable], left_out


def _knows(config: ModelConfig, label: str) -> bool:
    try:
        config.task.encode([label])
    except KeyError:
        return False
    return True


def _renamed(found: Predictions, items: list[Item], known: list[set[str]]) -> dict[str, str]:
    """A model's classes that no image has, and whose answers mostly meet one label that it lacks.

    Counted as mistakes, those answers would make any model with the new name look better.
    """
    if not isinstance(found.task, Classification):
        return {}
    labels, renamed = {item.label for item in items}, dict[str, str]()
    for place, name in enumerate(found.task.outputs):
        met = Counter(items[row].label for row in np.flatnonzero(found.predicted == place))
        if met and name not in labels and not all(name in each for each in known):
            ((label, times),) = met.most_common(1)
            if label not in (*found.task.outputs, *renamed.values()) and 2 * times > met.total():
                renamed[name] = label
    return renamed
