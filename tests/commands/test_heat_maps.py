"""Heat maps, on pictures whose one mark is at a known place."""

import csv
import io
import json
import re
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageOps
from support import run

import transferlab
from transferlab import InputError
from transferlab.reports import answer_pictures, shortcuts
from transferlab.runtime import evidence, heat_maps, probe_network
from transferlab.runtime.images import preprocess
from transferlab.runtime.tasks import Classification
from transferlab.runtime.view import View

SIZE = 192, 96
BACKBONE = {"model_name": "resnet18", "img_size": "64x128", "precision": "fp32"}


def marked(seed, at=None, size=SIZE):
    """Grey blotches, with a red square centred `at` these shares of the width and height."""
    blotches = np.random.default_rng(seed).integers(70, 180, (6, 12), dtype=np.uint8)
    picture = Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC).convert("RGB")
    if at is not None:
        (x, y), half = np.multiply(at, size).astype(int), size[1] // 12
        picture.paste("red", (x - half, y - half, x + half, y + half))
    return picture


def write_set(root, place):
    for offset, split in enumerate(("train", "val")):
        for seed in range(100 * offset, 100 * offset + 48):
            file = root / split / ("mark" if seed % 2 else "plain") / f"{seed}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            marked(seed, place(seed) if seed % 2 else None).save(file)
    return root


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The results of a probe and of a small fine-tune, of a mark that may be anywhere."""
    folder = tmp_path_factory.mktemp("marks")
    root = write_set(folder / "set", lambda seed: np.random.default_rng(seed).uniform(0.1, 0.9, 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        transferlab.probe(root, **BACKBONE, save_dir="probe")
        small = BACKBONE | {"img_size": "48x96"}  # Its last grid is 2 by 3.
        transferlab.finetune(root, **small, epochs=4, monitor="loss", save_dir="finetune")
    return folder


def near(peak, at, size):
    return np.abs(np.subtract(peak, np.multiply(at, size))).max() < size[1] / 6


@pytest.mark.parametrize("method", ["probe", "finetune"])
def test_the_peak_is_on_the_mark_and_the_answer_is_unchanged(models, method):
    places = [(0.12, 0.25), (0.5, 0.7), (0.85, 0.3), (0.7, 0.8)]
    pictures = [marked(500 + seed, at) for seed, at in enumerate(places)]
    model = transferlab.load(models / method)
    answers = model.predict(pictures, explain=True)
    for answer, plain, at in zip(answers, model.predict(pictures), places, strict=True):
        assert answer.label == "mark" and near(answer.peak, at, SIZE)
        assert answer.confidence == pytest.approx(plain.confidence, abs=1e-5)
        assert np.shape(answer.heatmap) >= (4, 8) and np.max(answer.heatmap) == 1
    assert answers.to_frame()[["peak_x", "peak_y"]].values.tolist() == [a.peak for a in answers]
    report = (models / method / "report.html").read_text()
    assert "Where the model looked" in report and "shortcut" not in report


def test_a_probes_map_is_each_positions_part_in_its_logit(models):
    model = transferlab.load(models / "probe")._predictor
    pixels, probe = preprocess(model.config.view, marked(1, (0.3, 0.5)))[None], model.model
    images = model.normalise(torch.tensor(pixels))
    outputs, parts = probe_network.block_outputs(probe.backbone, images), []
    weights = probe.classifier.weight[0] - probe.classifier.weight[1]
    for name in probe.taps:
        # What giving a position a little more weight in the pooling does to the logit.
        tokens = probe_network.normalised(outputs[name][0].flatten(1).T)
        emphasis = torch.zeros(len(tokens), requires_grad=True)
        mean = emphasis.softmax(0) @ tokens
        pooled = torch.cat([mean, (emphasis.softmax(0) @ (tokens - mean) ** 2 + 1e-6).sqrt()])
        (pooled @ weights[: len(pooled)]).backward()
        weights = weights[len(pooled) :]
        parts.append(len(tokens) * emphasis.grad.view(1, 1, *outputs[name].shape[2:]))
    resized = (torch.nn.functional.interpolate(p, (16, 32), mode="bilinear") for p in parts)
    wanted = sum(resized)[0].relu()
    np.testing.assert_allclose(model.explained(pixels)[2], wanted / wanted.max(), atol=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_coordinates_are_those_of_a_large_turned_jpeg_as_it_is_seen(models, orientation, tmp_path):
    size, at, exif = (2201, 1103), (0.8, 0.25), Image.Exif()
    stored = marked(7, at, size)
    stored.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)  # The opposite turn.
    exif[0x0112] = orientation
    ImageOps.exif_transpose(stored).save(file := tmp_path / "photo.jpg", exif=exif)
    found = transferlab.predict(models / "probe", file, overlays=tmp_path / "maps").predictions
    assert near(found[0].peak, at, size)
    overlay = Image.open(tmp_path / "maps/photo.jpg.png")
    assert overlay.size == size
    assert overlay.getpixel(tuple(found[0].peak))[0] > 200 > overlay.getpixel((50, 1000))[0]


@pytest.mark.parametrize("size", [(900, 300), (200, 500), (300, 300), (3, 4000)])
def test_the_map_of_a_cropping_model_covers_the_whole_picture(size):
    view, (width, height) = View(64, 64, "center"), size
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    middle = width / 2 + min(size) / 4, height / 2 - min(size) / 5
    spot = np.exp(-((x - middle[0]) ** 2 + (y - middle[1]) ** 2) / (min(size) / 8) ** 2)
    seen = preprocess(view, Image.fromarray((255 * spot).astype(np.uint8)))[0]
    heat = seen.reshape(16, 4, 16, 4).mean((1, 3), dtype=np.float32) / 255 + np.float32(0.1)
    found = heat_maps.on_picture(heat, view, size)
    assert np.abs(np.subtract(found["peak"], middle)).max() <= 1 + min(size) / 20
    share_seen = min(size) ** 2 / view.margin**2 / (width * height)
    assert np.mean(np.array(found["heatmap"]) > 0) == pytest.approx(share_seen, abs=0.03)


@pytest.mark.parametrize(("method", "options"), [("probe", {}), ("finetune", {"explain": True})])
def test_onnx_and_the_served_model_give_the_same_maps(models, method, options, tmp_path):
    files = sorted((models / "set/val/mark").iterdir())[:3]
    wanted = transferlab.load(models / method).predict(files, explain=True)
    transferlab.export(models / method, format="onnx", save_dir=tmp_path, **options)
    printed = run(sys.executable, tmp_path / "classify.py", "--explain", *files).stdout
    served = mlflow.pyfunc.load_model(models / method / "model")
    request = pd.DataFrame({"image": [file.read_bytes() for file in files]})
    assert list(served.predict(request)) == ["label", "confidence", "review", "reason"]
    for answers in (
        map(json.loads, printed.splitlines()),
        served.predict(request, params={"explain": True}).to_dict("records"),
    ):
        for answer, right in zip(answers, wanted, strict=True):
            np.testing.assert_allclose(answer["heatmap"], right.heatmap, atol=1e-4)
            assert answer["peak"] == right.peak


def test_explain_alone_draws_a_figure_and_adds_the_peak_to_a_table(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = transferlab.predict(models / "probe", models / "set/val", explain=True, output="a.csv")
    rows = list(csv.DictReader(io.StringIO(Path("a.csv").read_text())))
    peaks = [[int(row["peak_x"]), int(row["peak_y"])] for row in rows]
    assert peaks == [each.peak for each in done.predictions]
    assert Image.open("predictions.png").width > 1000


def test_overlays_keep_equal_names_apart_and_never_land_among_the_images(models, tmp_path):
    for name in ("in/a/1.png", "in/a/1.jpg", "in/b/1.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        marked(1).save(tmp_path / name)
    out = tmp_path / "out"
    transferlab.predict(models / "probe", [tmp_path / "in", marked(2)], overlays=out)
    written = {file.relative_to(out).as_posix() for file in out.rglob("*.png")}
    assert written == {"a/1.png.png", "a/1.jpg.png", "b/1.png.png", "image 1.png"}
    for folder in (tmp_path, tmp_path / "in", tmp_path / "in/maps"):
        with pytest.raises(InputError, match=r"--overlays .* apart"):
            transferlab.predict(models / "probe", tmp_path / "in", overlays=folder)


def test_the_page_of_answers_puts_the_marked_first(models, tmp_path, monkeypatch):
    monkeypatch.setattr(answer_pictures, "_IN_PAGE", 4)
    noise = np.random.default_rng(0).integers(0, 256, (96, 192, 3), dtype=np.uint8)
    Image.fromarray(noise).save(strange := tmp_path / "<b>strange.png")
    (broken := tmp_path / "broken.png").write_text("no picture")
    files = [*sorted((models / "set/train/plain").iterdir())[:6], broken, strange]
    transferlab.predict(models / "probe", files, output=tmp_path / "answers.html")
    page = (tmp_path / "answers.html").read_text()
    figures = re.findall(r"<figure>.*?</figure>", page, re.DOTALL)
    assert len(figures) == 4 and all(each.count("<img") == 2 for each in figures)
    assert "unfamiliar" in figures[0] and "&lt;b&gt;strange.png" in figures[0]
    assert all(file.name in page for file in files[:-1]) and "<b>strange" not in page


@pytest.mark.parametrize("pictures", [True, False])
def test_a_stamp_in_a_corner_is_reported(client, tmp_path, pictures):
    root = write_set(tmp_path / "set", lambda seed: (0.93, 0.87))
    result = transferlab.probe(root, **BACKBONE, save_dir="out", report_images=pictures)
    assert re.search("shortcut.*labelled mark.*bottom right corner", result.advice[0])
    report = Path("out/report.html").read_text()
    assert "The mean heat map" in report and ("The mean picture" in report) == pictures


@pytest.mark.parametrize(
    ("task", "counts", "sought"),
    [
        (Classification(("bad", "ok")), [10, 90], "bad"),
        (Classification(("cat", "dog")), [40, 60], None),
        (Classification(("bad", "ok"), costs=(5, 1)), [90, 10], "bad"),
        (Classification(("a", "b", "c")), [5, 50, 45], None),
    ],
)
def test_a_rare_or_costly_class_of_two_is_sought(task, counts, sought):
    assert evidence.sought_class(task, np.repeat(range(len(counts)), counts)) == sought


def test_the_map_of_a_sought_class_finds_it_where_the_answer_missed_it(models):
    model, at = transferlab.load(models / "probe"), (0.2, 0.7)
    model._predictor.model.classifier.bias[0] -= 100
    model._predictor.adopt(sought="mark")
    (answer,) = model.predict(marked(3, at), explain=True)
    assert answer.label == "plain" and near(answer.peak, at, SIZE)


def test_a_flat_map_that_peaks_at_a_border_is_no_shortcut_but_a_ruler_is():
    maps, strata = np.random.default_rng(0).random((16, 12, 16)), dict.fromkeys(range(16), "a")
    maps[:, 0] += 0.3
    assert not shortcuts.find(strata, lambda rows: maps[rows])
    maps[:, 2:] /= 8
    (found,) = shortcuts.find(strata, lambda rows: maps[rows])
    assert (found.zone, found.hits) == ("top border", 16)


def test_scattered_evidence_is_no_shortcut_and_takes_few_maps():
    rng, asked = np.random.default_rng(0), []

    def maps_of(rows):
        asked.extend(rows)
        return rng.random((len(rows), 12, 16))

    strata = {row: f"class {row % 50}" for row in range(5000)}
    assert not any(shortcuts.find(strata, maps_of) for _ in range(50))
    assert len(asked) / 50 < 100
    assert not shortcuts.find(strata, lambda rows: np.zeros((len(rows), 12, 16)))
