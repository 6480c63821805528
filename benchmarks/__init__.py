"""The benchmarks, which `python -m benchmarks` runs. docs/performance.md has their figures."""

import os

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # MLflow reads it as it is imported.
