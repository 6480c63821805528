"""A short-lived script that keeps an interrupted run KILLED under `mlflow run`.

The launcher writes FAILED once its child has exited, whatever status the child set.
"""

import sys
import time

from mlflow import MlflowClient

_SECONDS = 30


def main(run_id: str) -> None:
    client = MlflowClient()
    client.get_run(run_id)
    print("ready", flush=True)
    deadline = time.monotonic() + _SECONDS
    while time.monotonic() < deadline:
        if client.get_run(run_id).info.status == "FAILED":
            client.set_terminated(run_id, "KILLED")
            return
        time.sleep(0.01)


if __name__ == "__main__":
    main(sys.argv[1])
