"""From probabilities to a decision: which class to answer, and whether a person should look.

These functions take numpy arrays or torch tensors, so that scoring, prediction and the ONNX graph
all run the same lines.
"""

from typing import Any

REASONS = (None, "uncertain", "unfamiliar")
UNCERTAIN, UNFAMILIAR = 1, 2
CONFIDENCE = 0.95  # With which a model's `max_error` holds.
EVERY_IMAGE = 2.0  # A `min_confidence` that no answer reaches.


def cheapest(probabilities: Any, costs: Any) -> Any:
    """The class of least expected cost: the answer saves its own class's, and risks all others."""
    return (probabilities * costs).argmax(1)


def reasons(confidence: Any, novelty: Any, min_confidence: float) -> Any:
    """Places in REASONS. An unfamiliar image's confidence means nothing, so that reason wins."""
    unfamiliar = novelty > 1
    return unfamiliar * UNFAMILIAR + ((confidence < min_confidence) & ~unfamiliar) * UNCERTAIN
