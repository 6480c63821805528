"""Saving a predictor as an MLflow model, and putting that in the store."""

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
from mlflow.entities import LoggedModelOutput, Metric
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from PIL import Image

from transferlab import runtime
from transferlab.paths import digest
from transferlab.runtime.predictor import Predictor
from transferlab.tracking.store import MODEL_URI, Store

NAME = "model"
_REQUIRED = "mlflow torch torchvision timm pillow pillow-heif numpy pandas safetensors"
_UPLOAD = "transferlab.upload"


def save(predictor: Predictor, folder: Path) -> None:
    sources = sorted(Path(runtime.__file__).parent.glob("*.py"))
    # Named by its content, so that no other version of the code can stand in for it.
    package = f"transferlab_runtime_{digest([file.read_text('utf-8') for file in sources])[:12]}"
    example = io.BytesIO()
    Image.radial_gradient("L").resize((32, 32)).save(example, "PNG")
    path_before = list(sys.path)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        code, weights = Path(scratch, package), Path(scratch, "model.safetensors")
        code.mkdir()
        for file in sources:
            shutil.copyfile(file, code / file.name)
        weights.write_bytes(predictor.to_bytes())
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(Path(__file__).with_name("served.py")),
            code_paths=[str(code)],
            artifacts={"weights": str(weights)},
            model_config={"runtime": package},
            signature=ModelSignature(
                Schema([ColSpec("binary", "image")]),
                Schema([ColSpec("string", "label"), ColSpec("double", "confidence")]),
            ),
            input_example=pd.DataFrame({"image": [example.getvalue()]}),
            # Without a build label such as +cpu, which PyPI does not have.
            pip_requirements=[f"{n}=={version(n).partition('+')[0]}" for n in _REQUIRED.split()],
            metadata={_UPLOAD: uuid.uuid4().hex},
        )
    sys.path[:] = path_before
    (folder / "model.json").write_text(json.dumps(predictor.card.for_readers(), indent=2))


def upload(store: Store, experiment: str, run_id: str, folder: Path, register: str | None) -> None:
    """Log a saved model to a run. Doing it twice gives one model and one version."""
    client, description = store.client, Model.load(str(folder))
    mark = description.metadata[_UPLOAD]  # type: ignore[index]
    run = client.get_run(run_id)
    found = client.search_logged_models([experiment], f"tags.`{_UPLOAD}` = '{mark}'")
    model = (
        found[0]
        if found
        else client.create_logged_model(experiment, NAME, run_id, {_UPLOAD: mark}, run.data.params)
    )
    description.model_id, description.run_id = model.model_id, run_id
    description.artifact_path = model.artifact_location
    description.save(str(folder / "MLmodel"))
    client.log_model_artifacts(model.model_id, str(folder))
    client.finalize_logged_model(model.model_id, "READY")
    # The run's own points again, so that the model's page shows them and the run gains none.
    if not model.metrics:
        names = [name for name in run.data.metrics if name.startswith(("best_val_", "test_"))]
        points = [
            max(client.get_metric_history(run_id, n), key=lambda m: m.timestamp) for n in names
        ]
        own = [Metric(p.key, p.value, p.timestamp, p.step, model.model_id) for p in points]
        client.log_batch(run_id, own, synchronous=True)
    if not (run.outputs and any(o.model_id == model.model_id for o in run.outputs.model_outputs)):
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    client.set_tag(run_id, MODEL_URI, model.model_uri, synchronous=True)
    if register:
        store.register(run_id, model.model_uri, register)
