"""The options that say how a folder becomes a data set."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, field_validator

from transferlab.config import Auto, Options, setting
from transferlab.paths import user_path

# What may stand for a data folder: the synthetic study's target images.
BUILT_IN_LINES = "builtin:lines"


def _data_root(path: Path) -> Path:
    if str(path) == BUILT_IN_LINES:
        return path
    if not user_path(path).exists():
        raise ValueError(f"{user_path(path)} does not exist")
    return user_path(path)


class DataOptions(Options):
    """How a folder becomes training, validation and test sets."""

    data_root: Annotated[Annotated[Path, AfterValidator(_data_root)] | None, Auto] = setting(
        None, "Folder of images, or a CSV or TSV manifest."
    )
    duplicates: Literal["auto", "drop", "keep"] = setting(
        "auto",
        "Training images that copy a held-out one. auto drops them, "
        "but stops to ask if that takes much of a class.",
    )
    skip_bad: bool = setting(False, "Leave out unreadable files instead of stopping.")
    val_fraction: float = setting(
        0.15, "Share held out for validation, if not given.", gt=0, le=0.45
    )
    test_fraction: float = setting(0.15, "Share held out for testing, if not given.", ge=0, le=0.45)
    group_pattern: Annotated[str | None, Auto] = setting(
        None, r"Regular expression that finds a group in a file name, such as '^(\d+)'."
    )
    path_column: Annotated[str | None, Auto] = setting(None, "The manifest's column of paths.")
    label_column: Annotated[str | None, Auto] = setting(None, "The manifest's column of labels.")
    split_column: Annotated[str | None, Auto] = setting(None, "The manifest's column of splits.")
    group_column: Annotated[str | None, Auto] = setting(None, "The manifest's column of groups.")

    @field_validator("group_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern
