"""Every command through every interface, on inputs of three kinds."""

import base64
import json
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from benchmarks import images
from benchmarks.bench import Bench, Row
from benchmarks.home import ROOT, Home, command_line, kill
from transferlab.commands import COMMANDS

MLFLOW = [sys.executable, "-m", "mlflow"]
ENTRY_POINTS = yaml.safe_load((ROOT / "MLproject").read_text())["entry_points"]
RESNET = {"model_name": "resnet18.a1_in1k"}
# For each input: the photos to generate, the backbone, and what else a fine-tune is given.
INPUTS: dict[str, tuple[Any, dict[str, Any], dict[str, Any]]] = {
    "lines": (None, RESNET | {"img_size": 32}, {"recipe": "lines"}),
    "classes": ((1500, 100, (256, 192)), RESNET | {"img_size": 64}, {"batch_size": 128}),
    "large": ((60, 3, (4000, 3000)), RESNET | {"img_size": 224}, {"batch_size": 8}),
}
# A command is called several times. Where a repeat would be refused or find its work done,
# this mark in an argument or option becomes the name of the turn.
TURN = "<turn>"
TURNS = ("command", "launched", "first", "second")
WAYS = ("command", "`mlflow run`", "Python")
Call = tuple[list[str], dict[str, Any]]  # Arguments and options.


def every_command(bench: Bench) -> Iterator[Row]:
    """Every command: on the command line, under `mlflow run` and from Python; and serving."""
    dry = bench.size({}, {"dry_run": True})  # For the commands whose size is fixed.
    calls: dict[str, Call] = {
        "dataset": (["lines", f"lines-{TURN}"], {}),
        "synthetic": ([], dry),
        "demo": ([], dry),
        "cache": ([], {}),
    }
    if not bench.args.only:
        yield from timed(bench, bench.home("interfaces"), "no input", calls)
    inputs: dict[str, Any] = bench.size(INPUTS, {"tiny": ((36, 3, (64, 48)), bench.network, {})})
    for name in bench.only(inputs):
        yield from on_input(bench, name, *inputs[name])


def on_input(
    bench: Bench, name: str, photos: Any, backbone: dict[str, Any], settings: dict[str, Any]
) -> Iterator[Row]:
    home = bench.home(f"interfaces/{name}")
    root = home.folder / "images"
    if photos:
        images.generate(root, *photos)
        settings = backbone | settings | {"epochs": 1}
    else:
        home.product("dataset", "lines", root)
    pool = images.generate(home.folder / "unlabelled", bench.size(100, 4), 1, (256, 192), seed=1)
    (home.folder / "spec.yaml").write_text("{space: {lr: {low: 1e-4, high: 1e-3}}, finalists: 0}")
    data = {"data_root": str(root)}
    cold = {
        "check": home.product("check", **data),
        "finetune": home.product("finetune", **data, **settings, seed=1, save_dir="out"),
        "probe": home.product("probe", **data, **backbone),
    }
    newer = home.product("finetune", **data, **settings, seed=2, save_dir="out").printed
    run, older = newer["run_id"], cold["finetune"].printed["run_id"]
    for turn in TURNS:  # So that each `promote` has a holder to compare with.
        home.product("promote", older, f"model@{turn}")
    calls: dict[str, Call] = {
        "check": ([], data),
        "finetune": ([], data | settings),
        "probe": ([], data | backbone),
        "auto": ([], data | {"model_name": backbone["model_name"], "minutes": 1}),
        "transfer": ([], data | settings | {"budgets": 2, "seeds": 1, "min_steps": 0}),
        "sweep": (["spec.yaml"], data | settings | {"trials": 2, "study": TURN}),
        "evaluate": ([run], {}),
        "predict": ([run, str(root)], {}),
        "compare": ([run, older], {}),
        "promote": ([run, f"model@{TURN}"], {}),
        "review": ([], data | backbone),
        "select": ([str(pool)], data | backbone | {"count": 2}),
        "export": ([run], {"format": "onnx", "save_dir": "exported"}),
        "resume": ([run], {}),
    }
    if not photos:
        del calls["transfer"]  # The line CNN has no pretrained weights.
    yield from timed(bench, home, name, calls)

    found = {f"`{command}`, cold": f"{each.seconds:.1f} s" for command, each in cold.items()}
    found["a fine-tune's epochs"] = f"{home.outcome()['seconds']:.1f} s"
    others: dict[str, Call] = {
        f"`probe --task {kind}`": (["probe"], data | backbone | {"task": kind})
        for kind in (("ordinal", "regression", "multilabel") if photos else ())
    }
    others["`predict`, with heat maps"] = ["predict", run, str(root)], {"output": "a.html"}
    for what, (arguments, options) in others.items():
        found[what] = f"{home.product(*arguments, **options).seconds:.1f} s"
    files, began = sorted(root.rglob("*.*g")), time.perf_counter()
    with served(home, newer["model_uri"]) as request_ms:
        found["starting the served model"] = f"{time.perf_counter() - began:.1f} s"
        found["a request with 1 image"] = f"{request_ms(files[:1]):.0f} ms"
        found["a request with 16 images"] = f"{request_ms(files[:16]):.0f} ms"
        found["the same, with heat maps"] = f"{request_ms(files[:16], explain=True):.0f} ms"
    yield from ({name: what, "time": cell} for what, cell in found.items())


