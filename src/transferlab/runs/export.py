"""Writing a model for use without transferlab. Each export is loaded again and checked."""

import json
import logging
import re
import shlex
import shutil
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from timm.layers.adaptive_avgmax_pool import FastAdaptiveAvgPool
from timm.models._hub import save_for_hf
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel

from transferlab.host.paths import writable_folder
from transferlab.results import Written
from transferlab.runs import model_lookup
from transferlab.runtime import evidence, networks
from transferlab.runtime.errors import InputError, TransferlabError, first_line
from transferlab.runtime.familiarity import Inspector
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks import Task

# Gives an export's outputs by their names.
Forward = Callable[[torch.Tensor], dict[str, np.ndarray]]
TOLERANCE = 1e-4
_MAP_TOLERANCE = 1e-2  # Noise, on which an export is checked, has a nearly flat map.
_NOVELTY_TOLERANCE = 1e-3
# How to read the logits of a timm model, where it is not their softmax.
_READING = {
    "ordinal": "The grade's place is how many `cuts` the mean place under their softmax exceeds.",
    "regression": "The number is logit * spread + centre. Square that if `scale` is root, take its "
    "exponential if it is log, and let it be negative only if `signed`.",
    "multilabel": "A label applies where the sigmoid of its logit reaches its `thresholds` entry.",
}


class _WithRules(torch.nn.Module):
    """The network with its decisions, so that a consumer in any language has them."""

    def __init__(self, model: torch.nn.Module, config: ModelConfig, explain: bool) -> None:
        super().__init__()
        self.task: Any = config.task
        self.config, inspector = config, Inspector(model, config)
        self.network: torch.nn.Module = inspector
        if explain:
            taps = evidence.watch_grids(model, torch.zeros(1, *config.view.shape))
            self.network = evidence.Explainer(model, inspector, config, taps)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        logits, novelty, *heat = self.network(images)
        values = self.task.link(logits)
        answer = self.task.decide(values)
        confidence = self.task.confidence(values, answer)
        reason = self.config.reasons(values, answer, novelty)
        outputs = {"logits": logits}
        if "value" in self.task.served:
            outputs |= {"value": answer[:, 0], "interval": answer[:, 1:]}
        else:
            outputs |= {"answer": answer, "confidence": confidence}
        outputs |= {"reason": reason, "novelty": novelty}
        if "expected" in self.task.served:
            outputs["expected"] = self.task.expected(values)
        return outputs | ({"heatmap": heat[0]} if heat else {})


def export(reference: str, kind: str, save_dir: Path, explain: bool | None = None) -> Written:
    if explain and kind != "onnx":
        raise InputError("A timm model gives no heat maps. Use --format onnx with --explain.")
    predictor = model_lookup.load(reference, "cpu", "fp32")
    config, folder = predictor.config, writable_folder(save_dir)
    if explain is None:  # A probe's maps cost next to nothing.
        explain = kind == "onnx" and bool(config.taps)
    stock = networks.blank(config).eval().requires_grad_(False)
    stock.load_state_dict(predictor.model.state_dict())
    pixels = np.random.default_rng(0).integers(0, 256, (3, *config.view.shape), dtype=np.uint8)
    images = predictor.normalise(torch.tensor(pixels))
    expected = predictor.explained(pixels) if explain else predictor.outputs(pixels)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        write = partial(_onnx, explain=explain) if kind == "onnx" else _timm
        forward = write(stock, config, images[:2], Path(scratch))
        found = {size: forward(images[:size]) for size in (1, 3)}
        gap = max(
            _check(config.task, outputs, *(each[:size] for each in expected))
            for size, outputs in found.items()
        )
        Path(scratch, "model.json").write_text(json.dumps(config.for_readers(), indent=2))
        for file in [each for each in Path(scratch).rglob("*") if each.is_file()]:
            target = folder / file.relative_to(scratch)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
    usage = {
        "onnx": f"To try it: python {shlex.quote(str(folder / 'classify.py'))} IMAGE\n"
        f"model.onnx takes `images`, and gives {', '.join(f'`{name}`' for name in found[1])}",
        "timm": "A timm model gives logits only: it applies no costs and marks no image. "
        f"{_READING.get(config.task.name, '')}".rstrip()
        + f"\nLoad it with timm.create_model({f'local-dir:{folder}'!r}, pretrained=True)",
    }
    agreement, holds = f"its probabilities are within {gap:.0e}", "classes"
    if "value" in config.task.served:
        agreement, holds = f"its numbers are within {gap:.0e} of the labels' spread", "scale"
    return Written(
        path=str(folder),
        summary=f"Wrote {folder}; {agreement} of PyTorch's.\n"
        f"{usage[kind]}; model.json has the {holds} and the preprocessing.",
    )


