"""Whether a person should look at an image, and why."""

from collections.abc import Sequence
from typing import Any

from .tasks.task import like, places_in

REASONS = (None, "uncertain", "unfamiliar")
UNCERTAIN, UNFAMILIAR = 1, 2
CONFIDENCE = 0.95  # With which each of a model's promises holds.
EVERY_IMAGE = 2.0  # A `min_confidence` that no answer reaches.
NO_SUSPICION = 2.0  # A probability that no class reaches.


def suspected(values: Any, answers: Any, suspicion: Sequence[float]) -> Any:
    """Whether a class that is not the answer is as likely as its entry in `suspicion`."""
    given = answers if answers.ndim == 2 else places_in(values) == answers[:, None]
    return ((values >= like(values, suspicion)) & ~given).sum(1) > 0


def reasons(uncertain: Any, novelty: Any) -> Any:
    """Places in REASONS, for arrays or tensors. An unfamiliar image's confidence means nothing."""
    unfamiliar = novelty > 1
    return unfamiliar * UNFAMILIAR + (uncertain & ~unfamiliar) * UNCERTAIN
