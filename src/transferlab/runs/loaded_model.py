"""A trained model as Python code meets it."""

from typing import TYPE_CHECKING

import numpy as np

from transferlab.data import in_memory
from transferlab.reports.answer_files import as_row
from transferlab.results import as_html
from transferlab.runtime.errors import UnreadableImage
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tasks.classification import Prediction

if TYPE_CHECKING:
    import pandas as pd


class Answers(list[Prediction]):
    """One answer for each image, in order. `paths` names the images."""

    paths: list[str]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each image, with each class's probability in a column p(NAME)."""
        import pandas as pd

        return pd.DataFrame(map(as_row, self.paths, self))

    def _repr_html_(self) -> str:
        return as_html(self.to_frame())


class Classifier(Predictor):
    """What `transferlab.load` returns."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.config.task.outputs

    def predict(self, images: in_memory.Images) -> Answers:
        """Classify files, folders, bytes, Pillow images, arrays, or a DataFrame's column of those.

        An image that cannot be read raises an InputError.
        """
        found = in_memory.named(given) if (given := in_memory.listed(images)) else []
        answers = Answers()
        answers.paths = [name for name, _ in found]
        for name, answer in zip(answers.paths, self.stream(s for _, s in found), strict=True):
            if isinstance(answer, UnreadableImage):
                raise UnreadableImage(f"{name}: {answer}.")
            answers.append(answer)
        return answers

    def predict_proba(self, images: in_memory.Images) -> np.ndarray:
        """A row of probabilities for each image, with the columns in the order of `classes`."""
        answers = self.predict(images)
        return np.array([[each.probabilities[name] for name in self.classes] for each in answers])

    def __repr__(self) -> str:
        return f"Classifier({self.config.model_name!r}, {len(self.classes)} classes)"
