"""Run by test_release_0_1.py with that release's code on the path, in the folder to fill."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file

import transferlab
from transferlab import console

OPTIONS = {
    "model_name": "test_resnet",
    "weights": "start.safetensors",
    "img_size": 32,
    "batch_size": 8,
    "lr": 1e-3,
    "freeze_epochs": 1,
    "epochs": 3,
    "precision": "fp32",
}
SPEC = """
settings: {data_root: turned, model_name: test_resnet, weights: start.safetensors, img_size: 32,
           epochs: 2}
space: {batch_size: [4, 8], crop_scale: {low: 0.3, high: 1}}
finalists: 1
confirm_seeds: 2
"""


def when_it_says(words, act):
    console.say = lambda text: act() if words in text else None


def interrupt():
    raise KeyboardInterrupt


def write():
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), OPTIONS["weights"])
    Path("spec.yaml").write_text(SPEC)
    tuned = transferlab.finetune("photos", **OPTIONS, register="shapes", save_dir="out")
    results = {
        "finetune": tuned,
        "predict": transferlab.predict("out", "photos/val", precision="fp32"),
        "evaluate": transferlab.evaluate(tuned.run_id, precision="fp32"),
        "sweep": transferlab.sweep("spec.yaml", trials=3),
    }
    when_it_says("frozen-k8-rep0", interrupt)
    with suppress(KeyboardInterrupt):
        transferlab.synthetic(seeds=1, budgets=8)
    stored = {name: result.model_dump(mode="json") for name, result in results.items()}
    print(json.dumps(stored | {"options": OPTIONS, "code": transferlab.__file__}))


def die():
    from transferlab.training.saver import Saver

    offer = Saver.offer
    Saver.offer = lambda self, snapshot: (offer(self, snapshot), self.wait())
    when_it_says("epoch 2/", lambda: os._exit(9))
    transferlab.finetune("photos", **OPTIONS, checkpoint_seconds=0)


if __name__ == "__main__":
    die() if sys.argv[1:] else write()
