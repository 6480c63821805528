"""Self-contained HTML pages. Everything is inline, as MLflow shows them in a sandboxed frame."""

import base64
import functools
import io
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape
from PIL import Image

from transferlab.evaluation.predictions import Predictions
from transferlab.reports.overlays import SIDE, thumbnail
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import METRICS
from transferlab.text import wording
from transferlab.text.console import redact
from transferlab.text.wording import SPLIT_NAMES, images_of


def _inline(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _inline_picture(pixels: np.ndarray) -> str:
    rgb = np.broadcast_to(pixels, (3, *pixels.shape[1:])).transpose(1, 2, 0)
    return _inline_image(Image.fromarray(rgb))


def _inline_image(image: Image.Image) -> str:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=80)
    return _inline(stream.getvalue(), "jpeg")


def _prose(text: str) -> Markup:
    """The terminal's sentences, with the commands that they quote set as code."""
    return Markup(re.sub(r"`(transferlab [^`]+)`", r"<code>\1</code>", str(escape(redact(text)))))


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
    environment.filters["thumbnail"] = lambda path, side=SIDE: _inline_image(thumbnail(path, side))
    environment.filters["percent"] = "{:.1%}".format
    environment.globals |= {"wording": wording, "METRICS": METRICS, "zip": zip}
    environment.globals |= {"SPLIT_NAMES": SPLIT_NAMES, "images_of": images_of}
    environment.filters["prose"] = _prose
    return environment


def report_in(folder: Path, title: str) -> Path:
    """Where a page whose title starts like this may go. It never replaces another command's."""
    file = folder / "report.html"
    if file.exists() and f"<title>{title}".encode() not in file.read_bytes():
        raise InputError(
            f"{folder} holds another command's report.html. Choose another --save-dir."
        )
    return file


def write(file: Path, template: str, **values: Any) -> None:
    page = _environment().get_template(f"{template}.html").render(**values)
    file.write_text(page, encoding="utf-8", errors="backslashreplace")


def detail_of(scores: Predictions) -> ModuleType:
    """The module that reports on this kind of target."""
    return import_module(f"transferlab.reports.{scores.task.report}")
