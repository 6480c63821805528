"""What a model's decisions come to on labelled images: their cost, and the work left for people."""

import numpy as np

from transferlab.evaluation.predictions import Predictions
from transferlab.results import Record
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.review_reasons import CONFIDENCE, EVERY_IMAGE, UNCERTAIN, UNFAMILIAR
from transferlab.runtime.tasks import Interval
from transferlab.runtime.tasks.classification.metrics import ACCURACY, COST
from transferlab.text.wording import SPLIT_NAMES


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


def cost_of(scores: Predictions) -> Cost | None:
    from transferlab.evaluation.statistics import model_interval  # Too slow for --help.

    if not scores.task.costs:
        return None
    constants = COST.compute(scores.tally().constant_answers())
    return Cost(
        value=scores.metrics[COST.name],
        interval=model_interval(scores, COST),
        constant_answer=scores.task.outputs[constants.argmin()],
        constant_cost=constants.min(),
    )


def _review_of(scores: Predictions, config: ModelConfig) -> Review | None:
    from transferlab.evaluation.statistics import share_of

    if scores.reasons is None:
        return None
    error = interval = None
    rest = scores.subset(np.flatnonzero(scores.reasons == 0))
    if len(rest) and "max_error" not in scores.task.meaningless:
        right = share_of(rest, rest.correct)
        error, interval = 1 - right.value, (1 - right.interval[1], 1 - right.interval[0])
    return Review(
        share=np.mean(scores.reasons > 0).item(),
        uncertain=np.mean(scores.reasons == UNCERTAIN),
        unfamiliar=np.mean(scores.reasons == UNFAMILIAR),
        error_of_rest=error,
        error_interval=interval,
        max_error=config.max_error,
        min_confidence=config.min_confidence,
    )


def outcome(split: str, scores: Predictions, config: ModelConfig) -> Decisions:
    return Decisions(split=split, cost=cost_of(scores), review=_review_of(scores, config))
