"""Addresses within the MLflow UI. They are relative, so they hold wherever the UI is served."""

from urllib.parse import quote, urlencode

from transferlab.runtime.tasks import Metric
from transferlab.tracking.store import KIND, PARENT

# Without it, a new browser gets the UI's menus for language models.
_VIEW = {"workflowType": "machine_learning"}


def run_page(experiment: str, run_id: str, artifact: str = "") -> str:
    inside = f"/artifacts/{artifact}" if artifact else ""
    return f"#/experiments/{experiment}/runs/{run_id}{inside}?{urlencode(_VIEW)}"


def children(experiment: str, parent: str, kind: str, metric: Metric, prefix: str) -> str:
    """A table of a run's children of one kind, the best first, by the metric `<prefix>_<name>`."""
    column = f"metrics.`{prefix}_{metric.name}`"
    query = {
        "searchFilter": f"tags.`{PARENT}` = '{parent}' and tags.`{KIND}` = '{kind}'",
        "orderByKey": column,
        "orderByAsc": str(not metric.higher_is_better).lower(),
    }
    return f"#/experiments/{experiment}/runs?{urlencode(query | _VIEW, quote_via=quote)}"
