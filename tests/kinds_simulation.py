"""coverage_simulation.py for grades, numbers and several labels. Run it to print the tables.

A model sees the truth through noise. Images of one group share part of that noise, and two models
share half of it.
"""

import argparse
import functools
from dataclasses import dataclass
from itertools import product

import numpy as np
from coverage_simulation import DESIGNS, IMAGES, compared, draw_groups, names_of
from scipy import special

from transferlab.evaluation import statistics
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.tasks import KINDS, Multilabel, Ordinal, Regression
from transferlab.runtime.tasks.classification import softmax

WORSE = 1.3  # How much more noise the second of two unequal models has.
GRADES = np.array([0.4, 0.2, 0.25, 0.1, 0.05])
LABELS = np.array([0.4, 0.2, 0.1, 0.05])
_POPULATION = 400_000


def _grades(rng, sources, noise):
    targets = rng.choice(len(GRADES), sources.max() + 1, p=GRADES)[sources]
    places = np.arange(len(GRADES))

    def model(errors, size):
        seen = targets + size * errors[:, 0]
        return softmax(np.log(GRADES) - (seen[:, None] - places) ** 2 / (2 * noise**2))

    return Ordinal(tuple("01234")), targets, model


def _numbers(rng, sources, noise):
    """Weights with a long tail, whose errors grow with them and so have a long tail too."""
    targets = rng.lognormal(5, 0.5, sources.max() + 1)[sources]
    task = Regression(centre=150, spread=90, signed=False)
    return task, targets, lambda errors, size: targets[:, None] * np.exp(size * errors[:, :1])


def _labels(rng, sources, noise):
    targets = (rng.random((sources.max() + 1, len(LABELS))) < LABELS)[sources]

    def model(errors, size):
        return special.expit(special.logit(LABELS) + (targets + size * errors - 0.5) / noise**2)

    return Multilabel(tuple("abcd")), targets, model


# How to draw each kind, and the noise of a good model and of a poor one.
DRAWS = {
    "ordinal": (_grades, {"good": 0.3, "poor": 1.0}),
    "regression": (_numbers, {"good": 0.05, "poor": 0.3}),
    "multilabel": (_labels, {"good": 0.25, "poor": 0.7}),
}


@dataclass(frozen=True)
class Scenario:
    kind: str
    design: str
    skill: str

    def pair(self, rng, groups, alike, factor):
        """Copies share their labels as well as their noise."""
        draw, noise = DRAWS[self.kind][0], DRAWS[self.kind][1][self.skill]
        task, targets, model = draw(rng, groups if alike > 0.9 else np.arange(len(groups)), noise)

        def errors():
            of_groups = rng.normal(size=(groups.max() + 1, len(LABELS)))[groups]
            return alike**0.5 * of_groups + (1 - alike) ** 0.5 * rng.normal(size=of_groups.shape)

        shared, names, pair = errors(), names_of(len(groups)), []
        for size in (noise, factor * noise):
            values = model((shared + errors()) / 2**0.5, size)
            pair.append(Predictions(task, names, names, [], targets, values))
            vars(pair[-1])["group_numbers"] = groups  # They are numbered already.
        return pair

    def pairs(self, draws, factor=1, seed=0):
        rng = np.random.default_rng([seed, *repr(self).encode()])
        count, equal, alike = DESIGNS[self.design]
        return [self.pair(rng, draw_groups(rng, count, equal), alike, factor) for _ in range(draws)]


SCENARIOS = [Scenario(*each) for each in product(DRAWS, DESIGNS, ("good", "poor"))]


@functools.cache
def truth(kind, skill):
    """The metrics of the first model and of the worse one, on very many images."""
    rng, groups = np.random.default_rng(0), np.arange(_POPULATION)
    return [each.metrics for each in Scenario(kind, "", skill).pair(rng, groups, 0, WORSE)]


def coverage(scenario, draws, seed=0):
    """By metric: how often intervals hold a score, no difference and a real one.

    Last is the median width of a score's interval, over that of the middle 95% of the scores.
    """
    first, worse = truth(scenario.kind, scenario.skill)
    equal, apart = (scenario.pairs(draws, factor, seed) for factor in (1, WORSE))

    def held(intervals, true):
        return np.mean([low <= true <= high for low, high in intervals])

    found = {}
    for metric in KINDS[scenario.kind].metrics:
        name, scores = metric.name, [statistics.model_interval(a, metric) for a, _ in equal]
        spread = np.ptp(np.quantile([a.metrics[name] for a, _ in equal], [0.025, 0.975]))
        found[name] = (
            held(scores, first[name]),
            held([compared(*pair, metric).interval for pair in equal], 0),
            held([compared(*pair, metric).interval for pair in apart], first[name] - worse[name]),
            np.median(np.ptp(scores, axis=1)) / spread if spread else np.inf,
        )
    return found


def answers_held(design, draws, images=IMAGES):
    """The mean share of new images inside the 90% interval that so many others have set."""
    scenario, shares = Scenario("regression", design, "poor"), []
    new = scenario.pair(np.random.default_rng(1), np.arange(20_000), 0, 1)[0]
    for seen, _ in scenario.pairs(draws):
        columns = seen.values, seen.targets, seen.group_numbers
        task = seen.task.fitted(*(column[:images] for column in columns))
        _, low, high = task.decide(new.values).T
        shares.append(np.mean((low <= new.targets) & (new.targets <= high)))
    return np.mean(shares)


def print_tables(draws, seed, kinds):
    for kind in kinds:
        names = [metric.name for metric in KINDS[kind].metrics]
        print(f"\n{kind}: a score, no difference, a difference, width\n")
        print(f"| images | model | {' | '.join(names)} |\n" + "| --- " * (2 + len(names)) + "|")
        for each in (each for each in SCENARIOS if each.kind == kind):
            found = coverage(each, draws, seed).values()
            cells = [
                f"{100 * a:.0f}, {100 * b:.0f}, {100 * c:.0f}, {w:.1f}" for a, b, c, w in found
            ]
            print(f"| {each.design} | {each.skill} | {' | '.join(cells)} |", flush=True)
    for design in DESIGNS:
        print(f"An answer's 90% interval, {design}: {answers_held(design, draws):.1%}")
    print(f"The same from five images: {answers_held('independent', draws, 5):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kinds", nargs="*", default=DRAWS)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    print_tables(**vars(parser.parse_args()))
