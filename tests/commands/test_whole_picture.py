"""By default a network sees all of each picture, in the set's own proportions."""

import shlex

import pytest
from PIL import ExifTags, Image
from support import TINY, interrupted_after, of_kind, picture

import transferlab
from transferlab import InputError
from transferlab.config import Settings
from transferlab.data import shapes
from transferlab.runs import model_lookup
from transferlab.runtime.predictor import Predictor

pytestmark = pytest.mark.usefixtures("client")
RESNET = "resnet18.a1_in1k"


def write_strips(root):
    """Strips of 1:5. Half have a dark mark in the first or last 4% of their length."""
    for seed, (split, count) in enumerate({"train": 32, "val": 12, "test": 20}.items()):
        for marked, label in enumerate(("ok", "mark")):
            (root / split / label).mkdir(parents=True)
            for index in range(count):
                strip = picture([seed, marked, index], size=(64, 320)).point(lambda v: v // 4 + 150)
                if marked:
                    top = 308 * (index % 2)
                    strip.paste("black", (12, top, 52, top + 12))
                strip.save(root / split / label / f"{index}.png")
    return root


def write_photos(root, sizes, orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for tint, label in enumerate("ab"):
        (root / label).mkdir(parents=True)
        for index in range(12):
            photo = picture([tint, index], tint, sizes[index % len(sizes)])
            photo.save(root / label / f"{index}.jpg", exif=exif)
    return root


def view_of(result):
    with model_lookup.weights_file(result.run_id) as file:
        return Predictor.open(file, "cpu").config.view


@pytest.mark.parametrize(
    ("given", "kept"),
    [("128x256", "128x256"), ((128, 256), "128x256"), ("64", 64), ("64x64", 64), ("auto", None)],
)
def test_a_square_is_one_number_and_any_other_size_is_text(given, kept):
    assert Settings(img_size=given).model_dump(mode="json")["img_size"] == kept


@pytest.mark.parametrize(
    ("size", "said"),
    [
        *((size, "as in 128x256") for size in ("128x", "1x2x3", 22.5, "128,256")),
        *((size, "from 8 to 2048") for size in (4, "64x4096")),
    ],
)
def test_a_bad_size_is_refused(photos, size, said):
    with pytest.raises(InputError, match=f"img_size: .*{said}"):
        transferlab.probe(photos, img_size=size)


@pytest.mark.parametrize(
    ("aspect", "name", "size"),
    [
        (1, RESNET, (224, 224)),
        (4 / 3, "swin_tiny_patch4_window7_224", (192, 256)),
        (1 / 5, RESNET, (512, 96)),
        (2, "vit_small_patch14_dinov2", (154, 322)),
        (1000, RESNET, (32, 1600)),
    ],
)
def test_a_shape_is_whole_patches_within_the_budget(aspect, name, size):
    assert shapes.nearest(aspect, 224**2, name) == size


@pytest.mark.parametrize(
    ("sizes", "orientation", "options", "seen"),
    [
        ([(200, 50)], 1, {}, (64, 256, "none")),
        ([(200, 50)], 6, {}, (256, 64, "none")),
        ([(120, 80), (80, 120)], 1, {}, (128, 128, "none")),
        ([(200, 50)], 1, {"img_size": 32}, (32, 32, "none")),
        ([(200, 50)], 1, {"crop": "center"}, (160, 160, "center")),
        ([(200, 50)], 1, {"crop": "none"}, (160, 160, "none")),
    ],
)
def test_the_shape_is_that_of_the_pictures_as_a_viewer_shows_them(
    tmp_path, backbone_file, monkeypatch, capsys, sizes, orientation, options, seen
):
    monkeypatch.setattr(shapes, "PROBE_SHARE", 0.64)
    root = write_photos(tmp_path / "photos", sizes, orientation)
    view = view_of(
        transferlab.probe(root, model_name="test_resnet", weights=backbone_file, **options)
    )
    assert (*view.size, view.fit) == seen
    assert f"picture, at size {view}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "options"), [("probe", {}), ("finetune", {"epochs": 5, "batch_size": 8})]
)
def test_a_mark_at_the_ends_of_a_strip_is_learnt(tmp_path, command, options):
    root, train = write_strips(tmp_path / "strips"), getattr(transferlab, command)
    result = train(root, model_name="mobilenetv3_small_100", **options)
    assert view_of(result).height >= 4 * view_of(result).width
    assert result.test_accuracy >= 0.95


def test_a_resumed_run_keeps_its_view(tmp_path, client):
    root = write_photos(tmp_path / "photos", [(200, 50)])
    with interrupted_after(epoch=1):
        transferlab.finetune(root, **TINY | {"img_size": None}, epochs=2, checkpoint_seconds=0)
    (run,) = of_kind(client, "finetune")
    assert str(view_of(transferlab.resume(run.info.run_id))) == run.data.params["config.img_size"]
    assert run.data.params["config.img_size"] == "64x320"


@pytest.mark.parametrize(
    ("options", "screened", "full"),
    [({}, "32x160", "64x320"), ({"crop": "center", "crop_scale": 0.8}, "80", "160")],
)
def test_a_sweeps_command_gives_its_winners_view(tmp_path, client, options, screened, full):
    root, spec = write_photos(tmp_path / "photos", [(200, 50)]), tmp_path / "spec.yaml"
    spec.write_text("{space: {batch_size: [4, 8]}, trials: 1, finalists: 0, screen: {size: 0.5}}")
    network = {"model_name": "test_resnet", "weights": "none", "epochs": 1}
    result = transferlab.sweep(spec, data_root=root, **network, **options)
    assert of_kind(client, "trial")[0].data.params["config.img_size"] == screened
    words = shlex.split(result.best.command)[2:]
    given = {name[2:].replace("-", "_"): v for name, v in zip(words[::2], words[1::2], strict=True)}
    again = transferlab.finetune(**given)
    assert view_of(again) == view_of(result) and str(view_of(again)) == full
    assert client.get_run(again.run_id).data.params["config.crop_scale"] == "0.8"
