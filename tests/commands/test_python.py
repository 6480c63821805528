"""The commands as a notebook calls them."""

import ast
import inspect
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from support import AWKWARD, ROOT, TINY

import transferlab
from transferlab import InputError
from transferlab.commands import COMMANDS, signatures
from transferlab.data import in_memory
from transferlab.tracking.store import Store


def test_every_option_is_in_the_signature_and_the_docstring():
    assert set(dir(transferlab)) >= COMMANDS.keys()
    for name, command in COMMANDS.items():
        function = getattr(transferlab, name)
        parameters = inspect.signature(function).parameters
        assert parameters.keys() >= command.fields.keys()
        assert all(f"\n    {each}: " in function.__doc__ for each in parameters)
    assert inspect.signature(transferlab.auto).parameters["minutes"].default == 10


def test_the_stub_is_up_to_date():
    def functions(source):
        found = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
        return {f.name: (ast.unparse(f.args), ast.get_docstring(f).split()) for f in found}

    written = (ROOT / "src/transferlab/__init__.pyi").read_text("utf-8")
    assert functions(written) == functions(signatures.stub()), "Run `make stubs`."


def test_every_form_of_an_image_gets_the_same_answer(model):
    files, classifier = model.images[:5], transferlab.load(model.result)
    expected = classifier.predict_proba(files)
    batch = np.stack([np.asarray(Image.open(file)) for file in files])
    forms = [
        batch,
        list(batch),
        batch / 255,
        batch.transpose(0, 3, 1, 2),
        np.array(list(map(str, files))),
        pd.Series(files),
        pd.DataFrame({"note": "x", "file": list(map(str, files))}),
        pd.DataFrame({"image": list(batch)}),
        (file.read_bytes() for file in files),
    ]
    for form in forms:
        assert classifier.predict_proba(form) == pytest.approx(expected)
    assert classifier.predict_proba(batch[0]) == pytest.approx(expected[:1], abs=1e-5)
    frame = transferlab.predict(model.result, batch).to_frame()
    assert frame[[f"p({name})" for name in classifier.classes]].values == pytest.approx(expected)
    assert classifier.predict([]) == []
    folder = classifier.predict(files[0].parent).to_frame()
    assert list(folder["path"]) == [str(file) for file in model.images[:6]]


@given(arrays(np.uint8, st.sampled_from([(5, 7), (5, 7, 3), (5, 7, 4)])))
def test_an_array_keeps_its_pixels(array):
    for form in (array, array.astype(np.int64), array / 255, (array / 255).astype(np.float32)):
        ((_, image),) = in_memory.named(form)
        assert np.array_equal(image, array)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (np.full((8, 8, 3), -1.5), "do not normalise"),
        (np.full((8, 8, 3), 2.5), "from 0 to 1"),
        (np.full((8, 8), 4000, np.uint16), "from 0 to 255"),
        (np.full((8, 8), np.nan), "nan"),
        (np.zeros((3, 8, 8)), "channels first, or 3 grey"),
        (np.zeros(64), "is not images"),
        (pd.DataFrame({"a": ["x.jpg"], "b": ["y.jpg"]}), r"\['a', 'b'\] all hold"),
        (pd.DataFrame({"a": [1]}), "No column"),
        ([], "no images"),
        ([None], "NoneType"),
        (7, "int"),
    ],
)
def test_what_could_be_misread_as_images_is_refused(images, cause):
    with pytest.raises(InputError, match=cause):
        in_memory.named(images)


def test_arrays_with_labels_train_as_their_files_do(client, photos):
    files = sorted(photos.glob("train/*/*"))
    labels = [file.parent.name for file in files]
    pixels = np.stack([np.asarray(Image.open(file)) for file in files])
    from_arrays = transferlab.finetune(pixels, np.array(labels), **TINY, epochs=1)
    assert from_arrays.classes == ["blue", "green", "red"]
    assert transferlab.evaluate(from_arrays).accuracy == from_arrays.best_val_accuracy
    saved = pd.read_csv(client.get_run(from_arrays.run_id).data.params["config.data_root"])
    assert list(saved["label"]) == labels
    assert np.array_equal([np.asarray(Image.open(file)) for file in saved["path"]], pixels)
    assert transferlab.check(files, labels).counts == transferlab.check(pixels, labels).counts
    with pytest.raises(InputError, match="33 images but 32 labels"):
        transferlab.probe(pixels, labels[1:])
    with pytest.raises(InputError, match="needs its labels"):
        transferlab.probe(pixels)


