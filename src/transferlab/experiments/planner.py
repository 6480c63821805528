"""From settings and a data set to jobs, refusing bad settings before any run begins."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from transferlab import console
from transferlab.config import Settings
from transferlab.data import packs
from transferlab.data.dataset import Dataset, short_hashes
from transferlab.experiments import references
from transferlab.paths import user_path
from transferlab.runtime import tensorfile
from transferlab.runtime.card import ModelCard
from transferlab.runtime.devices import Hardware
from transferlab.training import weights
from transferlab.training.job import Job

_NO_FILE = ("pretrained", "none")


def resolved(settings: Settings, on_this_machine: bool = True) -> Settings:
    """With `auto` replaced by what it means here, and a path made absolute."""
    changes = {}
    if on_this_machine:
        hardware = Hardware.choose(settings.device, settings.precision)
        changes = {"device": hardware.device.type, "precision": hardware.precision}
    if settings.weights not in _NO_FILE and references.is_path(settings.weights):
        changes["weights"] = str(user_path(settings.weights))
    return settings.changed(**changes, img_size=weights.make_card(settings, ()).img_size)


class Planner:
    def __init__(self, dataset: Dataset, on_this_machine: bool = True) -> None:
        self.dataset, self._here = dataset, on_this_machine
        self._seen = short_hashes(dataset.splits)
        self._network = cache(self._find_network)

    def network(self, settings: Settings) -> tuple[ModelCard, str | None]:
        """The card and the starting weights."""
        design = {"model_name", "weights", "img_size", "crop"}
        card, backbone = self._network(Settings(**settings.model_dump(include=design)))
        weights.check_fits(settings, card)
        return card, backbone

    def _find_network(self, settings: Settings) -> tuple[ModelCard, str | None]:
        from_file = settings.weights not in _NO_FILE
        with references.weights_file(settings.weights) if from_file else nullcontext() as file:
            card = replace(weights.make_card(settings, self.dataset.classes, file), seen=self._seen)
            weights.check_fits(settings, card)
            if file:
                self._report_leak(file)
            return card, None if settings.weights == "none" else weights.backbone(card, file)

    def _report_leak(self, file: Path) -> None:
        trained_on = set((tensorfile.header(file) or {}).get("seen", {}).get("train", ()))
        for split in self._seen.keys() - {"train"}:
            if met := trained_on.intersection(self._seen[split]):
                console.say(
                    f"These weights have trained on {len(met):,} of the {split} images, "
                    "so the scores on that split will be flattered."
                )

    def job(self, settings: Settings, test: bool = False, repeats: int = 1) -> Job:
        settings = resolved(settings, self._here)
        card, backbone = self.network(settings)
        splits = self.dataset.splits
        return Job(
            settings,
            card,
            backbone,
            train=packs.pack(splits["train"], card, whole=settings.augment),
            val=packs.pack(splits["val"], card),
            test=packs.pack(splits["test"], card) if test else None,
            repeats=repeats,
        )
