"""Which method wins at which budget, and whether more labels still pay."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, groupby
from statistics import mean

from transferlab.evaluation import statistics
from transferlab.evaluation.comparisons import Comparison, could_be_missed, like_guessing, one_seed
from transferlab.evaluation.model_scores import Score
from transferlab.evaluation.statistics import SeedRuns
from transferlab.results import Verdict
from transferlab.runtime.tasks.classification.metrics import ACCURACY
from transferlab.studies.transfer.arms import Arms
from transferlab.studies.transfer.interface import MEANINGS, Cell
from transferlab.text.console import abbreviate
from transferlab.text.wording import capital, joined

_FITTED = 0.8
_PAYING = {
    "better": "More labels are still paying off",
    "unclear": "It is unclear whether more labels still pay off, so try more --seeds first",
    "worse": "More labels did not pay off, so check them with `transferlab review`",
}


def judge(arms: Arms) -> tuple[list[Cell], list[Comparison], Verdict]:
    metric, per = arms.metric, arms.per
    sides = {
        (k, method): SeedRuns(
            f"{method} with {k} per {per}", dict(enumerate(r.scores["test"] for r in runs)), metric
        )
        for (k, method), runs in arms.cells.items()
    }
    budgets = sorted({budget for budget, _ in sides})
    best_first = sorted(sides, key=lambda cell: -metric.signed(sides[cell].mean))
    ranked = {k: [method for budget, method in best_first if budget == k] for k in budgets}
    pairs = [(k, a, b) for k in budgets for a, b in combinations(ranked[k], 2)]
    comparisons = statistics.compare([(sides[k, a], sides[k, b]) for k, a, b in pairs])
    at: dict[int, dict[tuple[str, str], Comparison]] = {k: {} for k in budgets}
    for (k, a, b), comparison in zip(pairs, comparisons, strict=True):
        at[k][a, b] = comparison
    most, leader = budgets[-1], ranked[budgets[-1]][0]
    best, growth = sides[most, leader], []
    then = "To see whether more labels would pay, give two or more --budgets."
    if len(budgets) > 1 and (fewer := sides.get((budgets[-2], leader))):
        growth = statistics.compare([(best, fewer)], family=len(ranked[most]))
        step = f"going from {budgets[-2]} to {most} per {per} gave {leader} {growth[0].gap()}"
        then = f"{_PAYING[growth[0].verdict]}: {step}."
    low, high = map(metric.format, statistics.interval(best))
    has = f"has the best {metric.label}:" if pairs else f"reaches a mean {metric.label} of"
    found = (
        f"With {most} labelled images per {per}, {leader} {has} "
        f"{metric.format(best.mean)} on the {len(best.first):,} test images."
    )
    expect = f"On new images, expect {low} to {high} (the 95% interval)."
    sure = _standings(ranked, at, per) if pairs else expect
    useless = like_guessing(metric, statistics.guessing(best))
    methods = dict.fromkeys(method for _, method in sides)
    notes = [f"Methods: {'; '.join(f'{each} {MEANINGS[each]}' for each in methods)}."]
    for k in budgets:
        means = ", ".join(f"{each} {metric.format(sides[k, each].mean)}" for each in ranked[k])
        missed = f" {capital(could_be_missed([*at[k].values()]))}." if at[k] else ""
        notes.append(f"With {k} images per {per}: {means}.{missed}")
    notes += [then] if useless else []
    notes += _warnings(arms) + one_seed(comparisons)
    cells = [_cell(k, method, side) for (k, method), side in sides.items()]
    verdict = Verdict(found=found, sure=sure, next=useless[0] if useless else then, notes=notes)
    return cells, comparisons + growth, verdict


def _cell(per_class: int, method: str, side: SeedRuns) -> Cell:
    def score(by: SeedRuns) -> Score:
        return Score(images=len(by.first), value=by.mean, interval=statistics.interval(by))

    monitored = None if side.metric == ACCURACY else score(side)
    cell = Cell(per_class=per_class, method=method, monitored=monitored)
    if ACCURACY not in side.first.task.metrics:
        return cell
    plain = score(replace(side, metric=ACCURACY))
    return cell.model_copy(update={"test_accuracy": plain.value, "interval": plain.interval})


def _standings(
    ranked: dict[int, list[str]], found: dict[int, dict[tuple[str, str], Comparison]], per: str
) -> str:
    """One sentence on which differences are more than chance, from the largest budget down."""

    def standing(k: int) -> str:
        return _standing(ranked[k], {p for p, each in found[k].items() if each.verdict == "better"})

    clauses = [
        f"with {joined(list(map(str, budgets)))} per {per}, {words}"
        for words, budgets in groupby(reversed(ranked), standing)
    ]
    seeded = all(each.allows_for_seeds for at in found.values() for each in at.values())
    return capital("; ".join(clauses)) + ("." if seeded else ", but this is from one seed only.")


def _standing(ranked: Sequence[str], beats: set[tuple[str, str]]) -> str:
    if len(ranked) == 1:
        return "there is no other method to compare"
    if all((ranked[0], other) in beats for other in ranked[1:]):
        return f"{ranked[0]} clearly wins"
    if all((other, ranked[-1]) in beats for other in ranked[:-1]):
        return f"{joined(ranked[:-1])} clearly beat {ranked[-1]}"
    wins = joined([f"{a} clearly beats {b}" for a, b in sorted(beats)])
    return f"{wins}, and the rest is unclear" if beats else "there is no clear difference"


def _warnings(arms: Arms) -> list[str]:
    unfit = [
        f"{method} with {k} per {arms.per}"
        for (k, method), runs in arms.cells.items()
        if runs[0].history
        and mean(result.history[-1].train.get("accuracy", 1) for result in runs) < _FITTED
    ]
    unthawed = [
        arm.name
        for arm, result in arms.finished.items()
        if arm.method == "finetune" and result.best and result.best.frozen
    ]
    failed = [f"{arm.name} ({cause.rstrip('.')})" for arm, cause in arms.failed.items()]
    found = {
        f"These got under {_FITTED:.0%} of their own training images right, so longer training "
        "could change their rank": unfit,
        "These did best before the backbone was unfrozen, so it did not change": unthawed,
        "These failed, which leaves their method out at that number of images": failed,
    }
    return [f"{text}: {abbreviate(names)}." for text, names in found.items() if names]
