"""Putting a saved model in the store, with its metrics, and perhaps in the registry."""

from pathlib import Path

from mlflow.entities import LoggedModelOutput, Metric
from mlflow.models import Model

from transferlab.text import wording
from transferlab.tracking import ui_links
from transferlab.tracking.run_logging import DESCRIPTION
from transferlab.tracking.store import MODEL_URI, TRAINED_IN, Store

MARK = "transferlab.upload"


def _about(model: Model, report: str) -> str:
    columns = wording.joined(
        [f"`{name}`" for name in model.get_output_schema().required_input_names()]
    )
    return (
        f"[Its report]({report})  \nTakes image files in the binary column `image`, and returns "
        f"{columns}, with any `reason` for that. `model.json`, among the artifacts, says what it "
        "predicts and how it prepares a picture."
    )


def upload(
    store: Store,
    experiment: str,
    run_id: str,
    trained_in: str,
    folder: Path,
    name: str,
    register: str | None,
    params: dict[str, str],
) -> None:
    """Log a saved model to a run. Doing it twice gives one model and one version.

    Its params and metrics are those of `trained_in`, which for a study is the winner's run.
    """
    client, description = store.client, Model.load(str(folder))
    assert description.metadata
    mark, description.metadata[TRAINED_IN] = description.metadata[MARK], trained_in
    run = client.get_run(trained_in)
    about = _about(description, ui_links.run_page(experiment, trained_in, "report.html"))
    tags = {MARK: mark, DESCRIPTION: about, "mlflow.user": run.data.tags.get("mlflow.user", "")}
    if found := client.search_logged_models([experiment], f"tags.`{MARK}` = '{mark}'"):
        model = found[0]
    else:
        model = client.create_logged_model(experiment, name, run_id, tags, run.data.params | params)
    description.model_id, description.run_id = model.model_id, run_id
    description.artifact_path = model.artifact_location
    description.save(str(folder / "MLmodel"))
    client.log_model_artifacts(model.model_id, str(folder))
    client.finalize_logged_model(model.model_id, "READY")
    # The run's own points again, so that the model's page shows them and the run gains none.
    if not model.metrics:
        names = [
            name for name in run.data.metrics if name.startswith(("best_val_", "cv_", "test_"))
        ]
        points = [
            max(client.get_metric_history(trained_in, n), key=lambda m: m.timestamp) for n in names
        ]
        own = [Metric(p.key, p.value, p.timestamp, p.step, model.model_id) for p in points]
        client.log_batch(trained_in, own, synchronous=True)
    for each in {run_id, trained_in}:
        outputs = client.get_run(each).outputs
        if not (outputs and any(o.model_id == model.model_id for o in outputs.model_outputs)):
            client.log_outputs(each, [LoggedModelOutput(model.model_id, step=0)])
        client.set_tag(each, MODEL_URI, model.model_uri, synchronous=True)
    if register:
        store.register(model.model_uri, register)
