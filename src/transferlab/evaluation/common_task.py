"""Setting side by side the predictions of models whose tasks differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import Classification, Multilabel, Ordinal, Regression, Task


def covering(tasks: Sequence[Task]) -> Task:
    """A task with every class or label of these. Classes can be judged as another's grades."""
    names = tuple(sorted({name for task in tasks for name in task.outputs}))
    if all(isinstance(task, Classification) for task in tasks):
        scales = [task for task in tasks if isinstance(task, Ordinal)]
        whole = [task for task in scales if len(task.outputs) == len(names)]
        if scales and not whole:
            raise InputError("None of these models has every grade, so their order is not known.")
        return whole[0] if whole else Classification(names)
    if len(kinds := sorted({task.name for task in tasks})) > 1:
        raise InputError(
            f"These models predict different things ({', '.join(kinds)}), so they cannot be "
            "compared, and one cannot take the place of another."
        )
    return Multilabel(names) if isinstance(tasks[0], Multilabel) else tasks[0]


def recast(found: Predictions, task: Task, labels: Sequence[str]) -> Predictions:
    """The same answers under a task that covers their own, against these labels."""
    values, answers = found.values, found.predicted
    if not isinstance(task, Regression):
        values = np.zeros((len(found), len(task.outputs)))
        values[:, [*map(task.outputs.index, found.task.outputs)]] = found.values
        answers = task.encode(found.task.decode(answers))
    return replace(found, task=task, targets=task.encode(labels), values=values, answers=answers)
