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
from mlflow.types import ColSpec, Schema
from PIL import Image

from transferlab import runtime
from transferlab.host.paths import digest
from transferlab.runtime.predictor import Predictor
from transferlab.tracking.model_upload import MARK

_REQUIRED = "mlflow torch torchvision timm pillow pillow-heif numpy pandas safetensors scipy"


def save(predictor: Predictor, folder: Path) -> None:
    source = Path(runtime.__file__).parent
    texts = [file.read_text("utf-8") for file in sorted(source.rglob("*.py"))]
    # Named by its content, so that no other version of the code can stand in for it.
    package = f"transferlab_runtime_{digest(texts)[:12]}"
    columns = [ColSpec(kind, name) for name, kind in predictor.config.task.served.items()]
    columns += [ColSpec("boolean", "review"), ColSpec("string", "reason", required=False)]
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
            signature=ModelSignature(Schema([ColSpec("binary", "image")]), Schema(list(columns))),
            input_example=pd.DataFrame({"image": [example.getvalue()]}),
            # Without a build label such as +cpu, which PyPI does not have.
            pip_requirements=[f"{n}=={version(n).partition('+')[0]}" for n in _REQUIRED.split()],
            metadata={MARK: uuid.uuid4().hex},
        )
    sys.path[:] = path_before
    (folder / "model.json").write_text(json.dumps(predictor.config.for_readers(), indent=2))
