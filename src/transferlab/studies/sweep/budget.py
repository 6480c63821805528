"""A sweep's time: what its trainings will cost, and what still fits within --minutes."""

import math
from statistics import mean

from transferlab.runs.opening import Opening
from transferlab.studies.sweep import sampling
from transferlab.studies.sweep.jobs import Jobs
from transferlab.studies.sweep.spec import Params, Plan
from transferlab.text import wording

# The most of the time allowed that is held back for confirmation.
_CONFIRMING_SHARE = 0.75
# What is left of a search's time after pruning, and of later seeds' time after dropping.
_UNPRUNED = 0.9
_UNDROPPED = {"never": 1.0, "clearly_worse": 0.9, "behind": 0.75}


class Budget:
    def __init__(self, plan: Plan, opening: Opening, jobs: Jobs) -> None:
        spec, method, splits = plan.spec, opening.finetune, opening.dataset.splits
        self._plan, self.clock, self._method, self._jobs = plan, opening.clock, method, jobs
        self._limit = 60 * spec.minutes if spec.minutes else math.inf
        self._tests = bool(splits.get("test") and spec.finalists)
        images = math.ceil(len(splits["train"]) * (spec.screen.images if spec.screen else 1))
        typical = (jobs.resolve(each, searching=True) for each in sampling.typical_settings(plan))
        self._trial = mean(method.seconds(each, [images]) for each in typical)
        self._base = jobs.resolve(plan.base, searching=False)
        self._full = method.seconds(self._base)
        # Without finalists, a screened search still ends by training its winner in full.
        self._settings = 1 if spec.screen else 0
        if spec.finalists:
            self._settings = min(spec.finalists, plan.trials or spec.finalists) + 1
        self._seeds = spec.full_seeds
        self.clock.closing += method.publishing_seconds(self._base)

    def _testing(self, models: int) -> float:
        return self._method.testing_seconds(self._base, models)

    def _round(self, settings: list[Params], seeds: int, earlier_seeds: int = 0) -> float:
        """So many more seeds of these settings, with all the test scoring after."""
        full = (self._jobs.resolve(self._plan.settings(each), searching=False) for each in settings)
        testing = self._testing(min(2, len(settings)) * (seeds + earlier_seeds))
        return seeds * sum(map(self._method.seconds, full)) + testing

    def _confirming(self, settings: int, seeds: float) -> float:
        tested = min(2, settings) if self._tests else 0
        return seeds * (settings * self._full + self._testing(tested))

    def _left(self) -> float:
        return self._limit - self.clock.spent() - self.clock.closing

    def _reserve(self) -> float:
        """The time for as much confirmation as fits: all of it, two seeds of two, or less."""
        ways = [(self._settings, self._seeds), (min(2, self._settings), min(2, self._seeds))]
        ways += [(2, 1), (1, 1)] if self._plan.spec.screen else []
        costs = (self.clock.really(self._confirming(*way)) for way in ways)
        return next((cost for cost in costs if cost <= _CONFIRMING_SHARE * self._limit), 0)

    def plan_search(self, done: int) -> tuple[int, list[str]]:
        """Set the clock for the whole study. Returns the number of trainings, and notes on it."""
        spec, notes = self._plan.spec, []
        trial = self._trial * (_UNPRUNED if spec.pruner != "none" and self._plan.searches else 1)
        trials = math.inf if self._plan.trials is None else max(0, self._plan.trials - done)
        confirmations = self._settings * self._seeds
        seeds = 1 + (self._seeds - 1) * _UNDROPPED[spec.drop]
        confirming = self._confirming(self._settings, seeds)
        everything = trials * trial + self._confirming(self._settings, self._seeds)
        if spec.minutes and everything > self._left():
            confirming = self._reserve()
            fewest = 0 if done else 1
            trials = min(trials, max(fewest, int((self._left() - confirming) / trial)))
            confirmations = min(confirmations, int(confirming / self._full + 1e-6))
            if self._settings > 1 and confirmations < 4:
                needed = self._confirming(2, 2) / _CONFIRMING_SHARE
                notes.append(
                    f"That is too few to confirm a winner, which needs {wording.duration(needed)}."
                )
        elif confirmations and spec.drop != "never":
            notes.append("Pruned trials and dropped finalists may make it shorter.")
        self.clock.planned = trials * trial + confirming
        kind = "trial" if trials == 1 else "trials"
        kind = f"cheap screening {kind}" if spec.screen else kind
        then = f", then up to {confirmations} full trainings on fresh seeds"
        notes.insert(0, f"That is {trials} {kind}{then if confirmations else ''}.")
        return int(trials + confirmations), notes

    def plan_round(self, settings: list[Params], seeds: int) -> None:
        """Set the clock for the confirmation still to come."""
        self.clock.planned = min(self._round(settings, seeds), max(0, self._left()))

    def allows_a_trial(self) -> bool:
        return self.clock.really(self._trial) <= self._left() - self._reserve()

    def allows(self, settings: list[Params], seeds: int, earlier_seeds: int = 0) -> bool:
        cost = self._round(settings, seeds, earlier_seeds)
        return self.clock.really(cost) <= self._left() + 0.04 * self._limit

    def overrun_by(self, seconds: float) -> bool:
        return seconds > self._left()
