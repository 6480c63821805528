"""What a model's decisions come to on labelled images: their cost, and the work left for people."""

from transferlab.evaluation.metrics import ACCURACY, COST, Interval
from transferlab.results import Record
from transferlab.runtime.decisions import CONFIDENCE, EVERY_IMAGE


class Cost(Record):
    """The mean cost per image, with every image answered, beside the best constant answer's."""

    value: float
    interval: Interval
    constant_answer: str
    constant_cost: float

    def sentence(self, split: str, stated: bool) -> str:
        own = f"Cost per image ({split}): {COST.with_interval(self.value, self.interval)}. "
        warning = " That is cheaper than this model." if self.constant_cost < self.value else ""
        return (
            f"{'' if stated else own}Always answering {self.constant_answer} would cost "
            f"{COST.format(self.constant_cost)} ({split}).{warning}"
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
        if self.max_error is None:
            return [f"Marked for a person as unfamiliar ({split}): {self.unfamiliar:.1%}."]
        limit, level = f"{100 * self.max_error:g}%", f"{CONFIDENCE:.0%}"
        if self.min_confidence == EVERY_IMAGE:
            return [
                f"Every image is marked for a person: no threshold could be shown to keep errors "
                f"under {limit} with {level} confidence. Raise --max-error, correct labels with "
                "`transferlab review`, or hold out more images."
            ]
        lines = [
            f"Marked for a person ({split}): {self.share:.1%}, being {self.uncertain:.1%} "
            f"uncertain (confidence under {self.min_confidence:.1%}) and {self.unfamiliar:.1%} "
            "unfamiliar."
        ]
        if self.error_of_rest is not None and self.error_interval:
            errors = ACCURACY.with_interval(self.error_of_rest, self.error_interval)
            promise = f"The promise is {limit} at most, with {level} confidence."
            lines.append(f"Errors in the rest: {errors}. {promise}")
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
        cost = [self.cost.sentence(self.split, stated == COST.name)] if self.cost else []
        return cost + (self.review.sentences(self.split) if self.review else [])
