"""A trained model, ready to classify."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from . import models, onednn, tensorfile
from .devices import Hardware
from .errors import UnreadableImage
from .images import ImageSource, map_threads, preprocess
from .model_config import ModelConfig


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    probabilities: dict[str, float]  # Every class, the likeliest first.


class Predictor:
    """A network with its classes and preprocessing, on a device."""

    def __init__(
        self, config: ModelConfig, weights: tensorfile.Tensors, hardware: Hardware
    ) -> None:
        self.config = config
        self.hardware = hardware
        self.model = models.blank(config)
        self.model.load_state_dict(weights)
        models.place(self.model, hardware).eval().requires_grad_(False)
        if hardware.device.type == "cpu" and hardware.precision == "fp32" and onednn.pays():
            onednn.swap_in(self.model)
        self.normalise = models.Normalise(config).to(hardware.device)

    @classmethod
    def open(cls, file: Path, device: str = "auto", precision: str = "auto") -> "Predictor":
        """`auto` is fp32 here, so that a model answers alike wherever it runs."""
        hardware = Hardware.choose(device, "fp32" if precision == "auto" else precision)
        weights, header = tensorfile.read(file)
        return cls(ModelConfig.from_json(header, str(file)), weights, hardware)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.config.classes

    def save(self, file: Path) -> None:
        tensorfile.write(file, self.model.state_dict(), self.config.to_json())

    def fold_temperature(self, temperature: float) -> None:
        """Divide the logits by `temperature`, in the weights, so that every consumer gets it."""
        for layer in models.output_layers(self.model):
            for parameter in layer.parameters():
                parameter.div_(temperature)
        self.config = replace(self.config, temperature=self.config.temperature * temperature)

    def logits(self, pixels: np.ndarray) -> np.ndarray:
        """Logits of images that `preprocess` has prepared."""
        chunk = self.hardware.chunk(self.config.img_size)
        batches = (
            torch.tensor(pixels[start : start + chunk], device=self.hardware.device)
            for start in range(0, len(pixels), chunk)
        )
        logits = [models.infer(self.model, self.normalise, self.hardware, b) for b in batches]
        return torch.cat(logits).cpu().numpy()

    def stream(self, images: Iterable[ImageSource]) -> Iterator[Prediction | UnreadableImage]:
        """One answer an image, in order, holding only a few batches in memory."""
        chunk = self.hardware.chunk(self.config.img_size)
        prepared = map_threads(self._prepare, images, ahead=2 * chunk)
        while batch := list(islice(prepared, chunk)):
            readable = [pixels for pixels in batch if isinstance(pixels, np.ndarray)]
            rows = iter(self.logits(np.stack(readable)) if readable else ())
            for pixels in batch:
                yield self._answer(next(rows)) if isinstance(pixels, np.ndarray) else pixels

    def predict(self, images: ImageSource | Iterable[ImageSource]) -> list[Prediction]:
        """Classify paths, encoded bytes or Pillow images. An unreadable one raises."""
        if isinstance(images, str | os.PathLike | bytes | Image.Image):
            images = [images]
        sources = list(images)
        predictions = []
        for index, answer in enumerate(self.stream(sources)):
            if isinstance(answer, UnreadableImage):
                source = sources[index]
                name = source if isinstance(source, str | os.PathLike) else f"Image {index}"
                raise UnreadableImage(f"{name}: {answer}.")
            predictions.append(answer)
        return predictions

    def _prepare(self, source: ImageSource) -> np.ndarray | UnreadableImage:
        try:
            return preprocess(self.config, source)
        except UnreadableImage as error:
            return error

    def _answer(self, logits: np.ndarray) -> Prediction:
        shares = torch.from_numpy(logits).double().softmax(0).tolist()
        ranked = sorted(zip(self.classes, shares, strict=True), key=lambda pair: -pair[1])
        return Prediction(*ranked[0], probabilities=dict(ranked))
