"""From a search to a winner: the finalists, the test split, and the verdict."""

from dataclasses import dataclass

from transferlab.data.dataset import Item
from transferlab.evaluation import statistics
from transferlab.evaluation.comparisons import Comparison
from transferlab.evaluation.statistics import SeedRuns
from transferlab.runs.runner import Runner
from transferlab.runtime.errors import InputError, TrainingFailed
from transferlab.studies.sweep.confirmation import Confirmation, confirm
from transferlab.studies.sweep.search import Search, Setting
from transferlab.studies.sweep.spec import Spec, setting_id


@dataclass(frozen=True)
class Selection:
    """The winner of a study, and the evidence for it."""

    winner: Setting
    is_baseline: bool
    searched: list[Setting]
    confirmation: Confirmation
    spec: Spec
    on_test: SeedRuns | None = None  # The winner's.
    test: Comparison | None = None  # The leader on validation, against the baseline.
    test_scorings: int = 0

    @property
    def finalists(self) -> list[Setting]:
        return self.confirmation.finalists

    @property
    def confirmed(self) -> bool:
        """One seed each could show only that one model is better, and not that its setting is."""
        return bool(self.test and self.test.verdict == "better" and self.test.allows_for_seeds)

    @property
    def seed_variance(self) -> statistics.Component | None:
        """For the search. Full trainings say nothing of how screened ones vary."""
        alike = self.searched if self.spec.screen else self.searched + self.finalists
        return statistics.seed_variance(alike)

    @property
    def search_comparisons(self) -> list[Comparison]:
        return statistics.leader_against_rest(self.searched, self.seed_variance)

    @property
    def finalist_comparisons(self) -> list[Comparison]:
        ranked = self.finalists + self.confirmation.dropped
        return statistics.leader_against_rest(ranked, among=len(self.searched))


def select(search: Search, test: list[Item] | None, earlier_scorings: int = 0) -> Selection:
    """Search, train the best settings again, and only then score the test split."""
    plan, runner = search.plan, search.runner
    searched = search.run()
    if not searched:
        if any(trial.state.name == "COMPLETE" for trial in search.study.trials):
            raise InputError(
                "The runs of this study's trials are deleted. Restore them in MLflow, "
                "or begin another study with --study."
            )
        errors = [trial.user_attrs.get("error", "") for trial in search.study.trials]
        raise TrainingFailed(f"Every trial failed. {max(errors, key=bool, default='')}")

    is_baseline, spec = search.is_baseline, plan.spec
    # Screening is too rough to settle it, so the baseline meets its best rivals even if it led.
    rivals = [each.params for each in searched if not (spec.screen and is_baseline(each))]
    if spec.finalists:
        wanted = [*rivals[:1], plan.baseline, *rivals[1 : spec.finalists]]
    else:
        wanted = [searched[0].params] if spec.screen else []
    confirmation = confirm(search, list({setting_id(each): each for each in wanted}.values()))
    finalists = confirmation.finalists
    if not finalists:
        # A study that was searched with finalists has kept only its best trials' weights.
        for winner in searched:
            if runner.has_weights(winner.keys[winner.best_seed]):
                return Selection(winner, is_baseline(winner), searched, confirmation, spec)
        raise TrainingFailed("No setting that can win has kept its weights. Set --finalists.")
    leader = finalists[0]
    if not (test and spec.finalists):
        return Selection(leader, is_baseline(leader), searched, confirmation, spec)

    sides, scorings = [leader, *filter(is_baseline, finalists[1:])], earlier_scorings
    for key in (key for side in sides for key in side.keys.values()):
        if "test" not in runner.results[key].scores:
            runner.score_on_test(key, test)
            scorings += 1
    tested = [_on_test(side, runner) for side in sides]
    comparison = statistics.compare([(tested[0], tested[1])])[0] if tested[1:] else None
    lost = comparison is not None and comparison.verdict == "worse"
    winner, on_test = (sides[1], tested[1]) if lost else (leader, tested[0])
    return Selection(
        winner, is_baseline(winner), searched, confirmation, spec, on_test, comparison, scorings
    )


def _on_test(setting: Setting, runner: Runner) -> SeedRuns:
    scores = {seed: runner.results[key].scores["test"] for seed, key in setting.keys.items()}
    return SeedRuns(setting.name, scores, setting.metric)
