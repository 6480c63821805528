"""What MLproject calls. As a script it puts this checkout's src/ first on the path."""

from transferlab.cli.mlflow_run import launched

if __name__ == "__main__":
    launched()
