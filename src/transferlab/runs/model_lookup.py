"""From what a user calls RUN to a file of weights.

MLflow is imported only when it is needed, so that a model folder predicts without that wait.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from transferlab.host.paths import user_path
from transferlab.runtime import tensorfile
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.predictor import Predictor
from transferlab.text import console
from transferlab.training.checkpoints import WEIGHT_FILES

CHECKPOINT = "checkpoints/best.safetensors"
_IN_MODEL = "artifacts/model.safetensors"
_RUN_ID = re.compile(r"[0-9a-f]{32}")
_URI = re.compile(r"[a-z][a-z0-9+.-]+:/")


def is_path(reference: str) -> bool:
    return not (_RUN_ID.fullmatch(reference) or _URI.match(reference))


def _file_in(path: Path, reference: str) -> Path:
    inside = (_IN_MODEL, f"model/{_IN_MODEL}", CHECKPOINT, *WEIGHT_FILES)
    for file in (path, *(path / name for name in inside)):
        if file.is_file():
            return file
    if path.exists():
        raise InputError(f"{reference} holds no transferlab model, and no {WEIGHT_FILES[0]}.")
    raise InputError(f"{reference} is not a run id, a model URI, or a file or folder that exists.")


@contextmanager
def weights_file(reference: str) -> Iterator[Path]:
    if is_path(reference):
        yield _file_in(user_path(reference), reference)
        return
    from transferlab.tracking.store import KIND, MODEL_URI, Store

    store, uri = Store(), reference
    if _RUN_ID.fullmatch(reference):
        run = store.run(reference)
        if not (uri := run.data.tags.get(MODEL_URI, "")):
            if not store.has(run, CHECKPOINT):
                raise InputError(
                    f"Run {reference} ({run.data.tags.get(KIND, 'not from transferlab')}, "
                    f"{run.info.status}) holds no model. Name a finished fine-tune, a sweep, "
                    "or a child run that kept its weights."
                )
            uri = f"{run.info.artifact_uri}/{CHECKPOINT}"
    with store.download(uri) as found:
        yield _file_in(found, reference)


def load(reference: str, device: str = "auto", precision: str = "auto") -> Predictor:
    if precision not in ("auto", "fp32"):
        console.say(f"In {precision}, answers can differ from the served or exported model's.")
    with weights_file(reference) as file:
        return Predictor.open(file, device, precision)


def model_config(reference: str) -> ModelConfig:
    """The model's description, without loading its weights."""
    with weights_file(reference) as file:
        return ModelConfig.from_json(tensorfile.header(file) or {}, str(file))
