"""--max-missed and --max-review, from training to every consumer."""

import json
import re
import sys

import numpy as np
import pytest
from support import all_runs, artifact, run, write_parts

import transferlab
from transferlab import InputError


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("parts"))


@pytest.fixture
def small(backbone_file):
    return {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}


def test_escapes_are_limited_and_counted_apart_from_false_alarms(client, parts, small):
    plain = transferlab.probe(parts, **small, register="gate")
    gate = transferlab.probe(parts, **small, max_missed={"defect": 0.06}, max_review=0.95)
    files = sorted(parts.glob("test/*/*"))
    defect = np.array([file.parent.name == "defect" for file in files])

    def outcomes(model):
        answers = transferlab.predict(model, files).predictions
        return np.array([[each.label == "defect", each.review] for each in answers]).T

    (given_before, marked_before), (given, marked) = outcomes(plain), outcomes(gate)
    assert (given == given_before).all()
    escapes = (defect & ~given & ~marked).sum()
    assert escapes <= 6 < (defect & ~given & ~marked_before).sum()
    (found,) = gate.decisions.review.gates
    assert (found.name, found.escapes, found.max_missed) == ("defect", escapes, 0.06)
    assert found.false_alarms == (~defect & given & ~marked).sum()
    assert gate.decisions.review.share == marked.mean() <= 0.95
    assert "The promise is 6% at most" in gate.text() and "cannot be promised" not in gate.text()
    assert transferlab.evaluate(gate, split="test").decisions == gate.decisions
    page = artifact(client, gate.run_id, "report.html").read_text("utf-8")
    assert "Escapes against the share sent to a person" in page
    # Its mistakes are the cross-validated ones, and most of the missed defects go to a person.
    pair = r"<summary>defect taken for ok \((\d+), of which (\d+) marked for a person\)"
    missed, caught = map(int, re.search(pair, page).groups())
    assert missed / 2 < caught <= missed
    assert "-max_missed(defect=0.06)" in client.get_run(gate.run_id).info.run_name

    transferlab.export(gate, format="onnx", save_dir="onnx")
    printed = run(sys.executable, "onnx/classify.py", *files).stdout
    assert [json.loads(line)["review"] for line in printed.splitlines()] == marked.tolist()
    transferlab.promote(gate, "gate@line")
    assert "promises less" in " ".join(transferlab.promote(plain, "gate@line").objections)


def test_max_review_alone_marks_the_least_certain(client, parts, small):
    result = transferlab.probe(parts, **small, max_review=0.3)
    review = result.decisions.review
    assert 0.1 < review.share <= 0.3 and review.review_bound <= 0.3
    assert review.error_of_rest < 1 - result.test_accuracy


def test_limits_that_conflict_keep_the_escapes_and_say_what_would_fit(client, parts, small):
    result = transferlab.probe(parts, **small, max_missed="defect=0.04", max_review=0.15)
    review = result.decisions.review
    assert "--max-review 0.15 cannot be promised" in result.conclusion.next
    assert review.review_bound > 0.15 and review.affordable["defect"] > 0.04
    again = transferlab.probe(parts, **small, max_missed=review.affordable, max_review=0.15)
    assert again.decisions.review.review_bound <= 0.15


@pytest.mark.parametrize(
    ("command", "options", "said"),
    [
        ("probe", {"max_missed": "defect=0.01"}, "299 training and .* are 80. .* 0.037 or above"),
        ("finetune", {"max_missed": "defect=0.05"}, "59 validation images of defect, .* are 40"),
        ("probe", {"max_missed": "defekt=0.1"}, "--max-missed names .* mean 'defect'"),
        ("probe", {"max_missed": "defect=5"}, "between 0 and 1"),
        ("probe", {"max_review": 0.03}, "99 validation images"),
        ("probe", {"max_review": 0.1, "unfamiliar_share": 0.2}, "--unfamiliar-share"),
    ],
)
def test_what_cannot_be_promised_is_refused_first(client, parts, small, command, options, said):
    with pytest.raises(InputError, match=said):
        getattr(transferlab, command)(parts, **small, **options)
    assert not all_runs(client)
