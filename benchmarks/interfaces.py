"""Every feature through every interface, on inputs of three kinds. Prints Markdown tables.

The first `check` and `finetune` of an input meet cold caches and no store. Python calls are timed
inside a process that has made the same call before, as in a notebook.
"""

import argparse
import base64
import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import photos
import psutil
from measure import PRODUCT, environment, measure, table

PROJECT = Path(__file__).resolve().parents[1]
MLFLOW = [sys.executable, "-m", "mlflow"]
RESNET = {"model_name": "resnet18.a1_in1k", "epochs": 1}
# How to make each input, and how to train on it.
INPUTS: dict[str, tuple[tuple[int, int, tuple[int, int]] | None, dict[str, Any]]] = {
    "lines": (None, {"recipe": "lines"}),
    "classes": ((1500, 100, (256, 192)), RESNET | {"img_size": 64, "batch_size": 128}),
    "large": ((60, 3, (4000, 3000)), RESNET | {"img_size": 224, "batch_size": 8}),
}
ARGUMENTS = {"sweep": ["spec"], "predict": ["run", "images"]}
ARGUMENTS |= {name: ["run"] for name in ("evaluate", "export", "resume")}
ENTRY_POINTS = ("finetune", "transfer", "sweep", "evaluate", "predict")
CALL = """
import json, sys, time, transferlab
name, arguments, calls = json.loads(sys.argv[1])
for options in calls:
    began = time.perf_counter()
    getattr(transferlab, name)(*arguments, **options)
print(json.dumps({"seconds": time.perf_counter() - began}))
"""


def flags(options: dict[str, Any]) -> list[Any]:
    return [word for name, value in options.items() for word in (f"--{name}", value)]


def row(home: Path, name: str, arguments: list[str], options: dict[str, Any]) -> list[str]:
    def fresh(study: str) -> dict[str, Any]:  # A study that is run again only continues.
        return options | ({"study": study} if name == "sweep" else {})

    command = measure([*PRODUCT, name, *arguments, *flags(fresh("command")), "--json"], home)
    launched = "-"
    if name in ENTRY_POINTS:
        given = dict(zip(ARGUMENTS.get(name, ()), arguments, strict=True)) | fresh("launched")
        words = [word for key, value in given.items() for word in ("-P", f"{key}={value}")]
        launch = [*MLFLOW, "run", PROJECT, "-e", name, "--env-manager", "local", *words]
        launched = f"{measure(launch, home).seconds:.1f}"
    call = json.dumps([name, arguments, [fresh("first"), fresh("second")]])
    called = measure([sys.executable, "-c", CALL, call], home).printed["seconds"]
    return [f"`{name}`", f"{command.seconds:.1f}", launched, f"{called:.1f}"]


@contextmanager
def served(home: Path, model: str, port: int) -> Iterator[str]:
    words = [*MLFLOW, "models", "serve", "-m", model, "--env-manager", "local"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen([*words, "-p", str(port)], cwd=home, env=environment(home), **quiet)
    try:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/ping"):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


def request_ms(url: str, files: list[Path]) -> str:
    images = [base64.b64encode(file.read_bytes()).decode() for file in files]
    body, times = json.dumps({"inputs": {"image": images}}).encode(), []
    for _ in range(5):
        began = time.perf_counter()
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as answer:
            answer.read()
        times.append(time.perf_counter() - began)
    return f"{1000 * median(times):.0f} ms"


def time_input(name: str, home: Path, port: int) -> None:
    recipe, settings = INPUTS[name]
    root = home / "images"
    if recipe:
        photos.write(root, *recipe)
    else:
        measure([*PRODUCT, "dataset", "lines", root, "--json"], home)
    data = {"data_root": str(root)}
    check = measure([*PRODUCT, "check", *flags(data), "--json"], home)
    finetune = [*PRODUCT, "finetune", *flags(data | settings), "--save-dir", "out", "--json"]
    cold, other = (measure([*finetune, "--seed", seed], home) for seed in (1, 2))
    run, training = other.printed["run_id"], json.loads((home / "out/outcome.json").read_text())
    (home / "spec.yaml").write_text("{space: {lr: {low: 1e-4, high: 1e-3}}, finalists: 0}")
    jobs: list[tuple[str, list[str], dict[str, Any]]] = [
        ("check", [], data),
        ("finetune", [], data | settings),
        ("sweep", ["spec.yaml"], data | settings | {"trials": 2}),
        ("evaluate", [run], {}),
        ("predict", [run, str(root)], {}),
        ("compare", [run, cold.printed["run_id"]], {}),
        ("export", [run], {"format": "onnx", "save_dir": "exported"}),
        ("resume", [run], {}),
    ]
    if recipe:
        short = {"budgets": 2, "seeds": 1, "min_steps": 0}
        jobs.insert(2, ("transfer", [], data | settings | short))
    rows = [row(home, *job) for job in jobs]
    print(f"### {name}\n")
    table(["", "command, s", "`mlflow run`, s", "Python, s"], rows)
    files, began = sorted(root.rglob("*.*g")), time.perf_counter()
    with served(home, other.printed["model_uri"], port) as url:
        start = time.perf_counter() - began
        one, many = request_ms(url, files[:1]), request_ms(url, files[:16])
    print(f"Cold: check {check.seconds:.1f} s, finetune {cold.seconds:.1f} s.", end=" ")
    print(f"The epochs of a finetune take {training['seconds']:.1f} s.")
    print(f"Served: starts in {start:.1f} s; one image {one}, 16 images {many}.\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--port", type=int, default=5057, help="A free one, for the served model.")
    args = parser.parse_args()
    for name in args.inputs:
        with tempfile.TemporaryDirectory() as folder:
            time_input(name, Path(folder), args.port)


if __name__ == "__main__":
    main()
