"""A data set: what is to be predicted, and audited images in splits."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from transferlab.data.files import SPLITS
from transferlab.evaluation.predictions import Predictions
from transferlab.host.paths import digest
from transferlab.runtime.model_config import SHORT_HASH
from transferlab.runtime.tasks import Classification, Task

SPLIT_HEADER = ("path", "label", "split", "group", "hash", "fingerprint")


@dataclass(frozen=True, slots=True)
class Item:
    """One labelled image."""

    path: Path
    name: str  # The path as reports show it: relative to the data folder.
    label: str
    hash: str
    split: str | None = None
    group: str = ""  # Shared with its duplicates, and with the rest of a group that the user gave.
    fingerprint: str = ""
    own_group: str = ""  # As the user named it, before duplicates joined it to others.

    @property
    def unit(self) -> str:
        """What it stays with, in every split and fold."""
        return self.group or self.hash

    @property
    def short_hash(self) -> str:
        """As a model keeps it."""
        return self.hash[:SHORT_HASH]


def in_order(items: list[Item]) -> list[Item]:
    """An order that depends on content alone, so that every layout of a set trains alike."""
    return sorted(items, key=lambda item: (item.label, item.hash, item.name))


def by_split(items: list[Item]) -> dict[str, list[Item]]:
    """Only the splits that hold images."""
    splits = {split: [item for item in items if item.split == split] for split in SPLITS}
    return {split: held for split, held in splits.items() if held}


def images_digest(items: list[Item]) -> str:
    return digest([(item.label, item.hash) for item in items])


def strata_of(items: list[Item], task: Task) -> np.ndarray:
    """A number for each image's stratum."""
    return np.unique(task.strata([item.label for item in items]), return_inverse=True)[1]


def predictions_on(items: list[Item], task: Task, outputs: np.ndarray) -> Predictions:
    return Predictions(
        task,
        paths=[item.name for item in items],
        hashes=[item.hash for item in items],
        groups=[item.group for item in items],
        targets=task.encode(item.label for item in items),
        values=task.link(outputs),
    )


class Mark(NamedTuple):
    """What a model keeps of an image. Earlier format versions lack the later fields."""

    hash: str
    fingerprint: str
    label: str = ""  # This and the group are digests.
    group: str = ""

    @classmethod
    def parse(cls, text: str) -> "Mark":
        return cls(text[:SHORT_HASH], *text[SHORT_HASH:].split(":"))


@lru_cache(maxsize=4096)
def name_digest(name: str) -> str:
    return digest(name)[:12]


def mark_of(item: Item) -> str:
    """An image's `Mark`, as text."""
    names = (item.label, item.own_group) if item.own_group else ()
    return ":".join([item.short_hash + item.fingerprint, *map(name_digest, names)])


def short_hashes(splits: dict[str, list[Item]]) -> dict[str, list[str]]:
    return {split: [*map(mark_of, items)] for split, items in splits.items()}


@dataclass(frozen=True)
class Dataset:
    root: Path
    task: Task
    splits: dict[str, list[Item]]  # Only those that hold images.
    left_out: list[tuple[str, str]]  # Each name with the reason.
    given: frozenset[str | None] = frozenset()  # The splits that the user's files fix.
    inherited: bool = False  # Whether the starting weights have trained on any of its images.
    name: str = "images"  # For titles, and for the names of runs and models.

    @cached_property
    def digest(self) -> str:
        images = {split: images_digest(items) for split, items in self.splits.items()}
        if self.task.name == Classification.name:
            return digest(images)
        return digest(images, self.task.name, self.task.outputs)
