"""Intervals and verdicts that allow for the images drawn, the seeds run and the questions asked.

docs/statistics.md states the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from transferlab.evaluation.metrics import Interval, Metric
from transferlab.evaluation.predictions import Predictions
from transferlab.evaluation.verdicts import Comparison
from transferlab.runtime.errors import InputError

ALPHA = 0.05
POWER = 0.8
# The folds of a cross-validation share training images, so their errors are not independent.
_CROSS_VALIDATION_VARIANCE = 2


@dataclass(frozen=True, eq=False)
class SeedRuns:
    """One setting: its predictions on a fixed set of images, by seed."""

    name: str
    runs: dict[int, Predictions]
    metric: Metric

    @cached_property
    def values(self) -> np.ndarray:
        return np.array([self.runs[seed].metrics[self.metric.name] for seed in sorted(self.runs)])

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def first(self) -> Predictions:
        return self.runs[min(self.runs)]

    def jackknife(self, groups: np.ndarray) -> np.ndarray:
        """The mean over seeds with each group of images left out in turn."""
        tallies = (run.tallies(groups, self.metric.needs == "ranks") for run in self.runs.values())
        return np.mean([self.metric.compute(tally.without_each()) for tally in tallies], axis=0)


# A variance and its degrees of freedom.
Component = tuple[float, float]


def _over_images(jackknife: np.ndarray) -> Component:
    return float((len(jackknife) - 1) * jackknife.var()), max(len(jackknife) - 1, 1)


def _over_seeds(values: np.ndarray) -> Component:
    if len(values) < 2:
        return 0.0, 1
    return float(values.var(ddof=1) / len(values)), len(values) - 1


def _one_disagreement_each_way(side: SeedRuns, groups: int) -> float:
    """The variance of two imagined disagreements, so that a few images never look certain."""
    if side.metric.needs == "costs":
        return 2 * float(side.first.stakes.max() / groups) ** 2
    return 2 / groups**2 if np.isfinite(side.metric.bounds[1]) else 0


def _combine(components: list[Component]) -> tuple[float, float]:
    """The standard error, and Satterthwaite's degrees of freedom."""
    variance = sum(part for part, _ in components)
    spread = sum(part**2 / freedom for part, freedom in components)
    return variance**0.5, variance**2 / spread if spread else 1.0


