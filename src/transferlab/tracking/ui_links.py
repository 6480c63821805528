"""Addresses within the MLflow UI. They are relative, so they hold wherever the UI is served."""

import json
from collections.abc import Iterable
from urllib.parse import urlencode

from transferlab.runtime.tasks import Metric
from transferlab.tracking.store import KIND, PARENT

# Without it, a new browser gets the UI's menus for language models.
_VIEW = {"workflowType": "machine_learning"}


def run_page(experiment: str, run_id: str, artifact: str = "") -> str:
    inside = f"/artifacts/{artifact}" if artifact else ""
    return f"#/experiments/{experiment}/runs/{run_id}{inside}?{urlencode(_VIEW)}"


def ranked_table(experiment: str, key: str) -> str:
    return f"#/experiments/{experiment}/runs?{urlencode({'viewStateShareKey': key} | _VIEW)}"


def ranking(parent: str, kind: str, metric: Metric, prefix: str, settings: Iterable[str]) -> str:
    """The view of a run's children of one kind, the best first, by the metric `<prefix>_<name>`.

    It is kept in a tag of the experiment. An address could hold the filter but not the columns,
    and its filter would stick to the experiment's own table.
    """
    score = f"metrics.`{prefix}_{metric.name}`"
    columns = [score, *(f"params.`config.{name}`" for name in settings)]
    view = {
        "searchFilter": f"tags.`{PARENT}` = '{parent}' and tags.`{KIND}` = '{kind}'",
        "orderByKey": score,
        "orderByAsc": not metric.higher_is_better,
        "selectedColumns": columns,
    }
    return json.dumps(view)
