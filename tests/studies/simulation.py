"""A stand-in for the runner, so that thousands of trainings can go through the real selection."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import optuna
from support import answers

from transferlab.config import ResolvedSettings
from transferlab.studies.sweep import spec, storage
from transferlab.studies.sweep.interface import SweepOptions
from transferlab.studies.sweep.search import Search
from transferlab.studies.sweep.selection import select
from transferlab.training.job import Epoch, Job, TrainingResult


class SimulatedRunner:
    """`correct(settings, split)` says which images a training gets right."""

    workers = (None,)

    def __init__(self, correct):
        self.correct, self.results, self.jobs, self.kept = correct, {}, {}, set()
        self.runs = defaultdict(lambda: SimpleNamespace(mark=lambda *_: None))

    def run(self, jobs, label, total, keep, log_weights=True, stop=lambda *_: False):
        for job in jobs:
            scores = answers(self.correct(job.settings, "val"))
            for number in range(1, job.settings.epochs + 1):
                epoch = Epoch.model_construct(epoch=number, epoch_seconds=1, val=scores.metrics)
                if stop(job, epoch):
                    break
            result = TrainingResult.model_construct(best=epoch, scores={"val": scores})
            self.kept |= {job.key} if keep(job, result) else set()
            self.results[job.key], self.jobs[job.key] = result, job
            yield job, result

    def score_on_test(self, key, items):
        self.results[key].scores["test"] = answers(self.correct(self.jobs[key].settings, "test"))

    def has_weights(self, key):
        return key in self.kept

    def discard_weights(self, key):
        self.kept.remove(key)

    def run_id(self, key, wait=0):
        return None

    def tag(self, key, tags):
        pass


unlimited_time = SimpleNamespace(
    allows_a_trial=lambda: True,
    allows=lambda *_: True,
    overrun_by=lambda _: False,
    plan_round=lambda *_: None,
    clock=SimpleNamespace(spent=lambda: 0),
)


def simulated_sweep(correct, seed=0, **content):
    """The selection, and the Optuna study behind it."""
    settings = {"recipe": "lines", "epochs": 4, "monitor": "accuracy", "seed": seed}
    plan = spec.load(("simulated", {"settings": settings} | content), SweepOptions(), {})
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize")
    study.set_user_attr("driver", storage._me())
    runner = SimulatedRunner(correct)

    def make(settings, searching):
        full = ResolvedSettings(**settings.model_dump() | {"img_size": 224})
        screen = plan.spec.screen if searching else None
        return Job(screen.shrink(full) if screen else full, None, None, None, None)

    search = Search(plan, study, runner, SimpleNamespace(make=make), unlimited_time)
    return select(search, test=["an image"]), study


def with_accuracy(share, size=400):
    return np.arange(size) < round(share * size)
