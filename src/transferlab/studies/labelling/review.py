"""Ranking labels by how little a probe that never saw the image believes them."""

import numpy as np

from transferlab.data.dataset import Item
from transferlab.data.options import DataOptions
from transferlab.evaluation.predictions import Predictions
from transferlab.reports import pages
from transferlab.studies.labelling import label_table, labelled_probe
from transferlab.studies.labelling.interface import (
    TEST_WARNING,
    ReviewOptions,
    ReviewResult,
    Suspect,
)

_PICTURED = 500


def ranked(items: list[Item], scores: Predictions, rows: np.ndarray) -> list[tuple[Item, Suspect]]:
    """These rows, with the least believed label first."""
    others = scores.values.copy()
    belief = others[np.arange(len(items)), scores.targets]
    others[np.arange(len(items)), scores.targets] = -1
    return [
        (
            items[row],
            Suspect(
                path=items[row].name,
                label=items[row].label,
                suggested=scores.task.outputs[others[row].argmax()],
                score=1 - belief[row],
                split=str(items[row].split),
            ),
        )
        for row in rows[np.argsort(belief[rows], kind="stable")]
    ]


def review(data: DataOptions, options: ReviewOptions) -> ReviewResult:
    page, manifest = label_table.new_files(options.save_dir, "review", data)
    opinion = labelled_probe.fit(data, options)
    items, scores = opinion.items, opinion.out_of_fold
    suspects, apart = ranked(items, scores, np.arange(len(items)))[: options.count], []
    if test := opinion.dataset.splits.get("test"):
        on_test = opinion.features.measure(test)[0]
        apart = ranked(test, on_test, np.flatnonzero(~on_test.correct))[: options.count]
    result = ReviewResult(
        suspects=[suspect for _, suspect in suspects],
        test_suspects=[suspect for _, suspect in apart],
        images=len(items),
        disputed=np.sum(~scores.correct),
        page=str(page),
        manifest=str(manifest),
    )
    # No suggestion stands beside a test label, where it could be copied over without a look.
    notes = ((item, [each.suggested, round(each.score, 4)]) for item, each in suspects)
    label_table.write(manifest, opinion.dataset, notes, ["suggested", "score"])
    pages.write(
        page,
        "review",
        name=opinion.dataset.root.name,
        result=result,
        suspects=suspects[:_PICTURED],
        apart=apart[:_PICTURED],
        warning=TEST_WARNING,
    )
    return result
