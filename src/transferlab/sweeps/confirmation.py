"""After the search: the best few settings and the baseline again, on fresh seeds."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from transferlab import console, wording
from transferlab.evaluation.statistics import SeedRuns
from transferlab.experiments import children, publishing
from transferlab.experiments.children import Task, Trained
from transferlab.paths import digest
from transferlab.runtime.errors import TransferlabError
from transferlab.runtime.predictor import Predictor
from transferlab.sweeps.search import Search
from transferlab.sweeps.spec import Params
from transferlab.tracking.store import DATASET_DIGEST
from transferlab.training import saver
from transferlab.workers.pool import Pool, Steps, Work


@dataclass
class Confirmation:
    search: Search
    settings: dict[str, Params]  # By name.
    trials: int
    failed: set[str] = field(default_factory=set)

    @property
    def seeds(self) -> range:
        """Past the search's seeds, and different again each time that the study is extended."""
        plan = self.search.plan
        first = (plan.base.seed + 1000 * self.trials) % (2**32 - 1000)
        return range(first, first + plan.spec.confirm_seeds)

    def _key(self, name: str, seed: int) -> str:
        return f"confirmation-{digest(self.settings[name], seed)}"

    def trained(self, name: str, seed: int) -> Trained:
        return self.search.trained[self._key(name, seed)]

    def weights_file(self, name: str, seed: int) -> Path:
        return self.search.recording.folder / f"{self._key(name, seed)}.safetensors"

    def run(self, pool: Pool) -> list[SeedRuns]:
        """The settings that trained on every seed, with their validation predictions."""
        everything = [(name, seed) for name in self.settings for seed in self.seeds]
        todo = [
            each
            for each in everything
            if self._key(*each) not in self.search.trained or not self.weights_file(*each).exists()
        ]
        with console.bar(
            "Confirming", len(everything), len(everything) - len(todo)
        ) as self._advance:
            pool.run(Work(partial(self._steps, *e), partial(self._failed, e[0])) for e in todo)
        monitor = self.search.plan.base.monitor
        return [
            SeedRuns(name, {s: self.trained(name, s).scores["val"] for s in self.seeds}, monitor)
            for name in self.settings
            if name not in self.failed
        ]

    def _steps(self, name: str, seed: int) -> Steps[None]:
        search, dataset = self.search, self.search.planner.dataset
        settings = search.plan.settings(self.settings[name], seed=seed)
        task = Task(
            self._key(name, seed),
            f"confirm-{name}-seed{seed}",
            "confirmation",
            search.planner.job(settings, repeats=len(self.seeds)),
            {"val": dataset.splits["val"]},
            search.plan.data,
            {DATASET_DIGEST: dataset.digest},
        )
        with children.child_run(search.recording.run, task) as run:
            search.trained[task.key] = trained = yield from children.train(run, task)
            saver.save(self.weights_file(name, seed), (yield ("checkpoint",)))
        value = wording.score(settings.monitor, trained.outcome.best.value(settings.monitor))
        console.say(f"{task.name}: validation {settings.monitor} {value}")
        self._advance()

    def _failed(self, name: str, error: TransferlabError) -> None:
        self.failed.add(name)
        console.say(f"{name} is out, as a confirmation run failed. {error}")
        self._advance()

    def on_test(self, name: str, device: str, precision: str) -> SeedRuns:
        """Score a setting's frozen models on the test split. The winner is chosen before this."""
        items, scores = self.search.planner.dataset.splits["test"], {}
        for seed in self.seeds:
            predictor = Predictor.open(self.weights_file(name, seed), device, precision)
            scores[seed], run = publishing.score(predictor, items), self.trained(name, seed).run
            with run.artifacts() as folder:
                children.log_scores(run, folder, "test", scores[seed], items)
        return SeedRuns(name, scores, self.search.plan.base.monitor)
