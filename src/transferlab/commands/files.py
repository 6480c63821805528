"""The commands that only write or remove files: export, dataset and cache."""

from typing import Annotated, Literal

from transferlab.commands.base import command
from transferlab.config import Auto, Options, UserPath, setting
from transferlab.host.paths import Location, cache_dir, user_path, writable_folder
from transferlab.results import Written
from transferlab.runtime.errors import InputError


class ExportOptions(Options):
    format: Literal["onnx", "timm"] = setting(..., "What to write.")
    save_dir: UserPath = setting(..., "Where to write it.")
    explain: Annotated[bool | None, Auto] = setting(
        None, "Give ONNX a heatmap output. auto does for a probe, and not for a fine-tune."
    )


@command("export RUN --format onnx --save-dir exported")
def export(run: str, *, options: ExportOptions) -> Written:
    """Write a model as ONNX, or as a folder that plain timm loads."""
    from transferlab.runs.export import export

    return export(run, options.format, options.save_dir, options.explain)


class DatasetOptions(Options):
    source: UserPath | None = setting(None, "Caltech-256 as an archive or folder that you have.")


@command("dataset lines line-images")
def dataset(name: str, folder: Location, *, options: DatasetOptions) -> Written:
    """Write the `lines` or `caltech16` data set as split and class folders."""
    if name not in ("lines", "caltech16"):
        raise InputError(f"Unknown data set '{name}'. There are lines and caltech16.")
    from transferlab.data import caltech, files, lines

    root = writable_folder(user_path(folder))
    if files.visible(root):
        raise InputError(f"{root} is not empty. Name a new folder.")
    if name == "lines":
        lines.write(root)
        advice = "Train with --flip false: a flip swaps the two diagonal classes."
    else:
        caltech.write(root, options.source)
        advice = "The images are from Caltech-256, by Griffin, Holub and Perona."
    sizes = [f"{len(list(files.images_under(s))):,} {s.name}" for s in files.visible(root)]
    return Written(path=str(root), summary=f"Wrote {root}: {', '.join(sizes)}.\n{advice}")


class CacheOptions(Options):
    clear: bool = setting(False, "Empty it.")


@command("cache --clear true")
def cache(*, options: CacheOptions) -> Written:
    """Say how large the cache of images, features and weights is, or empty it."""
    from transferlab.data import cache, memory_images

    kept = cache.clear() if options.clear else 0
    used, limit = cache.size(cache_dir()) / 1e9, cache.limit_bytes() / 1e9
    summary = (
        f"{cache_dir()} holds {used:.2f} GB. Its limit is {limit:g} GB (${cache.LIMIT_VARIABLE})."
    )
    if given := [*map(cache.path, cache.keys(memory_images.PREFIX))]:
        summary += (
            f"\nImages that were given from memory are {cache.size(*given) / 1e9:.2f} GB of it."
        )
    if kept:
        summary += f"\nA running command needs {kept} of its entries, so those stay."
    return Written(path=str(cache_dir()), summary=summary)
