"""A trained model, ready to answer."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from . import networks, onednn, review_reasons, tensorfile
from .devices import Hardware
from .errors import UnreadableImage
from .familiarity import Inspector
from .images import ImageSource, map_threads, preprocess
from .model_config import ModelConfig


class Predictor:
    """A network with its task and preprocessing, on a device."""

    def __init__(
        self, config: ModelConfig, weights: tensorfile.Tensors, hardware: Hardware
    ) -> None:
        self.config = config
        self.hardware = hardware
        self.model = networks.blank(config)
        self.model.load_state_dict(weights)
        networks.place(self.model, hardware).eval().requires_grad_(False)
        if hardware.device.type == "cpu" and hardware.precision == "fp32" and onednn.pays():
            onednn.swap_in(self.model)
        self.normalise = networks.Normalise(config).to(hardware.device)
        self.inspector = Inspector(self.model, config).to(hardware.device)

    @classmethod
    def open(cls, file: Path, device: str = "auto", precision: str = "auto") -> Self:
        """`auto` is fp32 here, so that a model answers alike wherever it runs."""
        hardware = Hardware.choose(device, "fp32" if precision == "auto" else precision)
        weights, header = tensorfile.read(file)
        return cls(ModelConfig.from_json(header, str(file)), weights, hardware)

    def save(self, file: Path) -> None:
        tensorfile.write(file, self.model.state_dict(), self.config.to_json())

    def fold_temperature(self, temperature: float) -> None:
        """Divide the logits by `temperature`, in the weights, so that every consumer gets it."""
        for layer in networks.output_layers(self.model):
            for parameter in layer.parameters():
                parameter.div_(temperature)
        self.config = replace(self.config, temperature=self.config.temperature * temperature)

    def adopt(self, **rules: Any) -> None:
        """Take on these fields of the config."""
        self.config = replace(self.config, **rules)
        self.inspector = Inspector(self.model, self.config).to(self.hardware.device)

    def logits(self, pixels: np.ndarray) -> np.ndarray:
        """Logits of images that `preprocess` has prepared."""
        return self.outputs(pixels)[0]

    def outputs(self, pixels: np.ndarray) -> list[np.ndarray]:
        """The logits, and the novelty: above 1, an image is unfamiliar."""
        return self.run(self.inspector, pixels)

    @torch.no_grad()
    def run(self, network: torch.nn.Module, pixels: np.ndarray) -> list[np.ndarray]:
        """Each output of a network that wraps this one, computed a batch at a time."""
        chunk = self.hardware.chunk(self.config.view)
        batches = (
            torch.tensor(pixels[start : start + chunk], device=self.hardware.device)
            for start in range(0, len(pixels), chunk)
        )
        with self.hardware.autocast():
            outputs = [network(self.normalise(batch)) for batch in batches]
        return [torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True)]

    def stream(self, images: Iterable[ImageSource]) -> Iterator[Any]:
        """Each image's answer or UnreadableImage, in order, with only a few batches in memory."""
        chunk = self.hardware.chunk(self.config.view)
        prepared = map_threads(self._prepare, images, ahead=2 * chunk)
        while batch := list(islice(prepared, chunk)):
            readable = [pixels for pixels in batch if isinstance(pixels, np.ndarray)]
            rows = zip(*self.outputs(np.stack(readable)) if readable else (), strict=True)
            for pixels in batch:
                yield self._answer(*next(rows)) if isinstance(pixels, np.ndarray) else pixels

    def _prepare(self, source: ImageSource) -> np.ndarray | UnreadableImage:
        try:
            return preprocess(self.config.view, source)
        except UnreadableImage as error:
            return error

    def _answer(self, logits: np.ndarray, novelty: float) -> Any:
        task = self.config.task
        values = task.link(logits[None])
        (confidence,) = task.confidence(values, task.decide(values))
        reason = review_reasons.reasons(confidence, novelty, self.config.min_confidence)
        return task.answer(values[0], review_reasons.REASONS[reason])
