"""The options that say how a folder becomes a data set."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from transferlab.config import Auto, Blank, Options, setting
from transferlab.data import memory_images
from transferlab.host.paths import user_path
from transferlab.runtime.tasks import KINDS, Ordinal

# What may stand for a data folder: the synthetic study's target images.
BUILT_IN_LINES = "builtin:lines"
_USUAL_FRACTION = 0.15
if TYPE_CHECKING:
    TaskName = str
else:
    TaskName = Literal["auto", *KINDS]


def _data_root(path: Path) -> Path:
    if str(path) == BUILT_IN_LINES:
        return path
    if not user_path(path).exists():
        raise ValueError(f"{user_path(path)} does not exist")
    memory_images.hold(user_path(path))
    return user_path(path)


class Repeatable:
    """Marks an option that the command line may give several times."""


def _saved(value: Any) -> Any:
    """A DataFrame becomes a manifest, so that its run can be resumed and evaluated."""
    if not hasattr(value, "to_csv") and not hasattr(value, "to_pandas"):
        return value
    from transferlab.data.reading import frames

    return frames.save(value)


def _text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return value


def _run_or_path(value: Any) -> Any:
    is_path = isinstance(value, str | Path) and value and Path(value).expanduser().exists()
    return str(user_path(value)) if is_path or isinstance(value, Path) else value


Globs = Annotated[str | None, Blank, BeforeValidator(_text), Repeatable]


class DataOptions(Options):
    """How a folder becomes training, validation and test sets."""

    data_root: Annotated[
        Annotated[Path, AfterValidator(_data_root)] | None, Blank, BeforeValidator(_saved)
    ] = setting(None, "Folder of images, a zip archive, or a table such as a CSV manifest.")
    task: TaskName = setting(
        "auto", "What is predicted: a class, a grade, a number, or any number of labels."
    )
    grades: Annotated[str | None, Auto, BeforeValidator(_text)] = setting(
        None, "The grades from lowest to highest, as mild,moderate,severe. It implies ordinal."
    )
    include: Globs = setting(None, "Use only the images that match these globs, such as 'color/*'.")
    exclude: Globs = setting(None, "Leave out what matches these globs, such as 'masks,*_gt.png'.")
    label_pattern: Annotated[str | None, Auto] = setting(
        None, r"Regular expression that finds the label in a relative path, such as '(\w+)_\d+\.'."
    )
    split_from: Annotated[str | None, Blank, BeforeValidator(_run_or_path)] = setting(
        None, "A run, or its split.csv, whose images stay in the splits that they had there."
    )
    duplicates: Literal["auto", "drop", "keep"] = setting(
        "auto",
        "What to do with training images that duplicate a held-out one or share its group. "
        "auto drops them, but stops to ask if that takes much of a class.",
    )
    skip_bad: bool = setting(False, "Leave out unreadable files instead of stopping.")
    val_fraction: Annotated[float | None, Auto] = setting(
        None,
        "Share held out for validation. auto is 0.15, or none for a small probe.",
        gt=0,
        le=0.45,
    )
    test_fraction: Annotated[float | None, Auto] = setting(
        None, "Share held out for testing. auto is 0.15, or none for a small probe.", ge=0, le=0.45
    )
    group_pattern: Annotated[str | None, Auto] = setting(
        None, r"Regular expression that finds a group in a name or path, such as '^(\d+)', or none."
    )
    path_column: Annotated[str | None, Auto] = setting(None, "The manifest's column of paths.")
    label_column: Annotated[str | None, Auto] = setting(
        None, "The manifest's column of labels, or its columns of 0 and 1, as a,b,c."
    )
    split_column: Annotated[str | None, Auto] = setting(
        None, "The manifest's column of splits, or none."
    )
    group_column: Annotated[str | None, Auto] = setting(
        None, "The manifest's column of groups, or none."
    )

    @property
    def kind(self) -> str:
        """The task that is asked for, or auto."""
        return "ordinal" if self.grades and self.task == "auto" else self.task

    @property
    def order(self) -> list[str]:
        return [grade.strip() for grade in self.grades.split(",")] if self.grades else []

    def read_as(self, kind: str) -> Self:
        """For images whose kind of target a model or a stored run has settled."""
        return self.model_copy(update={"task": kind, "grades": None})

    @property
    def fractions(self) -> dict[str, float]:
        """The share of each split, if it has to be made."""
        asked = {"val": self.val_fraction, "test": self.test_fraction}
        return {name: _USUAL_FRACTION if share is None else share for name, share in asked.items()}

    @property
    def pattern(self) -> str | None:
        """The group pattern. `none` declines the groups of a model or of an earlier run."""
        return None if self.group_pattern == "none" else self.group_pattern

    def given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)

    @model_validator(mode="after")
    def _grades_are_ordinal(self) -> Self:
        if self.grades and not issubclass(KINDS[self.kind], Ordinal):
            raise ValueError(f"--grades has no meaning for --task {self.task}. Leave one out")
        if self.grades and not 1 < len(set(self.order) - {""}) == len(self.order):
            raise ValueError("--grades must name two or more grades, each once, as mild,severe")
        return self

    @field_validator("group_pattern", "label_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern
