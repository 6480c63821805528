"""The script inside every logged model. It runs where transferlab is not installed."""

import base64
import binascii
import importlib
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


def _content(cell: object) -> bytes:
    """A cell's bytes. Some request forms leave them in base64; text is never a path or URL."""
    if not isinstance(cell, str | bytes | bytearray):
        return b""
    content = cell.encode() if isinstance(cell, str) else bytes(cell)
    try:
        return base64.b64decode(b"".join(content.splitlines()), validate=True)
    except binascii.Error:
        return content


class ServedModel(PythonModel):
    def load_context(self, context: Any) -> None:
        runtime = importlib.import_module(f"{context.model_config['runtime']}.predictor")
        self._predictor = runtime.Predictor.open(Path(context.artifacts["weights"]), "auto", "fp32")

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        explain = bool(params and params.get("explain"))
        maps = ["heatmap", "peak"] if explain else []
        columns, rows = [*self._predictor.config.task.served, *maps, "review", "reason"], []
        images = map(_content, model_input["image"])
        for row, answer in enumerate(self._predictor.stream(images, explain)):
            if isinstance(answer, Exception):
                raise MlflowException.invalid_parameter_value(
                    f"The image in row {row} cannot be read: {answer}. "
                    "Send an image file's bytes, in base64."
                )
            cells = (getattr(answer, name) for name in columns)
            rows.append([list(cell) if isinstance(cell, tuple) else cell for cell in cells])
        # As objects first, or pandas would turn a reason of None into NaN, which JSON lacks.
        answers = pd.DataFrame(rows, model_input.index, columns, dtype=object)
        return answers[columns[:-1]].infer_objects().assign(reason=answers["reason"])


set_model(ServedModel())
