"""Answers for image files with the model.onnx in this folder.

pip install numpy onnxruntime pillow pillow-heif
python classify.py [--explain] IMAGE_OR_FOLDER...
"""

import glob
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image
from preprocessing.errors import UnreadableImage
from preprocessing.heat_maps import on_picture, prepare
from preprocessing.images import FORMATS
from preprocessing.view import View

FOLDER = Path(__file__).parent
MODEL = SimpleNamespace(**json.loads((FOLDER / "model.json").read_text(encoding="utf-8")))
VIEW = View.from_json(vars(MODEL))
OPTIONS = onnxruntime.SessionOptions()
# It would start a thread for each of the machine's cores, even if this process may use only some.
if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) < (os.cpu_count() or 1):
    OPTIONS.intra_op_num_threads = len(os.sched_getaffinity(0))
SESSION = onnxruntime.InferenceSession(FOLDER / "model.onnx", OPTIONS, ["CPUExecutionProvider"])
OUTPUTS = [output.name for output in SESSION.get_outputs()]


def classify(path: str, explain: bool = False) -> dict[str, Any]:
    pixels, size = prepare(VIEW, path)
    image = (pixels / 255 - np.reshape(MODEL.mean, (-1, 1, 1))) / np.reshape(MODEL.std, (-1, 1, 1))
    batches = SESSION.run(OUTPUTS, {"images": image[None].astype(np.float32)})
    found = {name: batch[0] for name, batch in zip(OUTPUTS, batches, strict=True)}
    answer: dict[str, Any] = {"path": path}
    if MODEL.task == "multilabel":
        likeliest_first = np.argsort(-found["logits"], kind="stable")
        answer["labels"] = [MODEL.labels[each] for each in likeliest_first if found["answer"][each]]
    elif "answer" in found:
        answer["label"] = MODEL.classes[found["answer"]]
    for name in ("confidence", "expected", "value", "interval"):
        if name in found:
            answer[name] = found[name].tolist()
    answer |= {"review": bool(found["reason"]), "reason": MODEL.reasons[found["reason"]]}
    return answer | (on_picture(found["heatmap"], VIEW, size) if explain else {})


def images_in(path: str) -> list[str]:
    """A folder's images at any depth, but for hidden ones. A file stands for itself."""
    if not os.path.isdir(path):
        return [path]
    suffixes = tuple(end for end, kind in Image.registered_extensions().items() if kind in FORMATS)
    names = glob.glob("**", root_dir=path, recursive=True)
    files = (os.path.join(path, name) for name in sorted(names) if name.lower().endswith(suffixes))
    return [file for file in files if not os.path.isdir(file)]


if __name__ == "__main__":
    paths = [word for word in sys.argv[1:] if word != "--explain"]
    explain = "--explain" in sys.argv
    if not paths:
        sys.exit(__doc__)
    if not (files := [file for path in paths for file in images_in(path)]):
        print(f"There are no images in {', '.join(paths)}.", file=sys.stderr)
        sys.exit(2)
    if explain and "heatmap" not in OUTPUTS:
        sys.exit("This model.onnx has no heat maps. Export it again with --explain true.")
    status = 0
    for file in files:
        try:
            print(json.dumps(classify(file, explain)))
        except UnreadableImage as error:
            print(f"Cannot read {file}: {error}.", file=sys.stderr)
            status = 2
    sys.exit(status)
