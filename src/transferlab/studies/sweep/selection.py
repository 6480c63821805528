"""From a search to a winner: the finalists, the test split, and the verdict."""

from dataclasses import dataclass

from transferlab.console import count
from transferlab.data.dataset import Item
from transferlab.evaluation import statistics
from transferlab.evaluation.statistics import SeedRuns
from transferlab.evaluation.verdicts import Comparison, caveats, like_guessing
from transferlab.runtime.errors import InputError, TrainingFailed
from transferlab.studies.sweep.confirmation import Confirmation, confirm
from transferlab.studies.sweep.search import Candidate, Search
from transferlab.studies.sweep.spec import Spec, setting_id

_SENTENCES = 6


@dataclass(frozen=True)
class Selection:
    """The winner of a study, and the evidence for it."""

    winner: Candidate
    is_baseline: bool
    searched: list[Candidate]
    confirmation: Confirmation
    spec: Spec
    on_test: SeedRuns | None = None  # The winner's.
    test: Comparison | None = None  # The leader on validation, against the baseline.
    test_scorings: int = 0

    @property
    def finalists(self) -> list[Candidate]:
        return self.confirmation.finalists

    @property
    def confirmed(self) -> bool:
        """One seed each could show only that one model is better, and not that its setting is."""
        return (
            self.test is not None and self.test.verdict == "better" and self.test.allows_for_seeds
        )

    @property
    def seed_variance(self) -> statistics.Component | None:
        """For the search. Full trainings say nothing of how screened ones vary."""
        return statistics.seed_variance(
            self.searched + ([] if self.spec.screen else self.finalists)
        )

    @property
    def search_comparisons(self) -> list[Comparison]:
        return statistics.leader_against_rest(self.searched, self.seed_variance)

    @property
    def finalist_comparisons(self) -> list[Comparison]:
        return statistics.leader_against_rest(self.finalists + self.confirmation.dropped)

    def verdict(self) -> str:
        winner, metric = self.winner, self.winner.metric
        seeds = count(len(winner.runs), "fresh seed") if self.finalists else "the search alone"
        estimate = metric.with_interval(winner.mean, statistics.interval(winner))
        lines = [f"Winner: {winner.name}, with validation {metric.label} {estimate} from {seeds}."]
        lines += self._test_lines()
        lines += like_guessing(metric, statistics.guessing(self.on_test or winner))
        finalists, search = self.finalist_comparisons, self.search_comparisons
        searching = "screening trials, which trained less" if self.spec.screen else "search"
        for title, comparisons in {
            "finalists on fresh seeds": finalists,
            searching: search,
        }.items():
            if comparisons:
                lines.append(f"Exploratory, from the {title}:")
                lines += [f"  {each.sentence()}" for each in comparisons[:_SENTENCES]]
                if rest := [each.verdict for each in comparisons[_SENTENCES:]]:
                    lines.append(
                        f"  {len(rest)} more, of which {rest.count('unclear')} are unclear."
                    )
        images = f"these {len(winner.first):,} validation images"
        return "\n".join(lines + caveats(finalists or search, images))

    def _test_lines(self) -> list[str]:
        if not (score := self.on_test):
            why = "every finalist failed on a fresh seed"
            if not self.spec.finalists:
                why = "confirmation was turned off"
            elif self.finalists:
                why = "there is no test split"
            elif self.confirmation.out_of_time:
                why = "the time ran out"
            cheap = (
                []
                if self.finalists or not self.spec.screen
                else ["The model is a screening trial's."]
            )
            return [f"Not confirmed, as {why}. Everything here is exploratory.", *cheap]
        if self.test and self.test.verdict == "better" and not self.confirmed:
            claim = f"Not confirmed, as there was time for one seed only: {self.test.sentence()}"
        elif self.test:
            claim = {
                "better": "Confirmed on the test split, against the baseline",
                "unclear": "Not confirmed on the test split, against the baseline",
                "worse": "The search's best setting lost to the baseline on the test split, so the "
                "model is the baseline's",
            }[self.test.verdict] + f": {self.test.sentence()}"
        elif self.is_baseline:
            claim = "The winner is the baseline: the search found nothing that did better."
        else:
            why = "the time ran out" if self.confirmation.out_of_time else "it failed to train"
            claim = f"Not confirmed against the baseline, as {why}."
        estimate = score.metric.with_interval(score.mean, statistics.interval(score))
        return [
            claim,
            f"The winner's test {score.metric.label} is {estimate}. This test split has now been "
            f"scored {self.test_scorings} times, counting each model.",
        ]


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
    rivals = [each for each in searched if not (spec.screen and spec.finalists and is_baseline(each))]
    best = [each.params for each in rivals[: spec.finalists or int(bool(spec.screen))]]
    wanted = [*best[:1], *[plan.baseline] * bool(spec.finalists), *best[1:]]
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
    tested = [
        SeedRuns(
            s.name, {seed: runner.results[k].scores["test"] for seed, k in s.keys.items()}, s.metric
        )
        for s in sides
    ]
    comparison = statistics.compare([(tested[0], tested[1])])[0] if tested[1:] else None
    lost = comparison is not None and comparison.verdict == "worse"
    winner, on_test = (sides[1], tested[1]) if lost else (leader, tested[0])
    return Selection(
        winner, is_baseline(winner), searched, confirmation, spec, on_test, comparison, scorings
    )
