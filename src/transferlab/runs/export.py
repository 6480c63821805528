"""Writing a model for use without transferlab. Each export is loaded again and checked."""

import json
import logging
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

from transferlab.evaluation.predictions import softmax
from transferlab.paths import writable_folder
from transferlab.results import Written
from transferlab.runs import references
from transferlab.runtime import models
from transferlab.runtime.errors import InputError, TransferlabError, first_line
from transferlab.runtime.model_config import ModelConfig

Forward = Callable[[torch.Tensor], np.ndarray]
TOLERANCE = 1e-4


def export(reference: str, kind: str, save_dir: Path) -> Written:
    predictor = references.load(reference, "cpu", "fp32")
    config, folder = predictor.config, writable_folder(save_dir)
    stock = models.blank(config).eval().requires_grad_(False)
    stock.load_state_dict(predictor.model.state_dict())
    shape = (3, config.channels, config.img_size, config.img_size)
    pixels = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    images, expected = predictor.normalise(torch.tensor(pixels)), softmax(predictor.logits(pixels))
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        write = _onnx if kind == "onnx" else _timm
        forward = write(stock, config, images[:2], Path(scratch))
        gap = max(np.abs(softmax(forward(images[:n])) - expected[:n]).max() for n in (1, 3))
        if not gap <= TOLERANCE:
            raise TransferlabError(
                f"The export's probabilities are off by {gap:.1e}; nothing is kept."
            )
        Path(scratch, "model.json").write_text(json.dumps(config.for_readers(), indent=2))
        for file in Path(scratch).iterdir():
            shutil.move(file, folder / file.name)
    usage = {
        "onnx": "model.onnx takes `images` and gives `logits`",
        "timm": f"Load it with timm.create_model({f'local-dir:{folder}'!r}, pretrained=True)",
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
                model,
                (example,),
                folder / "model.onnx",
                input_names=["images"],
                output_names=["logits"],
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
    return lambda images: loaded.run(None, {"images": images.numpy()})[0]


def _timm(model: Any, config: ModelConfig, example: torch.Tensor, folder: Path) -> Forward:
    if config.is_probe:
        raise InputError(
            "A probe's classifier reads features from several depths of its backbone, which no "
            "timm model does. Use --format onnx."
        )
    if not models.is_timm(config.model_name):
        raise InputError(f"{config.model_name} is not a timm model. Use --format onnx.")
    kept = ("architecture", "fixed_input_size", "first_conv", "classifier")
    model.pretrained_cfg = {name: model.pretrained_cfg[name] for name in kept} | {
        "input_size": tuple(example.shape[1:]),
        "num_classes": len(config.classes),
        "mean": config.mean,
        "std": config.std,
        "interpolation": "bilinear",
        "crop_mode": "center" if config.crop == "center" else "squash",
        # timm rounds size / crop_pct down, so aim half a pixel above the side wanted.
        "crop_pct": config.img_size / (config.resize + 0.5),
    }
    save_for_hf(
        model,
        str(folder),
        model_config={"label_names": list(config.classes)},
        model_args=models.size_arguments(config.model_name, config.img_size),
        safe_serialization=True,
    )
    loaded = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().requires_grad_(False)
    return lambda images: loaded(images).numpy()
