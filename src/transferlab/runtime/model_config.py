"""What travels with a set of weights."""

from dataclasses import dataclass, field, fields
from typing import Any

from .errors import InputError
from .formats import FORMAT_VERSION, check_version
from .review_reasons import REASONS, reasons, suspected
from .tasks import KINDS, Task
from .view import View

SHORT_HASH = 16


@dataclass(frozen=True)
class ModelConfig:
    """The architecture, what it predicts, and how a picture is prepared for it."""

    model_name: str
    task: Task
    view: View
    mean: tuple[float, ...]
    std: tuple[float, ...]
    method: str = "finetune"  # How it was trained.
    # For a probe: the blocks that it pools, how many numbers they give, and its backbone's hash.
    taps: tuple[str, ...] = ()
    features: int = 0
    backbone_digest: str = ""
    skews: int = 0  # How many of those numbers, at their end, are the skewness of a channel.
    # Already folded into the classifier's weights; kept so that it can be undone.
    temperature: float = 1.0
    # The confidence under which an answer is uncertain, and the error rate promised for the rest.
    min_confidence: float = 0.0
    max_error: float | None = None
    # For each output, the probability at which an image that gets another answer is uncertain.
    suspicion: tuple[float, ...] = ()
    max_missed: dict[str, float] = field(default_factory=dict)  # What that promises, by class.
    # The share of images for a person that was asked for, and the least that can be promised.
    max_review: float | None = None
    review_bound: float | None = None
    affordable: dict[str, float] = field(default_factory=dict)  # The `max_missed` within the first.
    # The class that every heat map is for, if the model is there to find it.
    sought: str | None = None
    # If Python gave its classes as int, float or bool, which its answers there then are as well.
    label_type: str = "str"
    # A summary of the training images' features, by which familiarity.py tells what is unlike them.
    familiar: dict[str, Any] = field(default_factory=dict, repr=False)
    # A mark for each of its images by split, so that it is never scored on those that it learnt.
    # Under "inherited" are those that its starting weights had trained on.
    seen: dict[str, list[str]] = field(default_factory=dict, repr=False)
    # Its --group-pattern under "pattern", and under "forms" what its images' names looked like.
    naming: dict[str, Any] = field(default_factory=dict, repr=False)
    # The settings and tags of its training, by which `compare` tells the seeds of one setting.
    origin: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)

    @property
    def descriptive(self) -> slice:
        """The columns of a probe's features by which images are alike or not."""
        return slice(self.features - self.skews)

    @property
    def trained_on(self) -> set[str]:
        return {*self.seen.get("train", ()), *self.seen.get("inherited", ())}

    @property
    def makes_promises(self) -> bool:
        return bool(self.max_error or self.max_missed or self.max_review)

    def reasons(self, values: Any, answers: Any, novelty: Any) -> Any:
        """Why a person should look at each image, as places in REASONS."""
        uncertain = self.task.confidence(values, answers) < self.min_confidence
        if self.suspicion:
            uncertain = uncertain | suspected(values, answers, self.suspicion)
        return reasons(uncertain, novelty)

    def to_json(self) -> dict[str, Any]:
        """The fields of the task and of the view stand beside the others."""
        own = {name: value for name, value in vars(self).items() if name != "view"}
        parts = {"task": self.task.name, **vars(self.task), **self.view.to_json()}
        return {"format_version": FORMAT_VERSION} | own | parts

    def for_readers(self) -> dict[str, Any]:
        """The description for people and programs that prepare images themselves."""
        private = ("seen", "naming", "origin", "familiar")
        public = {name: value for name, value in self.to_json().items() if name not in private}
        return public | self.view.for_readers() | {"reasons": REASONS}

    @classmethod
    def from_json(cls, stored: dict[str, Any], what: str) -> "ModelConfig":
        check_version(stored.get("format_version"), what)
        if "model_name" not in stored:
            raise InputError(f"{what} is from transferlab, but is not a model or a checkpoint.")

        def fields_of(kind: Any) -> dict[str, Any]:
            found = {each.name: stored[each.name] for each in fields(kind) if each.name in stored}
            return {k: tuple(v) if isinstance(v, list) else v for k, v in found.items()}

        kind = KINDS[stored.get("task", "classification")]
        parts: dict[str, Any] = {"task": kind(**fields_of(kind)), "view": View.from_json(stored)}
        if "method" not in stored and stored.get("taps"):  # A probe from before format 3.
            parts["method"] = "probe"
        return cls(**fields_of(cls) | parts)