def test_runs_go_by_result_by_list_and_by_short_id(client, photos):
    a, b = (transferlab.finetune(photos, **TINY, epochs=1, lr=lr) for lr in (1e-3, 1e-2))
    expected = transferlab.compare(a.run_id, b.run_id)
    assert transferlab.compare([a, b]) == transferlab.compare(a.run_id[:8], b) == expected
    scored = [transferlab.evaluate(each.run_id[:12]) for each in (a, b)]
    verdict = transferlab.compare(scored).verdict
    assert "lr1e-3" in verdict and "lr0.01" in verdict and "evaluate" not in verdict
    with pytest.raises(InputError, match="There is no run 0123abcd"):
        transferlab.predict("0123abcd", photos)
    with pytest.raises(InputError, match="4 runs have ids"):
        Store().full_id("")
    Path(a.run_id[:8]).mkdir()
    with pytest.raises(InputError, match="holds no transferlab model"):
        transferlab.load(a.run_id[:8])


def test_results_show_as_tables_in_which_names_stay_text(model):
    results = [model.result, transferlab.check("photos"), transferlab.predict("out", "photos/val")]
    assert [len(each.to_frame()) for each in results] == [2, 3, 18]
    for result in (*results[1:], transferlab.load("out").predict(model.images)):
        page = result._repr_html_()
        assert "<table" in page and "&lt;b&gt;" in page and AWKWARD[1] not in page
    assert str(model.result).startswith(model.result.verdict)


def test_answers_keep_the_rows_and_the_index_of_their_input(model, tmp_path):
    files = pd.Series([*map(str, model.images[::6])], index=["c", "a", "a"])
    loaded = transferlab.load("out").predict(files.to_frame("image")).to_frame()
    assert list(loaded.index) == ["c", "a", "a"] and list(loaded["path"]) == list(files)
    (tmp_path / "broken.png").touch()
    gaps = pd.Series([files.iloc[0], tmp_path / "broken.png", None, files.iloc[2]], [9, 4, 7, 1])
    frame = transferlab.predict("out", gaps).to_frame()
    assert list(frame.index[frame["error"].notna()]) == [4, 7] and frame["review"][4]
    assert list(frame["label"][[9, 1]]) == list(loaded["label"].iloc[[0, 2]])


def test_a_parquet_file_and_a_zip_stand_for_their_images(model, tmp_path):
    files = model.images[::6]
    rows = [{"bytes": file.read_bytes(), "path": None} for file in files]
    pd.DataFrame({"image": [None, *rows]}).to_parquet(tmp_path / "set.parquet")
    frame = transferlab.predict("out", tmp_path / "set.parquet").to_frame()
    expected = transferlab.load("out").predict(files).to_frame()
    assert frame["error"].notna().tolist() == [True, False, False, False]
    assert frame["path"][1].endswith("set.parquet/image/2")
    assert list(frame["confidence"][1:]) == pytest.approx(list(expected["confidence"]))
    archive = shutil.make_archive(tmp_path / "set", "zip", "photos/val")
    assert len(transferlab.predict("out", archive).predictions) == 18
    pd.DataFrame({"image": ["a.png"]}).to_parquet(tmp_path / "paths.parquet")
    (tmp_path / "cut.parquet").write_bytes(b"PAR1")
    for name, cause in {"paths": "0 columns of embedded images", "cut": "Cannot read"}.items():
        with pytest.raises(InputError, match=cause):
            transferlab.predict("out", tmp_path / f"{name}.parquet")


def test_embeddings_find_images_of_one_class_and_internals_are_not_public(model):
    loaded = transferlab.load("out")
    rows = loaded.embed(model.images)
    assert rows.shape == (18, 768) and np.diag(rows @ rows.T) == pytest.approx(1, abs=1e-5)
    nearest = (rows @ rows.T - 2 * np.eye(18)).argmax(1)
    assert np.mean(nearest // 6 == np.arange(18) // 6) > 0.8
    with pytest.raises(InputError, match="image 1: not an image"):
        loaded.embed([model.images[0], b"text"])
    public = {name for name in dir(loaded) if not name.startswith("_")}
    assert public == {"classes", "classes_", "config", "embed", "predict", "predict_proba"}
