"""Whether a person should look at an image, and why."""

from typing import Any

REASONS = (None, "uncertain", "unfamiliar")
UNCERTAIN, UNFAMILIAR = 1, 2
CONFIDENCE = 0.95  # With which a model's `max_error` holds.
EVERY_IMAGE = 2.0  # A `min_confidence` that no answer reaches.


def reasons(confidence: Any, novelty: Any, min_confidence: float) -> Any:
    """Places in REASONS, for arrays or tensors. An unfamiliar image's confidence means nothing."""
    unfamiliar = novelty > 1
    return unfamiliar * UNFAMILIAR + ((confidence < min_confidence) & ~unfamiliar) * UNCERTAIN
