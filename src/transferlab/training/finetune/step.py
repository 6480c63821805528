"""One optimiser step: augment, forward, backward and update, with no value read from the device."""

import math
import weakref

import torch
from torch import nn

from transferlab.data import augment
from transferlab.runtime import networks
from transferlab.runtime.devices import Hardware, is_out_of_memory
from transferlab.runtime.errors import TrainingFailed, first_line
from transferlab.runtime.tensorfile import Tensors
from transferlab.text import console
from transferlab.training.finetune import compiling
from transferlab.training.finetune.cuda_graphs import CudaGraphed
from transferlab.training.finetune.schedule import Phase, batch_sizes
from transferlab.training.job import Job

_FEWEST_FOR_BATCH_NORM = 4


class Step:
    """The step of one phase, with that phase's own optimiser."""

    def __init__(self, model: nn.Module, job: Job, phase: Phase, hardware: Hardware) -> None:
        self._model, self._job, self._phase, self._hardware = model, job, phase, hardware
        device, settings = hardware.device, job.settings
        self._normalise = networks.Normalise(job.model_config).to(device)
        self._head = networks.classifier(model)
        model.requires_grad_(not phase.frozen)
        self._head.requires_grad_(True)
        head = set(self._head.parameters())
        rest = [p for p in model.parameters() if p.requires_grad and p not in head]
        groups = [(list(self._head.parameters()), settings.head_lr_factor), (rest, 1.0)]
        on_cuda = device.type == "cuda"
        self._optimiser = torch.optim.AdamW(
            [
                # In a device tensor, a rate can change without a new capture.
                {"params": p, "factor": f, "lr": torch.zeros((), device=device) if on_cuda else 0.0}
                for p, f in groups
                if p
            ],
            weight_decay=phase.weight_decay,
            fused=True,
            capturable=on_cuda,
        )
        # The calls before a capture are meant, and need no warning.
        self._optimiser._warned_capturable_if_run_uncaptured = True
        self._scaler = torch.amp.GradScaler(device.type, enabled=hardware.precision == "fp16")
        self.names: list[str] = []  # Of the metrics that a call sums up.
        self._divisible = not networks.has_batch_norm(self._head if phase.frozen else model)
        # A CPU gives no error when memory runs out, so there a large batch is divided at once.
        self._chunk = self._largest = max(batch_sizes(settings, len(job.train)))
        if device.type == "cpu" and self._divisible:
            self._chunk = min(self._chunk, hardware.chunk(job.model_config.view))
        use_compiler = not phase.frozen and compiling.pays(job, hardware)
        self._compiled = compiling.compiled(model) if use_compiler else None
        self._replay = self._new_replay()

    def _new_replay(self) -> CudaGraphed:
        # A cycle would keep the graphs' memory into later trials, and might free it in a capture.
        me = weakref.proxy(self)
        return CudaGraphed(lambda *batch: me._run(*batch), self._hardware.device)

    def begin_epoch(self) -> None:
        # In eval mode, a frozen backbone's BatchNorm statistics stay as they are.
        self._model.train(not self._phase.frozen)
        self._head.train()

    def __call__(self, *batch: torch.Tensor, lr: float) -> torch.Tensor:
        """Train on pixels, their crops, targets and weights. Returns the sums of the metrics."""
        for group in self._optimiser.param_groups:
            if isinstance(group["lr"], torch.Tensor):
                group["lr"].fill_(lr * group["factor"])
            else:
                group["lr"] = lr * group["factor"]
        while True:
            try:
                with self._hardware.exact():
                    return self._replay(*batch)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    self._halve()
                elif self._compiled is not None and compiling.is_failure(error):
                    console.say_once(f"Running without torch.compile: {first_line(error)}")
                    self._compiled = None
                else:
                    raise
            self._replay = self._new_replay()

    def _halve(self) -> None:
        half = math.ceil(self._chunk / 2)
        if self._chunk == 1 or (not self._divisible and half < _FEWEST_FOR_BATCH_NORM):
            why = "" if self._divisible else ", and BatchNorm cannot learn from smaller parts"
            raise TrainingFailed(
                f"A batch of {self._largest} does not fit in the device's memory{why}. "
                "Lower --batch-size or --img-size."
            )
        self._chunk = half
        effect = "" if self._divisible else " With BatchNorm, that changes the result."
        console.say_once(
            f"Memory is short, so gradients add up over parts of {half} images.{effect}"
        )

    def _run(self, *batch: torch.Tensor) -> torch.Tensor:
        self._optimiser.zero_grad()
        weights = batch[-1]
        count = math.ceil(len(weights) / self._chunk)
        # Even parts for BatchNorm, which cannot take a last part of one image.
        split = (c.split(self._chunk) if self._divisible else c.tensor_split(count) for c in batch)
        parts = zip(*split, strict=True)
        sums = torch.stack([self._backward(weights.sum(), *part) for part in parts]).sum(0)
        try:
            self._scaler.step(self._optimiser)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            # Smaller parts cannot help, and its state is half made.
            raise TrainingFailed(
                "The optimiser's state does not fit in the device's memory. Use a smaller model."
            ) from None
        self._scaler.update()
        # Freed now, so that graphs of different shapes can share their memory.
        self._optimiser.zero_grad()
        return torch.cat([sums[:1] * len(weights), sums[1:]])

    def _backward(self, total_weight: torch.Tensor, *part: torch.Tensor) -> torch.Tensor:
        pixels, maps, targets, weights = part
        settings, task = self._job.settings, self._job.model_config.task
        if settings.augment:
            pixels = augment.apply(pixels, maps, self._job.model_config.view)
        # A short last batch is not worth a compilation of its own.
        usual = len(targets) == min(self._chunk, settings.batch_size)
        network = self._compiled if usual and self._compiled is not None else self._model
        with self._hardware.autocast():
            logits = network(self._normalise(pixels)).float()
        # Weighted image by image, as torch's weights by class would skew the smoothed targets.
        loss = (task.loss(logits, targets, settings.label_smoothing) * weights).sum() / total_weight
        self._scaler.scale(loss).backward()
        sums = {"loss": loss.detach()} | task.running_scores(logits.detach(), targets)
        self.names = list(sums)
        return torch.stack(list(sums.values()))

    def end_epoch(self) -> None:
        if self._compiled is not None:
            compiling.mark_warm(self._job, self._hardware)

    def state(self) -> Tensors:
        state = {
            f"{index}/{name}": value
            for index, moments in self._optimiser.state_dict()["state"].items()
            for name, value in moments.items()
        }
        scaler = self._scaler.state_dict().items()
        return state | {f"scaler/{k}": torch.tensor(v, dtype=torch.float64) for k, v in scaler}

    def restore(self, state: Tensors) -> None:
        parameters = [p for group in self._optimiser.param_groups for p in group["params"]]
        scaler = self._scaler.state_dict()
        for key, value in state.items():
            owner, name = key.split("/")
            if owner != "scaler":
                parameter = parameters[int(owner)]
                # The fused update needs each moment laid out in memory as its parameter is.
                like = parameter if name != "step" else value.to(parameter.device)
                self._optimiser.state[parameter][name] = torch.empty_like(like).copy_(value)
            elif name in scaler:
                scaler[name] = type(scaler[name])(value.item())
        self._scaler.load_state_dict(scaler)
