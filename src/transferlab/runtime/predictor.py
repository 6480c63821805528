"""A trained model, ready to answer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch

from . import evidence, heat_maps, networks, onednn, review_reasons, tensorfile
from .devices import Batcher, Hardware, within_memory
from .errors import UnreadableImage
from .familiarity import Inspector
from .images import ImageSource, map_threads, preprocess
from .model_config import ModelConfig


class Predictor:
    """A network with its task and preprocessing, on a device."""

    @within_memory()
    def __init__(
        self, config: ModelConfig, weights: tensorfile.Tensors, hardware: Hardware
    ) -> None:
        self.config = config
        self.hardware = hardware
        self._batcher = Batcher(hardware.chunk(config.view))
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

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """The novelty of images whose features are known."""

        def compute(rows: slice) -> torch.Tensor:
            return self.inspector.novelty(torch.tensor(features[rows], device=self.hardware.device))

        return torch.cat(Batcher(512).map(compute, len(features))).cpu().numpy()

    @within_memory()
    def explained(self, pixels: np.ndarray, *weights: np.ndarray) -> list[np.ndarray]:
        """The same, and a heat map of each input: for its answer, or for these output weights."""
        with self.hardware.turn():
            explainer = evidence.Explainer(self.model, self.inspector, self.config, self._grids)
            return self.run(explainer, pixels, *weights)

    @cached_property
    def _grids(self) -> list[str]:
        example = torch.zeros(1, *self.config.view.shape, device=self.hardware.device)
        return evidence.watch_grids(self.model, example)

    @torch.no_grad()
    def run(self, network: Callable[..., Any], *inputs: np.ndarray) -> list[np.ndarray]:
        """Each output of a network that wraps this one, a batch at a time. Pixels come first."""

        def compute(rows: slice) -> Any:
            pixels, *rest = (torch.tensor(x[rows], device=self.hardware.device) for x in inputs)
            return network(self.normalise(pixels), *rest)

        with self.hardware.turn(), self.hardware.autocast():
            outputs = self._batcher.map(compute, len(inputs[0]))
            return [torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True)]

    def stream(self, images: Iterable[ImageSource], explain: bool = False) -> Iterator[Any]:
        """Each image's answer or UnreadableImage, in order, with only a few batches in memory.

        With `explain`, an answer also has `heatmap` and `peak`.
        """
        chunk = self.hardware.chunk(self.config.view)
        compute = self.explained if explain else self.outputs
        prepared = map_threads(partial(self._prepare, explain), images, ahead=2 * chunk)
        while batch := list(islice(prepared, chunk)):
            readable = [each[0] for each in batch if isinstance(each, tuple)]
            rows = zip(*compute(np.stack(readable)) if readable else (), strict=True)
            for each in batch:
                yield self._answer(each[1], *next(rows)) if isinstance(each, tuple) else each

    def _prepare(self, explain: bool, source: ImageSource) -> tuple[Any, Any] | UnreadableImage:
        """The pixels, and for a map the picture's size."""
        view = self.config.view
        try:
            return heat_maps.prepare(view, source) if explain else (preprocess(view, source), None)
        except UnreadableImage as error:
            return error

    def _answer(
        self,
        size: tuple[int, int],
        logits: np.ndarray,
        novelty: float,
        heat: np.ndarray | None = None,
    ) -> Any:
        task = self.config.task
        values = task.link(logits[None])
        (reason,) = self.config.reasons(values, task.decide(values), np.array([novelty]))
        answer = task.answer(values[0], review_reasons.REASONS[reason])
        if heat is None:
            return answer
        return SimpleNamespace(**vars(answer), **heat_maps.on_picture(heat, self.config.view, size))
