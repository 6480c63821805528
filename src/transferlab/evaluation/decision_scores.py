"""What a model's decisions come to on labelled images: their cost, and the work left for people."""

import numpy as np

from transferlab.evaluation.costs import as_text
from transferlab.evaluation.predictions import Predictions
from transferlab.results import Record
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.review_reasons import CONFIDENCE, EVERY_IMAGE, UNCERTAIN, UNFAMILIAR
from transferlab.runtime.tasks import Interval
from transferlab.runtime.tasks.classification.metrics import ACCURACY, COST
from transferlab.text.console import count
from transferlab.text.wording import split_adjective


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


class Gate(Record):
    """The two ways of being wrong about one class, in images."""

    name: str
    max_missed: float | None  # The promise.
    images: int  # Of the class.
    escapes: int  # Of those, the ones that get another answer and that no person sees.
    escape_interval: Interval | None  # Of their share.
    caught: int  # The ones that get another answer, and are marked.
    false_alarms: int  # Other images that are given this class, and that no person sees.
    marked_false_alarms: int

    def sentence(self, images: str) -> str:
        said = f"Of {self.images:,} {self.name} among {images}, {self.escapes:,} get another answer"
        said += " that no person sees"
        if self.escape_interval:
            share = ACCURACY.with_interval(self.escapes / self.images, self.escape_interval)
            said += f", which is {share}"
        promise = f" {_promise(self.max_missed)}" if self.max_missed else ""
        alarms = count(self.false_alarms, "false alarm")
        return f"{said}.{promise} It gives {alarms} of {self.name} that no person sees."


def _promise(limit: float) -> str:
    return f"The promise is {100 * limit:g}% at most, with {CONFIDENCE:.0%} confidence."


class Review(Record):
    """The shares of the images that are marked for a person, and what the rest come to."""

    share: float
    uncertain: float
    unfamiliar: float
    error_of_rest: float | None
    error_interval: Interval | None
    max_error: float | None
    min_confidence: float
    gates: list[Gate] = []
    max_review: float | None = None
    review_bound: float | None = None  # The least share that can be promised.
    affordable: dict[str, float] = {}  # The --max-missed that `max_review` would allow.

    @property
    def makes_promises(self) -> bool:
        return bool(self.max_error or self.max_review or any(g.max_missed for g in self.gates))

    def warnings(self) -> list[str]:
        """A promise that was asked for and cannot be made."""
        if self.max_error and self.min_confidence == EVERY_IMAGE:
            return [
                f"Every image is marked for a person: no threshold could be shown to keep errors "
                f"under {100 * self.max_error:g}% with {CONFIDENCE:.0%} confidence, so raise "
                "--max-error, correct labels with `transferlab review`, or hold out more images."
            ]
        if not (self.max_review and self.review_bound and self.review_bound > self.max_review):
            return []
        limits = as_text(self.affordable)
        other = f"ask for --max-missed {limits}" if limits else "loosen the other limits"
        return [
            f"--max-review {self.max_review:g} cannot be promised, as the model's other rules come "
            f"first and may send {self.review_bound:.1%} of images to a person: allow that, "
            f"{other}, or add labelled images."
        ]

    def sentences(self, split: str) -> list[str]:
        images = "the images" if split == "all" else f"the {split_adjective(split)} images"
        gates = [gate.sentence(images) for gate in self.gates]
        if not self.makes_promises:
            share = f"{self.unfamiliar:.1%}" if self.unfamiliar else "none"
            unlike = "as unlike its training images, for a person to check"
            return [f"The model marks {share} of {images} {unlike}.", *gates]
        if self.min_confidence == EVERY_IMAGE:
            return self.warnings()
        under = f" (confidence under {self.min_confidence:.1%})"
        if any(gate.max_missed for gate in self.gates):
            under = ""
        promise = "" if self.warnings() or not self.max_review else f" {_promise(self.max_review)}"
        lines = [
            f"It marks {self.share:.1%} of {images} for a person: {self.uncertain:.1%} as "
            f"uncertain{under} and {self.unfamiliar:.1%} as unfamiliar.{promise}"
        ]
        if self.error_of_rest is not None and self.error_interval:
            errors = ACCURACY.with_interval(self.error_of_rest, self.error_interval)
            promise = f" {_promise(self.max_error)}" if self.max_error else ""
            lines.append(f"It is wrong on {errors} of the rest.{promise}")
        return lines + gates + self.warnings()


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
        """What the model was asked for, and does not do."""
        return self.review.warnings() if self.review else []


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


def guarded(config: ModelConfig) -> list[str]:
    """The classes that a model was told not to miss or, if it makes promises, the one it seeks."""
    task = config.task
    costly = [name for name, cost in zip(task.outputs, task.costs, strict=False) if cost > 1]
    sought = [config.sought] if config.sought and config.makes_promises else []
    return [*dict.fromkeys([*config.max_missed, *costly])] or sought


def _gate_of(scores: Predictions, name: str, limit: float | None) -> Gate:
    from transferlab.evaluation import gates, statistics

    (present, given), marked = gates.present_and_given(scores, name), gates.marked(scores)
    escaped, rows = present & ~given & ~marked, np.flatnonzero(present)
    share = statistics.share_of(scores.subset(rows), escaped[rows]) if len(rows) else None
    return Gate(
        name=name,
        max_missed=limit,
        images=len(rows),
        escapes=escaped.sum(),
        escape_interval=share.interval if share else None,
        caught=(present & ~given & marked).sum(),
        false_alarms=(given & ~present & ~marked).sum(),
        marked_false_alarms=(given & ~present & marked).sum(),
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
        gates=[_gate_of(scores, name, config.max_missed.get(name)) for name in guarded(config)],
        max_review=config.max_review,
        review_bound=config.review_bound,
        affordable=config.affordable,
    )


def outcome(split: str, scores: Predictions, config: ModelConfig) -> Decisions:
    return Decisions(split=split, cost=cost_of(scores), review=_review_of(scores, config))
