"""The commands that help with labels: review and select."""

import os
from pathlib import Path

from transferlab.commands.base import command
from transferlab.data import in_memory
from transferlab.data.in_memory import Images
from transferlab.data.options import DataOptions
from transferlab.host.paths import user_path
from transferlab.runtime.errors import InputError
from transferlab.studies.labelling.interface import (
    ReviewOptions,
    ReviewResult,
    SelectOptions,
    SelectResult,
)


@command("review --data-root photos --count 20")
def review(*, data: DataOptions, options: ReviewOptions) -> ReviewResult:
    """Rank the labels most likely to be wrong. Your files are never changed."""
    from transferlab.studies.labelling.review import review

    return review(data, options)


@command("select new-photos --data-root photos --count 5")
def select(images: Images, *, data: DataOptions, options: SelectOptions) -> SelectResult:
    """Choose the unlabelled images that are most worth labelling next."""
    given = in_memory.listed(images)
    found = in_memory.named(given)
    if not all(source == user_path(name) for name, source in found):
        raise InputError("`select` lists files for someone to label, so give it paths or folders.")
    files = [name for name, _ in found]
    if absent := next((file for file in files if not os.path.lexists(user_path(file))), None):
        raise InputError(f"{absent} does not exist.")
    from transferlab.studies.labelling.select import select

    folders = [each for each in given if user_path(each).is_dir()]
    return select({file: _inside(Path(file), folders) for file in files}, data, options)


def _inside(file: Path, folders: list[str]) -> str:
    """The path that a group pattern sees, as it does in a data folder."""
    inside = (file.relative_to(folder) for folder in folders if file.is_relative_to(folder))
    return next(inside, file).as_posix()