def _check(
    task: Task,
    found: dict[str, np.ndarray],
    logits: np.ndarray,
    novelty: np.ndarray,
    heat: np.ndarray | None = None,
) -> float:
    """How far an export's values are from PyTorch's. Numbers are compared in spreads."""
    values, wanted = task.link(found["logits"]), task.link(logits)
    if "value" in task.served:
        values, wanted = (
            task.for_loss(found.get("value", values[:, 0])),
            task.for_loss(wanted[:, 0]),
        )
    if not (gap := float(np.abs(values - wanted).max())) <= TOLERANCE:
        raise TransferlabError(f"The export's answers are off by {gap:.1e}; nothing is kept.")
    if not np.allclose(found.get("novelty", novelty), novelty, _NOVELTY_TOLERANCE, 1e-4):
        raise TransferlabError("The export finds other images unfamiliar; nothing is kept.")
    if heat is not None and not np.allclose(found["heatmap"], heat, atol=_MAP_TOLERANCE):
        raise TransferlabError(
            "The export gives other heat maps; nothing is kept. Try --explain false."
        )
    return gap


def _convolution_backward(gradient: Any, inputs: Any, weight: Any, _: Any, *settings: Any) -> Any:
    """The gradient of the input as a transposed convolution, which ONNX has."""
    stride, padding, dilation, _, _, groups, _ = settings
    spans = zip(inputs.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
    rest = [(size + 2 * pad - d * (kernel - 1) - 1) % step for size, kernel, step, pad, d in spans]
    settings = (stride, padding, dilation, True, rest, groups)
    return torch.convolution(gradient, weight, None, *settings), None, None


def _unrolled(network: torch.nn.Module, example: torch.Tensor) -> torch.nn.Module:
    """The network with its backward pass spelt out, as the exporter cannot follow autograd."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, torch.nn.AdaptiveAvgPool2d) and layer.output_size == 1:
            network.set_submodule(
                name, FastAdaptiveAvgPool(input_fmt="NCHW")
            )  # A mean, whose gradient ONNX has.
    known = torch.export.default_decompositions().materialize()
    rules: dict[Any, Any] = {op: rule for op, rule in known.items() if "backward" in str(op)}
    rules[torch.ops.aten.convolution_backward.default] = _convolution_backward
    with sdpa_kernel(SDPBackend.MATH):
        return make_fx(network, rules, "symbolic", _allow_non_fake_inputs=True)(example)


def _onnx(
    model: Any, config: ModelConfig, example: torch.Tensor, folder: Path, explain: bool
) -> Forward:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("ONNX export needs more packages: pip install onnx onnxscript onnxruntime")
    import onnxruntime

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    network = _WithRules(model, config, explain).eval()
    names = list(network(example))
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _unrolled(network, example) if explain and not config.taps else network,
                (example,),
                folder / "model.onnx",
                input_names=["images"],
                output_names=names,
                dynamic_shapes=({0: "batch"},),
                dynamo=True,
                external_data=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        what = " with heat maps (try --explain false)" if explain else ""
        raise TransferlabError(
            f"{config.model_name} cannot go to ONNX{what}: {first_line(error)}"
        ) from error
    loaded = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    _write_script(folder)
    return lambda images: dict(
        zip(names, loaded.run(None, {"images": images.numpy()}), strict=True)
    )


def _write_script(folder: Path) -> None:
    """classify.py, with the very code that prepares images here, which needs no torch."""
    shutil.copyfile(Path(__file__).with_name("onnx_script.py"), folder / "classify.py")
    (package := folder / "preprocessing").mkdir()
    (package / "__init__.py").touch()
    wanted = ["heat_maps"]
    for name in wanted:
        source = Path(networks.__file__).with_name(f"{name}.py").read_text("utf-8")
        (package / f"{name}.py").write_text(source, "utf-8")
        wanted += set(re.findall(r"^from \.(\w+) import", source, re.MULTILINE)) - set(wanted)


def _timm(model: Any, config: ModelConfig, example: torch.Tensor, folder: Path) -> Forward:
    if not hasattr(model, "pretrained_cfg"):
        raise InputError(
            "This is no plain timm model: linecnn is not timm's, and a probe's classifier reads "
            "features from several depths of its backbone. Use --format onnx."
        )
    view, names = config.view, list(config.task.outputs)
    cropped = view.fit == "center"
    kept = ("architecture", "fixed_input_size", "first_conv", "classifier")
    model.pretrained_cfg = {name: model.pretrained_cfg[name] for name in kept} | {
        "input_size": tuple(example.shape[1:]),
        "num_classes": len(names),
        "mean": config.mean,
        "std": config.std,
        "interpolation": "bilinear",
        "crop_mode": "center" if cropped else "squash",
        # timm rounds each side over crop_pct down, so aim just above the size wanted.
        "crop_pct": min(np.divide(view.size, view.resized).tolist()) - (1e-9 if cropped else 0),
    }
    save_for_hf(
        model,
        str(folder),
        model_config={"label_names": names},
        model_args=networks.size_arguments(config),
        safe_serialization=True,
    )
    loaded = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().requires_grad_(False)
    return lambda images: {"logits": loaded(images).numpy()}
