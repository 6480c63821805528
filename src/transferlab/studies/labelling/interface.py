"""The options and results of `review` and `select`."""

from typing import Any, ClassVar

from transferlab.config import (
    PROBE_BACKBONE,
    Crop,
    DeviceOptions,
    ProbeOptions,
    Size,
    UserPath,
    same_as,
    setting,
)
from transferlab.results import Record, Result
from transferlab.text.console import abbreviate, count

Label = str | float | list[str]  # A class or a grade, a number, or several labels.

_LISTED = 10
TEST_WARNING = (
    "Correct a test label only if you would have done so without the model's opinion. Mending "
    "just those that it disputes makes it, and any model like it, look better than it is."
)


class BackboneOptions(DeviceOptions):
    """The probe whose opinion is asked. It shares its cached features with `probe`."""

    model_name: str = setting(PROBE_BACKBONE, "Any timm backbone.")
    weights: str = same_as(ProbeOptions, "weights")
    img_size: Size = same_as(ProbeOptions, "img_size")
    crop: Crop = same_as(ProbeOptions, "crop")
    seed: int = same_as(ProbeOptions, "seed")


class ReviewOptions(BackboneOptions):
    count: int = setting(50, "The most suspects to list.", ge=1)
    save_dir: UserPath | None = setting(None, "Where the page and the CSV go. [review]")


class SelectOptions(BackboneOptions):
    count: int = setting(100, "How many images to choose.", ge=1, le=2000)
    save_dir: UserPath | None = setting(None, "Where the page and the CSV go. [to-label]")


class ForLabelling(Result):
    """A page to label on, and a CSV for those who would rather fill that in."""

    saves: ClassVar[str]  # The name of the file that the page saves.

    task: str
    page: str
    manifest: str
    options: str  # What a command needs beside --data-root, to read either file.

    def notes(self) -> list[str]:
        """What is not on the page."""
        return []

    def _then(self) -> str:
        return f"and train with --data-root {self.saves}{self.options}, the file that it saves."


class Suspect(Record):
    """`score` is by a probe that never saw the image.

    It is the probability that the class, or the most doubtful of several labels, is wrong; how many
    grades off it is expected to be; or a number's error over the probe's median error.
    """

    path: str
    label: Label
    suggested: Label
    score: float
    split: str
    doubted: list[str]  # Of several labels, those that seem wrongly given or missing.
    doubt: str  # All this in words.


class ReviewResult(ForLabelling):
    saves: ClassVar[str] = "reviewed.csv"

    suspects: list[Suspect]  # The likeliest to be wrong first.
    test_suspects: list[Suspect]
    images: int  # How many were judged, beside the test images.
    disputed: int  # How many of those the probe disagrees with.
    test_disputed: int

    def headline(self) -> str:
        found = (
            f"A model that had not seen them disputes {self.disputed:,} of "
            f"{count(self.images, 'label')}."
        )
        if not self.suspects and not self.test_suspects:
            return (
                f"{found}\nIt cannot find a mistake that is made alike on many images.\n"
                "There is nothing to correct, so go on with the labels that you have."
            )
        return (
            f"{found}\n"
            "It is often the model that is wrong, so look at a picture before changing its label.\n"
            f"Correct them in {self.page}, {self._then()}"
        )

    def rows(self) -> list[dict[str, Any]]:
        return [each.model_dump() for each in self.suspects]

    def notes(self) -> list[str]:
        lines = []
        if more := self.disputed - len(self.suspects):
            listed = f"The {len(self.suspects):,} likeliest are listed"
            lines.append(f"{listed}, and a higher --count adds the other {more:,}.")
        if self.test_suspects:
            apart = f"{len(self.test_suspects):,} of the {count(self.test_disputed, 'test label')}"
            lines.append(f"After them come {apart} that it disputes. {TEST_WARNING}")
        return lines

    def details(self) -> list[str]:
        if not self.suspects and not self.test_suspects:
            return []
        lines = [f"  {each.path}: {each.doubt}" for each in self.suspects[:_LISTED]]
        if lines:
            lines.insert(0, f"The {len(lines)} likeliest to be wrong:")
        return [*lines, *self.notes(), f"To work in a spreadsheet instead, edit {self.manifest}"]


class Selected(Record):
    path: str
    suggested: Label
    confidence: float | None  # A number has none.


class SelectResult(ForLabelling):
    saves: ClassVar[str] = "labelled.csv"

    selected: list[Selected]  # The most useful first.
    pool: int
    already_labelled: int
    left_out_images: dict[str, str]  # Those, and what goes with held-out images, with the reason.
    needs_groups: bool  # Whether the labelled images have groups that the chosen ones lack.
    unreadable: list[str]

    def headline(self) -> str:
        why = "unlike the labelled ones" if self.task == "regression" else "hard to tell"
        task = "Give them labels and groups" if self.needs_groups else "Label them"
        return (
            f"Chose {len(self.selected):,} of {count(self.pool, 'image')} to label next.\n"
            f"They are varied, and {why}, so the model's guesses are often wrong.\n"
            f"{task} in {self.page}, {self._then()}"
        )

    def notes(self) -> list[str]:
        held = len(self.left_out_images) - self.already_labelled
        kin = f"{held:,} as of a held-out group or picture, " if held else ""
        names = [*self.left_out_images, *self.unreadable]
        if not names:
            return []
        return [
            f"Passed over {self.already_labelled:,} as labelled already, {kin}and "
            f"{len(self.unreadable):,} as unreadable: {abbreviate(names, 3)}."
        ]

    def details(self) -> list[str]:
        cells = "labels and groups" if self.needs_groups else "labels"
        instead = f"To work in a spreadsheet instead, fill in the empty {cells} in {self.manifest}"
        return [*self.notes(), instead]

    def rows(self) -> list[dict[str, Any]]:
        return [each.model_dump() for each in self.selected]
