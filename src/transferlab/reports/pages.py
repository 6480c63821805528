"""Self-contained HTML pages. Everything is inline, as MLflow shows them in a sandboxed frame."""

import base64
import functools
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from transferlab import wording
from transferlab.console import redact
from transferlab.evaluation.metrics import METRICS
from transferlab.runtime.images import decode


def _inline(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _inline_picture(pixels: np.ndarray) -> str:
    rgb = np.broadcast_to(pixels, (3, *pixels.shape[1:])).transpose(1, 2, 0)
    return _inline_image(Image.fromarray(rgb))


def _inline_image(image: Image.Image) -> str:
    image.thumbnail((224, 224))
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=90)
    return _inline(stream.getvalue(), "jpeg")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("transferlab.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"inline": _inline, "picture": _inline_picture, "redact": redact}
    environment.filters["thumbnail"] = lambda path: _inline_image(decode(path, 224))
    environment.filters["percent"] = "{:.1%}".format
    environment.globals |= {"wording": wording, "METRICS": METRICS, "zip": zip}
    return environment


def write(file: Path, template: str, **values: Any) -> None:
    page = _environment().get_template(f"{template}.html").render(**values)
    file.write_text(page, encoding="utf-8", errors="backslashreplace")
