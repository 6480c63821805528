"""scikit-learn estimators. Each fit is one call of a command, and so one MLflow run."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from transferlab.commands import COMMANDS
from transferlab.commands.predict import open_predictor
from transferlab.data import cache_leases, in_memory, memory_images, scan
from transferlab.data.dataset import Item
from transferlab.data.in_memory import Images
from transferlab.data.reading import frames, spellings
from transferlab.evaluation.predictions import Predictions
from transferlab.runs import model_answers
from transferlab.runs.loaded_model import LoadedModel
from transferlab.runtime.errors import InputError, UnreadableImage, suggestion

_METHODS = ("probe", "finetune", "auto")
# The caller keeps the test images, and a search has no use for a gallery from each fit.
_DEFAULTS = {"test_fraction": 0, "report_images": False}


class _ImageEstimator(BaseEstimator):
    def __init__(self, method: str = "probe", **options: Any) -> None:
        self.set_params(method=method, **options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name == name.strip("_")}

    def set_params(self, **params: Any) -> Self:
        known = {"method"}.union(*(COMMANDS[method].fields for method in _METHODS))
        for name in params.keys() - (known - {"data_root", "dry_run"}):
            raise InputError(f"{self.__class__.__name__} has no '{name}'.{suggestion(name, known)}")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags

    def _fit(self, X: Images, y: Any, groups: Any, tasks: tuple[str, ...]) -> None:
        """The first of `tasks` is the default."""
        options = self.get_params()
        if (method := options.pop("method")) not in _METHODS:
            raise InputError(f"method must be one of {', '.join(_METHODS)}, not {method!r}.")
        if options.get("task", "auto") == "auto":
            options["task"] = "ordinal" if options.get("grades") else tasks[0]
        if options["task"] not in tasks:
            raise InputError(f"With these labels, the task must be {' or '.join(tasks)}.")
        data = frames.labelled(X, y, options["task"], groups)
        # A saved model answers in fp32, so only then can it use the features that the fit cached.
        shared = {"precision": "fp32"} if method == "probe" else {}
        self.result_ = COMMANDS[method](**data | _DEFAULTS | shared | options)
        self._predictor = open_predictor(self.result_, options.get("device", "auto"))
        self.model_ = LoadedModel(self._predictor)

    @cache_leases.holding()
    def _answers(self, X: Images) -> Predictions:
        """Through the cache, as `evaluate` gives them, so that the folds of a search share work."""
        check_is_fitted(self)
        if not (given := in_memory.listed(X)):
            raise InputError("There are no images to answer for.")
        paths = [*map(Path, memory_images.as_files(given)[1])]
        scanned = scan.scan(paths)
        for row, why in sorted(scanned.errors.items()):
            raise UnreadableImage(f"Cannot read image {row}, {paths[row]}: {why}.")
        task = self.model_.config.task
        # An item needs a label, which has no say in its answer.
        label = {"regression": "0", "multilabel": "[]"}.get(task.name, task.outputs[0])
        items = [Item(path, "", label, h) for path, h in zip(paths, scanned.hashes, strict=True)]
        return model_answers.score(self._predictor, items)


def _indexed(answers: np.ndarray, X: Images) -> Any:
    """A Series with the index of X, if that has one."""
    index = in_memory.index_of(X)
    return answers if index is None else pd.Series(answers, index)


class ImageClassifier(ClassifierMixin, _ImageEstimator):
    """Classes or grades of images or, from a matrix of 0 and 1, several labels for each.

    Args:
        method: The command that fits it: probe, finetune or auto.
        options: Any of that command's options, such as model_name or img_size.

    Attributes:
        classes_: The labels, sorted, or the places of a matrix's columns.
        result_: What the command returned, with its run id and verdict.
        model_: The loaded model, which also gives review marks, heat maps and embeddings.
    """

    def fit(self, X: Images, y: Any, groups: Any = None) -> Self:
        """Images with the same value in `groups` stay together in every split and fold."""
        tasks: tuple[str, ...]
        if getattr(y, "ndim", 1) == 2 and y.shape[1] > 1:
            names = [str(name).replace(",", "") for name in getattr(y, "columns", ())]
            classes, tasks = np.arange(y.shape[1]), ("multilabel",)
        else:
            names, classes, tasks = [], _classes(y), ("classification", "ordinal")
        names = [name.strip() for name in names or map(str, classes)]
        if len(set(spellings.unified(names).values())) < len(names):
            raise InputError(f"Some labels differ only in spaces or spelling: {names}.")
        self._fit(X, y, groups, tasks)
        spelt = spellings.unified([*self.model_.classes, *names])
        self._columns = np.array([self.model_.classes.index(spelt[name]) for name in names])
        self.classes_ = classes
        return self

    def predict(self, X: Images) -> Any:
        """A label for each image, of the type that `fit` was given; or a matrix of 0 and 1."""
        answers = self._answers(X).predicted
        if answers.ndim == 2:
            return answers[:, self._columns].astype(int)
        return _indexed(self.classes_[np.argsort(self._columns)][answers], X)

    def predict_proba(self, X: Images) -> np.ndarray:
        """A row for each image, with the columns in the order of `classes_`."""
        return self._answers(X).values[:, self._columns]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _classes(labels: Any) -> np.ndarray:
    cells = frames.label_cells(labels)
    for row, cell in enumerate(cells):
        if in_memory.is_missing(cell):
            raise InputError(f"Image {row} has no label. Fill it in or remove it.")
    if len({isinstance(cell, str) for cell in cells}) > 1 or not all(map(np.isscalar, cells)):
        raise InputError(
            "The labels must be all text or all numbers. For several labels an image, give a "
            "matrix of 0 and 1, as scikit-learn's MultiLabelBinarizer makes."
        )
    if type_of_target(cells) == "continuous":
        raise InputError("These labels are numbers with fractions. Use ImageRegressor.")
    return np.unique(cells)


class ImageRegressor(RegressorMixin, _ImageEstimator):
    """One number for each image. It has ImageClassifier's arguments, `result_` and `model_`."""

    def fit(self, X: Images, y: Any, groups: Any = None) -> Self:
        """Images with the same value in `groups` stay together in every split and fold."""
        self._fit(X, y, groups, ("regression",))
        return self

    def predict(self, X: Images) -> Any:
        return _indexed(self._answers(X).predicted[:, 0], X)

    def predict_interval(self, X: Images) -> np.ndarray:
        """The low and the high end of each image's 90% interval."""
        return self._answers(X).predicted[:, 1:]
