"""How often the product's intervals and promises hold, on made-up models whose truth is known.

Run this file to print the tables of docs/statistics.md. A model errs on a share of the images, with
less confidence than it has when right, and on some groups far more often than on others.
"""

import functools
import sys
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from made_up_features import blobs, fitted
from scipy import stats

from transferlab.evaluation import error_threshold, gates, statistics
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.review_reasons import suspected
from transferlab.runtime.tasks.classification import Classification, softmax
from transferlab.runtime.tasks.classification.metrics import ACCURACY
from transferlab.training import familiarity

METRICS = {metric.name: metric for metric in Classification.metrics}
IMAGES = 300
CLASSES = {"50:50": 0.5, "95:5": 0.05}
# The number of groups, whether they are of one size, and how alike their images' mistakes are.
DESIGNS = {
    "independent": (IMAGES, True, 0.5),
    "10 groups": (10, True, 0.3),
    "30 unequal groups": (30, False, 0.3),
    "20 groups of copies": (20, True, 0.99),
}
ERRORS = (0.02, 0.25)
GAP = 0.1  # The share of further mistakes, between two models that differ.
PROMISE_DESIGNS = ("independent", "groups of three", "a few large, hard groups")
GATE_DESIGNS = ("independent", "groups of three", "unequal groups")
_POPULATION = 300_000
_SPAN = (1e-4, 0.002, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.055, 0.075, 0.1, 0.13, 0.17, 0.21)
_SPAN += (0.25, 0.29, 0.34, 0.4, 0.48, 0.6, 0.8)


@dataclass(frozen=True)
class Scenario:
    classes: str
    design: str
    errors: float
    alike: float | None = None  # In place of the design's own.
    only_rare: bool = (
        False  # Whether the mistakes, or those that one model adds, are all on class b.
    )

    def pairs(self, draws, further=0.0):
        rng = np.random.default_rng([*repr(self).encode()])
        count, equal, alike = DESIGNS[self.design]
        for _ in range(draws):
            groups = draw_groups(rng, count, equal)
            labels = (rng.random(IMAGES) < CLASSES[self.classes]).astype(int)
            alike, spared = self.alike or alike, self.only_rare & (labels == 0)
            first, second = draw_pair(rng, groups, alike, self.errors)
            if further:
                second |= draw_mistakes(rng, groups, alike, further) & ~spared
            else:
                first &= ~spared
            yield answer(rng, labels, groups, first), answer(rng, labels, groups, second)

    def truth(self, further=0.0):
        """Each metric on very many images: of the first model, or with `further` of the second."""
        rare = 1 - (1 - self.errors) * (1 - further)
        common = (self.errors if further else 0) if self.only_rare else rare
        return truth(self.classes, common, rare)


SCENARIOS = [Scenario(*each) for each in product(CLASSES, DESIGNS, ERRORS)]


def draw_groups(rng, count, equal, images=IMAGES):
    if equal:
        return np.arange(images) % count
    sizes = rng.lognormal(0, 1, count)
    rest = rng.choice(count, images - count, p=sizes / sizes.sum())
    return np.concatenate([np.arange(count), rest])


def draw_mistakes(rng, groups, alike, share):
    concentration = 1 / alike - 1
    shares = rng.beta(share * concentration, (1 - share) * concentration, groups.max() + 1)
    return rng.random(len(groups)) < shares[groups]


def answer(rng, labels, groups, wrong):
    """Missing the second class costs five times as much."""
    margins = np.abs(rng.normal(5, 2, len(labels))) * np.where(wrong, -rng.random(len(labels)), 1)
    logits = margins[:, None] * np.eye(2)[labels]
    names = names_of(len(labels))
    found = Predictions(
        Classification(("a", "b")), names, names, [], labels, softmax(logits)
    ).priced((1, 5))
    vars(found)["group_numbers"] = groups  # They are numbered already.
    return found


@functools.cache
def names_of(count):
    return [str(place) for place in range(count)]


