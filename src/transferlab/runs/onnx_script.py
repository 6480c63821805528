"""Classifies image files with the model.onnx in this folder.

pip install numpy onnxruntime pillow pillow-heif
python classify.py IMAGE...
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
from preprocessing.errors import UnreadableImage
from preprocessing.images import preprocess
from preprocessing.view import View

FOLDER = Path(__file__).parent
MODEL = SimpleNamespace(**json.loads((FOLDER / "model.json").read_text(encoding="utf-8")))
SESSION = onnxruntime.InferenceSession(FOLDER / "model.onnx", providers=["CPUExecutionProvider"])


def classify(path: str) -> dict[str, object]:
    pixels = preprocess(View.from_json(vars(MODEL)), path) / 255
    image = (pixels - np.reshape(MODEL.mean, (-1, 1, 1))) / np.reshape(MODEL.std, (-1, 1, 1))
    inputs = {"images": image[None].astype(np.float32)}
    outputs = SESSION.run(["answer", "confidence", "reason"], inputs)
    answer, confidence, reason = (output.item() for output in outputs)
    return {
        "path": path,
        "label": MODEL.classes[answer],
        "confidence": confidence,
        "review": reason > 0,
        "reason": MODEL.reasons[reason],
    }


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    status = 0
    for file in sys.argv[1:]:
        try:
            print(json.dumps(classify(file)))
        except UnreadableImage as error:
            print(f"Cannot read {file}: {error}.", file=sys.stderr)
            status = 2
    sys.exit(status)
