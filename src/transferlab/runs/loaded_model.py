"""A trained model as Python code meets it."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch

from transferlab.data import cache_leases, in_memory
from transferlab.reports.answer_files import Answers, as_given, typed
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.familiarity import FeatureReader
from transferlab.runtime.images import ImageSource, map_threads, preprocess
from transferlab.runtime.predictor import Predictor


class LoadedModel:
    """What `transferlab.load` returns, for every kind of target."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self.config = predictor, predictor.config

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of its classes, grades or labels. A model of numbers has none."""
        return () if "value" in self.config.task.served else self.config.task.outputs

    @property
    def classes_(self) -> np.ndarray:
        """The same, in the type that they were given in, as scikit-learn has them."""
        return np.array([as_given(name, self.config.label_type) for name in self.classes])

    @cache_leases.holding()
    def predict(self, images: in_memory.Images, explain: bool = False) -> Answers:
        """Answer for files, folders, bytes, Pillow images, arrays, or a DataFrame's column.

        With `explain`, each answer also has `heatmap` and `peak`. An image that cannot be read
        raises an InputError.
        """
        found = _named(images)
        answers = Answers([name for name, _ in found], in_memory.index_of(images))
        streamed = self._predictor.stream((source for _, source in found), explain)
        for name, answer in zip(answers.paths, streamed, strict=True):
            if isinstance(answer, UnreadableImage):
                raise UnreadableImage(f"{name}: {answer}.")
            answers.append(type(answer)(**typed(vars(answer), self.config.label_type)))
        return answers

    def predict_proba(self, images: in_memory.Images) -> np.ndarray:
        """A row of probabilities for each image, with the columns in the order of `classes`."""
        if not self.classes:
            raise InputError(
                f"predict_proba has no meaning for a {self.config.task.name} model, which has no "
                "classes. Use predict, whose answers have `value` and `interval`."
            )
        rows = [[a.probabilities[name] for name in self.classes] for a in self.predict(images)]
        return np.reshape(rows, (-1, len(self.classes)))

    @cache_leases.holding()
    def embed(self, images: in_memory.Images) -> np.ndarray:
        """A row of features for each image. Each has length 1, so a dot product is a cosine."""
        view, predictor = self.config.view, self._predictor

        def prepare(image: tuple[str, ImageSource]) -> np.ndarray:
            try:
                return preprocess(view, image[1])
            except UnreadableImage as error:
                raise UnreadableImage(f"{image[0]}: {error}.") from None

        def batches(prepared: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            while batch := list(islice(prepared, predictor.hardware.chunk(view))):
                yield predictor.run(self._unit_features, np.stack(batch))[0]

        return np.concatenate([*batches(map_threads(prepare, in_memory.named(images)))])

    @cached_property
    def _reader(self) -> FeatureReader:
        return FeatureReader(self._predictor.model, ())

    def _unit_features(self, images: torch.Tensor) -> list[torch.Tensor]:
        """A probe's pooled features, or the input of a fine-tune's classifier."""
        features = self._reader(images)[1]
        if self.config.taps:
            features = features[:, self.config.descriptive]
        return [torch.nn.functional.normalize(features)]

    def __repr__(self) -> str:
        answers = f"{len(self.classes)} classes" if self.classes else self.config.task.name
        return f"LoadedModel({self.config.model_name!r}, {answers})"


def _named(images: Any) -> list[tuple[str, ImageSource]]:
    return in_memory.named(given) if (given := in_memory.listed(images)) else []
