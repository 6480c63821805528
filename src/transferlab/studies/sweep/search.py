"""The search: ask for a trial, have the runner train it, and tell the result."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from transferlab.evaluation.statistics import SeedRuns
from transferlab.runs.runner import Runner
from transferlab.runtime.errors import InvalidSettings, TransferlabError, first_line
from transferlab.studies.sweep import sampling, storage
from transferlab.studies.sweep.budget import Budget
from transferlab.studies.sweep.jobs import Jobs
from transferlab.studies.sweep.spec import Params, Plan, setting_id, values
from transferlab.studies.sweep.storage import RUN_ID, RUN_URL, STATE_TAG, TRIAL_TAG, VALUE_TAG
from transferlab.text import console, wording
from transferlab.training.finetune import compiling
from transferlab.training.finetune.schedule import settling_epochs
from transferlab.training.job import Epoch, Job, TrainingResult

_KEPT_WEIGHTS = 3
_LINK_SECONDS = 2
_PRUNED = "it was behind most earlier trials (pruned)"


def trial_key(number: int) -> str:
    return f"trial-{number}"


def links_to_run(runner: Runner, key: str) -> dict[str, str]:
    """A trial's attributes that lead to its run. There are none while MLflow is away."""
    run_id = runner.run_id(key, wait=_LINK_SECONDS)
    return {RUN_ID: run_id, RUN_URL: runner.url(run_id)} if run_id else {}


def open_slots(plan: Plan, study: optuna.Study) -> Iterator[int]:
    """The places in the plan that no trial has filled. Setting s has slots s * seeds onwards."""
    taken = {t.user_attrs["slot"] for t in study.get_trials(deepcopy=False) if storage.counts(t)}
    everything = count() if plan.trials is None else range(plan.trials)
    return (slot for slot in everything if slot not in taken)


def _ended_badly(trial: FrozenTrial) -> bool:
    return trial.state in (TrialState.PRUNED, TrialState.FAIL) and storage.counts(trial)


def sharing_compiled_code(plan: Plan, trials: int) -> int:
    """How many of a worker's trials can be expected to use one compiled step."""
    for name in plan.distributions.keys() & compiling.BUILT_IN:
        # Another network replaces the last one, whereas each batch size keeps its code.
        choices = len(values(plan.distributions[name]))
        if name == "batch_size" and choices:
            trials //= choices
        elif choices != 1:
            return 1
    return max(1, trials)


@dataclass(frozen=True, eq=False)
class Setting(SeedRuns):
    """One setting of the study, with the validation predictions of its trainings."""

    params: Params
    keys: dict[int, str]  # Of its jobs, by seed.

    @property
    def best_seed(self) -> int:
        return max(self.runs, key=lambda seed: self._standing([seed]))

    def _standing(self, seeds: Iterable[int]) -> tuple[float, float]:
        scores = [self.runs[seed].metrics for seed in seeds]
        value, loss = (np.mean([s[name] for s in scores]) for name in (self.metric.name, "loss"))
        return round(self.metric.signed(float(value)), 12), -float(loss)

    def __lt__(self, other: "Setting") -> bool:
        """Sorting puts the best mean over seeds first, and on a tie the lower loss."""
        return self._standing(self.runs) > other._standing(other.runs)


