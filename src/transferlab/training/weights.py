"""Checking a model's name and size, and getting its starting weights."""

import sys
import warnings
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file
from torch import nn

from transferlab.config import Settings, sides
from transferlab.data import cache
from transferlab.host.paths import digest
from transferlab.runtime import networks, tensorfile
from transferlab.runtime.errors import InputError, InvalidSettings, first_line
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks import Task
from transferlab.runtime.tensorfile import Tensors
from transferlab.runtime.view import View
from transferlab.training import checkpoints
from transferlab.training.finetune import state_saver

_FILE = "backbone.safetensors"


def make_config(settings: Settings, task: Task, file: Path | None = None) -> ModelConfig:
    """The model for these settings. Weights from an earlier run bring their own normalisation."""
    name, defaults = settings.model_name, networks.defaults(settings.model_name)
    stored = file and (tensorfile.header(file) or checkpoints.description(file))
    origin = vars(defaults) | (stored or {})
    if origin.get("model_name", name).partition(".")[0] != name.partition(".")[0]:
        raise InvalidSettings(
            f"Those weights are for --model-name {origin['model_name']}, not {name}."
        )
    height, width = sides(settings.img_size or defaults.input_size[-1])
    fit = "center" if settings.crop == "center" else "none"
    mean, std = tuple(origin["mean"]), tuple(origin["std"])
    return ModelConfig(name, task, View(height, width, fit, len(mean)), mean, std)


def interpolation(model_name: str, file: Path | None) -> str:
    """How these weights' pictures were resized. A model folder or an earlier probe may say."""
    ours = file and tensorfile.header(file)
    stored = (ours if ours and ours.get("taps") else file and checkpoints.description(file)) or {}
    return str(stored.get("interpolation") or networks.defaults(model_name).interpolation)


def _arguments(settings: Settings) -> dict[str, float]:
    return {} if settings.drop_path is None else {"drop_path_rate": settings.drop_path}


def blank_model(settings: Settings, config: ModelConfig) -> nn.Module:
    return networks.blank(config, **_arguments(settings))


def new_model(settings: Settings, config: ModelConfig) -> nn.Module:
    """A stock network whose random weights follow from the seed alone."""
    torch.manual_seed(settings.seed)
    model = networks.build(config, **_arguments(settings))
    if networks.is_timm(config.model_name):
        restart_classifier(model, settings.seed)
    return model


def restart_classifier(model: nn.Module, seed: int) -> None:
    """Swin's small start for every timm classifier.

    MobileNet's own scales with one over the classes, which is far too large for a few.
    """
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for layer in networks.output_layers(model):
            layer.weight.copy_(0.02 * torch.randn(layer.weight.shape, generator=generator))
            if layer.bias is not None:
                layer.bias.zero_()


@torch.no_grad()
def _logits_follow_classifier(model: nn.Module, config: ModelConfig) -> bool:
    """Whether, in scoring and in training, scaling the output layers scales the logits alike."""
    images, found = torch.zeros(2, *config.view.shape), []
    for layer in networks.output_layers(model):
        layer.register_forward_hook(lambda m, _, out: torch.full_like(out, 1 + m.training))
    for training in (False, True):
        logits = model.train(training)(images)
        if not isinstance(logits, torch.Tensor) or logits.shape != (2, len(config.task.outputs)):
            return False
        found.append(logits)
    return bool(found[0].all()) and torch.allclose(2 * found[0], found[1])


def check_fits(settings: Settings, config: ModelConfig) -> None:
    """Try the network once, so that an impossible one is refused before any run begins."""

    def attempt(folder: Path) -> None:
        try:
            model = blank_model(settings, config)
            usable = hasattr(model, "get_classifier") and _logits_follow_classifier(model, config)
        except (AssertionError, RuntimeError, TypeError, ValueError, ZeroDivisionError) as error:
            extra = "" if settings.drop_path is None else " with this --drop-path"
            raise InvalidSettings(
                f"{config.model_name} cannot take images of size {config.view}{extra}: "
                f"{first_line(error)}\nChoose another --img-size; auto is the model's own."
            ) from error
        if not usable:
            raise InvalidSettings(
                f"{config.model_name} does not give one logit for each class from linear output "
                "layers, so it cannot be trained and calibrated. Choose another --model-name."
            )
        if settings.batch_size == 1 and networks.has_batch_norm(model):
            raise InvalidSettings(
                f"{config.model_name} has BatchNorm, so --batch-size must be 2 or more."
            )

    facts = (
        config.model_name,
        config.view.img_size,
        settings.drop_path is None,
        settings.batch_size == 1,
    )
    cache.ensure(f"fits-{digest(timm.__version__, facts)}", attempt)


def backbone(config: ModelConfig, file: Path | None = None, source: str = "hub") -> str:
    """Put weights from a file, or else from the hub, in the cache, fitted to the model's size.

    `source` is the file's hash.
    """

    def fill(folder: Path) -> None:
        with warnings.catch_warnings():
            # timm's resizing of position tables warns of its own use of torch.
            warnings.filterwarnings("ignore", module="timm.layers.interpolate")
            model = _from_file(config, file) if file else _from_hub(config)
        head = networks.classifier_keys(model)
        weights = {k: v for k, v in model.state_dict().items() if k not in head}
        state_saver.save(folder / _FILE, (weights, {}))

    key = f"weights-{digest(timm.__version__, config.model_name, config.view.img_size, source)}"
    cache.ensure(key, fill)
    return key


def read_backbone(key: str) -> Tensors:
    return load_file(cache.path(key) / _FILE)


def _from_hub(config: ModelConfig) -> nn.Module:
    remedy = "Give --weights FILE, or --weights none to start at random."
    if not networks.is_timm(config.model_name):
        raise InputError(f"{config.model_name} has no pretrained weights. {remedy}")
    try:
        return networks.build(config, pretrained=True)
    except Exception as error:  # The hub's client raises many kinds.
        raise InputError(
            f"Could not get pretrained weights for {config.model_name}: {first_line(error)}\n"
            + remedy
        ) from error


def _from_file(config: ModelConfig, file: Path) -> nn.Module:
    # timm's own loader forgives missing weights whenever the classifier is new.
    model = networks.blank(config)
    ours = tensorfile.read(file)[0] if tensorfile.header(file) else {}
    try:
        weights = checkpoints.network_in(ours or checkpoints.read(file), model.state_dict())
        if adapt := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
            weights = adapt(weights, model)
        head = networks.classifier_keys(model)
        features = {name: value for name, value in weights.items() if name not in head}
        missing, unexpected = model.load_state_dict(features, strict=False)
    except Exception as error:  # So do the readers of the several formats.
        why = " ".join(str(error).split())[:200]
        raise InputError(f"{file} does not hold weights for {config.model_name}: {why}") from error
    if wrong := sorted(set(missing) - head) + unexpected:
        raise InputError(
            f"{file} does not hold weights for {config.model_name}: {len(wrong)} names do not "
            f"match, such as {wrong[0]}. Check --model-name."
        )
    return model
