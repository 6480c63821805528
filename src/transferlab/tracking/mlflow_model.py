"""Saving a predictor as an MLflow model."""

import io
import json
import shutil
import sys
import tempfile
import uuid
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array
from PIL import Image

from transferlab import runtime
from transferlab.host.paths import digest
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tasks import Task
from transferlab.tracking.model_upload import MARK

_REQUIRED = "mlflow torch torchvision timm pillow pillow-heif numpy pandas safetensors scipy"
_LISTS = {"strings": Array(DataType.string), "doubles": Array(DataType.double)}


def _signature(task: Task) -> ModelSignature:
    outputs = [
        *(ColSpec(_LISTS.get(kind, kind), name) for name, kind in task.served.items()),
        ColSpec(Array(Array(DataType.double)), "heatmap", required=False),
        ColSpec(Array(DataType.long), "peak", required=False),
        ColSpec("boolean", "review"),
        ColSpec("string", "reason", required=False),
    ]
    params = ParamSchema([ParamSpec("explain", "boolean", default=False)])
    return ModelSignature(Schema([ColSpec("binary", "image")]), Schema(list(outputs)), params)


def save(predictor: Predictor, folder: Path) -> None:
    source = Path(runtime.__file__).parent
    texts = [file.read_text("utf-8") for file in sorted(source.rglob("*.py"))]
    # Named by its content, so that no other version of the code can stand in for it.
    package = f"transferlab_runtime_{digest(texts)[:12]}"
    example = io.BytesIO()
    Image.radial_gradient("L").resize((32, 32)).save(example, "PNG")
    path_before = list(sys.path)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        code, weights = Path(scratch, package), Path(scratch, "model.safetensors")
        shutil.copytree(
            source,
            code,
            ignore=shutil.ignore_patterns("__pycache__"),
            copy_function=shutil.copyfile,
        )
        predictor.save(weights)
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(Path(__file__).with_name("served_model.py")),
            code_paths=[str(code)],
            artifacts={"weights": str(weights)},
            model_config={"runtime": package},
            signature=_signature(predictor.config.task),
            input_example=pd.DataFrame({"image": [example.getvalue()]}),
            # Without a build label such as +cpu, which PyPI does not have.
            pip_requirements=[f"{n}=={version(n).partition('+')[0]}" for n in _REQUIRED.split()],
            metadata={MARK: uuid.uuid4().hex},
        )
    sys.path[:] = path_before
    (folder / "model.json").write_text(json.dumps(predictor.config.for_readers(), indent=2))
