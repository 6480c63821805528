"""The page of `compare`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from transferlab.data.dataset import Item
from transferlab.evaluation import decision_scores, statistics
from transferlab.evaluation.comparisons import Comparison
from transferlab.reports import pages
from transferlab.results import Verdict
from transferlab.runtime.tasks.classification.metrics import COST

_PICTURED = 120


def write(
    file: Path,
    sides: Sequence[statistics.SeedRuns],
    comparisons: Sequence[Comparison],
    verdict: Verdict,
    items: Sequence[Item],
) -> None:
    """`items` are the images behind the rows, where they are at hand."""
    metric, first = sides[0].metric, sides[0].first
    answers = np.array([each.first.task.decode(each.first.predicted) for each in sides])
    errors = np.array([each.first.errors for each in sides])
    rows = np.flatnonzero((answers != answers[0]).any(0))
    # Evenly through the set, among those where the errors differ alike.
    turns = np.arange(len(rows)) % (len(rows) // _PICTURED + 1)
    shown = rows[np.lexsort((turns, -np.ptp(errors[:, rows], axis=0)))][: _PICTURED if items else 0]
    nearest = (errors == errors.min(0)) & ((errors == 0) | (errors < errors.max(0)))
    pages.write(
        file,
        "compare",
        verdict=verdict.headline(),
        notes=verdict.notes,
        metric=metric,
        others=[each for each in first.telling_metrics(metric) if each != metric],
        sides=[(side, statistics.interval(side)) for side in sides],
        cost=decision_scores.cost_of(first) if metric == COST else None,
        comparisons=comparisons,
        disagreements=len(rows),
        shown=first.task.shown,
        disputed=[
            (items[row], [*zip(answers[:, row].tolist(), nearest[:, row], strict=True)])
            for row in shown
        ],
    )
