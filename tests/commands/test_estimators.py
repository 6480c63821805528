"""The scikit-learn estimators, inside scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import TINY, artifact, picture

import transferlab
from transferlab import ImageClassifier, ImageRegressor, InputError
from transferlab.training.probe.features import FeatureCache

TINTS = np.arange(36) % 3
PIXELS = np.stack([np.asarray(picture([5, row], tint)) for row, tint in enumerate(TINTS)])


@pytest.fixture
def small(client, backbone_file):
    return {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}


def test_parameters_are_the_options_of_the_commands():
    estimator = clone(ImageClassifier("finetune", lr=0.1)).set_params(epochs=2)
    assert estimator.get_params() == {"method": "finetune", "lr": 0.1, "epochs": 2}
    assert "lr=0.1" in repr(estimator) and "epochs" in estimator._repr_html_()
    assert is_classifier(estimator) and is_regressor(ImageRegressor())
    with pytest.raises(InputError, match="Did you mean 'img_size'"):
        estimator.set_params(image_size=3)
    with pytest.raises(NotFittedError):
        estimator.predict(PIXELS)


@pytest.mark.parametrize(
    ("options", "labels", "cause"),
    [
        ({}, TINTS / 4, "Use ImageRegressor"),
        ({}, [None, *TINTS[1:]], "Image 0 has no label"),
        ({}, ["1", *TINTS[1:]], "all text or all numbers"),
        ({}, [["a"] * (1 + tint) for tint in TINTS], "MultiLabelBinarizer"),
        ({}, ["a", "a "] * 18, "differ only in spaces"),
        ({"task": "regression"}, TINTS, "classification or ordinal"),
        ({"method": "sweep"}, TINTS, "one of probe, finetune, auto"),
    ],
)
def test_what_a_classifier_cannot_learn_is_refused(options, labels, cause):
    with pytest.raises(InputError, match=cause):
        ImageClassifier(**options).fit(PIXELS, labels)


def test_a_search_passes_each_image_once_and_answers_in_the_labels_type(small, monkeypatch):
    passed, compute = [], FeatureCache._compute
    monkeypatch.setattr(FeatureCache, "seconds", lambda *_: 0)  # Timing has passes of its own.
    monkeypatch.setattr(FeatureCache, "_compute", lambda s, p: passed.extend(p) or compute(s, p))
    labels = np.array([10, 2, -1])[TINTS]
    pipeline = make_pipeline(FunctionTransformer(lambda x: 255 - x), ImageClassifier(**small))
    grid = {"imageclassifier__class_weight": ["balanced"]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    search.fit(PIXELS, labels)
    assert len(passed) == len(PIXELS) and search.best_score_ > -0.3
    assert list(search.classes_) == [-1, 2, 10] and (search.predict(PIXELS) == labels).all()

    fitted, inverted = pickle.loads(pickle.dumps(search.best_estimator_[-1])), 255 - PIXELS
    column = pd.Series(list(inverted), index=np.arange(36)[::-1])
    assert (fitted.predict(column) == pd.Series(labels, column.index)).all()
    loaded = transferlab.load(fitted.result_)
    assert loaded.predict_proba(inverted) == pytest.approx(fitted.predict_proba(inverted), abs=1e-4)
    assert loaded.classes == ("-1", "2", "10") and list(loaded.classes_) == [-1, 2, 10]
    for answer in (loaded.predict(inverted)[0], *transferlab.classify(fitted.result_, inverted[0])):
        assert answer.label == 10 and answer.probabilities[10] == answer.probabilities["10"]
    assert (transferlab.predict(fitted.result_, inverted).to_frame()["label"] == labels).all()
    rows = loaded.embed(inverted)
    assert (TINTS[(rows @ rows.T - np.eye(36)).argmax(1)] == TINTS).all()
    with pytest.raises(InputError, match="Cannot read image 1"):
        fitted.predict([inverted[0], b"text"])


def test_grades_keep_their_own_order_and_groups_stay_together(small, client):
    grades = pd.Series(pd.Categorical.from_codes(TINTS, ["low", "medium", "high"], ordered=True))
    estimator = ImageClassifier(**small, task="ordinal", val_fraction=0.3)
    estimator.fit(PIXELS, grades, groups=np.arange(36) // 6)
    assert estimator.model_.classes == ("low", "medium", "high")
    likeliest = estimator.classes_[estimator.predict_proba(PIXELS).argmax(1)]
    assert np.mean(likeliest == grades) > 0.9 and estimator.score(PIXELS, grades) > 0.8
    split = pd.read_csv(artifact(client, estimator.result_.run_id, "split.csv"))
    assert list(split.groupby("group")["split"].nunique()) == [1] * 6
    assert set(split["split"]) == {"train", "val"}


def test_a_matrix_of_labels_comes_back_as_one(small):
    matrix = pd.DataFrame({"z": TINTS > 0, "a": TINTS == 1}).astype(int)
    answers = ImageClassifier(**small).fit(PIXELS, matrix).predict(PIXELS)
    assert answers.shape == (36, 2) and np.mean(answers == matrix.values) > 0.9


def test_a_regressor_takes_whole_numbers_for_amounts(small):
    grams = 100 * TINTS + np.arange(36) % 5
    answers = cross_val_predict(ImageRegressor(**small), pd.Series(list(PIXELS)), grams, cv=2)
    assert np.abs(answers - grams).mean() < 30


def test_a_fine_tuned_regressor_answers_as_its_loaded_model_does(client):
    fitted = ImageRegressor("finetune", **TINY, epochs=1).fit(PIXELS, TINTS * 1.5)
    expected = fitted.model_.predict(PIXELS).to_frame()
    assert fitted.predict(PIXELS) == pytest.approx(expected["value"].values, abs=1e-4)
    intervals = expected[["low", "high"]].values
    assert fitted.predict_interval(PIXELS) == pytest.approx(intervals, abs=1e-4)
