"""The audit on its own, with a page that shows the duplicates."""

from transferlab.commands.base import command
from transferlab.config import Options, UserPath, setting
from transferlab.data.check_result import CheckResult
from transferlab.data.options import DataOptions
from transferlab.host.paths import results_folder

_SETS_SHOWN = 200
_IMAGES_SHOWN = 8


class CheckOptions(Options):
    save_dir: UserPath | None = setting(
        None, "Write a page that shows the duplicates, and the split."
    )


@command("check --data-root photos --save-dir audit")
def check(*, data: DataOptions, options: CheckOptions) -> CheckResult:
    """Audit a data set without training."""
    from transferlab.data.audit import audit
    from transferlab.reports import overlays, pages, tables
    from transferlab.runs import earlier_splits

    folder = options.save_dir and results_folder(options.save_dir, data.data_root)
    page = folder and pages.report_in(folder, "Audit of")
    result = audit(data, earlier=earlier_splits.split_from(data))
    if page:
        found, dataset = result.inventory, result.dataset
        sets = [[found.items[place] for place in members] for members in found.duplicates]
        kinds = zip(result.findings.likeness, sets, strict=True)
        # Those that cross a split or disagree on the label come first.
        ranked = sorted(kinds, key=lambda each: -len({(i.split, i.label) for i in each[1]}))
        shown = [
            (kind, len(members), members[:_IMAGES_SHOWN]) for kind, members in ranked[:_SETS_SHOWN]
        ]
        pages.write(
            page,
            "check",
            name=dataset.name,
            result=result.findings,
            task=dataset.task,
            sets=shown,
            side=overlays.side_among(sum(len(members) for *_, members in shown)),
            splits={item.name: split for split, items in dataset.splits.items() for item in items},
            left_out=dict(dataset.left_out),
        )
        tables.write_split(page.parent, dataset)
    return result.findings
