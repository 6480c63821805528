"""The search: ask for a trial, train it as a child run, and tell the result."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import optuna
from optuna.trial import TrialState

from transferlab import console, wording
from transferlab.evaluation.predictions import merit
from transferlab.experiments import children
from transferlab.experiments.children import Task, Trained
from transferlab.experiments.planner import Planner
from transferlab.experiments.references import CHECKPOINT
from transferlab.results import Epoch
from transferlab.runtime.errors import InputError, TrainingFailed, TransferlabError, first_line
from transferlab.sweeps import strategy
from transferlab.sweeps.spec import Params, Plan
from transferlab.sweeps.study import (
    RUN_ID,
    STATE_TAG,
    TRIAL_TAG,
    VALUE_TAG,
    check_still_owned,
    counts,
    filled,
    tell,
)
from transferlab.tracking.runs import Run
from transferlab.tracking.session import RunSession
from transferlab.tracking.store import DATASET_DIGEST
from transferlab.training import saver
from transferlab.training.schedule import settling_epochs
from transferlab.workers.pool import Pool, Steps, Work

KEPT_WEIGHTS = 3
_LINK_SECONDS = 2


def trial_key(number: int) -> str:
    return f"trial-{number}"


def open_slots(plan: Plan, study: optuna.Study) -> Iterator[int]:
    """The places in the plan that no trial has filled. Setting s has slots s * seeds onwards."""
    taken = {t.user_attrs["slot"] for t in study.get_trials(deepcopy=False) if counts(t)}
    everything = count() if plan.trials is None else range(plan.trials)
    return (slot for slot in everything if slot not in taken)


def out_of_time(plan: Plan, seconds: float) -> bool:
    return plan.spec.minutes is not None and seconds >= 60 * plan.spec.minutes


@dataclass
class Search:
    plan: Plan
    study: optuna.Study
    planner: Planner
    recording: RunSession
    trained: dict[str, Trained]  # By task key, with those of earlier commands.
    runs: dict[int, Run] = field(default_factory=dict)  # This command's, by trial number.

    def run(self, pool: Pool) -> None:
        self.study.pruner = strategy.pruner(self.plan.spec.pruner)
        self._began = time.monotonic() - self.study.user_attrs.get("seconds", 0)
        self._complete = [t.number for t in self.study.get_trials(False, [TrialState.COMPLETE])]
        done = filled(self.study)
        total = self.plan.trials
        # A compiled step serves only the trials that share its batch size.
        shapes = len(getattr(self.plan.distributions.get("batch_size"), "choices", [0]))
        self._repeats = max(1, ((total or done + 10) - done) // pool.size // shapes)
        with console.bar("Trials", total, done) as self._advance:
            pool.run(self._works())

    def _works(self) -> Iterator[Work]:
        for slot in open_slots(self.plan, self.study):
            if out_of_time(self.plan, time.monotonic() - self._began):
                return
            trial = self._ask(slot)
            yield Work(partial(self._steps, trial), partial(self._failed, trial))

    def _ask(self, slot: int) -> optuna.Trial:
        check_still_owned(self.study)
        setting, replicate = divmod(slot, self.plan.spec.seeds)
        seed, kind = self.plan.base.seed, self.plan.spec.sampler
        self.study.enqueue_trial(
            self._known_params(setting)
            or strategy.propose(self.study, self.plan.distributions, kind, seed, slot)
        )
        trial = self.study.ask(self.plan.distributions)
        trial.set_user_attr("seed", seed + replicate)
        trial.set_user_attr("slot", slot)
        return trial

    def _known_params(self, setting: int) -> Params | None:
        """A listed point, or what was drawn for another seed or an interrupted attempt."""
        if setting < len(self.plan.points):
            return self.plan.points[setting]
        for trial in self.study.get_trials(deepcopy=False):
            if trial.user_attrs.get("slot", -1) // self.plan.spec.seeds == setting:
                return trial.params
        return None

    def _task(self, trial: optuna.Trial) -> Task:
        seed, dataset = trial.user_attrs["seed"], self.planner.dataset
        try:
            job = self.planner.job(
                self.plan.settings(trial.params, seed=seed), repeats=self._repeats
            )
        except InputError as error:  # Values that are sound alone, but not together.
            raise TrainingFailed(str(error)) from error
        name = wording.setting_name(trial.params | {"seed": seed})
        tags = {
            TRIAL_TAG: trial.number,
            "optuna.study": self.study.study_name,
            DATASET_DIGEST: dataset.digest,
        }
        splits = {"val": dataset.splits["val"]}
        return Task(trial_key(trial.number), name, "trial", job, splits, self.plan.data, tags)

    def _steps(self, trial: optuna.Trial) -> Steps[None]:
        task, state = self._task(trial), TrialState.COMPLETE
        settings = task.job.settings
        frozen, monitor = settings.freeze_epochs, settings.monitor
        judged = strategy.first_judged_epoch(frozen, settings.epochs, settling_epochs(settings))
        listed = trial.user_attrs["slot"] // self.plan.spec.seeds < len(self.plan.spec.points)
        # By an attempt whose worker died.
        reported = set(self.study.get_trials(deepcopy=False)[trial.number].intermediate_values)

        def stop(epoch: Epoch) -> bool:
            nonlocal state
            # Steps count from the thaw, so that trials with other frozen phases line up.
            step = epoch.epoch - frozen
            if step > 0 and step not in reported:
                trial.report(epoch.value(monitor), step)
            if (
                not listed
                and judged <= epoch.epoch < frozen + settings.epochs
                and trial.should_prune()
            ):
                state = TrialState.PRUNED
            return state == TrialState.PRUNED

        with children.child_run(self.recording.run, task) as run:
            self.runs[trial.number] = run
            self.trained[task.key] = trained = yield from children.train(run, task, stop)
            value = trained.outcome.best.value(monitor)
            if state == TrialState.COMPLETE:
                yield from self._keep_if_among_best(trial.number)
            run.log(tags={STATE_TAG: state.name, VALUE_TAG: value})
        outcome = f"{state.name.lower()}, validation {monitor} {wording.score(monitor, value)}"
        self._end(trial, outcome, partial(tell, self.study, trial, state, value))

    def _failed(self, trial: optuna.Trial, error: TransferlabError) -> None:
        if run := self.runs.get(trial.number):
            run.log(tags={STATE_TAG: TrialState.FAIL.name})
        trial.set_user_attr("error", first_line(error))
        self._end(trial, f"failed. {error}", partial(self.study.tell, trial, state=TrialState.FAIL))

    def _end(self, trial: optuna.Trial, outcome: str, tell: Callable[[], object]) -> None:
        if run := self.runs.get(trial.number):
            self.recording.uploader.wait(patience=0, limit=_LINK_SECONDS, run=run.key)
            if run.id:
                trial.set_user_attr(RUN_ID, run.id)
        tell()
        self.study.set_user_attr("seconds", time.monotonic() - self._began)
        console.say(f"Trial {trial.number} ({wording.setting_name(trial.params)}): {outcome}")
        self._advance()

    def best_first(self, numbers: list[int]) -> list[int]:
        monitor = self.plan.base.monitor

        def standing(number: int) -> tuple[float, float, int]:
            best = self.trained[trial_key(number)].outcome.best
            return -merit(monitor, best.value(monitor)), best.val_loss, number

        return sorted(
            (number for number in numbers if trial_key(number) in self.trained), key=standing
        )

    def weights_file(self, number: int) -> Path:
        return self.recording.folder / f"{trial_key(number)}.safetensors"

    def _keep_if_among_best(self, number: int) -> Steps[None]:
        if number in self.best_first([*self._complete, number])[:KEPT_WEIGHTS]:
            checkpoint = yield ("checkpoint",)
            # Other workers may have ended trials in the meantime.
            ranked = self.best_first([*self._complete, number])
            if number in ranked[:KEPT_WEIGHTS]:
                children.log_checkpoint(self.runs[number], checkpoint)
                if not self.plan.spec.finalists:
                    saver.save(self.weights_file(number), checkpoint)
                for displaced in ranked[KEPT_WEIGHTS : KEPT_WEIGHTS + 1]:
                    self.trained[trial_key(displaced)].run.discard(CHECKPOINT)
                    self.weights_file(displaced).unlink(missing_ok=True)
        self._complete.append(number)
