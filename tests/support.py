"""Generated images, and real processes to test against."""

import io
import json
import os
import socket
import subprocess
import sys
import sysconfig
import tarfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from transferlab.evaluation.predictions import Predictions
from transferlab.runs.runner import Runner
from transferlab.runtime.tasks.classification import Classification
from transferlab.tracking.run_logging import Run

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data sets are absent")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or a POSIX shell")
BIN = Path(sysconfig.get_path("scripts"))
AWKWARD = ("007", "=1+1 <b>$x$", "猫 é")
# A small BatchNorm network from timm, for tests that need a training but no accuracy.
TINY = {"model_name": "test_resnet", "weights": "none", "img_size": 32, "batch_size": 8}


@dataclass
class Trained:
    folder: Path
    result: object

    @property
    def out(self):
        return self.folder / "out"

    @property
    def images(self):
        return sorted((self.folder / "photos" / "val").glob("*/*"))


def picture(seed, tint=0, size=(80, 64)):
    """Smooth blotches, unlike those of any other seed, tinted by class."""
    blotches = np.random.default_rng(seed).integers(0, 150, (6, 6, 3))
    blotches[..., tint % 3] += 100
    return Image.fromarray(blotches.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def write_classes(root, classes, count, seed=0):
    for tint, name in enumerate(classes):
        (root / name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            picture([seed, tint, index], tint).save(root / name / f"{seed}-{tint}-{index}.png")
    return root


def write_parts(root, test=100):
    """Two tints. Half the images are a blend of both, and a third of those are defects."""
    for seed, split in enumerate(("train", "val", "test")):
        for tint, name in enumerate(("defect", "ok")):
            (root / split / name).mkdir(parents=True)
            for index in range(test if split == "test" else 40):
                own, other = (picture([seed, tint, index], t) for t in (tint, 1 - tint))
                image = Image.blend(own, other, 0.5 * ((index % 3 > 0) == tint))
                image.save(root / split / name / f"{index}.png")
    return root


def write_noise(root):
    """Labels that the pictures do not show, so that a probe leaves much to gain."""
    for seed, (split, count) in enumerate({"train": 16, "val": 30, "test": 5}.items()):
        for label in "ab":
            (root / split / label).mkdir(parents=True)
            for index in range(count):
                picture([seed, ord(label), index]).save(root / split / label / f"{index}.png")
    return root


def caltech_archive(file, folders):
    with tarfile.open(file, "w") as tar:
        for number, folder in enumerate(folders):
            for index in range(9):
                content = io.BytesIO()
                picture([number, index]).save(content, "JPEG")
                member = tarfile.TarInfo(f"256_ObjectCategories/{folder}/{number}_{index}.jpg")
                member.size = content.tell()
                tar.addfile(member, io.BytesIO(content.getvalue()))
    return file


def answers(correct, groups=None):
    """Predictions on two classes that are right where `correct` is."""
    labels = np.arange(len(correct)) % 2
    probabilities = np.where(np.eye(2, dtype=bool)[np.where(correct, labels, 1 - labels)], 0.8, 0.2)
    names = [str(index) for index in range(len(labels))]
    groups = [""] * len(labels) if groups is None else [f"g{group}" for group in groups]
    return Predictions(Classification(("a", "b")), names, names, groups, labels, probabilities)


@contextmanager
def interrupted_after(epoch=None, jobs=None):
    """Ctrl-C, once this epoch of a training has been logged, or so many jobs have ended."""
    log, run_jobs, ended = Run.log, Runner.run, []

    def log_and_interrupt(run, *arguments, **options):
        log(run, *arguments, **options)
        if epoch and options.get("epoch") == epoch:
            raise KeyboardInterrupt

    def run_and_interrupt(runner, *arguments, **options):
        for each in run_jobs(runner, *arguments, **options):
            ended.append(each)
            if len(ended) == jobs:
                raise KeyboardInterrupt
            yield each

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "log", log_and_interrupt)
        patch.setattr(Runner, "run", run_and_interrupt)
        yield


def flags(**options):
    return [word for name, value in options.items() for word in (f"--{name}", str(value))]


def environment(**more):
    return os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | more


def run(*words, status=0, cwd=None, env=None):
    done = subprocess.run(
        [*map(str, words)], capture_output=True, text=True, cwd=cwd, env=env or environment()
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def written_by(commit, writer, folder):
    """Run a script in a folder, on the code of an earlier commit. Returns the JSON it prints."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that has the commit {commit}")
    code = folder.with_name(f"{folder.name}-code")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(code, filter="data")
    env = environment(PYTHONPATH=str(code / "src"))
    stored = json.loads(run(sys.executable, writer, cwd=folder, env=env).stdout)
    assert Path(stored["code"]).is_relative_to(code)
    return stored


@contextmanager
def started(*words, log, env=None, cwd=None):
    """A background process, ended with all its descendants whatever happens."""
    with open(log, "ab") as stream:
        process = psutil.Popen(
            [*map(str, words)],
            stdout=stream,
            stderr=stream,
            env=env or environment(),
            cwd=cwd,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        kill_tree(process)


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def responds(url):
    try:
        with urllib.request.urlopen(url, timeout=2):
            return True
    except OSError:
        time.sleep(0.2)
        return False


@contextmanager
def mlflow_server(folder, backend, port, *more, **variables):
    words = flags(**{"backend-store-uri": backend, "artifacts-destination": folder / "served"})
    words += flags(host="127.0.0.1", port=port, workers=1) + list(more)
    env = environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", **variables)
    with started("mlflow", "server", *words, log=folder / "server.log", env=env, cwd=folder):
        wait_for(lambda: responds(f"http://127.0.0.1:{port}/health"))
        yield f"http://127.0.0.1:{port}"


def all_runs(client):
    return client.search_runs([each.experiment_id for each in client.search_experiments()])


def of_kind(client, kind):
    return [run for run in all_runs(client) if run.data.tags.get("transferlab.kind") == kind]


def history(client, run_id, metric):
    return sorted((point.step, point.value) for point in client.get_metric_history(run_id, metric))


def artifact(client, run_id, path=""):
    from mlflow.utils.file_utils import local_file_uri_to_path

    return Path(local_file_uri_to_path(client.get_run(run_id).info.artifact_uri), path)
