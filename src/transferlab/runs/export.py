"""Writing a model for use without transferlab. Each export is loaded again and checked."""

import json
import logging
import re
import shlex
import shutil
import tempfile
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from timm.models._hub import save_for_hf

from transferlab.host.paths import writable_folder
from transferlab.results import Written
from transferlab.runs import model_lookup
from transferlab.runtime import networks, review_reasons
from transferlab.runtime.errors import InputError, TransferlabError, first_line
from transferlab.runtime.familiarity import Inspector
from transferlab.runtime.model_config import ModelConfig

# Gives the logits, and then the novelty if the format has it.
Forward = Callable[[torch.Tensor], list[np.ndarray]]
TOLERANCE = 1e-4
_NOVELTY_TOLERANCE = 1e-3
_OUTPUTS = ["logits", "answer", "confidence", "reason", "novelty"]


class _WithRules(torch.nn.Module):
    """The network with its decisions, so that a consumer in any language has them."""

    def __init__(self, model: torch.nn.Module, config: ModelConfig) -> None:
        super().__init__()
        self.inspector, self.min_confidence = Inspector(model, config), config.min_confidence
        self.task = config.task

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        logits, novelty = self.inspector(images)
        values = self.task.link(logits)
        answer = self.task.decide(values)
        confidence = self.task.confidence(values, answer)
        reason = review_reasons.reasons(confidence, novelty, self.min_confidence)
        return logits, answer, confidence, reason, novelty


def export(reference: str, kind: str, save_dir: Path) -> Written:
    predictor = model_lookup.load(reference, "cpu", "fp32")
    config, folder = predictor.config, writable_folder(save_dir)
    stock = networks.blank(config).eval().requires_grad_(False)
    stock.load_state_dict(predictor.model.state_dict())
    pixels = np.random.default_rng(0).integers(0, 256, (3, *config.view.shape), dtype=np.uint8)
    images, (logits, novelty) = predictor.normalise(torch.tensor(pixels)), predictor.outputs(pixels)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        write = _onnx if kind == "onnx" else _timm
        forward = write(stock, config, images[:2], Path(scratch))
        found = {size: forward(images[:size]) for size in (1, 3)}
        link = config.task.link
        gap = max(np.abs(link(f[0]) - link(logits[:n])).max() for n, f in found.items())
        if not gap <= TOLERANCE:
            raise TransferlabError(
                f"The export's probabilities are off by {gap:.1e}; nothing is kept."
            )
        if not all(np.allclose(each, novelty, _NOVELTY_TOLERANCE, 1e-4) for each in found[3][1:]):
            raise TransferlabError("The export finds other images unfamiliar; nothing is kept.")
        Path(scratch, "model.json").write_text(json.dumps(config.for_readers(), indent=2))
        for file in [each for each in Path(scratch).rglob("*") if each.is_file()]:
            target = folder / file.relative_to(scratch)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
    usage = {
        "onnx": f"To try it: python {shlex.quote(str(folder / 'classify.py'))} IMAGE\n"
        "model.onnx takes `images`, and gives `logits`, `answer`, `confidence` and `reason`",
        "timm": "A timm model gives logits only: it applies no costs and marks no image.\n"
        f"Load it with timm.create_model({f'local-dir:{folder}'!r}, pretrained=True)",
    }
    return Written(
        path=str(folder),
        summary=f"Wrote {folder}; its probabilities are within {gap:.0e} of PyTorch's.\n"
        f"{usage[kind]}; model.json has the classes and the preprocessing.",
    )


def _onnx(model: Any, config: ModelConfig, example: torch.Tensor, folder: Path) -> Forward:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("ONNX export needs more packages: pip install onnx onnxscript onnxruntime")
    import onnxruntime

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _WithRules(model, config).eval(),
                (example,),
                folder / "model.onnx",
                input_names=["images"],
                output_names=_OUTPUTS,
                dynamic_shapes=({0: "batch"},),
                dynamo=True,
                external_data=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise TransferlabError(
            f"{config.model_name} cannot go to ONNX: {first_line(error)}"
        ) from error
    loaded = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    _write_script(folder)
    return lambda images: loaded.run(["logits", "novelty"], {"images": images.numpy()})


def _write_script(folder: Path) -> None:
    """classify.py, with the very code that prepares images here, which needs no torch."""
    shutil.copyfile(Path(__file__).with_name("onnx_script.py"), folder / "classify.py")
    (package := folder / "preprocessing").mkdir()
    (package / "__init__.py").touch()
    wanted = ["images"]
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
    kept = ("architecture", "fixed_input_size", "first_conv", "classifier")
    model.pretrained_cfg = {name: model.pretrained_cfg[name] for name in kept} | {
        "input_size": tuple(example.shape[1:]),
        "num_classes": len(names),
        "mean": config.mean,
        "std": config.std,
        "interpolation": "bilinear",
        "crop_mode": "center" if view.fit == "center" else "squash",
        # timm rounds size / crop_pct down, so aim half a pixel above the side wanted.
        "crop_pct": view.height / (view.resized[0] + 0.5),
    }
    save_for_hf(
        model,
        str(folder),
        model_config={"label_names": names},
        model_args=networks.size_arguments(config),
        safe_serialization=True,
    )
    loaded = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().requires_grad_(False)
    return lambda images: [loaded(images).numpy()]
