"""What a process keeps from one training to the next: the network, weights and images."""

from dataclasses import replace
from functools import lru_cache

from torch import nn

from transferlab.data.cached_splits import ImageTensor
from transferlab.runtime import networks
from transferlab.runtime.devices import Hardware
from transferlab.runtime.tensorfile import Tensors
from transferlab.training import weights
from transferlab.training.job import Job


class ModelCache:
    """Spares the trainings of a study the work of building, loading and compiling again."""

    def __init__(self) -> None:
        self.images = lru_cache(maxsize=6)(ImageTensor)
        self._backbone = lru_cache(maxsize=2)(weights.read_backbone)
        self._design: object = None
        self._model = nn.Module()

    def model(self, job: Job, hardware: Hardware) -> tuple[nn.Module, Tensors]:
        """The network at the job's starting point, whatever it did before; and its features.

        Weights are loaded in place, so that code compiled for this network stays valid.
        """
        settings = job.settings
        design = (replace(job.model_config, seen={}), settings.drop_path, hardware.device)
        if design != self._design:
            blank = weights.blank_model(settings, job.model_config)
            self._design, self._model = design, networks.place(blank, hardware)
        start: Tensors = {}
        if job.backbone and _head_is_simple(self._model, job):
            weights.restart_classifier(self._model, settings.seed)
        else:
            start = weights.new_model(settings, job.model_config).state_dict()
        start |= self._backbone(job.backbone) if job.backbone else {}
        self._model.load_state_dict(start, strict=False)
        head = networks.classifier_keys(self._model)
        names = [name for name, _ in self._model.named_parameters() if name not in head]
        return self._model, {name: start[name] for name in names}


def _head_is_simple(model: nn.Module, job: Job) -> bool:
    """Whether `restart_classifier` resets all that the backbone's weights do not cover."""
    simple = list(networks.classifier(model)) == networks.output_layers(model)
    return simple and networks.is_timm(job.model_config.model_name)
