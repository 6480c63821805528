from collections import defaultdict

import numpy as np
import pytest
from studies.simulation import simulated_sweep, with_accuracy

from transferlab.evaluation import statistics
from transferlab.studies.sweep import batch_sizes, spec, verdict

SEARCH = {"space": {"lr": {"low": 1e-3, "high": 3e-2}}, "sampler": "random", "pruner": "median"}


QUICK = {
    key: value
    for key, value in spec.read(spec.find("quick")).items()
    if key in ("screen", "finalists", "confirm_seeds", "drop")
}


def among_equals(seed, design):
    """Every setting is as good as every other, but has quirks of its own on each image."""
    rng = np.random.default_rng(seed)
    images = {"val": rng.normal(size=200), "test": rng.normal(size=400)}
    quirks = {}

    def correct(settings, split):
        size = len(images[split])
        lasting = quirks.setdefault((settings.lr, split), rng.normal(0, 0.6, size))
        return images[split] + lasting + rng.normal(0, 0.02) + rng.normal(0, 0.3, size) > -1

    return simulated_sweep(correct, seed, **SEARCH, points=[{}], trials=30, **design)[0]


@pytest.mark.parametrize("studies", [100, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("design", [{}, QUICK], ids=["default", "quick"])
def test_selecting_among_equals_is_rarely_confirmed(studies, design):
    claimed = confirmed = flattered = on_val = 0
    for selection in (among_equals(seed, design) for seed in range(studies)):
        if selection.test:
            confirmed += selection.confirmed
            claimed += selection.test.verdict != "unclear"
            assert ("Confirmed" in said(selection)) == selection.confirmed
            called_best = said(selection).startswith("The best setting")
            assert called_best == (selection.confirmed or selection.is_baseline)
            on_val += any(each.verdict != "unclear" for each in selection.finalist_comparisons)
            baseline = next(each for each in selection.finalists if each.name == selection.test.b)
            flattered += (
                statistics.compare([(selection.finalists[0], baseline)])[0].verdict == "better"
            )
    print(f"Of {studies}: {confirmed} confirmed, {claimed} clear, {flattered} better on validation")
    assert claimed / studies <= 0.05 and on_val / studies <= 0.05
    assert flattered > 2 * claimed, "the simulation must be one in which validation misleads"


@pytest.mark.parametrize(
    ("on_test", "winner", "confirmed", "words"),
    [
        (0.9, 0.01, True, "Confirmed: it beats the baseline"),
        (0.8, 0.01, False, "Not confirmed: its difference from the baseline"),
        (0.7, 0.002, False, "lost to the baseline on test"),
    ],
)
def test_the_test_split_decides_what_is_claimed_and_handed_over(on_test, winner, confirmed, words):
    def correct(settings, split):
        return with_accuracy(0.8 if settings.lr == 0.002 else 0.9 if split == "val" else on_test)

    selection, _ = simulated_sweep(correct, points=[{}, {"lr": 0.01}])
    assert (selection.winner.params, selection.confirmed) == ({"lr": winner}, confirmed)
    assert selection.on_test.mean == pytest.approx(max(on_test, 0.8))
    assert words in said(selection)
    assert ("Confirmed" in said(selection)) == confirmed


@pytest.mark.parametrize("trials", [36, 37])
@pytest.mark.parametrize("seed", range(5))
def test_a_setting_is_pruned_or_kept_as_a_whole_and_wins_on_all_its_seeds(seed, trials):
    rng = np.random.default_rng(seed)

    def correct(settings, split):
        return with_accuracy(rng.uniform(0.6, 0.95))

    selection, study = simulated_sweep(correct, seed, **SEARCH, trials=trials, seeds=3, finalists=0)
    by_setting = defaultdict(list)
    for trial in study.trials:
        by_setting[trial.params["lr"]].append(trial)
    states = [{trial.state.name for trial in each} for each in by_setting.values()]
    assert {"PRUNED"} in states and {"PRUNED", "COMPLETE"} not in states
    means = {
        lr: np.mean([trial.value for trial in each])
        for lr, each in by_setting.items()
        if len(each) == 3 and each[0].state.name == "COMPLETE"
    }
    assert selection.winner.params == {"lr": max(means, key=means.get)}


@pytest.mark.parametrize(
    ("space", "size"),
    [
        ({"freeze_epochs": {"low": 0, "high": 1}}, 2),
        ({"batch_size": {"low": 4, "high": 16, "step": 4}, "flip": [True, False]}, 8),
        ({"label_smoothing": {"low": 0, "high": 0.3, "step": 0.1}}, 4),
    ],
)
def test_a_finite_space_is_used_up_without_a_repeat(space, size):
    points = [{"label_smoothing": 0.3}] if "label_smoothing" in space else []
    _, study = simulated_sweep(lambda *_: with_accuracy(0.8), space=space, points=points, trials=20)
    drawn = [tuple(round(value, 6) for value in trial.params.values()) for trial in study.trials]
    assert len(drawn) == len(set(drawn)) == size


@pytest.mark.parametrize(
    ("drop", "seeds"),
    [
        ("never", {0.002: 3, 0.01: 3, 0.02: 3, 0.03: 3}),
        ("clearly_worse", {0.002: 3, 0.01: 3, 0.02: 3, 0.03: 1}),
        ("behind", {0.002: 3, 0.01: 3, 0.02: 1, 0.03: 1}),
    ],
)
def test_finalists_that_cannot_win_are_dropped(drop, seeds):
    accuracy = {0.002: 0.8, 0.01: 0.805, 0.02: 0.7975, 0.03: 0.6}
    points = [{"lr": lr} for lr in accuracy]
    selection, _ = simulated_sweep(
        lambda settings, _: with_accuracy(accuracy[settings.lr]),
        points=points,
        finalists=4,
        drop=drop,
    )
    everyone = selection.finalists + selection.confirmation.dropped
    assert {each.params["lr"]: len(each.runs) for each in everyone} == seeds
    assert selection.winner.params == {"lr": 0.01}


def test_confirmation_stops_when_nothing_can_beat_the_baseline():
    """A setting that looks best while screened, and is poor when trained in full."""

    def correct(settings, split):
        return with_accuracy(0.8 if settings.lr == 0.002 else 0.9 if settings.epochs < 4 else 0.6)

    selection, _ = simulated_sweep(correct, points=[{}, {"lr": 0.01}], screen={"epochs": 0.5})
    assert selection.searched[0].params == {"lr": 0.01}
    assert (selection.is_baseline, len(selection.winner.runs), selection.test) == (True, 1, None)


@pytest.mark.parametrize("penalty", [0, 0.1])
def test_batch_size_is_judged_at_its_own_best_learning_rate(penalty):
    """The best learning rate grows with the batch, so at any one, batch size seems to matter."""
    best = {8: 1e-3, 32: 4e-3}

    def correct(settings, split):
        miss = abs(np.log(settings.lr / best[settings.batch_size]))
        return with_accuracy(0.9 - 0.1 * miss - penalty * (settings.batch_size == 32))

    space = {"batch_size": [8, 32], "lr": [2.5e-4, 1e-3, 1.05e-3, 4e-3]}
    selection, _ = simulated_sweep(correct, space=space, sampler="grid", finalists=0)
    rows, comparisons = batch_sizes.analyse(
        selection.searched, {"batch_size": 32, "lr": 0.002}, None
    )
    assert [(row.batch_size, row.lr, row.lr_range, row.at_edge) for row in rows] == [
        (8, 1e-3, (1e-3, 1.05e-3), False),
        (32, 4e-3, (4e-3, 4e-3), True),
    ]
    words = "still matters" if penalty else "makes no clear difference"
    assert words in batch_sizes.in_words(rows, comparisons)[1]


def test_a_baseline_that_leads_the_screening_still_meets_its_best_rival():
    def correct(settings, split):
        screened = settings.epochs < 4
        return with_accuracy(0.8 if settings.lr == 0.002 else 0.7 if screened else 0.9)

    selection, _ = simulated_sweep(correct, points=[{}, {"lr": 0.01}], **QUICK)
    assert selection.searched[0].params == {"lr": 0.002}
    assert (selection.winner.params, selection.confirmed) == ({"lr": 0.01}, True)


def said(selection):
    return verdict.conclude(selection, "RUN", []).headline()
