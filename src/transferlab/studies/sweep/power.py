"""What size of difference a sweep's validation and test sets can show."""

from collections import Counter

from transferlab.data.dataset import Dataset
from transferlab.data.targets import NOUNS, names_of
from transferlab.evaluation.statistics import detectable
from transferlab.runtime.tasks import Metric
from transferlab.runtime.tasks.classification.metrics import ACCURACY
from transferlab.text.wording import images_of

# Until an accuracy is known: how often two good models of one kind disagree.
_USUAL_DISAGREEMENT = 0.1


def _gaps(dataset: Dataset, accuracy: float | None) -> dict[str, float]:
    # Two models that make as many mistakes share about half of them.
    disagreement = _USUAL_DISAGREEMENT if accuracy is None else 1 - accuracy
    held_out = [split for split in ("val", "test") if split in dataset.splits]
    units = {split: {item.unit for item in dataset.splits[split]} for split in held_out}
    return {split: detectable(len(each), disagreement) for split, each in units.items()}


def can_show(dataset: Dataset, metric: Metric, accuracy: float | None) -> list[str]:
    untested = [] if "test" in dataset.splits else ["With no test split, nothing can be confirmed."]
    if metric != ACCURACY:
        split = "test" if "test" in dataset.splits else "val"
        items, kind = dataset.splits[split], dataset.task.name
        evidence = (
            f"A difference in {metric.label} will be judged on {images_of(split, len(items))}"
        )
        if sizes := Counter(name for item in items for name in names_of(kind, item.label)):
            rarest, size = sizes.most_common()[-1]
            evidence += f", whose smallest {NOUNS[kind]}, {rarest}, has {size:,}"
        return [f"{evidence}.", *untested]
    gaps = " and ".join(
        f"{100 * gap:.1f} points on the {images_of(split, len(dataset.splits[split]))}"
        for split, gap in _gaps(dataset, accuracy).items()
    )
    return [f"To be told from chance, a difference in accuracy has to be about {gaps}.", *untested]


def little_to_gain(dataset: Dataset, metric: Metric, accuracy: float | None) -> list[str]:
    """A warning, if even a perfect setting might not be shown to be better."""
    if metric != ACCURACY or accuracy is None:
        return []
    gap = list(_gaps(dataset, accuracy).values())[-1]
    if gap < 1 - accuracy:
        return []
    return [
        f"A model has {accuracy:.1%} validation accuracy already. That leaves "
        f"{100 * (1 - accuracy):.1f} points to gain, and these images cannot show less than "
        f"{100 * gap:.1f}, so a clearly better one is unlikely. `transferlab probe` gives a model "
        "far sooner, and more labelled images would let a study tell settings apart."
    ]
