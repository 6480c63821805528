from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats
from sklearn import metrics as sklearn_metrics
from support import answers

from transferlab import InputError
from transferlab.evaluation import calibration, statistics
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.tasks import METRICS
from transferlab.runtime.tasks.classification import Classification, softmax
from transferlab.runtime.tasks.classification.metrics import ACCURACY

outcomes = st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=60)


def side(name, *runs, groups=None, metric="accuracy"):
    return statistics.SeedRuns(
        name, {seed: answers(r, groups) for seed, r in enumerate(runs)}, METRICS[metric]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(seed=st.integers(0, 1000), size=st.integers(1, 50))
def test_metrics_agree_with_scikit_learn(seed, size):
    rng = np.random.default_rng(seed)
    labels, shares = rng.integers(0, 5, size), softmax(rng.normal(size=(size, 5)))
    chosen = shares.argmax(1)
    present = np.unique(labels)
    areas = [sklearn_metrics.roc_auc_score(labels == c, shares[:, c]) for c in present]
    kappa = sklearn_metrics.cohen_kappa_score(labels, chosen, labels=range(5), weights="quadratic")
    names = [str(row) for row in range(size)]
    scored = Predictions(Classification(tuple("abcde")), names, names, names, labels, shares)
    assert scored.metrics == pytest.approx(
        {
            "accuracy": sklearn_metrics.accuracy_score(labels, chosen),
            "balanced_accuracy": sklearn_metrics.balanced_accuracy_score(labels, chosen),
            "macro_f1": sklearn_metrics.f1_score(labels, chosen, average="macro"),
            "loss": sklearn_metrics.log_loss(labels, shares, labels=range(5)),
            "roc_auc": np.mean(areas) if len(present) > 1 else 0.5,
            "kappa": np.nan_to_num(kappa),
            "cost": sklearn_metrics.zero_one_loss(labels, chosen),
        }
    )


@given(outcomes, st.sampled_from([each.name for each in Classification.metrics]))
def test_swapping_sides_mirrors_the_verdict(pairs, metric):
    a, b = (
        side(n, np.array(r), metric=metric)
        for n, r in zip("ab", zip(*pairs, strict=True), strict=True)
    )
    (forth,), (back,) = statistics.compare([(a, b)]), statistics.compare([(b, a)])
    assert forth.difference == -back.difference
    assert {forth.verdict, back.verdict} in ({"unclear"}, {"better", "worse"})
    assert forth.interval[0] <= forth.difference <= forth.interval[1]
    low, high = statistics.interval(a)
    assert low <= a.mean <= high


@pytest.mark.parametrize("right", [0, 100, 203, 205])
def test_one_run_gets_wilsons_interval(right):
    expected = scipy_stats.binomtest(right, 205).proportion_ci(method="wilson")
    assert statistics.interval(side("a", np.arange(205) < right)) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("lead", "verdict"), [(0, "unclear"), (1, "unclear"), (5, "unclear"), (6, "better")]
)
def test_few_disagreements_are_judged_as_mcnemars_exact_test_does(lead, verdict):
    pair = side("a", np.ones(205, bool)), side("b", np.arange(205) >= lead)
    (comparison,) = statistics.compare([pair])
    assert comparison.verdict == verdict
    assert (comparison.interval[0] > 0) == (verdict == "better")
    assert comparison.interval[1] > lead / 205
    words = {
        "unclear": "It is unclear whether a or b is better: ",
        "better": "a is better than b: ",
    }[verdict]
    assert comparison.sentence().startswith(f"{words}+{100 * lead / 205:.1f} points of accuracy (")


def test_groups_and_more_comparisons_widen_the_interval():
    a, b = np.ones(200, bool), np.arange(200) >= 10
    groups = np.arange(200) // 10
    assert statistics.compare([(side("a", a), side("b", b))])[0].verdict == "better"
    assert statistics.compare([(side("a", a), side("b", b))], family=100)[0].verdict == "unclear"
    grouped = side("a", a, groups=groups), side("b", b, groups=groups)
    assert statistics.compare([grouped])[0].verdict == "unclear"


def test_a_gap_that_seeds_disagree_on_is_unclear():
    a = side("a", *(np.arange(2000) < right for right in (1900, 1300, 1850)))
    b = side("b", *(np.arange(2000) < right for right in (1500, 1520, 1510)))
    assert statistics.compare([(a, b)])[0].verdict == "unclear"


def test_different_images_are_refused():
    with pytest.raises(InputError, match="different images"):
        statistics.compare([(side("a", np.ones(5, bool)), side("b", np.ones(6, bool)))])


def test_a_five_point_gap_is_found():
    rng, found, studies = np.random.default_rng(1), 0, 300

    def seeded(correct):
        """Each seed moves accuracy, by 0.5 points in standard deviation."""
        for change in np.rint(rng.normal(0, 5, 5)).astype(int):
            run = correct.copy()
            run[rng.choice(np.flatnonzero(correct == (change < 0)), abs(change), False)] ^= True
            yield run

    for _ in range(studies):
        kind = rng.choice(4, 1000, p=[0.125, 0.075, 0.7, 0.1])  # Only a, only b, both, neither.
        a, b = side("a", *seeded(kind % 2 == 0)), side("b", *seeded((kind == 1) | (kind == 2)))
        found += statistics.compare([(a, b)])[0].verdict == "better"
    print(f"found {found / studies:.1%}")
    assert found / studies >= 0.8


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 4))
    labels = (softmax(logits).cumsum(1) > rng.random((4000, 1))).argmax(1)
    names = [str(i) for i in range(4000)]
    timid = Predictions(
        Classification(tuple("abcd")), names, names, [""] * 4000, labels, softmax(logits / 2)
    )
    assert calibration.fit_temperature(timid) == pytest.approx(0.5, abs=0.03)
    assert calibration.calibration_error(timid) > 0.1
    assert calibration.calibration_error(calibration.cross_fitted(timid)) < 0.03


@pytest.mark.parametrize("size", [2, 8, 200])
def test_a_perfect_validation_set_supports_only_so_much_confidence(size):
    perfect = answers(np.ones(size, bool))
    temperature = calibration.fit_temperature(perfect)
    assert perfect.tempered(temperature).confidence == pytest.approx(
        (size + 1) / (size + 2), abs=1e-3
    )


@pytest.mark.parametrize(("right", "constant"), [(55, 0.5), (65, None)])
def test_a_score_that_a_constant_answer_could_match_is_pointed_out(right, constant):
    model = statistics.SeedRuns("", {0: answers(np.arange(100) < right)}, ACCURACY)
    assert statistics.guessing(model) == constant


@pytest.mark.parametrize("right", [60, 80, 100])
def test_a_cross_validated_score_is_about_as_sure_as_one_from_half_the_images(right):
    folded = replace(answers(np.arange(100) < right), cross_validated=True)
    found = statistics.model_interval(folded, ACCURACY)
    expected = scipy_stats.binomtest(right // 2, 50).proportion_ci(method="wilson")
    assert found == pytest.approx(tuple(expected), abs=0.015)
