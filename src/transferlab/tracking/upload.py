"""Putting a saved model in the store, with its metrics, and perhaps in the registry."""

from pathlib import Path

from mlflow.entities import LoggedModelOutput, Metric
from mlflow.models import Model

from transferlab.tracking.runs import DESCRIPTION
from transferlab.tracking.store import MODEL_URI, Store

NAME = "model"
MARK = "transferlab.upload"
_ABOUT = (
    "Takes image files in the binary column `image`, and returns `label` and `confidence`. "
    "`model.json`, among the artifacts, lists the classes and the preprocessing."
)


def upload(store: Store, experiment: str, run_id: str, folder: Path, register: str | None) -> None:
    """Log a saved model to a run. Doing it twice gives one model and one version."""
    client, description = store.client, Model.load(str(folder))
    mark = description.metadata[MARK]  # type: ignore[index]
    run = client.get_run(run_id)
    found = client.search_logged_models([experiment], f"tags.`{MARK}` = '{mark}'")
    tags = {MARK: mark, DESCRIPTION: _ABOUT, "mlflow.user": run.data.tags.get("mlflow.user", "")}
    model = (
        found[0]
        if found
        else client.create_logged_model(experiment, NAME, run_id, tags, run.data.params)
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
