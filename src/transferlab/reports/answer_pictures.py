"""Writing answers with their pictures: as a page, as a figure, or as an overlay for each."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from transferlab.host.paths import replacing
from transferlab.reports.answer_files import Classified, Layout, Unreadable, Writer
from transferlab.reports.overlays import overlay, side_among, thumbnail
from transferlab.runtime.images import MAX_PIXELS, ImageSource, decode, map_threads, to_array
from transferlab.runtime.model_config import ModelConfig
from transferlab.text import console

Sources = Mapping[str, ImageSource]  # By the path in the image's answer.
_IN_FIGURE = 96
# Past this, an answer is listed without its picture, so that the page stays small enough to open.
_IN_PAGE = 400


@contextmanager
def as_page(
    file: Path, layout: Layout, sources: Sources, model: str, config: ModelConfig
) -> Iterator[Writer]:
    from transferlab.reports import pages  # Here, so that --help stays quick.

    marked: list[dict] = []
    others: list[dict] = []
    unreadable: list[Unreadable] = []

    def write(answer: Classified | Unreadable) -> None:
        if isinstance(answer, Unreadable):
            unreadable.append(answer)
            return
        group = marked if answer.review else others
        heat = answer.heatmap if len(group) < _IN_PAGE else None
        words = layout.words(answer)
        group.append({"path": answer.path, "words": words, "reason": answer.reason, "heat": heat})

    yield write
    shown = (marked + others)[:_IN_PAGE]
    pictures = map_threads(
        lambda each: thumbnail(sources[each["path"]], side_among(2 * len(shown))), shown
    )
    for each, picture in zip(shown, pictures, strict=True):
        each["pair"] = to_array(picture), to_array(overlay(picture, each["heat"]))
    with replacing(file.resolve()) as unfinished:
        groups = {"marked": marked, "others": others, "unreadable": unreadable}
        pages.write(unfinished, "answers", model=model, config=config, most=_IN_PAGE, **groups)
    console.say(f"Page: {file}")


@contextmanager
def as_figure(file: Path, layout: Layout, sources: Sources) -> Iterator[Writer]:
    # Matplotlib takes half a second to import.
    from transferlab.reports.contact_sheets import contact_sheet

    drawn: list[Classified] = []

    def write(answer: Classified | Unreadable) -> None:
        if isinstance(answer, Classified) and len(drawn) < _IN_FIGURE:
            drawn.append(answer)

    yield write
    if not drawn:
        return
    pictures, captions = [], []
    decoded = map_threads(lambda answer: thumbnail(sources[answer.path], 224), drawn)
    for answer, picture in zip(drawn, decoded, strict=True):
        pictures.append(to_array(overlay(picture, answer.heatmap) if layout.maps else picture))
        mark = f", {answer.reason}" if answer.review else ""
        captions.append(f"{layout.words(answer)}{mark}\n{Path(answer.path).name}")
    file.write_bytes(contact_sheet(pictures, captions))
    first = f", of the first {_IN_FIGURE} images" if len(sources) > _IN_FIGURE else ""
    console.say(f"Figure{first}: {file}")


def _overlay_files(folder: Path, sources: Sources) -> dict[str, Path]:
    """Each image's path below the folder that holds them all, with .png added to keep it unique."""
    paths = [source for source in sources.values() if isinstance(source, Path)]
    common = os.path.commonpath([path.parent for path in paths]) if paths else ""
    return {
        name: folder / f"{source.relative_to(common) if isinstance(source, Path) else name}.png"
        for name, source in sources.items()
    }


@contextmanager
def as_overlays(folder: Path, sources: Sources) -> Iterator[Writer]:
    files = _overlay_files(folder, sources)

    def write(answer: Classified | Unreadable) -> None:
        if isinstance(answer, Classified):
            picture = decode(sources[answer.path], side=MAX_PIXELS)
            with replacing(files[answer.path]) as unfinished:
                overlay(picture, answer.heatmap).save(unfinished, "PNG", compress_level=1)

    yield write
    console.say(f"Overlays: {folder}")
