"""The defaults that depend on the data set: on its kind of target, and on any rare class."""

from collections import Counter
from typing import Any

from transferlab.config import Options
from transferlab.data.dataset import Dataset
from transferlab.evaluation import task_options
from transferlab.runtime.tasks import Classification
from transferlab.text import console

# Either the largest class holds this share of the images, or this many times the smallest's.
_MOST_SHARE, _MOST_RATIO = 0.8, 15


def defaults(dataset: Dataset, options: Options) -> dict[str, Any]:
    """The options to change. Those that have no meaning for this kind of target are refused."""
    changes = task_options.defaults(dataset.task, options.model_dump(exclude_unset=True))
    if dataset.task.name == Classification.name and vars(options).get("recipe", "quick") == "quick":
        changes |= _for_a_rare_class(dataset, options)
    return {name: value for name, value in changes.items() if hasattr(options, name)}


def _for_a_rare_class(dataset: Dataset, options: Options) -> dict[str, str]:
    """Accuracy would reward ignoring it. --monitor or --costs says what matters instead."""
    sizes = Counter(item.label for item in dataset.splits["train"])
    (_, most), *_, (rarest, fewest) = sizes.most_common()
    skewed = most >= _MOST_SHARE * sizes.total() or most >= _MOST_RATIO * fewest
    if not skewed or "monitor" in options.model_fields_set:
        return {}
    changes = {"monitor": "balanced_accuracy"}
    if "class_weight" not in options.model_fields_set:
        changes["class_weight"] = "balanced"
    console.say(
        f"Only {fewest / sizes.total():.1%} of the training images are {rarest}, so the model is "
        "judged by balanced accuracy, in which each class counts alike. To say what a miss is "
        "worth, give --costs; to count each image alike, give --monitor accuracy."
    )
    return changes
