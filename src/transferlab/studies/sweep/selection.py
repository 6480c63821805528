"""From a search to a winner: confirmation on fresh seeds, the test split, and the verdict."""

from dataclasses import dataclass, replace

from transferlab.data.dataset import Item
from transferlab.evaluation import statistics
from transferlab.evaluation.statistics import SeedRuns
from transferlab.evaluation.verdicts import Comparison, caveats, like_guessing
from transferlab.paths import digest
from transferlab.runs.runner import always
from transferlab.runtime.errors import TrainingFailed
from transferlab.studies.sweep import storage
from transferlab.studies.sweep.search import Candidate, Search
from transferlab.studies.sweep.spec import Params, setting_id

_SENTENCES = 6


@dataclass(frozen=True)
class Selection:
    """The winner of a study, and the evidence for it."""

    winner: Candidate
    is_baseline: bool
    searched: list[Candidate]
    finalists: list[Candidate]
    on_test: SeedRuns | None = None  # The winner's.
    test: Comparison | None = None  # The leader on validation, against the baseline.
    test_scorings: int = 0

    @property
    def confirmed(self) -> bool:
        return self.test is not None and self.test.verdict == "better"

    @property
    def search_comparisons(self) -> list[Comparison]:
        pooled = statistics.seed_variance(self.searched + self.finalists)
        return _leader_against_rest(self.searched, pooled)

    @property
    def finalist_comparisons(self) -> list[Comparison]:
        return _leader_against_rest(self.finalists)

    def verdict(self) -> str:
        winner, metric = self.winner, self.winner.metric
        seeds = f"{len(winner.runs)} fresh seeds" if self.finalists else "the search alone"
        estimate = metric.with_interval(winner.mean, statistics.interval(winner))
        lines = [f"Winner: {winner.name}, with validation {metric.label} {estimate} from {seeds}."]
        lines += self._test_lines()
        lines += like_guessing(metric, statistics.guessing(self.on_test or winner))
        finalists, search = self.finalist_comparisons, self.search_comparisons
        for title, comparisons in {"finalists on fresh seeds": finalists, "search": search}.items():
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
            why = "there is no test split" if self.finalists else "confirmation was turned off"
            return [f"Not confirmed, as {why}. Everything here is exploratory."]
        if self.test:
            claim = {
                "better": "Confirmed on the test split, against the baseline",
                "unclear": "Not confirmed on the test split, against the baseline",
                "worse": "The search's best setting lost to the baseline on the test split, so the "
                "model is the baseline's",
            }[self.test.verdict] + f": {self.test.sentence()}"
        elif self.is_baseline:
            claim = "The winner is the baseline: the search found nothing that did better."
        else:
            claim = "Not confirmed, as the baseline failed to train."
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
        errors = [trial.user_attrs.get("error", "") for trial in search.study.trials]
        raise TrainingFailed(f"Every trial failed. {max(errors, key=bool, default='')}")

    def is_baseline(candidate: Candidate) -> bool:
        return setting_id(candidate.params) == setting_id(plan.baseline)

    if not plan.spec.finalists:
        # A study that was searched with finalists has kept only its best trials' weights.
        for winner in searched:
            if runner.has_weights(winner.keys[winner.best_seed]):
                return Selection(winner, is_baseline(winner), searched, [])
        raise TrainingFailed("No setting that can win has kept its weights. Set --finalists.")

    settings = [*(each.params for each in searched[: plan.spec.finalists]), plan.baseline]
    finalists = _confirm(search, list({setting_id(each): each for each in settings}.values()))
    leader = finalists[0]
    if not test:
        return Selection(leader, is_baseline(leader), searched, finalists)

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
        winner, is_baseline(winner), searched, finalists, on_test, comparison, scorings
    )


def _confirm(search: Search, settings: list[Params]) -> list[Candidate]:
    """The settings that trained on every fresh seed, the best first."""
    plan = search.plan
    # Past the search's seeds, and different again each time that the study is extended.
    first = (plan.base.seed + 1000 * storage.filled(search.study)) % (2**32 - 1000)
    seeds = range(first, first + plan.spec.confirm_seeds)

    def key(params: Params, seed: int) -> str:
        return f"confirmation-{digest(params, seed)}"

    jobs = (
        replace(
            search.make_job(plan.settings(params, seed=seed)),
            key=key(params, seed),
            name=f"confirm-{search.candidate(params, {}).name}-seed{seed}",
            kind="confirmation",
            repeats=len(seeds),
        )
        for params in settings
        for seed in seeds
    )
    total = len(settings) * len(seeds)
    ended = search.runner.run(jobs, "Confirming", total, keep=always, log_weights=False)
    failed = {job.key for job, result in ended if isinstance(result, Exception)}
    finalists = [
        search.candidate(params, keys)
        for params in settings
        if failed.isdisjoint((keys := {seed: key(params, seed) for seed in seeds}).values())
    ]
    if not finalists:
        raise TrainingFailed("Every finalist failed on a fresh seed, and the baseline too.")
    return sorted(finalists)


def _leader_against_rest(
    candidates: list[Candidate], pooled: statistics.Component | None = None
) -> list[Comparison]:
    """The leader is known only afterwards, so the intervals allow for every possible pair."""
    pairs = [(candidates[0], other) for other in candidates[1:]]
    return statistics.compare(pairs, len(candidates) * (len(candidates) - 1) // 2, pooled)