def timed(bench: Bench, home: Home, title: str, calls: dict[str, Call]) -> Iterator[Row]:
    for name, call in calls.items():
        seconds = times(bench, home, name, call)
        cells = {f"{way}, s": f"{seconds[way]:.1f}" if way in seconds else "-" for way in WAYS}
        yield {title: f"`{name}`"} | cells


def times(bench: Bench, home: Home, name: str, call: Call) -> dict[str, float]:
    """Python is timed in a process that has made the same call before."""
    if bench.args.in_process and name == "demo":
        return {}  # Even its dry run trains a whole Swin-T, to time it.
    turns = {turn: json.loads(json.dumps(call).replace(TURN, turn)) for turn in TURNS}
    arguments, options = turns["command"]
    seconds = {"command": home.product(name, *arguments, **options).seconds}
    if bench.args.in_process and name != "predict":
        return seconds  # A launch is always a process, so one command stands for all.
    if name in ENTRY_POINTS:
        arguments, options = turns["launched"]
        given = dict(zip((a.name for a in COMMANDS[name].arguments), arguments, strict=True))
        parameters = (f"-P{key}={value}" for key, value in (given | options).items())
        launched = home.process(*MLFLOW, "run", ROOT, "-e", name, *parameters, env_manager="local")
        seconds["`mlflow run`"] = launched.seconds
    called = home.script("call.py", name, json.dumps([turns["first"], turns["second"]]))
    return seconds | {"Python": called.printed["seconds"]}


@contextmanager
def served(home: Home, model: str) -> Iterator[Callable[..., float]]:
    """Gives a function that times a request, as the median of five."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def request_ms(files: list[Path], explain: bool = False) -> float:
        encoded = [base64.b64encode(file.read_bytes()).decode() for file in files]
        body = json.dumps({"inputs": {"image": encoded}, "params": {"explain": explain}}).encode()
        headers, seconds = {"Content-Type": "application/json"}, []
        for _ in range(5):
            began = time.perf_counter()
            request = urllib.request.Request(f"{url}/invocations", body, headers)
            with urllib.request.urlopen(request) as answer:
                answer.read()
            seconds.append(time.perf_counter() - began)
        return 1000 * median(seconds)

    words = command_line(
        *MLFLOW, "models", "serve", model_uri=model, env_manager="local", port=port
    )
    server = home.start(words, subprocess.DEVNULL, subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"{url}/ping"):
                break
            time.sleep(0.1)
        yield request_ms
    finally:
        kill(server)
