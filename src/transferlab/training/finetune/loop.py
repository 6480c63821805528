"""A fine-tune, an epoch at a time. One loop serves every model and recipe."""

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

from transferlab.config import ResolvedSettings
from transferlab.data import augment
from transferlab.data.cached_splits import CachedSplit
from transferlab.migrations import records
from transferlab.runtime import networks
from transferlab.runtime.devices import Batcher, Hardware
from transferlab.runtime.errors import TrainingFailed
from transferlab.runtime.tasks import LOSS
from transferlab.runtime.tensorfile import Contents, Tensors
from transferlab.text import console
from transferlab.training.finetune import schedule
from transferlab.training.finetune.cuda_graphs import CudaGraphed, Function
from transferlab.training.finetune.model_cache import ModelCache
from transferlab.training.finetune.schedule import Phase
from transferlab.training.finetune.state_saver import Saver
from transferlab.training.finetune.step import Step
from transferlab.training.job import Epoch, Job, TrainingResult


class Trainer:
    """Trains one job an epoch at a time, from its start or from a saved state."""

    best: Epoch  # The earliest of the epochs that stand highest.

    def __init__(
        self,
        job: Job[ResolvedSettings],
        cache: ModelCache | None = None,
        saved: Contents | None = None,
    ) -> None:
        self.job, self._cache = job, cache or ModelCache()
        self.hardware = Hardware.choose(job.settings.device, job.settings.precision)
        self.model, self._start = self._cache.model(job, self.hardware)
        self._normalise = networks.Normalise(job.model_config).to(self.hardware.device)
        self._fp32 = replace(self.hardware, precision="fp32")
        infer = partial(_infer_afresh, self.model, self._normalise, self.hardware)
        self._infer = CudaGraphed(infer, self.hardware.device)
        self._scoring = Batcher(self.hardware.chunk(job.model_config.view))
        self._sizes = schedule.batch_sizes(job.settings, len(job.train))
        self.history: list[Epoch] = []
        self.best_weights: Tensors = {}
        self.best_logits = np.empty(0)
        self._optimiser_state: Tensors = {}
        self._phase: Phase | None = None
        self._saver = Saver(job.state_file, job.checkpoint_seconds) if job.state_file else None
        if saved := saved or (self._saver.load() if self._saver else None):
            self._restore(*saved)
        self._orders = islice(
            schedule.orders(job.settings, len(job.train)), len(self.history), None
        )

    def advance(self) -> Epoch | None:
        number = len(self.history) + 1
        if number > self.job.settings.total_epochs or self._out_of_patience():
            return None
        phase = next(each for each in schedule.phases(self.job.settings) if number in each.epochs)
        if phase != self._phase:
            self._phase, self._step = phase, Step(self.model, self.job, phase, self.hardware)
            if number > phase.epochs[0]:
                self._step.restore(self._optimiser_state)
        epoch = self._epoch(number, phase, next(self._orders))
        if self._saver:
            # A copy lets Ctrl-C save the last whole epoch, but a GPU would stand idle for it.
            self._saver.offer(self.snapshot, keep=self.hardware.device.type == "cpu")
        return epoch

    def epochs(self) -> Iterator[Epoch]:
        return iter(self.advance, None)

    def close(self, finished: bool) -> None:
        if self._saver:
            self._saver.close(finished)

    def _epoch(self, number: int, phase: Phase, order: torch.Tensor) -> Epoch:
        started = time.perf_counter()
        # Seeded afresh each epoch, so that a resumed run draws what an unbroken one would.
        torch.manual_seed(
            int(np.random.default_rng([self.job.settings.seed, number]).integers(2**63))
        )
        train, lr = self._train(number, phase, order)
        trained = time.perf_counter()
        logits = self.score(self.job.val)
        if not (math.isfinite(train[LOSS.name]) and np.isfinite(logits).all()):
            remedy = (
                "--precision bf16 or fp32" if self.hardware.precision == "fp16" else "a lower --lr"
            )
            raise TrainingFailed(
                f"The loss became NaN or infinite in epoch {number}. Try {remedy}."
            )
        if self.job.settings.rescore_train:
            rescored = self.job.train.predictions(self.score(self.job.train)).metrics
            train = {name: rescored[name] for name in train}
        record = Epoch(
            epoch=number,
            frozen=phase.frozen,
            train=train,
            val=self.job.decided({"val": self.job.val.predictions(logits)})["val"].metrics,
            lr=lr,
            epoch_seconds=time.perf_counter() - started,
            images_per_second=len(order) / (trained - started),
        )
        self.history.append(record)
        metric = self.job.settings.metric if self.job.settings.metric.steady else LOSS
        if number == 1 or record.standing(metric) > self.best.standing(metric):
            self.best = record
            self.best_weights, self.best_logits = _cloned(self.model.state_dict()), logits
        return record

    def _train(
        self, number: int, phase: Phase, order: torch.Tensor
    ) -> tuple[dict[str, float], float]:
        """The epoch's metrics on the training images, and its mean learning rate."""
        settings, split, device = self.job.settings, self.job.train, self.hardware.device
        images = self._cache.images(split.key, device)
        rows = torch.tensor(split.rows)[order]
        maps = augment.draw(images.aspects[rows], settings) if settings.augment else rows
        columns = (
            rows.to(images.pixels.device),
            maps.to(device),
            torch.tensor(split.task.for_loss(split.targets))[order].to(device),
            torch.tensor(split.weights(settings.class_weight)).float()[order].to(device),
        )
        steps = len(self._sizes)
        first = phase.epochs.index(number) * steps
        factors = [
            schedule.rate_factor(settings, first + i, steps * len(phase.epochs))
            for i in range(steps)
        ]
        batches = zip(*(column.split(self._sizes) for column in columns), factors, strict=True)
        self._step.begin_epoch()
        sums = [
            self._step(images.take(batch), *rest, lr=phase.lr * factor)
            for batch, *rest, factor in console.track(batches, f"Epoch {number}", steps)
        ]
        self._step.end_epoch()
        totals = zip(self._step.names, sum(sums[1:], sums[0]).tolist(), strict=True)
        means = {name: total / len(order) for name, total in totals}
        return means, phase.lr * float(np.mean(factors))

    def score(self, split: CachedSplit, in_fp32: bool = False) -> np.ndarray:
        """The present weights' logits."""
        exact = partial(_infer_afresh, self.model, self._normalise, self._fp32)
        infer: Function = exact if in_fp32 else self._infer
        images = self._cache.images(split.key, self.hardware.device)
        rows = torch.tensor(split.rows, device=images.pixels.device)
        parts = self._scoring.map(lambda batch: infer(images.take(rows[batch])), len(rows))
        return torch.cat(parts).cpu().numpy()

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
            best=self.best.model_copy(update={"val": scores["val"].metrics}),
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
        self.best = self.history[records.best_epoch(header, self.job.settings.metric) - 1]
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