class Search:
    """The trials of one study. A setting is pruned or kept as a whole, on its first seed."""

    def __init__(
        self,
        plan: Plan,
        study: optuna.Study,
        runner: Runner,
        jobs: Jobs,
        budget: Budget,
        first_value: Callable[[float], None] | None = None,
    ) -> None:
        self.plan, self.study, self.runner = plan, study, runner
        self.jobs, self.budget = jobs, budget
        self._first_value = first_value  # Is told the first complete trial's score.
        self.out_of_time = False
        self._metric = plan.base.metric
        self._live: dict[str, optuna.Trial] = {}  # By job key.
        self._pruned: set[str] = set()
        self._names: dict[str, str] = {}  # The setting behind each name given out.

    def run(self) -> list[Setting]:
        """Fill the plan's open places. Returns the settings that can win, the best first."""
        self.study.pruner = sampling.pruner(self.plan.spec.pruner)
        left = self.plan.trials and max(0, self.plan.trials - storage.filled(self.study))
        repeats = sharing_compiled_code(self.plan, (left or 10) // len(self.runner.workers))
        self._kept = self._worth_keeping()
        jobs = self._jobs(repeats)
        for job, result in self.runner.run(jobs, "Trials", left, self._keep, stop=self._stop):
            self._tell(self._live.pop(job.key), result)
            worth = self._worth_keeping()
            for key in self._kept - worth:
                self.runner.discard_weights(key)
            self._kept &= worth
        return self._ranking()

    def is_baseline(self, setting: Setting) -> bool:
        return self.plan.is_baseline(setting.params)

    def setting(self, params: Params, keys: dict[int, str]) -> Setting:
        name = wording.spelt_out({key: params[key] for key in self.plan.distributions})
        # Made longer if rounding would give two settings the same one.
        while self._names.setdefault(name, setting_id(params)) != setting_id(params):
            name += "'"
        scores = {seed: self.runner.results[key].scores["val"] for seed, key in keys.items()}
        return Setting(name, scores, self._metric, params, keys)

    def _by_setting(self) -> dict[int, list[FrozenTrial]]:
        """The trials of each setting, by its place in the plan. Interrupted ones are included."""
        found = defaultdict(list)
        for trial in self.study.get_trials(deepcopy=False):
            found[trial.user_attrs.get("slot", -1) // self.plan.spec.seeds].append(trial)
        return found

    def _jobs(self, repeats: int) -> Iterator[Job | None]:
        seeds = self.plan.spec.seeds
        while True:
            trials = self._by_setting()
            # A setting's later seeds wait while its first may still be pruned.
            prunable = filter(self._prunable, self._live.values())
            judged = {trial.user_attrs["slot"] // seeds for trial in prunable}
            ready = (s for s in open_slots(self.plan, self.study) if s // seeds not in judged)
            slot = next(ready, None)
            if slot is None:
                if not judged:
                    return
                yield None
                continue
            # With no model yet, one more trial begins however late it is.
            if (self._live or self._best_trials()) and not self.budget.allows_a_trial():
                self.out_of_time = True
                return
            earlier = trials[slot // seeds]
            trial = self._ask(slot, earlier)
            if any(each.state == TrialState.PRUNED for each in earlier):
                trial.set_user_attr("note", "not trained, as its setting was pruned")
                self.study.tell(trial, state=TrialState.PRUNED)
            elif job := self._job(trial):
                self._live[job.key] = trial
                yield replace(job, repeats=repeats)

    def _ask(self, slot: int, earlier: list[FrozenTrial]) -> optuna.Trial:
        """The slot's listed point, or what was drawn for its setting before, or else a new draw."""
        storage.check_still_owned(self.study)
        plan, seed = self.plan, self.plan.base.seed
        setting, replicate = divmod(slot, plan.spec.seeds)
        if setting < len(plan.points):
            params = plan.points[setting]
        elif earlier:
            params = earlier[0].params
        else:
            params = sampling.propose(self.study, plan.distributions, plan.spec.sampler, seed, slot)
        self.study.enqueue_trial(params)
        trial = self.study.ask(plan.distributions)
        trial.set_user_attr("seed", seed + replicate)
        trial.set_user_attr("slot", slot)
        return trial

    def _job(self, trial: optuna.Trial) -> Job | None:
        seed = trial.user_attrs["seed"]
        name = wording.setting_name(trial.params | {"seed": seed})
        shown = trial.params | ({"seed": seed} if self.plan.spec.seeds > 1 else {})
        label = f"Trial {trial.number} ({wording.spelt_out(shown)})"
        try:
            job = self.jobs.make(self.plan.settings(trial.params, seed=seed), searching=True)
        except InvalidSettings as error:  # Values that are sound alone, but not together.
            console.say(f"{label} failed. {error}")
            self._tell(trial, error)
            return None
        tags = job.tags | {TRIAL_TAG: trial.number, "optuna.study": self.study.study_name}
        key = trial_key(trial.number)
        return replace(job, key=key, name=name, label=label, kind="trial", tags=tags)

    def _prunable(self, trial: optuna.Trial) -> bool:
        spec = self.plan.spec
        setting, replicate = divmod(trial.user_attrs["slot"], spec.seeds)
        return spec.pruner != "none" and not replicate and setting >= len(spec.points)

    def _stop(self, job: Job, epoch: Epoch) -> str | None:
        trial, settings = self._live[job.key], job.settings
        frozen = settings.freeze_epochs
        # Steps count from the end of the frozen phase, so that all trials line up.
        if epoch.epoch > frozen:
            # After a worker's death, the same step comes again.
            with warnings.catch_warnings(action="ignore"):
                trial.report(epoch.val[self._metric.name], epoch.epoch - frozen)
        unfinished = epoch.epoch < settings.total_epochs
        judged = sampling.first_judged_epoch(frozen, settings.epochs, settling_epochs(settings))
        if unfinished and epoch.epoch >= judged and self._prunable(trial) and trial.should_prune():
            self._pruned.add(job.key)
            self.runner.tag(job.key, {STATE_TAG: TrialState.PRUNED.name})
            self.runner.runs[job.key].mark(job.name, ["pruned"])
        # A study must end with a model, so its only trial is cut short rather than lost.
        if unfinished and self.budget.overrun_by(epoch.epoch_seconds) and not self._best_trials():
            trial.set_user_attr("note", f"out of time after epoch {epoch.epoch}")
            return "the time ran out"
        return _PRUNED if job.key in self._pruned else None

    def _tell(self, trial: optuna.Trial, result: TrainingResult | TransferlabError) -> None:
        key = trial_key(trial.number)
        for name, link in links_to_run(self.runner, key).items():
            trial.set_user_attr(name, link)
        storage.show_link(self.study, trial)
        if isinstance(result, TransferlabError):
            trial.set_user_attr("error", first_line(result))
            self.runner.tag(key, {STATE_TAG: TrialState.FAIL.name})
            self.study.tell(trial, state=TrialState.FAIL)
        else:
            value, pruned = result.held_out[self._metric.name], key in self._pruned
            state = TrialState.PRUNED if pruned else TrialState.COMPLETE
            self.runner.tag(key, {STATE_TAG: state.name, VALUE_TAG: value})
            self.study.tell(trial, None if pruned else value, state)
            if self._first_value and not pruned:
                self._first_value(value)
                self._first_value = None
        self.study.set_user_attr("seconds", self.budget.clock.spent())

    def _keys(self, trials: Iterable[FrozenTrial]) -> dict[int, str]:
        """The complete trials' job keys, by seed."""
        complete = (trial for trial in trials if trial.state == TrialState.COMPLETE)
        keys = {trial.user_attrs["seed"]: trial_key(trial.number) for trial in complete}
        return {seed: key for seed, key in keys.items() if key in self.runner.results}

    def _settings(self) -> list[Setting]:
        """The settings with a complete trial and, unless all have one, no pruned or failed one."""
        complete = [trials for trials in self._by_setting().values() if self._keys(trials)]
        sound = [trials for trials in complete if not any(map(_ended_badly, trials))]
        return sorted(self.setting(each[0].params, self._keys(each)) for each in sound or complete)

    def _ranking(self) -> list[Setting]:
        """Without settings that the budget left short of seeds, which could lead on a lucky one."""
        candidates = self._settings()
        most = max((len(each.runs) for each in candidates), default=0)
        return [each for each in candidates if len(each.runs) == most]

    @property
    def _keeps_each_settings_best(self) -> bool:
        """Whether a trial may become the model that is not one of the best trials."""
        spec = self.plan.spec
        return spec.seeds > 1 and bool(spec.minutes or not (spec.finalists or spec.screen))

    def _best_trials(self) -> list[str]:
        results, settings = self.runner.results, self._by_setting().values()
        keys = [key for trials in settings for key in self._keys(trials).values()]
        keys.sort(key=lambda key: results[key].standing(self._metric), reverse=True)
        return keys[:_KEPT_WEIGHTS]

    def _worth_keeping(self) -> set[str]:
        """The best trials and, if one will be the model, the best of each setting that may win."""
        keys = set(self._best_trials())
        if self._keeps_each_settings_best:
            unfinished = [c for c in self._settings() if len(c.runs) < self.plan.spec.seeds]
            keys |= {each.keys[each.best_seed] for each in self._ranking()[:1] + unfinished}
        return keys

    def _keep(self, job: Job, result: TrainingResult) -> bool:
        """Whether a trial that has just ended may be worth keeping."""
        best, standing = self._best_trials(), result.standing(self._metric)
        if job.key not in self._pruned and (
            self._keeps_each_settings_best
            or len(best) < _KEPT_WEIGHTS
            or standing >= self.runner.results[best[-1]].standing(self._metric)
        ):
            self._kept.add(job.key)
        return job.key in self._kept
