"""The one metric and the one set of costs by which several models are compared."""

from collections.abc import Mapping, Sequence
from typing import Any

from transferlab.evaluation import costs, task_options
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import METRICS, Metric
from transferlab.runtime.tasks.classification.metrics import ACCURACY, COST

# A tag of a final model and its run: how many sets of weights validation chose among.
LOOKS = "transferlab.validation_looks"
ON_VALIDATION = (
    "These images also chose each model's epoch and settings, so the interval is widened to allow "
    "for that. Test images would tell more."
)


def on_equal_terms(
    scores: Sequence[Predictions],
    settings: Sequence[Mapping[str, Any]],
    monitor: str | None,
    given_costs: str | None,
) -> tuple[Metric, list[Predictions]]:
    """What is not given comes from the models' own settings. Their answers stay as they are."""
    task = scores[0].task
    task_options.check(task, {"costs": given_costs, "monitor": monitor})
    own_costs = {text for each in settings if (text := costs.as_text(each.get("costs")))}
    monitors = {each.get("monitor") or ACCURACY.name for each in settings}
    if given_costs or (own_costs and len(monitors) > 1):
        monitors = {COST.name}
    chosen = sorted(monitors & {metric.name for metric in task.metrics}) or [task.metrics[0].name]
    # A model that was given another metric knows better than one that has a default.
    for default in (ACCURACY.name, task.metrics[0].name):
        chosen = [name for name in chosen if name != default] or chosen
    if chosen[1:] and not monitor:
        raise InputError(
            f"These models were trained for different metrics ({', '.join(chosen)}). "
            "Say which to judge them by, with --monitor."
        )
    metric = METRICS[monitor or chosen[0]]
    if metric == COST and len(own_costs) > 1 and not given_costs:
        raise InputError(
            f"These models have different costs ({'; '.join(sorted(own_costs))}). "
            "Say which to judge them by, with --costs."
        )
    text = given_costs or (own_costs.pop() if len(own_costs) == 1 else None)
    if "costs" in task.meaningless:
        return metric, list(scores)
    return metric, [each.priced(costs.by_class(text, each.task.outputs)) for each in scores]


def looks(split: str, settings: Sequence[Mapping[str, Any]]) -> int:
    """How many sets of weights this split chose among. The best of many looks better than it is."""

    def of(model: Mapping[str, Any]) -> int:
        epochs = sum(int(model.get(name) or 0) for name in ("epochs", "freeze_epochs"))
        return int(model.get(LOOKS) or max(1, epochs))

    return max(map(of, settings)) if split == "val" else 1