def draw_pair(rng, groups, alike, errors):
    """The mistakes of two equally good models, which share about half of them."""
    half = 1 - (1 - errors) ** 0.5
    shared, first, second = (draw_mistakes(rng, groups, alike, half) for _ in range(3))
    return shared | first, shared | second


@functools.cache
def truth(classes, *errors):
    rng, groups = np.random.default_rng(0), np.arange(_POPULATION)
    labels = (groups < CLASSES[classes] * _POPULATION).astype(int)
    wrong = groups * (5**0.5 - 1) / 2 % 1 < np.array(errors)[labels]  # Spread evenly.
    return answer(rng, labels, groups, wrong).metrics


def compared(a, b, metric):
    sides = [statistics.SeedRuns("", {0: each}, metric) for each in (a, b)]
    return statistics.compare([sides])[0]


def score_coverage(scenario, draws):
    """By metric: the share of intervals that hold the truth, and their median width."""
    models, found = [a for a, _ in scenario.pairs(draws)], {}
    for name, metric in METRICS.items():
        low, high = np.array([statistics.model_interval(a, metric) for a in models]).T
        true = scenario.truth()[name]
        found[name] = np.mean((low <= true) & (true <= high)), np.median(high - low)
    return found


def difference_coverage(scenario, draws, further):
    """The same, for the difference between two models."""
    models, found = list(scenario.pairs(draws, further)), {}
    for name, metric in METRICS.items():
        low, high = np.array([compared(a, b, metric).interval for a, b in models]).T
        true = scenario.truth()[name] - scenario.truth(further)[name]
        found[name] = np.mean((low <= true) & (true <= high)), np.median(high - low)
    return found


def _inverted(truths, estimates, seen):
    """Neyman's interval: the truths under which `seen` is among the middle 95% of estimates."""
    order, least = np.argsort(truths), 0.25 / len(estimates[0])

    def where_rare(side):
        """The truth at which 2.5% of estimates are as far to this side as the one seen."""
        tails = [np.mean(side * (np.array(each) - seen) >= -1e-12) for each in estimates]
        scores = stats.norm.ppf(np.clip(tails, least, 1 - least))[order][::side]
        return np.interp(-1.96, np.maximum.accumulate(scores), truths[order][::side])

    return where_rare(1), where_rare(-1)


@functools.cache
def _by_skill(scenario, draws):
    """The true metrics and those of each draw, for models from flawless to poor."""
    scenarios = [replace(scenario, errors=errors) for errors in _SPAN]
    drawn = [[a.metrics for a, _ in each.pairs(draws)] for each in scenarios]
    return [each.truth() for each in scenarios], drawn


def _exact_interval(scenario, draws, name, errors):
    """For the typical score of a model with these errors."""
    truths, drawn = _by_skill(replace(scenario, errors=0), draws)
    estimates = [[each[name] for each in some] for some in drawn]
    seen = np.median(estimates[_SPAN.index(errors)])
    return _inverted(np.array([each[name] for each in truths]), estimates, seen)


def needed_score_widths(scenario, draws):
    """By metric: the width if all were known but the model's skill, and the width that is needed.

    The second also reaches as far as a flawless score must. That cannot rule out mistakes that
    come by whole groups, or that all fall on the rare class.
    """
    hidden = [replace(scenario, alike=0.99, only_rare=each) for each in (False, True)]
    widths = {}
    for name, metric in METRICS.items():
        low, high = _exact_interval(scenario, draws, name, scenario.errors)
        lows, highs = zip(*(_exact_interval(s, draws, name, _SPAN[0]) for s in hidden), strict=True)
        if metric.higher_is_better:
            widths[name] = high - low, high - min(low, *lows)
        else:
            widths[name] = high - low, max(high, *highs) - low
    return widths


