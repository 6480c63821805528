"""A sweep's jobs: cheaper ones for a search that screens, and full ones for everything else."""

import math
from dataclasses import replace

import numpy as np

from transferlab.config import ResolvedSettings, Settings
from transferlab.runs.planner import Planner, resolve
from transferlab.runtime.errors import InvalidSettings
from transferlab.studies.sweep.spec import Screen
from transferlab.tracking.store import SCREENED
from transferlab.training.job import Job


class Jobs:
    """`here` is false where remote workers choose their own device."""

    def __init__(self, planner: Planner, screen: Screen | None, here: bool) -> None:
        self._shaped, self._method = planner.shaped, planner.finetune
        self._screen, self._here = screen, here

    def resolve(self, settings: Settings, searching: bool) -> ResolvedSettings:
        own = resolve(settings, self._here)
        full = self._shaped(own, settings.img_size)
        if not (searching and self._screen):
            return full
        cheap = self._shaped(self._screen.shrink(own), settings.img_size)
        try:
            self._method.network(cheap)
        except InvalidSettings:  # This model takes only certain sizes.
            return cheap.changed(img_size=full.img_size)
        return cheap

    def make(self, settings: Settings, searching: bool) -> Job:
        job = self._method.job(self.resolve(settings, searching))
        if not (searching and self._screen):
            return job
        # The same share of each class, and the same images for every trial.
        order, labels = np.random.default_rng(0).permutation(len(job.train)), job.train.strata
        classes = (order[labels[order] == label] for label in np.unique(labels))
        places = [rows[: math.ceil(self._screen.images * len(rows))] for rows in classes]
        shares = {f"screen.{name}": share for name, share in self._screen}
        return replace(
            job,
            train=job.train.subset(np.sort(np.concatenate(places))),
            tags=job.tags | {SCREENED: self._screen.images},
            data_params=job.data_params | shares,
        )

    def sample(self, settings: ResolvedSettings) -> Job:
        """A job to time on this machine."""
        if not self._here:
            settings = resolve(settings.changed(device="auto", precision="auto"))
        return self._method.sample_job(settings)
