"""Run by test_release_0_2.py with that release's code on the path, in the folder to fill."""

import json
from contextlib import suppress
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file

import transferlab
from transferlab import console
from transferlab.studies.auto import decisions

NETWORK = {"model_name": "test_resnet", "weights": "start.safetensors", "img_size": 32}
RULES = {"costs": "defect=6", "max_error": 0.3}
TUNING = {"lr": 3e-3, "epochs": 4, "batch_size": 8, "precision": "fp32", "costs": "defect=6"}
AUTO = {"model_name": "mobilenetv3_small_100", "precision": "fp32"}
SPEC = """
settings: {data_root: small, model_name: test_resnet, weights: start.safetensors, img_size: 32,
           epochs: 1}
space: {batch_size: [4, 8], crop_scale: {low: 0.3, high: 1}}
finalists: 0
"""


def interrupted(words, command, *arguments, **options):
    def say(text):
        if words in text:
            raise KeyboardInterrupt

    before, console.say = console.say, say
    with suppress(KeyboardInterrupt):
        command(*arguments, **options)
    console.say = before


def write():
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), NETWORK["weights"])
    Path("spec.yaml").write_text(SPEC)
    console.LOG_SECONDS = 0
    decisions.SIZES, decisions.FIRST_TIMED, decisions._MOST_EPOCHS = (32,), 32, 3
    probe = transferlab.probe("parts", **NETWORK, **RULES, register="parts", save_dir="out")
    results = {
        "probe": probe,
        "promote": transferlab.promote(probe.run_id, "parts@production"),
        "predict": transferlab.predict("out", "parts/test"),
        "evaluate": transferlab.evaluate(probe.run_id, split="test"),
        "small": transferlab.probe("small", **NETWORK),
        "auto": transferlab.auto("small", **AUTO),
        "sweep": transferlab.sweep("spec.yaml", trials=2),
        "review": transferlab.review("small", **NETWORK),
    }
    interrupted("epoch 2/3", transferlab.auto, "noise", **AUTO, flip=False)
    interrupted("epoch 3/4", transferlab.finetune, "parts", **NETWORK, **TUNING)
    interrupted("Probing", transferlab.probe, "small", **NETWORK, seed=1)
    stored = {name: result.model_dump(mode="json") for name, result in results.items()}
    options = {"network": NETWORK, "rules": RULES, "tuning": TUNING}
    print(json.dumps(stored | options | {"code": transferlab.__file__}))


if __name__ == "__main__":
    write()
