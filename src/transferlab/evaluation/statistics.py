"""Intervals and verdicts that allow for the images drawn, the seeds run and the questions asked.

docs/statistics.md states the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

from transferlab.evaluation import unseen_mistakes
from transferlab.evaluation.comparisons import Comparison, Standing
from transferlab.evaluation.model_scores import Score
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import Classification, Interval, Metric
from transferlab.runtime.tasks.classification.metrics import ACCURACY
from transferlab.runtime.tasks.sums import effective_count
from transferlab.runtime.tasks.task import Statistics

ALPHA = 0.05
POWER = 0.8
# The folds of a cross-validation share training images, so their errors are not independent.
_CROSS_VALIDATION_VARIANCE = 2
# The share of a group that is taken to go wrong along with any one of its images.
_TOGETHER = 0.25
# A small sample understates how lopsided a difference is.
_SKEW = 1.25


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
        left_out = (self._statistics(run, groups).without_each() for run in self.runs.values())
        return np.mean([*map(self.metric.compute, left_out)], axis=0)

    def counts(self, groups: np.ndarray) -> Statistics:
        return self._statistics(self.first, groups)

    def _statistics(self, run: Predictions, groups: np.ndarray) -> Statistics:
        return run.statistics(groups, ranked=self.metric.needs == "ranks")


# A variance and its degrees of freedom.
Component = tuple[float, float]


def _over_images(jackknife: np.ndarray, groups: np.ndarray) -> Component:
    count = len(jackknife)
    if count == len(groups):  # As in Wilson's interval, single images need no correction.
        return float(count * jackknife.var() * (1 - 1 / count) ** 2), np.inf
    return float((count - 1) * jackknife.var()), max(effective_count(np.bincount(groups)) - 1, 1)


def _skew(jackknife: np.ndarray) -> float:
    """How fast the variance grows as the estimate does."""
    parts = jackknife.mean() - jackknife
    return float((parts**3).sum() / (parts**2).sum()) if parts.any() else 0


def _over_seeds(values: np.ndarray) -> Component:
    if len(values) < 2:
        return 0.0, 1
    return float(values.var(ddof=1) / len(values)), len(values) - 1


def _unseen_mistakes(a: SeedRuns, b: SeedRuns, groups: np.ndarray) -> list[float]:
    """For each side, how far one more mistake that only it makes could move a difference.

    If the two have never disagreed, that mistake could take in a whole group. If they have, but
    this side was never the worse, it could take in part of one. Each group in which that has
    happened makes it less likely.
    """

    def fading(mistakes: np.ndarray) -> float:
        return 1 / (1 + len(np.unique(groups[mistakes]))) ** 2

    harms = [unseen_mistakes.Harm.of(side.counts(groups), side.metric) for side in (a, b)]
    gaps = a.first.errors - b.first.errors
    differ = (gaps != 0) & (np.abs(gaps) >= np.abs(gaps).max() / 2)  # Small ones prove nothing.
    either = max(max(each.worst, each.scarce, each.of_a_group * fading(differ)) for each in harms)
    return [
        max(either, _TOGETHER * harm.of_a_group * fading(differ & worse))
        for worse, harm in zip((gaps > 0, gaps < 0), harms, strict=True)
    ]


def _inflation(*sides: SeedRuns) -> float:
    folded = any(side.first.cross_validated for side in sides)
    return _CROSS_VALIDATION_VARIANCE if folded else 1


def _combine(components: list[Component]) -> tuple[float, float]:
    """The standard error, and Satterthwaite's degrees of freedom."""
    variance = sum(part for part, _ in components)
    spread = sum(part**2 / freedom for part, freedom in components)
    return variance**0.5, variance**2 / spread if spread else np.inf


def _reach(variance: float, slope: float, curve: float, critical: float) -> float:
    """The distance h at which h = critical * sqrt(variance + slope * h - curve * h ** 2)."""
    a, b, c = 1 / critical**2 + curve, slope, variance
    return float((b + np.sqrt(b**2 + 4 * a * c)) / (2 * a))


