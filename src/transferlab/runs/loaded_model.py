"""A trained model as Python code meets it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from transferlab.data import in_memory
from transferlab.reports.answer_files import as_row
from transferlab.results import as_html
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd


class Answers(list[Any]):
    """One answer for each image, in order. `paths` names the images."""

    paths: list[str]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each image, with any probabilities in columns p(NAME)."""
        import pandas as pd

        return pd.DataFrame(map(as_row, self.paths, map(vars, self)))

    def _repr_html_(self) -> str:
        return as_html(self.to_frame())


class Classifier(Predictor):
    """What `transferlab.load` returns, for every kind of target."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of its classes, grades or labels. A model of numbers has none."""
        return () if "value" in self.config.task.served else self.config.task.outputs

    def predict(self, images: in_memory.Images, explain: bool = False) -> Answers:
        """Answer for files, folders, bytes, Pillow images, arrays, or a DataFrame's column.

        With `explain`, each answer also has `heatmap` and `peak`. An image that cannot be read
        raises an InputError.
        """
        found = in_memory.named(given) if (given := in_memory.listed(images)) else []
        answers = Answers()
        answers.paths = [name for name, _ in found]
        streamed = self.stream((source for _, source in found), explain)
        for name, answer in zip(answers.paths, streamed, strict=True):
            if isinstance(answer, UnreadableImage):
                raise UnreadableImage(f"{name}: {answer}.")
            answers.append(answer)
        return answers

    def predict_proba(self, images: in_memory.Images) -> np.ndarray:
        """A row of probabilities for each image, with the columns in the order of `classes`."""
        if not self.classes:
            raise InputError(
                f"predict_proba has no meaning for a {self.config.task.name} model, which has no "
                "classes. Use predict, whose answers have `value` and `interval`."
            )
        answers = self.predict(images)
        return np.array([[each.probabilities[name] for name in self.classes] for each in answers])

    def __repr__(self) -> str:
        answers = f"{len(self.classes)} classes" if self.classes else self.config.task.name
        return f"Classifier({self.config.model_name!r}, {answers})"
