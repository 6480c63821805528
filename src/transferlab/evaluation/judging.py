"""The one metric and the one set of costs by which several models are compared."""

from collections.abc import Mapping, Sequence
from typing import Any

from transferlab.evaluation import costs
from transferlab.evaluation.metrics import ACCURACY, COST, METRICS, Metric
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.errors import InputError


def on_equal_terms(
    scores: Sequence[Predictions],
    settings: Sequence[Mapping[str, Any]],
    monitor: str | None,
    given_costs: str | None,
) -> tuple[Metric, list[Predictions]]:
    """What is not given comes from the models' own settings. Their answers stay as they are."""
    own_costs = {text for each in settings if (text := costs.as_text(each.get("costs")))}
    monitors = {each.get("monitor") or ACCURACY.name for each in settings}
    if given_costs or (own_costs and len(monitors) > 1):
        monitors = {COST.name}
    metric = METRICS[monitor or (monitors.pop() if len(monitors) == 1 else ACCURACY.name)]
    if metric == COST and len(own_costs) > 1 and not given_costs:
        raise InputError(
            f"These models have different costs ({'; '.join(sorted(own_costs))}). "
            "Say which to judge them by, with --costs."
        )
    text = given_costs or (own_costs.pop() if len(own_costs) == 1 else None)
    return metric, [each.priced(costs.by_class(text, each.classes)) for each in scores]
