"""Training as a generator of epoch records. One loop serves every model and recipe."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import nn

from transferlab import migrations
from transferlab.data import augment
from transferlab.data.cached_splits import CachedSplit
from transferlab.evaluation.predictions import all_metrics, softmax
from transferlab.runtime import networks
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import TrainingFailed
from transferlab.runtime.tensorfile import Contents, Tensors
from transferlab.text import console
from transferlab.training.finetune import schedule
from transferlab.training.finetune.cuda_graphs import CudaGraphed, Function
from transferlab.training.finetune.model_cache import ModelCache
from transferlab.training.finetune.schedule import Phase
from transferlab.training.finetune.step import Step
from transferlab.training.job import Epoch, Job, TrainingResult


class Trainer:
    """Trains one job an epoch at a time, from its start or from a saved state."""

    best: Epoch  # The earliest of the epochs that stand highest.

    def __init__(
        self, job: Job, cache: ModelCache | None = None, saved: Contents | None = None
    ) -> None:
        self.job, self._cache = job, cache or ModelCache()
        self.hardware = Hardware.choose(job.settings.device, job.settings.precision)
        self.model, self._start = self._cache.model(job, self.hardware)
        self._normalise = networks.Normalise(job.model_config).to(self.hardware.device)
        self._fp32 = replace(self.hardware, precision="fp32")
        infer = partial(_infer_afresh, self.model, self._normalise, self.hardware)
        self._infer = CudaGraphed(infer, self.hardware.device)
        self._sizes = schedule.batch_sizes(job.settings, len(job.train))
        self.history: list[Epoch] = []
        self.best_weights: Tensors = {}
        self.best_logits = np.empty(0)
        self._optimiser_state: Tensors = {}
        if saved:
            self._restore(*saved)

    def epochs(self) -> Iterator[Epoch]:
        """Train one more epoch for each record asked for."""
        settings, done = self.job.settings, len(self.history)
        orders = islice(schedule.orders(settings, len(self.job.train)), done, None)
        for phase in schedule.phases(settings):
            if done >= phase.epochs[-1]:
                continue
            self._step = Step(self.model, self.job, phase, self.hardware)
            if done in phase.epochs:
                self._step.restore(self._optimiser_state)
            for number in range(max(done + 1, phase.epochs[0]), phase.epochs.stop):
                if self._out_of_patience():
                    return
                yield self._epoch(number, phase, next(orders))

    def _epoch(self, number: int, phase: Phase, order: torch.Tensor) -> Epoch:
        started = time.perf_counter()
        # Seeded afresh each epoch, so that a resumed run draws what an unbroken one would.
        torch.manual_seed(
            int(np.random.default_rng([self.job.settings.seed, number]).integers(2**63))
        )
        loss, accuracy, lr = self._train(number, phase, order)
        trained = time.perf_counter()
        logits = self.score(self.job.val)
        if not (math.isfinite(loss) and np.isfinite(logits).all()):
            remedy = (
                "--precision bf16 or fp32" if self.hardware.precision == "fp16" else "a lower --lr"
            )
            raise TrainingFailed(
                f"The loss became NaN or infinite in epoch {number}. Try {remedy}."
            )
        if self.job.settings.rescore_train:
            scores = all_metrics(self.job.train.labels, softmax(self.score(self.job.train)))
            loss, accuracy = scores["loss"], scores["accuracy"]
        val = self.job.decided({"val": self.job.val.predictions(logits)})["val"].metrics
        record = Epoch(
            epoch=number,
            frozen=phase.frozen,
            train_loss=loss,
            train_accuracy=accuracy,
            **{f"val_{name}": value for name, value in val.items()},
            lr=lr,
            epoch_seconds=time.perf_counter() - started,
            images_per_second=len(order) / (trained - started),
        )
        self.history.append(record)
        metric = self.job.settings.metric.for_epochs
        if number == 1 or record.standing(metric) > self.best.standing(metric):
            self.best = record
            self.best_weights, self.best_logits = _cloned(self.model.state_dict()), logits
        return record

    def _train(self, number: int, phase: Phase, order: torch.Tensor) -> tuple[float, float, float]:
        """The epoch's mean loss, accuracy and learning rate."""
        settings, split, device = self.job.settings, self.job.train, self.hardware.device
        images = self._cache.images(split.key, device)
        rows = torch.tensor(split.rows)[order]
        maps = augment.draw(images.aspects[rows], settings) if settings.augment else rows
        columns = (
            rows.to(images.pixels.device),
            maps.to(device),
            torch.tensor(split.labels)[order].to(device),
        )
        steps = len(self._sizes)
        first = phase.epochs.index(number) * steps
        factors = [
            schedule.rate_factor(settings, first + i, steps * len(phase.epochs))
            for i in range(steps)
        ]
        batches = zip(*(column.split(self._sizes) for column in columns), factors, strict=True)
        sums = torch.zeros(2, device=device)
        self._step.begin_epoch()
        for batch, their_maps, labels, factor in console.track(batches, f"Epoch {number}", steps):
            sums += self._step(images.take(batch), their_maps, labels, phase.lr * factor)
        self._step.end_epoch()
        loss, right = sums.tolist()
        return loss / len(order), right / len(order), phase.lr * float(np.mean(factors))

    def score(self, split: CachedSplit, in_fp32: bool = False) -> np.ndarray:
        """The present weights' logits."""
        exact = partial(_infer_afresh, self.model, self._normalise, self._fp32)
        infer: Function = exact if in_fp32 else self._infer
        images = self._cache.images(split.key, self.hardware.device)
        rows = torch.tensor(split.rows, device=images.pixels.device)
        batches = rows.split(self.hardware.chunk(self.job.model_config.img_size))
        return torch.cat([infer(images.take(batch)) for batch in batches]).cpu().numpy()

    def _out_of_patience(self) -> bool:
        settings = self.job.settings
        if not settings.patience or not self.history:
            return False
        last_phase = schedule.phases(settings)[-1].epochs.start
        return len(self.history) - max(self.best.epoch, last_phase - 1) >= settings.patience

    def result(self) -> TrainingResult:
        """Ends the training, and scores its best weights in fp32, as a saved model answers."""
        val, test = self.job.val, self.job.test
        self.model.load_state_dict(self.best_weights)
        exact = self.hardware == self._fp32
        scores = {"val": val.predictions(self.best_logits if exact else self.score(val, True))}
        if test is not None:
            scores["test"] = test.predictions(self.score(test, in_fp32=True))
        scores = self.job.decided(scores)
        moved = [(self.best_weights[k].cpu() - v).abs_().max() for k, v in self._start.items()]
        trained = self.model if self.job.settings.epochs else networks.classifier(self.model)
        return TrainingResult(
            scores=scores,
            history=self.history,
            best=self.best.model_copy(
                update={f"val_{k}": v for k, v in scores["val"].metrics.items()}
            ),
            train_size=len(self.job.train),
            seconds=sum(epoch.epoch_seconds for epoch in self.history),
            trainable_parameters=sum(p.numel() for p in trained.parameters()),
            total_parameters=sum(p.numel() for p in self.model.parameters()),
            feature_change=float(max(moved)),
            device=self.hardware.device.type,
            precision=self.hardware.precision,
        )

    def snapshot(self) -> Contents:
        """A copy, on the host, of all that is needed to go on from the epoch just ended."""
        best_is_last = self.best is self.history[-1]
        groups = {
            "best": {name: value.cpu() for name, value in self.best_weights.items()},
            "model": {} if best_is_last else _cloned(self.model.state_dict(), "cpu"),
            "optimiser": _cloned(self._step.state(), "cpu"),
            "logits": {"val": torch.from_numpy(self.best_logits)},
        }
        tensors = {f"{g}:{k}": v for g, group in groups.items() for k, v in group.items()}
        history = [epoch.model_dump() for epoch in self.history]
        return tensors, {"history": history, "best_epoch": self.best.epoch}

    def _restore(self, tensors: Tensors, header: dict[str, Any]) -> None:
        def group(name: str) -> Tensors:
            return {k.partition(":")[2]: v for k, v in tensors.items() if k.startswith(f"{name}:")}

        self.history = [Epoch(**epoch) for epoch in header["history"]]
        self.best = self.history[migrations.best_epoch(header, self.job.settings.metric) - 1]
        self.best_weights, self.best_logits = group("best"), group("logits")["val"].numpy()
        self.model.load_state_dict(group("model") or self.best_weights)
        self._optimiser_state = group("optimiser")


def _infer_afresh(
    model: nn.Module, normalise: networks.Normalise, hardware: Hardware, pixels: torch.Tensor
) -> torch.Tensor:
    # eval() empties timm's caches of attention biases. Called here, within what a CUDA graph
    # captures, it makes the graph compute them, and not read a tensor that is later freed.
    return networks.infer(model.eval(), normalise, hardware, pixels)


def _cloned(tensors: Tensors, device: str | None = None) -> Tensors:
    return {name: value.detach().to(device, copy=True) for name, value in tensors.items()}
