"""The commands that help with labels: review and select."""

import os

from transferlab.commands.base import command
from transferlab.commands.predict import Locations, image_files
from transferlab.data.options import DataOptions
from transferlab.paths import user_path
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
def select(images: Locations, *, data: DataOptions, options: SelectOptions) -> SelectResult:
    """Choose the unlabelled images that are most worth labelling next."""
    files = image_files(images)
    if absent := next((file for file in files if not os.path.lexists(user_path(file))), None):
        raise InputError(f"{absent} does not exist.")
    from transferlab.studies.labelling.select import select

    return select(files, data, options)