def needed_difference_widths(scenario, draws):
    """For two models that score alike, where either may be the worse, on any class."""
    equal, widths = list(scenario.pairs(draws)), {}
    for name in METRICS:
        gaps = [a.metrics[name] - b.metrics[name] for a, b in equal]
        widths[name] = np.ptp(np.quantile(gaps, [0.025, 0.975]))
    for each in (scenario, replace(scenario, only_rare=True)):
        found = [[(a.metrics, b.metrics) for a, b in each.pairs(draws, f)] for f in _SPAN[::2]]
        for name in METRICS:
            truths = np.array([scenario.truth()[name] - each.truth(f)[name] for f in _SPAN[::2]])
            estimates = [[a[name] - b[name] for a, b in some] for some in found]
            widths[name] = max(widths[name], 2 * np.abs(_inverted(truths, estimates, 0)).max())
    return widths


def promise_kept(design, max_error, draws):
    """How often --max-error holds over all images, and the median share marked for a person.

    The chance of a mistake falls as confidence rises, and is six times as high in a hard group.
    """
    rng, kept, marked = np.random.default_rng([*design.encode()]), [], []

    def images(groups):
        sizes, hard = np.ones(groups, int), np.zeros(groups, bool)
        if design != "independent":
            hard, sizes = rng.random(groups) < 0.05, np.full(groups, 3)
            sizes[hard] = 40 if design == "a few large, hard groups" else 3
        numbers = np.repeat(np.arange(groups), sizes)
        confidence = rng.random(len(numbers))
        chance = np.where(hard[numbers], 6, 1) * max_error * (0.3 + 1.2 * (1 - confidence))
        return numbers, confidence, chance

    _, every_confidence, every_chance = images(40_000)
    for _ in range(draws):
        groups, confidence, chance = images(600)
        correct = rng.random(len(groups)) >= chance
        threshold = error_threshold.min_confidence(confidence, correct, max_error, groups)
        passed = every_chance[every_confidence >= threshold]
        kept.append(not len(passed) or passed.mean() <= max_error)
        marked.append(1 - len(passed) / len(every_chance))
    return np.mean(kept), np.median(marked)


def escapes_limited(design, limit, draws):
    """How often --max-missed holds at 95:5, and --max-review too, and the median share marked.

    The images of a group are of one class, and are alike in how hard they are.
    """
    rng, task = np.random.default_rng([*design.encode()]), Classification(("ok", "defect"))

    def images(count):
        sizes = {"independent": 1, "groups of three": 3}.get(design) or rng.geometric(0.25, count)
        groups = np.repeat(np.arange(count), sizes)
        labels = (rng.random(count) < 0.05).astype(int)[groups]
        seen = (
            3 * labels + 0.9 * rng.normal(size=count)[groups] + 0.44 * rng.normal(size=len(groups))
        )
        names, logits = names_of(len(groups)), np.outer(3 * seen - 7.4, [0, 1])
        found = Predictions(task, names, names, [], labels, softmax(logits))
        vars(found)["group_numbers"] = groups
        return found

    new, results = images(100_000), []
    missed = (new.targets == 1) & (new.predicted == 0)
    for _ in range(draws):
        held_out = images(3000)
        suspicion = gates.suspicion([held_out], {"defect": limit})
        marked = suspected(new.values, new.predicted, suspicion)
        escapes = (missed & ~marked).sum() / new.targets.sum()
        budgeted = np.mean(new.confidence < gates.confidence_within(held_out, 0.05))
        results.append((escapes <= limit, budgeted <= 0.05, marked.mean()))
    return *np.mean(results, 0)[:2], np.median(results, 0)[2]


