"""The options and results of `review` and `select`."""

from typing import Annotated, Any, Literal

from transferlab.config import (
    PROBE_BACKBONE,
    Auto,
    DeviceOptions,
    ProbeOptions,
    UserPath,
    same_as,
    setting,
)
from transferlab.results import Record, Result
from transferlab.text.console import abbreviate, count

_LISTED = 10
TEST_WARNING = (
    "Correct a test label only if you would have done so without the model's opinion. Mending "
    "just those that it disputes makes it, and any model like it, look better than it is."
)


class BackboneOptions(DeviceOptions):
    """The probe whose opinion is asked. It shares its cached features with `probe`."""

    model_name: str = setting(PROBE_BACKBONE, "Any timm backbone.")
    weights: str = same_as(ProbeOptions, "weights")
    img_size: Annotated[int | None, Auto] = same_as(ProbeOptions, "img_size")
    crop: Literal["center", "none"] = same_as(ProbeOptions, "crop")
    seed: int = same_as(ProbeOptions, "seed")


class ReviewOptions(BackboneOptions):
    count: int = setting(50, "How many suspects to list.", ge=1)
    save_dir: UserPath | None = setting(None, "Where the page and the CSV go. [review]")


class SelectOptions(BackboneOptions):
    count: int = setting(100, "How many images to choose.", ge=1, le=2000)
    save_dir: UserPath | None = setting(None, "Where the page and the CSV go. [to-label]")


class Suspect(Record):
    """`score` is the probability that a probe which never saw the image gives to other classes."""

    path: str
    label: str
    suggested: str
    score: float
    split: str


class ReviewResult(Result):
    suspects: list[Suspect]
    test_suspects: list[Suspect]
    images: int  # How many were ranked, beside the test images.
    disputed: int  # How many of those the probe takes for another class.
    page: str
    manifest: str

    def headline(self) -> str:
        return (
            f"A model that had not seen them disputes {self.disputed:,} of "
            f"{count(self.images, 'label')}.\n"
            "It is often the model that is wrong, so look at a picture before changing its label.\n"
            f"Correct the labels in {self.manifest}, and give that file as --data-root."
        )

    def rows(self) -> list[dict[str, Any]]:
        return [each.model_dump() for each in self.suspects]

    def details(self) -> list[str]:
        lines = ["The likeliest to be wrong, with the model's probability that they are:"] + [
            f"  {each.score:.1%}  {each.path}: labelled {each.label}, may be {each.suggested}"
            for each in self.suspects[:_LISTED]
        ]
        if self.test_suspects:
            apart = count(len(self.test_suspects), "disputed test image")
            lines.append(f"Listed apart: {apart}. {TEST_WARNING}")
        return [*lines, f"Look at the {len(self.suspects):,} likeliest in {self.page}"]


class Selected(Record):
    path: str
    suggested: str
    confidence: float


class SelectResult(Result):
    selected: list[Selected]  # The most useful first.
    pool: int
    already_labelled: int
    left_out_images: dict[str, str]  # Those, and what goes with held-out images, with the reason.
    needs_groups: bool  # Whether the labelled images have groups that the chosen ones lack.
    unreadable: list[str]
    page: str
    manifest: str

    def headline(self) -> str:
        cells = "labels and groups" if self.needs_groups else "labels"
        return (
            f"Chose {len(self.selected):,} of {count(self.pool, 'image')} to label next.\n"
            "They are varied, and a model is unsure of them, so its guesses are often wrong.\n"
            f"Fill in the empty {cells} in {self.manifest}, and give that file as --data-root."
        )

    def passed_over(self) -> str:
        held = len(self.left_out_images) - self.already_labelled
        kin = f"{held:,} as of a held-out group or picture, " if held else ""
        names = [*self.left_out_images, *self.unreadable]
        return (
            f"Passed over {self.already_labelled:,} as labelled already, {kin}and "
            f"{len(self.unreadable):,} as unreadable{': ' if names else ''}{abbreviate(names, 3)}."
        )

    def details(self) -> list[str]:
        return [self.passed_over(), f"Look at them in {self.page}"]

    def rows(self) -> list[dict[str, Any]]:
        return [each.model_dump() for each in self.selected]
