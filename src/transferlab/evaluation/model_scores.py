"""The results of the commands that score one model."""

from typing import Any

from transferlab.evaluation.decision_scores import Decisions
from transferlab.results import Judged, Record, Tracked
from transferlab.runtime.tasks import METRICS, Interval
from transferlab.text.wording import images_of


class Score(Record):
    """The monitored metric on one split, with its 95% interval."""

    images: int
    value: float
    interval: Interval


class LabelScore(Record):
    """How a model does on one of several labels."""

    name: str
    images: int  # That have it.
    given: int  # The images that the model gives it to.
    expected: float  # The sum of its probabilities.
    threshold: float
    precision: float
    recall: float
    f1: float
    average_precision: float


class Assessed(Tracked, Judged):
    """The result of scoring one model. The last of `scores` is the best evidence."""

    task: str = "classification"
    monitor: str = "accuracy"
    scores: dict[str, Score] = {}  # By split.
    metrics: dict[str, dict[str, float]] = {}  # All that mean something, by split.
    # These are on the last split.
    constant: float | None = None  # The score of giving every image the same answer.
    coverage: Score | None = None  # For numbers: the share of truths inside their interval.
    labels: list[LabelScore] | None = None
    advice: list[str] = []
    decisions: Decisions | None = None

    def details(self) -> list[str]:
        metric = METRICS[self.monitor]
        lines = [
            f"On the {images_of(split, each.images)}, its {metric.label} is "
            f"{metric.with_interval(each.value, each.interval)}."
            for split, each in list(self.scores.items())[:-1]
        ]
        return self.conclusion.notes + lines + self.remarks()

    def remarks(self) -> list[str]:
        """The decisions and the advice, less what the verdict has said."""
        lines = [*(self.decisions.lines(self.monitor) if self.decisions else ()), *self.advice]
        return [line for line in dict.fromkeys(lines) if line != self.conclusion.next]

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"split": split, "images": each.images, self.monitor: each.value}
            | dict(zip(("95% low", "95% high"), each.interval, strict=True))
            for split, each in self.scores.items()
        ] or super().rows()


class ModelResult(Assessed):
    """A trained model. The accuracies are there if its task has them.

    `accuracy` is on `scored_on`, which is the best evidence there is.
    """

    model_uri: str
    model_name: str = ""
    scored_on: str = ""  # cv, val or test.
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    cv_accuracy: float | None = None
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    classes: list[str]
    dataset_digest: str

    def details(self) -> list[str]:
        return [*super().details(), f"Model: {self.model_uri}"]