def interval(side: SeedRuns) -> Interval:
    """A 95% interval for a setting's metric on new images and new seeds.

    As in Wilson's interval, each end is judged by the variance that the score would have there.
    So it reaches further towards more mistakes, and few mistakes never make it look certain.
    """
    metric, groups, inflation = side.metric, side.first.group_numbers, _inflation(side)
    variance, freedom = _over_images(side.jackknife(groups), groups)
    counts = side.counts(groups)
    harm = unseen_mistakes.Harm.of(counts, metric)
    over_images = inflation * max(variance, harm.scarce**2), freedom
    error, freedom = _combine([over_images, _over_seeds(side.values)])
    critical = float(stats.t.isf(ALPHA / 2, freedom))
    worst, best = sorted(map(metric.signed, metric.bounds))
    span, shortfall = best - worst, best - metric.signed(side.mean)

    # Each further mistake adds a step to the variance: a likely one, or the mean of those seen.
    spread = shortfall * (1 - shortfall / span)
    step = harm.typical + _TOGETHER * (harm.of_a_group - harm.typical)
    steps = inflation * np.array([step, min(step, variance / spread) if spread > 0 else step])
    growth = 1 - 2 * shortfall / span
    z = float(stats.norm.isf(ALPHA / 2))
    wide = (critical / z * error) ** 2
    down = max(_reach(wide, each * growth, each / span, z) for each in steps)
    up = max(_reach(wide, -each * growth, each / span, z) for each in steps)

    value, flawless = (
        metric.signed(side.mean),
        unseen_mistakes.worst_if_flawless(counts, metric, z**2 * inflation),
    )
    ends = max(worst, min(value - down, metric.signed(flawless))), min(best, value + up)
    low, high = sorted(map(metric.signed, ends))
    return low + 0.0, high + 0.0  # Never -0.0.


def model_interval(predictions: Predictions, metric: Metric) -> Interval:
    """A 95% interval for one trained model's metric on new images."""
    return interval(SeedRuns("", {0: predictions}, metric))


def as_answers(predictions: Predictions, holds: np.ndarray) -> Predictions:
    """The same images, with an accuracy that is the share of which something holds."""
    task, everywhere = Classification(("no", "yes")), np.ones(len(holds), int)
    values = task.exact_values(holds.astype(int))
    return replace(predictions, task=task, targets=everywhere, values=values, answers=None)


def share_of(predictions: Predictions, holds: np.ndarray) -> Score:
    return score_of(as_answers(predictions, holds), ACCURACY)


def score_of(predictions: Predictions, metric: Metric) -> Score:
    value, interval = predictions.metrics[metric.name], model_interval(predictions, metric)
    return Score(images=len(predictions), value=value, interval=interval)


def best_constant(predictions: Predictions, metric: Metric) -> float:
    """The best score to be had by giving every image one and the same answer."""
    return float(max(metric.compute(predictions.tally().constant_answers()), key=metric.signed))


def guessing(side: SeedRuns) -> float | None:
    """What the best constant answer scores, if this side is not clearly better than that."""
    metric, constant = side.metric, best_constant(side.first, side.metric)
    clear = min(map(metric.signed, interval(side))) > metric.signed(constant)
    return None if clear else constant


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
        if run.hashes != first.hashes or run.labels != first.labels:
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
        jackknife = a.jackknife(groups) - b.jackknife(groups)
        variance, freedom = _over_images(jackknife, groups)
        most = a.metric.bounds[1] - a.metric.bounds[0]
        seeds = _seed_components(a, b, pooled)
        # A gap that comes from a few images or groups is more often underestimated than over.
        difference, skew = a.mean - b.mean, _SKEW * _skew(jackknife)
        unseen, reaches, noticed = _unseen_mistakes(a, b, groups), [], []
        if not a.metric.higher_is_better:
            unseen.reverse()
        for harm, slope in zip(unseen, (-skew, skew), strict=True):  # Downwards, then upwards.
            # Two imagined disagreements, so that a few images never look certain.
            over_images = (variance + 2 * harm**2) * _inflation(a, b), freedom
            error, in_all = _combine([over_images, *seeds])
            critical = float(stats.t.isf(ALPHA / 2 / (family or len(pairs)), in_all))
            reaches.append(_reach(error**2, max(slope, 0), 0, critical))
            noticed.append((critical + float(stats.t.ppf(POWER, in_all))) * error)
        low, high = difference - reaches[0], difference + reaches[1]
        least_gain, most_gain = sorted(map(a.metric.signed, (low, high)))
        verdict: Standing = "unclear"
        if groups.max() > 0 and not least_gain <= 0 <= most_gain:
            verdict = "better" if least_gain > 0 else "worse"
        comparisons.append(
            Comparison(
                a=a.name,
                b=b.name,
                metric=a.metric.name,
                difference=difference,
                interval=(max(low, -most), min(high, most)),
                verdict=verdict,
                detectable=min(most, *noticed),
                allows_for_seeds=bool(seeds),
            )
        )
    return comparisons


def leader_against_rest(
    ranked: Sequence[SeedRuns], pooled: Component | None = None, among: int = 0
) -> list[Comparison]:
    """The leader is known only afterwards, so the intervals allow for every possible pair.

    `among` counts the settings that these were picked from on the same images, if there were more.
    """
    count = max(among, len(ranked))
    pairs = [(ranked[0], other) for other in ranked[1:]]
    return compare(pairs, count * (count - 1) // 2, pooled)
