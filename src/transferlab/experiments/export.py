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

from transferlab.commands import ExportOptions
from transferlab.evaluation.predictions import softmax
from transferlab.experiments import references
from transferlab.paths import writable_folder
from transferlab.results import Written
from transferlab.runtime import models
from transferlab.runtime.errors import InputError, TransferlabError, first_line
from transferlab.runtime.model_config import ModelConfig

Forward = Callable[[torch.Tensor], np.ndarray]
TOLERANCE = 1e-4


def export(reference: str, options: ExportOptions) -> Written:
    predictor = references.load(reference, "cpu", "fp32")
    model_config, folder = predictor.config, writable_folder(options.save_dir)
    stock = models.blank(model_config).eval().requires_grad_(False)
    stock.load_state_dict(predictor.model.state_dict())
    shape = (3, model_config.channels, model_config.img_size, model_config.img_size)
    pixels = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    images, expected = predictor.normalise(torch.tensor(pixels)), softmax(predictor.logits(pixels))
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        write = _onnx if options.format == "onnx" else _timm
        forward = write(stock, model_config, images[:2], Path(scratch))
        gap = max(np.abs(softmax(forward(images[:n])) - expected[:n]).max() for n in (1, 3))
        if not gap <= TOLERANCE:
            raise TransferlabError(
                f"The export's probabilities are off by {gap:.1e}; nothing is kept."
            )
        Path(scratch, "model.json").write_text(json.dumps(model_config.for_readers(), indent=2))
        for file in Path(scratch).iterdir():
            shutil.move(file, folder / file.name)
    how = {
        "onnx": "model.onnx takes `images` and gives `logits`",
        "timm": f"Load it with timm.create_model({f'local-dir:{folder}'!r}, pretrained=True)",
    }
    return Written(
        path=str(folder),
        summary=f"Wrote {folder}; its probabilities are within {gap:.0e} of PyTorch's.\n"
        f"{how[options.format]}; model.json has the classes and the preprocessing.",
    )


def _onnx(model: Any, model_config: ModelConfig, example: torch.Tensor, folder: Path) -> Forward:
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
            f"{model_config.model_name} cannot go to ONNX: {first_line(error)}"
        ) from error
    loaded = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    return lambda images: loaded.run(None, {"images": images.numpy()})[0]


def _timm(model: Any, model_config: ModelConfig, example: torch.Tensor, folder: Path) -> Forward:
    if model_config.model_name == models.LINE_CNN:
        raise InputError(f"{model_config.model_name} is not a timm model. Use --format onnx.")
    kept = ("architecture", "fixed_input_size", "first_conv", "classifier")
    model.pretrained_cfg = {name: model.pretrained_cfg[name] for name in kept} | {
        "input_size": tuple(example.shape[1:]),
        "num_classes": len(model_config.classes),
        "mean": model_config.mean,
        "std": model_config.std,
        "interpolation": "bilinear",
        "crop_mode": "center" if model_config.crop == "center" else "squash",
        # timm rounds size / crop_pct down, so aim half a pixel above the side wanted.
        "crop_pct": model_config.img_size / (model_config.resize + 0.5),
    }
    save_for_hf(
        model,
        str(folder),
        model_config={"label_names": list(model_config.classes)},
        model_args=models.size_arguments(model_config.model_name, model_config.img_size),
        safe_serialization=True,
    )
    loaded = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().requires_grad_(False)
    return lambda images: loaded(images).numpy()
