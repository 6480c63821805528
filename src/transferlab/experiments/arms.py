"""The design that both transfer studies share: three methods at each budget, replicated."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from transferlab import console
from transferlab.data.dataset import short_hashes
from transferlab.experiments import children
from transferlab.experiments.children import Task, Trained
from transferlab.experiments.transfer_verdict import judge
from transferlab.reports import pages, sheets, tables, transfer
from transferlab.reports.transfer import METHODS
from transferlab.results import Arm, TransferResult
from transferlab.runtime.errors import TransferlabError
from transferlab.runtime.formats import stored_text
from transferlab.tracking.session import RunSession
from transferlab.workers.pool import Pool, Steps, Work

_CSV = (
    *("per_class", "method", "train_size", "best_epoch", "validation", "test_accuracy"),
    *("test_loss", "seconds", "trainable_parameters", "feature_change", "replicate", "run_id"),
)


class Slot(NamedTuple):
    replicate: int
    per_class: int
    method: str

    @property
    def name(self) -> str:
        return f"{self.method}-k{self.per_class}-rep{self.replicate}"


def slots(replicates: int, budgets: Sequence[int]) -> list[Slot]:
    return [Slot(r, k, method) for r in range(replicates) for k in budgets for method in METHODS]


def arm_task(slot: Slot, full: Task, order: np.ndarray) -> Task:
    """Narrow a fine-tune on all the images to one arm.

    It trains on the first of each class in `order`, so that smaller budgets nest in larger ones.
    The seed is left alone, so the three methods start from the same classifier.
    """
    job, epochs = full.job, full.job.settings.freeze_epochs + full.job.settings.epochs
    labels = job.train.labels[order]
    places = np.concatenate([order[labels == c][: slot.per_class] for c in np.unique(labels)])
    changes: dict[str, dict[str, Any]] = {
        "scratch": {"weights": "none", "freeze_epochs": 0, "epochs": epochs},
        "frozen": {"freeze_epochs": epochs, "epochs": 0},
        "finetune": {},
    }
    splits = full.splits | {"train": [full.splits["train"][place] for place in places]}
    job = replace(
        job,
        settings=job.settings.changed(**changes[slot.method]),
        model_config=replace(job.model_config, seen=job.model_config.seen | short_hashes(splits)),
        backbone=None if slot.method == "scratch" else job.backbone,
        train=job.train.subset(places),
    )
    tags = {f"transferlab.{name}": value for name, value in slot._asdict().items()}
    return Task(slot.name, slot.name, "arm", job, splits, full.data, tags)


@dataclass
class Study:
    recording: RunSession
    slots: list[Slot]
    trained: dict[str, Trained]  # By task key, with those of earlier commands.

    def train(
        self, pool: Pool, task_for: Callable[[Slot], Task], keep: int, quiet: bool = False
    ) -> None:
        """Train the arms that are not done. The first `keep` replicates keep their weights."""

        def steps(slot: Slot) -> Steps[None]:
            task = task_for(slot)
            with children.child_run(self.recording.run, task) as run:
                trained = yield from children.train(run, task, quiet=quiet)
                change = trained.outcome.feature_change
                if (change == 0) != (slot.method == "frozen"):
                    raise TransferlabError(f"The features of {slot.name} changed by {change}.")
                if slot.replicate < keep:
                    children.log_checkpoint(run, (yield ("checkpoint",)))
            self.trained[task.key] = trained
            console.say_in_log(f"{slot.name}: test accuracy {_accuracy(trained):.1%}")
            advance()

        todo = [slot for slot in self.slots if slot.name not in self.trained]
        with console.bar("Arms", len(self.slots), len(self.slots) - len(todo)) as advance:
            pool.run(Work(partial(steps, slot)) for slot in todo)

    def conclude(
        self, title: str, config: dict[str, Any], pixels: np.ndarray | None, extra: dict[str, Any]
    ) -> TransferResult:
        """Log the verdict, tables and figures. `pixels` are the test images, if they may show."""
        self.recording.settle()
        cells: dict[tuple[int, str], list[Trained]] = defaultdict(list)
        for slot in self.slots:
            cells[slot.per_class, slot.method].append(self.trained[slot.name])
        result = judge(self.recording.run_id, cells, [self._arm(slot) for slot in self.slots])
        test = self.trained[self.slots[0].name].scores["test"]
        confusions = {
            k: np.sum([t.scores["test"].confusion() for t in v], 0) for k, v in cells.items()
        }
        figures = {
            "accuracy.png": transfer.accuracy(result.summary, result.runs),
            "curves.png": transfer.curves({k: [t.outcome for t in v] for k, v in cells.items()}),
            "confusion.png": transfer.confusions(confusions, test.classes),
        }
        if pixels is not None:
            figures["samples.png"] = self._gallery(pixels, extra.get("samples", []))
        details = {
            "torch_version": torch.__version__,
            "device": self.trained[self.slots[0].name].outcome.device,
            "classes": test.classes,
            "test_labels": test.labels.tolist(),
            **result.model_dump(include={"summary", "comparisons", "verdict"}),
            "runs": [self._details(slot) for slot in self.slots],
        }
        run = self.recording.run
        run.log(
            {
                f"mean_test_accuracy_{c.method}_k{c.per_class}": c.test_accuracy
                for c in result.summary
            }
        )
        with run.artifacts() as folder:
            for name, content in figures.items():
                (folder / name).write_bytes(content)
            (folder / "results.json").write_text(stored_text(details | extra))
            rows = ([getattr(arm, column) for column in _CSV] for arm in result.runs)
            tables.write(folder / "comparison.csv", _CSV, rows)
            values = {"title": title, "result": result, "figures": figures, "config": config}
            pages.write(folder / "report.html", "transfer", **values)
        return self.recording.finish(result, result.verdict)

    def _arm(self, slot: Slot) -> Arm:
        trained = self.trained[slot.name]
        return Arm(
            run_id=trained.run.id,
            **slot._asdict(),
            **trained.outcome.model_dump(include=set(Arm.model_fields)),
            best_epoch=trained.outcome.best.epoch,
            validation=trained.outcome.best.val_accuracy,
            test_accuracy=_accuracy(trained),
            test_loss=trained.scores["test"].metrics["loss"],
        )

    def _details(self, slot: Slot) -> dict[str, Any]:
        trained = self.trained[slot.name]
        test = trained.scores["test"]
        return {
            **trained.outcome.model_dump(),
            **self._arm(slot).model_dump(),
            "confusion_matrix": test.confusion().tolist(),
            "predictions": test.predicted.tolist(),
            "confidence": test.confidence.round(6).tolist(),
            "probabilities": test.probabilities.round(6).tolist(),
            **notable(trained),
        }

    def _gallery(self, pixels: np.ndarray, samples: list[dict[str, Any]]) -> bytes:
        """The samples given, then a row for each arm of the first replicate."""
        columns = 12
        shown = [
            (
                np.rint(255 * np.array([s["pixels"]])).astype(np.uint8),
                f"{s['domain']}\n{s['label']}",
            )
            for s in samples
        ]
        for slot in (slot for slot in self.slots if slot.replicate == 0):
            shown += [(np.full((1, 1, 1), 255, np.uint8), "")] * (-len(shown) % columns)
            trained = self.trained[slot.name]
            test = trained.scores["test"]
            for row in (row for rows in notable(trained).values() for row in rows):
                label, said = test.classes[test.labels[row]], test.classes[test.predicted[row]]
                caption = f"{slot.name}\nis {label}\n{test.confidence[row]:.0%} {said}"
                shown.append((pixels[row], caption))
        return sheets.contact_sheet([p for p, _ in shown], [c for _, c in shown], columns, side=1.3)


def notable(trained: Trained) -> dict[str, list[int]]:
    """Places in the test set: the first eight mistakes, and the four least confident images."""
    test = trained.scores["test"]
    return {
        "mistakes": np.flatnonzero(~test.correct)[:8].tolist(),
        "least_confident": np.argsort(test.confidence, kind="stable")[:4].tolist(),
    }


def _accuracy(trained: Trained) -> float:
    return trained.scores["test"].metrics["accuracy"]
