"""The public functions. Each takes its command's options as keyword arguments.

Heavy imports wait until the options are known to be sound, so that a typo is answered at once.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from transferlab import interrupts, results
from transferlab.commands import parse_all
from transferlab.config import DeviceOptions, parse
from transferlab.paths import cache_dir, user_path, writable_folder
from transferlab.runtime.errors import InputError

if TYPE_CHECKING:
    from transferlab.runtime.predictor import Predictor
    from transferlab.tracking.session import RunTarget

Location = str | os.PathLike[str]


@contextmanager
def _tracked() -> Iterator["RunTarget"]:
    """The store, with what dead processes left in it closed first."""
    with interrupts.handled():
        from transferlab.tracking import session
        from transferlab.tracking.store import Store

        store = Store()
        try:
            for request in session.dead_runs(store):
                if request.kind == "sweep":
                    from transferlab.sweeps.driver import close_dead_study

                    close_dead_study(store, request)
            yield session.RunTarget(store)
        except KeyboardInterrupt:
            session.end_launcher_run(store, "KILLED", "Interrupted before it began.", {})
            raise


def finetune(data_root: Location | None = None, **options: Any) -> results.FinetuneResult:
    """Fine-tune one model, and log it."""
    groups = parse_all("finetune", {"data_root": data_root, **options})
    with _tracked() as place:
        from transferlab.experiments.finetune import finetune

        return finetune(place, *groups)


def synthetic(**options: Any) -> results.TransferResult:
    """Run the synthetic transfer study."""
    groups = parse_all("synthetic", options)
    with _tracked() as place:
        from transferlab.experiments.synthetic import synthetic

        return synthetic(place, *groups)


def transfer(data_root: Location | None = None, **options: Any) -> results.TransferResult:
    """Compare scratch, frozen and finetune at several label budgets."""
    groups = parse_all("transfer", {"data_root": data_root, **options})
    with _tracked() as place:
        from transferlab.experiments.transfer import transfer

        return transfer(place, *groups)


def sweep(spec: Location, **options: Any) -> results.SweepResult:
    """Run, continue or extend the Optuna study that a YAML file or a shipped spec describes."""
    with _tracked() as place:
        from transferlab.sweeps.driver import sweep

        return sweep(place, {"spec": os.fspath(spec), **options})


def demo(**options: Any) -> results.DemoResult:
    """The synthetic study, a small Swin-T fine-tune and a small sweep, on generated images."""
    _, where = parse_all("demo", options)
    with _tracked() as place:
        from transferlab.workflows.demo import demo

        return demo(place, options, where)


def resume(run: str) -> results.Tracked:
    """Finish an interrupted run or study, and deliver whatever it has not."""
    with _tracked() as place:
        from transferlab.workflows.resume import resume

        return resume(place, run)


def evaluate(run: Location, **options: Any) -> results.EvaluateResult:
    """Score a model on its own held-out images, or on those in `data_root`."""
    how, data, where = parse_all("evaluate", options)
    with _tracked() as place:
        from transferlab.experiments.evaluate import evaluate

        return evaluate(place, os.fspath(run), data.model_dump(exclude_unset=True), how, where)


def load(run: Location, device: str = "auto", precision: str = "auto") -> "Predictor":
    """The model of a run, a model URI or a folder. Only safetensors and JSON are read."""
    where = parse(DeviceOptions, {"device": device, "precision": precision})
    from transferlab.experiments.references import load

    return load(os.fspath(run), where.device, where.precision)


def classify(
    run: Location, images: Location | Sequence[Location], **options: Any
) -> Iterator[results.Classified | results.Unreadable]:
    """`predict`, one answer at a time, for folders too large to hold."""
    (how,) = parse_all("predict", options)
    from transferlab.experiments.predict import predict

    paths = [images] if isinstance(images, str | os.PathLike) else images
    return predict(os.fspath(run), [os.fspath(path) for path in paths], how)


def predict(
    run: Location, images: Location | Sequence[Location], **options: Any
) -> results.PredictResult:
    """Classify files and folders. Unreadable files are listed, and do not stop the rest."""
    answers = list(classify(run, images, **options))
    return results.PredictResult(
        predictions=[each for each in answers if isinstance(each, results.Classified)],
        unreadable=[each for each in answers if isinstance(each, results.Unreadable)],
    )


def compare(*runs: str, **options: Any) -> results.CompareResult:
    """Say which differences between runs on the same images are real."""
    (how,) = parse_all("compare", options)
    with _tracked() as place:
        from transferlab.experiments.compare import compare

        return compare(place.store, runs, how)


def check(data_root: Location | None = None, **options: Any) -> results.CheckResult:
    """Audit a data set without training."""
    groups = parse_all("check", {"data_root": data_root, **options})
    from transferlab.experiments.check import check

    return check(*groups)


def export(run: Location, **options: Any) -> results.Written:
    """Write a model as ONNX, or as a folder that plain timm loads."""
    (how,) = parse_all("export", options)
    from transferlab.experiments.export import export

    return export(os.fspath(run), how)


def dataset(name: str, folder: Location, **options: Any) -> results.Written:
    """Write the `lines` or `caltech16` data set as split and class folders."""
    (how,) = parse_all("dataset", options)
    if name not in ("lines", "caltech16"):
        raise InputError(f"Unknown data set '{name}'. There are lines and caltech16.")
    from transferlab.data import caltech, files, lines

    target = writable_folder(user_path(os.fspath(folder)))
    if files.visible(target):
        raise InputError(f"{target} is not empty. Name a new folder.")
    if name == "lines":
        lines.write(target)
        advice = "Train with --flip false: a flip swaps the two diagonal classes."
    else:
        caltech.write(target, how.source)
        advice = "The images are from Caltech-256, by Griffin, Holub and Perona."
    sizes = [f"{len(list(files.images_under(s))):,} {s.name}" for s in files.visible(target)]
    return results.Written(
        path=str(target), summary=f"Wrote {target}: {', '.join(sizes)}.\n{advice}"
    )


def cache(**options: Any) -> results.Written:
    """Say how large the cache of decoded images and weights is, or empty it."""
    (how,) = parse_all("cache", options)
    from transferlab.data import cache

    if how.clear:
        cache.clear()
    used, limit = cache.size(cache_dir()) / 1e9, cache.limit_bytes() / 1e9
    summary = (
        f"{cache_dir()} holds {used:.2f} GB. Its limit is {limit:g} GB (${cache.LIMIT_VARIABLE})."
    )
    return results.Written(path=str(cache_dir()), summary=summary)
