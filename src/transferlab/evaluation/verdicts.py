"""The outcome of a comparison, and its plain words: the same in the terminal and in reports."""

from collections.abc import Sequence
from typing import Literal

from transferlab.evaluation.metrics import METRICS, Interval, Metric
from transferlab.results import Record


class Comparison(Record):
    """`difference` is a minus b. The verdict is on a, so a lower loss is `better`."""

    a: str
    b: str
    metric: str
    difference: float
    interval: Interval
    verdict: Literal["better", "worse", "unclear"]
    detectable: float
    allows_for_seeds: bool

    def sentence(self) -> str:
        metric = METRICS[self.metric]
        size, low, high = map(metric.format_difference, (self.difference, *self.interval))
        detail = f"{size} {metric.difference_unit} ({low} to {high})"
        if self.verdict == "unclear":
            return f"{self.a} against {self.b} is unclear: {detail}."
        return f"{self.a} is {self.verdict} than {self.b}: {detail}."


def caveats(comparisons: Sequence[Comparison], images: str) -> list[str]:
    """What the comparisons could not have shown."""
    if not comparisons:
        return []
    metric = METRICS[comparisons[0].metric]
    typical = sorted(each.detectable for each in comparisons)[len(comparisons) // 2]
    lines = [
        f"With {images} and these seeds, a difference smaller than about "
        f"{metric.format_difference(typical, '')} {metric.difference_unit} could well be missed."
    ]
    if not all(each.allows_for_seeds for each in comparisons):
        lines.append(
            "Each side ran with one seed, so this is about these trained models, "
            "and not yet about their settings."
        )
    return lines


def like_guessing(metric: Metric, constant: float | None) -> list[str]:
    if constant is None:
        return []
    return [
        f"The {metric.label} is not clearly better than the {metric.format(constant)} "
        "that one constant answer would get."
    ]