def probe_escapes_limited(limit, draws, images=1600, width=40):
    """The same for a real probe, whose threshold comes from its cross-validation."""
    rng, kept = np.random.default_rng(0), []
    for _ in range(draws):
        labels = np.append(np.arange(images) % 20 == 0, np.ones(3000)).astype(int)
        features = (rng.normal(size=(len(labels), width)) + 0.45 * labels[:, None]).astype("f4")
        new = features[images:], labels[images:]
        scores = fitted(features[:images], labels[:images], test=new)[1].scores
        suspicion, test = gates.suspicion([scores["cv"]], {"b": limit}), scores["test"]
        marked = suspected(test.values, test.predicted, suspicion)
        kept.append(np.mean(~test.correct & ~marked) <= limit)
    return np.mean(kept)


def marked_unfamiliar(share, draws):
    """The mean share of ordinary images that lie beyond the limit that 300 others have set."""
    rng = np.random.default_rng(0)
    limits = [familiarity.limit(rng.lognormal(0, 1, IMAGES), share) for _ in range(draws)]
    return np.mean(stats.lognorm.sf(limits, 1))


def cross_validated_coverage(distance, draws, images=90, width=40):
    """Of a real probe's accuracy, on features that lie in one cloud for each of three classes."""
    rng, held, errors, widths = np.random.default_rng(0), [], [], []
    for _ in range(draws):
        features, labels = blobs(rng, images + 3000, width, distance=distance)
        _, result = fitted(
            features[:images], labels[:images], test=(features[images:], labels[images:])
        )
        low, high = statistics.model_interval(result.scores["cv"], ACCURACY)
        true = result.scores["test"].metrics["accuracy"]
        held.append(low <= true <= high)
        errors.append(result.scores["cv"].metrics["accuracy"] - true)
        widths.append(high - low)
    return np.mean(held), np.median(widths) / np.ptp(np.quantile(errors, [0.025, 0.975]))


def _table(title, cells):
    print(f"\n{title}\n\n| classes | images | errors | {' | '.join(METRICS)} |")
    print("| --- " * (3 + len(METRICS)) + "|")
    for each in SCENARIOS:
        row = " | ".join(f"{100 * held:.0f}, {width:.2f}" for held, width in cells(each))
        print(f"| {each.classes} | {each.design} | {each.errors:.0%} | {row} |", flush=True)


def print_tables(draws):
    least, called = [], []

    def scores(scenario):
        needed = needed_score_widths(scenario, 400)
        found = score_coverage(scenario, draws)
        least.extend(held for held, _ in found.values())
        return [(held, width / needed[name][1]) for name, (held, width) in found.items()]

    def differences(scenario):
        needed = needed_difference_widths(scenario, 400)
        equal, apart = (difference_coverage(scenario, draws, further) for further in (0, GAP))
        called.extend(1 - held for held, _ in equal.values())
        least.extend(held for held, _ in apart.values())
        return [(min(equal[n][0], apart[n][0]), equal[n][1] / needed[n]) for n in METRICS]

    _table("One score", scores)
    _table("A difference", differences)
    print(f"\nLeast coverage: {min(least):.1%}. Equal models called different: {max(called):.1%}.")
    for design, max_error in product(PROMISE_DESIGNS, (0.02, 0.1)):
        kept, marked = promise_kept(design, max_error, draws)
        print(f"--max-error {max_error}, {design}: kept in {kept:.1%}, marking {marked:.0%}")
    for design, limit in product(GATE_DESIGNS, (0.05, 0.1)):
        missed, review, marked = escapes_limited(design, limit, draws)
        print(f"--max-missed {limit}, {design}: kept in {missed:.1%}, marking {marked:.0%}")
        print(f"--max-review 0.05, {design}: kept in {review:.1%}")
    print(f"--max-missed 0.1 of a real probe: kept in {probe_escapes_limited(0.1, draws):.1%}")
    print(f"--unfamiliar-share 0.02 marks {marked_unfamiliar(0.02, draws):.2%}")
    for distance in (2, 4):
        held, width = cross_validated_coverage(distance, draws)
        print(f"Cross-validated, classes {distance} apart: {held:.1%}, {width:.2f}")


if __name__ == "__main__":
    print_tables(int(sys.argv[1]) if sys.argv[1:] else 1000)
