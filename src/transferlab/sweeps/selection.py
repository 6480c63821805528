"""Choosing finalists and a winner, and saying what may be claimed of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from transferlab import wording
from transferlab.evaluation import statistics
from transferlab.evaluation.predictions import merit
from transferlab.evaluation.statistics import SeedRuns
from transferlab.results import Comparison

_SENTENCES = 6


def ranked(contenders: Iterable[SeedRuns]) -> list[SeedRuns]:
    """Best first by the mean over seeds; on a tie, by the lower loss."""

    def standing(contender: SeedRuns) -> tuple[float, float]:
        loss = np.mean([run.metrics["loss"] for run in contender.runs.values()])
        return -round(merit(contender.metric, contender.mean), 12), float(loss)

    return sorted(contenders, key=standing)


def leader_against_rest(
    contenders: list[SeedRuns], pooled: statistics.Component | None = None
) -> list[Comparison]:
    """The leader is known only afterwards, so the intervals allow for every possible pair."""
    pairs = [(contenders[0], other) for other in contenders[1:]]
    return statistics.compare(pairs, len(contenders) * (len(contenders) - 1) // 2, pooled)


@dataclass(frozen=True)
class Evidence:
    winner: SeedRuns
    baseline: str
    search: list[Comparison]
    finalists: list[Comparison]
    confirming: bool
    test: Comparison | None
    test_score: SeedRuns | None
    test_scorings: int

    @property
    def confirmed(self) -> bool:
        return self.test is not None and self.test.verdict == "better"

    def verdict(self) -> str:
        winner, metric = self.winner, self.winner.metric
        seeds = f"{len(winner.runs)} fresh seeds" if self.confirming else "the search alone"
        estimate = wording.estimate(metric, winner.mean, statistics.interval(winner))
        lines = [f"Winner: {winner.name}, with validation {metric} {estimate} from {seeds}."]
        lines += self._on_test()
        lines += wording.like_guessing(metric, statistics.guessing(self.test_score or winner))
        stages = {"finalists on fresh seeds": self.finalists, "search": self.search}
        for title, comparisons in stages.items():
            if comparisons:
                lines.append(f"Exploratory, from the {title}:")
                lines += [f"  {wording.sentence(each)}" for each in comparisons[:_SENTENCES]]
                if rest := [each.verdict for each in comparisons[_SENTENCES:]]:
                    lines.append(
                        f"  {len(rest)} more in the report, {rest.count('unclear')} unclear."
                    )
        images = f"these {len(winner.first):,} validation images"
        return "\n".join(lines + wording.caveats(self.finalists or self.search, images))

    def _on_test(self) -> list[str]:
        if self.test_score is None:
            why = "there is no test split" if self.confirming else "confirmation was turned off"
            return [f"Not confirmed, as {why}. Everything here is exploratory."]
        score = self.test_score
        estimate = wording.estimate(score.metric, score.mean, statistics.interval(score))
        if self.test:
            label = "Not confirmed" if self.test.verdict == "unclear" else "Confirmed"
            claim = (
                f"{label} on the test split, against the baseline: {wording.sentence(self.test)}"
            )
        elif self.winner.name == self.baseline:
            claim = "The winner is the baseline: the search found nothing that did better."
        else:
            claim = "Not confirmed, as the baseline failed to train."
        return [
            claim,
            f"The winner's test {score.metric} is {estimate}. This test split has now been scored "
            f"{self.test_scorings} times, counting each model.",
        ]
