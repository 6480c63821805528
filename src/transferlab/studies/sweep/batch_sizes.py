"""The best learning rate for each batch size, and whether batch size matters once that is tuned."""

from collections import defaultdict

from transferlab.evaluation import statistics
from transferlab.evaluation.comparisons import Comparison
from transferlab.studies.sweep.interface import BestRate
from transferlab.studies.sweep.search import Setting
from transferlab.studies.sweep.spec import Params
from transferlab.text import wording

_VARIED = {"batch_size", "lr"}


def analyse(
    ranked: list[Setting], baseline: Params, pooled: statistics.Component | None
) -> tuple[list[BestRate], list[Comparison]]:
    """Empty unless two batch sizes were each tried at two learning rates.

    Only settings that are otherwise the baseline count, so that nothing else can explain a gap.
    """
    if not baseline.keys() >= _VARIED:
        return [], []
    groups = defaultdict(list)
    for each in ranked:
        if all(each.params[key] == baseline[key] for key in baseline.keys() - _VARIED):
            groups[each.params["batch_size"]].append(each)
    tuned = [group for group in groups.values() if len(group) > 1]
    if len(tuned) < 2:
        return [], []
    rows = []
    for best, *others in tuned:
        verdicts = zip(others, statistics.leader_against_rest([best, *others], pooled), strict=True)
        lr, tried = best.params["lr"], [each.params["lr"] for each in others]
        close = [lr, *(each.params["lr"] for each, found in verdicts if found.verdict != "better")]
        row = BestRate(
            batch_size=best.params["batch_size"],
            lr=lr,
            lr_range=(min(close), max(close)),
            at_edge=not min(tried) < lr < max(tried),
            value=best.mean,
            interval=statistics.interval(best),
        )
        rows.append(row)
    # Each side is the best of several, so any pair of the settings could have been compared.
    count = sum(map(len, tuned))
    pairs = [(tuned[0][0], group[0]) for group in tuned[1:]]
    comparisons = statistics.compare(pairs, count * (count - 1) // 2, pooled)
    return sorted(rows, key=lambda row: row.batch_size), comparisons


def in_words(rows: list[BestRate], comparisons: list[Comparison]) -> list[str]:
    if not rows:
        return []
    rates = [f"{wording.decimal(row.lr)} at batch size {row.batch_size}" for row in rows]
    clear = [each for each in comparisons if each.verdict == "better"]
    widest = max(clear or comparisons, key=lambda each: abs(each.difference))
    finding = "still matters" if clear else "makes no clear difference"
    return [
        f"In the search, the best learning rate is {wording.joined(rates)}.",
        f"With the learning rate tuned, batch size {finding}: the widest gap, between "
        f"({widest.a}) and ({widest.b}), is {widest.gap()}.",
    ]
