"""Which method wins at which budget, and whether more labels still pay."""

from collections.abc import Sequence
from itertools import combinations
from statistics import mean

from transferlab import wording
from transferlab.evaluation import statistics
from transferlab.experiments.children import Trained
from transferlab.reports.transfer import METHODS
from transferlab.results import Arm, Cell, Comparison, TransferResult

_FITTED = 0.8


def judge(
    run_id: str, cells: dict[tuple[int, str], list[Trained]], arms: list[Arm]
) -> TransferResult:
    sides = {
        (budget, method): statistics.SeedRuns(
            f"{method} at {budget}", dict(enumerate(t.scores["test"] for t in runs)), "accuracy"
        )
        for (budget, method), runs in cells.items()
    }
    budgets = sorted({budget for budget, _ in cells})
    ranked = {k: sorted(METHODS, key=lambda method: -sides[k, method].mean) for k in budgets}
    pairs = [(sides[k, a], sides[k, b]) for k in budgets for a, b in combinations(ranked[k], 2)]
    comparisons = statistics.compare(pairs)
    lines = []
    for place, budget in enumerate(budgets):
        own = comparisons[3 * place : 3 * place + 3]
        means = ", ".join(f"{method} {sides[budget, method].mean:.1%}" for method in ranked[budget])
        lines += [f"At {budget} images per class ({means}), {_headline(ranked[budget], own)}."]
        lines += [f"  {wording.sentence(comparison)}" for comparison in own]
    growth: list[Comparison] = []
    if len(budgets) > 1:
        leader = ranked[budgets[-1]][0]
        pair = (sides[budgets[-1], leader], sides[budgets[-2], leader])
        growth = statistics.compare([pair], family=len(METHODS))
        paying = {
            "better": "More labels are still paying off",
            "unclear": "It is unclear whether more labels still pay off",
            "worse": "More labels did not pay off",
        }
        lines.append(f"{paying[growth[0].verdict]}: {wording.sentence(growth[0])}")
    unfit = [
        side.name
        for key, side in sides.items()
        if mean(t.outcome.history[-1].train_accuracy for t in cells[key]) < _FITTED
    ]
    if unfit:
        lines.append(
            f"Still below {_FITTED:.0%} on their own training images, so longer training could "
            f"change their rank: {', '.join(unfit)}."
        )
    lines += wording.caveats(comparisons, f"{len(pairs[0][0].first):,} test images")
    return TransferResult(
        run_id=run_id,
        runs=arms,
        summary=[
            Cell(
                per_class=k,
                method=method,
                test_accuracy=side.mean,
                interval=statistics.interval(side),
            )
            for (k, method), side in sides.items()
        ],
        comparisons=comparisons + growth,
        verdict="\n".join(lines),
    )


def _headline(ranked: list[str], comparisons: Sequence[Comparison]) -> str:
    first_second, first_third, second_third = (each.verdict == "better" for each in comparisons)
    if first_second and first_third:
        return f"{ranked[0]} wins"
    if first_third and second_third:
        return f"{ranked[0]} and {ranked[1]} both beat {ranked[2]}"
    if first_second or first_third or second_third:
        return "no method clearly beats both others"
    return "there is no clear difference"
