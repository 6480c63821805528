"""The audit on its own, with a page that shows the duplicates."""

import numpy as np

from transferlab.commands.base import command
from transferlab.config import Options, UserPath, setting
from transferlab.data.dataset import Item
from transferlab.data.findings import CheckResult
from transferlab.data.options import DataOptions
from transferlab.paths import results_folder

_SETS_SHOWN = 200
_COPIES_SHOWN = 8


class CheckOptions(Options):
    save_dir: UserPath | None = setting(
        None, "Write a page that shows the duplicates, and the split."
    )


def _picture(item: Item) -> np.ndarray:
    from transferlab.runtime.images import decode, to_array

    image = decode(item.path, 224)
    image.thumbnail((224, 224))
    return to_array(image)


@command("check --data-root photos --save-dir audit")
def check(*, data: DataOptions, options: CheckOptions) -> CheckResult:
    """Audit a data set without training."""
    from transferlab.data.audit import audit
    from transferlab.reports import pages, tables

    folder = options.save_dir and results_folder(options.save_dir, data.data_root)
    result = audit(data)
    if folder:
        # Those that cross a split or disagree on the label come first.
        sets = sorted(result.inventory.copies, key=lambda c: -len({(i.split, i.label) for i in c}))
        copies = [
            [(i, _picture(i)) for i in members[:_COPIES_SHOWN]] for members in sets[:_SETS_SHOWN]
        ]
        name = result.dataset.root.name
        pages.write(
            folder / "report.html", "check", name=name, result=result.findings, copies=copies
        )
        tables.write_split(folder, result.dataset)
    return result.findings
