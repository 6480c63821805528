"""fastai and AutoGluon as their documentation starts them, under a limit of time.

Run by `accuracy`, perhaps in another environment, so it imports nothing of transferlab. `--data`
holds train.csv, val.csv and test.csv, each with the columns image and label.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import pandas as pd

BEGAN = time.monotonic()


def fastai(train: pd.DataFrame, val: pd.DataFrame, test: pd.DataFrame, seconds: float) -> list:
    """ResNet-18 with `fine_tune`, for as many epochs as fit. It gets bf16 where the CPU has it."""
    import torch
    from fastai.vision import all as fv

    fv.set_seed(42)
    frame = pd.concat([train.assign(held=False), val.assign(held=True)])
    loaders = fv.ImageDataLoaders.from_df(
        frame, "/", valid_col="held", item_tfms=fv.Resize(224), bs=32, num_workers=0
    )
    learner = fv.vision_learner(loaders, "resnet18.a1_in1k", metrics=fv.accuracy)
    if torch.cuda.is_available():
        learner = learner.to_fp16()
    elif torch.cpu._is_avx512_bf16_supported():
        forward = torch.autocast("cpu", torch.bfloat16)(learner.model.forward)
        learner.model.forward = lambda images: forward(images).float()
        learner.model.to(memory_format=torch.channels_last)
    with learner.no_bar(), learner.no_logging():
        # The two phases of `fine_tune`, written out so that the first can time the second.
        began = time.monotonic()
        learner.fit_one_cycle(1, slice(2e-3), pct_start=0.99)
        epoch = 1.25 * (time.monotonic() - began)
        epochs = max(1, int((seconds - (time.monotonic() - BEGAN)) / epoch))
        learner.unfreeze()
        learner.fit_one_cycle(epochs, slice(1e-5, 1e-3), pct_start=0.3, div=5.0)
        probabilities, _ = learner.get_preds(dl=loaders.test_dl(test[["image"]]))
    return [loaders.vocab[index] for index in probabilities.argmax(1).tolist()]


def autogluon(train: pd.DataFrame, val: pd.DataFrame, test: pd.DataFrame, seconds: float) -> list:
    from autogluon.multimodal import MultiModalPredictor

    with tempfile.TemporaryDirectory() as folder:
        predictor = MultiModalPredictor(label="label", path=f"{folder}/model", verbosity=1)
        limit = int(seconds - (time.monotonic() - BEGAN))
        predictor.fit(train, tuning_data=val, presets="medium_quality", time_limit=limit, seed=42)
        return predictor.predict(test[["image"]]).tolist()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["fastai", "autogluon"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--minutes", type=float, required=True)
    args = parser.parse_args()
    frames = [pd.read_csv(args.data / f"{s}.csv", dtype=str) for s in ("train", "val", "test")]
    answers = globals()[args.peer](*frames, 60 * args.minutes)
    print("\n" + json.dumps({"accuracy": float((frames[2]["label"] == answers).mean())}))
