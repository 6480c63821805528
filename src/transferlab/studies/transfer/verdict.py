"""Which method wins at which budget, and whether more labels still pay."""

from collections.abc import Sequence
from itertools import combinations
from statistics import mean

from transferlab.console import abbreviate
from transferlab.evaluation import statistics
from transferlab.evaluation.metrics import ACCURACY
from transferlab.evaluation.statistics import SeedRuns
from transferlab.evaluation.verdicts import Comparison, caveats
from transferlab.studies.transfer.arms import Arms
from transferlab.studies.transfer.interface import Cell

_FITTED = 0.8
_PAYING = {
    "better": "More labels are still paying off",
    "unclear": "It is unclear whether more labels still pay off",
    "worse": "More labels did not pay off",
}


def judge(arms: Arms) -> tuple[list[Cell], list[Comparison], str]:
    """The mean of each method at each budget, the comparisons, and the verdict in words."""
    sides = {
        (k, method): SeedRuns(
            f"{method} at {k}", dict(enumerate(r.scores["test"] for r in runs)), ACCURACY
        )
        for (k, method), runs in arms.cells.items()
    }
    budgets = sorted({budget for budget, _ in sides})
    best_first = sorted(sides, key=lambda cell: -sides[cell].mean)
    ranked = {k: [method for budget, method in best_first if budget == k] for k in budgets}
    pairs = [(k, a, b) for k in budgets for a, b in combinations(ranked[k], 2)]
    comparisons = statistics.compare([(sides[k, a], sides[k, b]) for k, a, b in pairs])
    lines = []
    for k in budgets:
        found = {p[1:]: each for p, each in zip(pairs, comparisons, strict=True) if p[0] == k}
        means = ", ".join(f"{method} {sides[k, method].mean:.1%}" for method in ranked[k])
        beats = {pair for pair, each in found.items() if each.verdict == "better"}
        lines += [f"At {k} images per class ({means}), {_headline(ranked[k], beats)}."]
        lines += [f"  {each.sentence()}" for each in found.values()]
    growth: list[Comparison] = []
    leader = ranked[budgets[-1]][0]
    if len(budgets) > 1 and (fewer := sides.get((budgets[-2], leader))):
        pair = (sides[budgets[-1], leader], fewer)
        growth = statistics.compare([pair], family=len(ranked[budgets[-1]]))
        lines.append(f"{_PAYING[growth[0].verdict]}: {growth[0].sentence()}")
    images = f"{len(sides[best_first[0]].first):,} test images"
    lines += _warnings(arms) + caveats(comparisons, images)
    summary = [
        Cell(
            per_class=k, method=method, test_accuracy=side.mean, interval=statistics.interval(side)
        )
        for (k, method), side in sides.items()
    ]
    return summary, comparisons + growth, "\n".join(lines)


def _headline(ranked: Sequence[str], beats: set[tuple[str, str]]) -> str:
    if len(ranked) == 1:
        return "there is no other method to compare"
    if all((ranked[0], other) in beats for other in ranked[1:]):
        return f"{ranked[0]} wins"
    if all((other, ranked[-1]) in beats for other in ranked[:-1]):
        return f"{' and '.join(ranked[:-1])} beat {ranked[-1]}"
    return "no method clearly beats all others" if beats else "there is no clear difference"


def _warnings(arms: Arms) -> list[str]:
    unfit = [
        f"{method} at {k}"
        for (k, method), runs in arms.cells.items()
        if method != "probe"
        and mean(result.history[-1].train_accuracy for result in runs) < _FITTED
    ]
    unthawed = [
        arm.name
        for arm, result in arms.finished.items()
        if arm.method == "finetune" and result.best.frozen
    ]
    failed = [f"{arm.name} ({cause.rstrip('.')})" for arm, cause in arms.failed.items()]
    found = {
        f"Still below {_FITTED:.0%} on their own training images, so longer training could change "
        "their rank": unfit,
        "Best while the backbone was still frozen, so their features did not change": unthawed,
        "Failed, which leaves their method out at that budget": failed,
    }
    return [f"{text}: {abbreviate(names)}." for text, names in found.items() if names]
