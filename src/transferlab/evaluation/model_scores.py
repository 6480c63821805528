"""How a model did on labelled images: its scores, its cost, and the work left for people."""

from typing import Any

from transferlab.evaluation.metrics import ACCURACY, COST, METRICS, Interval
from transferlab.results import Judged, Record, Tracked
from transferlab.runtime.review_reasons import CONFIDENCE, EVERY_IMAGE

SPLIT_NAMES = {
    "train": "training",
    "cv": "cross-validation",
    "val": "validation",
    "test": "test",
    "new": "new",
    "all": "all",
}


def images_of(split: str, number: int) -> str:
    """Such as "378 test images"."""
    kind = {"all": "", "cv": "cross-validated "}.get(split, f"{SPLIT_NAMES.get(split, split)} ")
    return f"{number:,} {kind}image{'s' * (number != 1)}"


class Cost(Record):
    """The mean cost per image, with every image answered, beside the best constant answer's."""

    value: float
    interval: Interval
    constant_answer: str
    constant_cost: float

    def sentence(self, stated: bool) -> str:
        own = f"The cost per image is {COST.with_interval(self.value, self.interval)}. "
        warning = " That is cheaper than this model." if self.constant_cost < self.value else ""
        return (
            f"{'' if stated else own}Always answering {self.constant_answer} would cost "
            f"{COST.format(self.constant_cost)} per image.{warning}"
        )


class Review(Record):
    """The shares of the images that are marked for a person, and the error rate of the rest."""

    share: float
    uncertain: float
    unfamiliar: float
    error_of_rest: float | None
    error_interval: Interval | None
    max_error: float | None
    min_confidence: float

    def sentences(self, split: str) -> list[str]:
        images = "the images" if split == "all" else f"the {SPLIT_NAMES.get(split, split)} images"
        if self.max_error is None:
            return [
                f"The model marks {self.unfamiliar:.1%} of {images} for a person to check, as "
                "they look unlike its training images."
            ]
        limit, level = f"{100 * self.max_error:g}%", f"{CONFIDENCE:.0%}"
        if self.min_confidence == EVERY_IMAGE:
            return [
                f"Every image is marked for a person: no threshold could be shown to keep errors "
                f"under {limit} with {level} confidence, so raise --max-error, correct labels with "
                "`transferlab review`, or hold out more images."
            ]
        lines = [
            f"It marks {self.share:.1%} of {images} for a person: {self.uncertain:.1%} as "
            f"uncertain (confidence under {self.min_confidence:.1%}) and {self.unfamiliar:.1%} "
            "as unfamiliar."
        ]
        if self.error_of_rest is not None and self.error_interval:
            errors = ACCURACY.with_interval(self.error_of_rest, self.error_interval)
            promise = f"The promise is {limit} at most, with {level} confidence."
            lines.append(f"It is wrong on {errors} of the rest. {promise}")
        return lines


class Decisions(Record):
    """`cost` is there if costs were given, and `review` if the model can mark an image."""

    split: str
    cost: Cost | None
    review: Review | None

    def metrics(self) -> dict[str, float]:
        return {f"{self.split}_review_share": self.review.share} if self.review else {}

    def lines(self, stated: str = "") -> list[str]:
        """`stated` names the metric that the reader has just been given."""
        cost = [self.cost.sentence(stated == COST.name)] if self.cost else []
        return cost + (self.review.sentences(self.split) if self.review else [])

    def warnings(self) -> list[str]:
        """What makes the model useless as it stands."""
        useless = self.review and self.review.min_confidence == EVERY_IMAGE
        return self.review.sentences(self.split) if self.review and useless else []


def not_in(verdict: str, decisions: Decisions | None, monitor: str, advice: list[str]) -> list[str]:
    """The decisions and the advice, less what the verdict has said."""
    lines = [*(decisions.lines(monitor) if decisions else ()), *advice]
    return [line for line in dict.fromkeys(lines) if line not in verdict]


class Score(Record):
    """The monitored metric on one split, with its 95% interval."""

    images: int
    value: float
    interval: Interval


class Assessed(Tracked, Judged):
    """The result of scoring one model. The last of `scores` is the best evidence."""

    monitor: str = ACCURACY.name
    scores: dict[str, Score] = {}  # By split.
    advice: list[str] = []
    decisions: Decisions | None = None

    def details(self) -> list[str]:
        metric = METRICS[self.monitor]
        lines = [
            f"On the {images_of(split, each.images)}, its {metric.label} is "
            f"{metric.with_interval(each.value, each.interval)}."
            for split, each in list(self.scores.items())[:-1]
        ]
        return self.notes + lines + self.remarks()

    def remarks(self) -> list[str]:
        return not_in(self.verdict, self.decisions, self.monitor, self.advice)

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"split": split, "images": each.images, self.monitor: each.value}
            | dict(zip(("95% low", "95% high"), each.interval, strict=True))
            for split, each in self.scores.items()
        ] or super().rows()