def interval(side: SeedRuns, cross_validated: bool = False) -> Interval:
    """A 95% interval for a setting's metric on new images and new seeds."""
    jackknife = side.jackknife(side.first.group_numbers)
    metric, mean, groups = side.metric, side.mean, len(jackknife)
    variance, freedom = _over_images(jackknife)
    if not metric.is_share:  # Wilson's interval is cautious already.
        variance += _one_disagreement_each_way(side, groups)
    inflation = _CROSS_VALIDATION_VARIANCE if cross_validated else 1
    error, freedom = _combine([(inflation * variance, freedom), _over_seeds(side.values)])
    half = error * float(stats.t.isf(ALPHA / 2, freedom))
    if not metric.is_share:
        return max(metric.bounds[0], mean - half), min(metric.bounds[1], mean + half)
    # Wilson's interval, at the number of independent images that would be this precise.
    size = len(side.first) if half else max(1, groups // inflation)
    independent = groups == size and len(side.runs) == 1 and metric.binomial
    if half and (cross_validated or not independent):
        size = min(size, max(1, round(mean * (1 - mean) * (stats.norm.isf(ALPHA / 2) / half) ** 2)))
    low, high = stats.binomtest(round(mean * size), size).proportion_ci(1 - ALPHA, "wilson")
    return min(float(low), mean), max(float(high), mean)


def model_interval(
    predictions: Predictions, metric: Metric, cross_validated: bool = False
) -> Interval:
    """A 95% interval for one trained model's metric on new images."""
    return interval(SeedRuns("", {0: predictions}, metric), cross_validated)


def guessing(side: SeedRuns) -> float | None:
    """What the best constant answer scores, if this side is not clearly better than that."""
    metric = side.metric
    constant = max(metric.compute(side.first.tally().constant_answers()), key=metric.signed)
    clear = min(map(metric.signed, interval(side))) > metric.signed(constant)
    return None if clear else float(constant)


def detectable(images: int, disagreement: float) -> float:
    """The gap in accuracy that `compare` would find, between models that differ on this share."""
    error = (disagreement / images + 2 / images**2) ** 0.5
    return min(1.0, float(stats.norm.isf(ALPHA / 2) + stats.norm.ppf(POWER)) * error)


def seed_variance(sides: Sequence[SeedRuns]) -> Component | None:
    """The variance from seed to seed, pooled over the settings that have several."""
    freedom = sum(len(each.values) - 1 for each in sides)
    squares = sum(float(each.values.var()) * len(each.values) for each in sides)
    return (squares / freedom, freedom) if freedom else None


def _seed_components(a: SeedRuns, b: SeedRuns, pooled: Component | None) -> list[Component]:
    if len(a.runs) > 1 and a.runs.keys() == b.runs.keys():
        return [_over_seeds(a.values - b.values)]
    components = [_over_seeds(each.values) for each in (a, b) if len(each.runs) > 1]
    if pooled and (single := 2 - len(components)):
        components.append((single * pooled[0], pooled[1]))
    return components


def _shared_groups(a: SeedRuns, b: SeedRuns) -> np.ndarray:
    first = a.first
    for run in (*a.runs.values(), *b.runs.values()):
        if run.hashes != first.hashes or not np.array_equal(
            np.array(run.classes)[run.labels], np.array(first.classes)[first.labels]
        ):
            raise InputError(
                f"{a.name} and {b.name} were scored on different images or labels, so they cannot "
                "be compared. Score both on one set with `evaluate`, then compare those runs."
            )
    # The coarser grouping is the more cautious, where only one side was told of groups.
    return min(first.group_numbers, b.first.group_numbers, key=np.max)


def compare(
    pairs: Sequence[tuple[SeedRuns, SeedRuns]],
    family: int | None = None,
    pooled: Component | None = None,
) -> list[Comparison]:
    """Verdicts on a against b whose intervals hold together at 95%.

    `family` counts the comparisons that could have been made, where the pairs were picked after
    seeing the results. `pooled` stands in for the seed variance of a setting that ran once.
    """
    pooled = pooled or seed_variance(list({each: None for pair in pairs for each in pair}))
    comparisons = []
    for a, b in pairs:
        groups = _shared_groups(a, b)
        variance, freedom = _over_images(a.jackknife(groups) - b.jackknife(groups))
        most = a.metric.bounds[1] - a.metric.bounds[0]
        variance += _one_disagreement_each_way(a, groups.max() + 1)
        seeds = _seed_components(a, b, pooled)
        error, freedom = _combine([(variance, freedom), *seeds])
        critical = float(stats.t.isf(ALPHA / 2 / (family or len(pairs)), freedom))
        difference, half = a.mean - b.mean, critical * error
        gain = a.metric.signed(difference) if groups.max() > 0 else 0
        comparisons.append(
            Comparison(
                a=a.name,
                b=b.name,
                metric=a.metric.name,
                difference=difference,
                interval=(max(difference - half, -most), min(difference + half, most)),
                verdict="better" if gain > half else "worse" if gain < -half else "unclear",
                detectable=min(most, (critical + float(stats.t.ppf(POWER, freedom))) * error),
                allows_for_seeds=bool(seeds),
            )
        )
    return comparisons


def leader_against_rest(
    ranked: Sequence[SeedRuns], pooled: Component | None = None
) -> list[Comparison]:
    """The leader is known only afterwards, so the intervals allow for every possible pair."""
    pairs = [(ranked[0], other) for other in ranked[1:]]
    return compare(pairs, len(ranked) * (len(ranked) - 1) // 2, pooled)
