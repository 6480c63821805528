"""How much harm could come from mistakes that a sample happens not to hold.

A variance knows only of the mistakes that were seen. With few of those, or few groups, or a rare
class, an interval has to allow for these as well.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from transferlab.runtime.tasks import Metric
from transferlab.runtime.tasks.task import Statistics


@dataclass(frozen=True)
class Harm:
    """How far the metric moves with one more mistake, and with a group that is wholly wrong."""

    typical: float
    worst: float
    of_a_group: float
    scarce: float  # Of a class that so few groups hold that they cannot show how it varies.

    @classmethod
    def of(cls, by_group: Statistics, metric: Metric) -> Self:
        total = by_group.total()

        def harms(mistakes: np.ndarray) -> np.ndarray:
            return np.abs(metric.compute(total.with_mistakes(mistakes)) - metric.compute(total))

        images, groups = harms(np.diag(total.actual > 0).astype(float)), harms(by_group.actual)
        if not (images.any() and groups.any()):
            return cls(0, 0, 0, 0)
        # Weighted by themselves, as it is the larger harms that make up a variance.
        typical = np.average(images, weights=images * total.actual)
        of_a_group = max(typical, np.average(groups, weights=groups))
        holding = np.maximum((by_group.actual > 0).sum(0), 1)
        scarce = harms(np.diag(total.actual / holding)) / holding**2
        return cls(typical, images.max(), of_a_group, scarce.max())


def worst_if_flawless(by_group: Statistics, metric: Metric, z_squared: float) -> float:
    """The worst score that a result without any mistake would leave open.

    Wilson's bound, with each group as one image, gives the share of groups that could be wholly
    wrong: among all the images, or among those of any one class.
    """
    total, holding = by_group.total(), (by_group.actual > 0).sum(0)
    of_all = total.actual * z_squared / (len(by_group.actual) + z_squared)
    of_each = np.diag(total.actual * z_squared / (holding + z_squared))
    scores = metric.compute(total.flawless().with_mistakes(np.vstack([of_all, of_each])))
    return float(min(scores, key=metric.signed))
