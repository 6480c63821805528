"""Ranking labels by how little a probe that never saw the image believes them."""

from transferlab.data.dataset import Item
from transferlab.data.options import DataOptions
from transferlab.runtime.tasks import Task
from transferlab.studies.labelling import doubts, label_table, labelled_probe, page
from transferlab.studies.labelling.doubts import Dispute
from transferlab.studies.labelling.interface import (
    TEST_WARNING,
    ReviewOptions,
    ReviewResult,
    Suspect,
)


def _suspect(task: Task, item: Item, dispute: Dispute) -> Suspect:
    return Suspect(
        path=item.name,
        label=doubts.as_json(task, item.label),
        suggested=doubts.as_json(task, dispute.suggested),
        score=dispute.score,
        split=str(item.split),
        doubted=list(dispute.doubted),
        doubt=f"labelled {task.shown(item.label)}, {dispute.doubt}",
    )


def review(data: DataOptions, options: ReviewOptions) -> ReviewResult:
    page_file, manifest = label_table.new_files(options.save_dir, "review", data)
    opinion = labelled_probe.fit(data, options)
    dataset, items, scores = opinion.dataset, opinion.items, opinion.out_of_fold
    disputes, test = doubts.disputes(scores, scores), dataset.splits.get("test", [])
    of_test = doubts.disputes(opinion.features.measure(test)[0], scores) if test else []
    listed, apart = disputes[: options.count], of_test[: options.count]
    result = ReviewResult(
        task=dataset.task.name,
        suspects=[_suspect(dataset.task, items[each.row], each) for each in listed],
        test_suspects=[_suspect(dataset.task, test[each.row], each) for each in apart],
        images=len(items),
        disputed=len(disputes),
        test_disputed=len(of_test),
        page=str(page_file),
        manifest=str(manifest),
        options=label_table.options_for(data),
    )
    # No suggestion stands beside a test label, where it could be copied over without a look.
    questions = [
        page.Question(items[e.row], f"The model thinks that it {e.doubt}.") for e in listed
    ]
    caution = f"This is a test image. {TEST_WARNING}"
    questions += [page.Question(test[each.row], "", caution) for each in apart]
    table = label_table.of(opinion, data, [each.item for each in questions])
    suggested = label_table.suggestions(dataset.task, [each.suggested for each in listed])
    table.write(manifest, {"suggested": suggested, "score": [round(e.score, 4) for e in listed]})
    page.write(result, "Check these labels", dataset, table, questions)
    return result
