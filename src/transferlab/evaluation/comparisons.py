"""The outcome of a comparison, and its plain words: the same in the terminal and in reports."""

from collections.abc import Sequence
from typing import Literal

from transferlab.results import Record
from transferlab.runtime.tasks import METRICS, Interval, Metric

Standing = Literal["better", "worse", "unclear"]
Promotion = Literal["better", "no_worse", "unclear", "worse", "first", "same"]


class ClassScore(Record):
    """How many of a class's images a new model finds, and how many the holder of an alias."""

    name: str
    images: int
    new: int
    holder: int


class Comparison(Record):
    """`difference` is a minus b. The verdict is on a, so a lower loss is `better`."""

    a: str
    b: str
    metric: str
    difference: float
    interval: Interval
    verdict: Standing
    detectable: float
    allows_for_seeds: bool

    def reversed(self) -> "Comparison":
        """The same finding, said of b."""
        verdict = {"better": "worse", "worse": "better"}.get(self.verdict, self.verdict)
        sides = {"a": self.b, "b": self.a, "verdict": verdict, "difference": -self.difference}
        return self.model_copy(update=sides | {"interval": (-self.interval[1], -self.interval[0])})

    def gap(self) -> str:
        """The difference in words, with its interval."""
        metric = METRICS[self.metric]
        size, low, high = map(metric.format_difference, (self.difference, *self.interval))
        return f"{size} {metric.difference_unit} (95% interval {low} to {high})"

    def sentence(self) -> str:
        if self.verdict == "unclear":
            return f"It is unclear whether {self.a} or {self.b} is better: {self.gap()}."
        return f"{self.a} is {self.verdict} than {self.b}: {self.gap()}."


def could_be_missed(comparisons: Sequence[Comparison]) -> str:
    """A clause on the typical difference that these would have found four times in five."""
    metric = METRICS[comparisons[0].metric]
    typical = sorted(each.detectable for each in comparisons)[len(comparisons) // 2]
    size = f"{metric.format_difference(typical, '')} {metric.difference_unit}"
    return f"a real difference below about {size} could go unnoticed"


def one_seed(comparisons: Sequence[Comparison]) -> list[str]:
    if all(each.allows_for_seeds for each in comparisons):
        return []
    return [
        "Each side was trained with one seed, so this compares the trained models, and training "
        "them again could give another result."
    ]


def like_guessing(metric: Metric, constant: float | None) -> list[str]:
    if constant is None:
        return []
    return [
        f"Do not rely on it yet: the {metric.label} is not clearly better than the "
        f"{metric.format(constant)} that one constant answer would get, so check the labels, "
        "add images or train for longer."
    ]
