"""What travels with a set of weights."""

from dataclasses import dataclass, field
from typing import Any

from .errors import InputError
from .formats import FORMAT_VERSION, check_version
from .review_reasons import REASONS

SHORT_HASH = 16


@dataclass(frozen=True)
class ModelConfig:
    """The architecture, its classes by name, and how a picture is prepared for it."""

    model_name: str
    img_size: int
    classes: tuple[str, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    crop: str
    interpolation: str = "bilinear"
    margin: float = 1.14  # How much longer than the input the short side is, before the crop.
    # For a probe: the blocks that it pools, how many numbers they give, and its backbone's hash.
    taps: tuple[str, ...] = ()
    features: int = 0
    backbone_digest: str = ""
    # Already folded into the classifier's weights; kept so that it can be undone.
    temperature: float = 1.0
    # The rules of decisions.py: the cost of missing each class, the confidence under which an
    # answer is uncertain, and the error rate that this promises for the others.
    costs: tuple[float, ...] = ()
    min_confidence: float = 0.0
    max_error: float | None = None
    # A summary of the training images' features, by which familiarity.py tells what is unlike them.
    familiar: dict[str, Any] = field(default_factory=dict, repr=False)
    # Its images by split, so that it is never scored on those that it trained on. Each is a short
    # file hash and then, since format version 2, a fingerprint of the content; since version 3,
    # digests of its label and group follow if it has a group.
    # Under "inherited" are those that its starting weights had trained on.
    seen: dict[str, list[str]] = field(default_factory=dict, repr=False)
    # Its --group-pattern under "pattern", and under "forms" what its images' names looked like.
    naming: dict[str, Any] = field(default_factory=dict, repr=False)
    # The settings and tags of its training, by which `compare` tells the seeds of one setting.
    origin: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)

    @property
    def is_probe(self) -> bool:
        return bool(self.taps)

    @property
    def preprocessing(self) -> tuple[object, ...]:
        """All that decides which pixels the model is shown."""
        return self.crop, self.img_size, self.channels, self.resize, self.interpolation

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def trained_on(self) -> set[str]:
        return {*self.seen.get("train", ()), *self.seen.get("inherited", ())}

    @property
    def resize(self) -> int:
        """The short side before the centre is cropped."""
        return int(self.margin * self.img_size) if self.crop == "center" else self.img_size

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **vars(self)}

    def for_readers(self) -> dict[str, Any]:
        """The description for people and programs that prepare images themselves."""
        steps = (
            f"resize the short side to {self.resize}, crop the centre {self.img_size} square"
            if self.crop == "center"
            else f"resize the whole picture to {self.img_size} square"
        )
        fields = {
            name: value
            for name, value in vars(self).items()
            if name not in ("seen", "naming", "origin", "familiar")
        }
        return {
            "format_version": FORMAT_VERSION,
            **fields,
            "resize": self.resize,
            "channels": self.channels,
            "reasons": REASONS,
            "preprocessing": "Apply the EXIF rotation, convert to sRGB, lay transparency over "
            f"white, {steps} "
            f"(Pillow, {self.interpolation}), divide by 255, subtract mean, divide by std; "
            "layout NCHW.",
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], what: str) -> "ModelConfig":
        fields = dict(stored)
        check_version(fields.pop("format_version", None), what)
        if "classes" not in fields:
            raise InputError(f"{what} is from transferlab, but is not a model or a checkpoint.")
        for name in fields.keys() & {"classes", "mean", "std", "taps", "costs"}:
            fields[name] = tuple(fields[name])
        return cls(**fields)
