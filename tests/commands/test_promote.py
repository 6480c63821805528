import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import answers, environment, write_classes, write_noise

import transferlab
from transferlab import InputError
from transferlab.evaluation import common_metric, promotion
from transferlab.runtime.tasks.classification.metrics import ACCURACY, COST
from transferlab.tracking import promotions
from transferlab.tracking.store import Store


@pytest.fixture
def probe(client, backbone_file):
    small = {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}
    return lambda *data, **options: transferlab.probe(*data, **small | options)


def holder(client):
    return int(client.get_model_version_by_alias("sorter", "live").version)


def entries(client, version):
    tags = client.get_model_version("sorter", str(version)).tags
    return [json.loads(tags[key]) for key in sorted(tags) if ".promotion_" in key]


def test_the_holders_metric_judges_and_each_class_is_shown(client, probe, photos):
    transferlab.promote(probe(photos, monitor="balanced_accuracy"), "sorter@live")
    result = transferlab.promote(probe(photos, monitor="macro_f1"), "sorter@live")
    assert result.comparison.metric == "balanced_accuracy" and "--monitor macro_f1" in result.text()
    assert [(each.name, each.images) for each in result.classes] == [
        (name, 5) for name in ("blue", "green", "red")
    ]
    assert "Of 5 red, it finds" in result.text() and "to a person" in result.text()


def test_a_model_that_sends_far_more_to_a_person_needs_overruling(client, probe):
    noise = write_noise(Path("noise"))
    transferlab.promote(probe(noise), "sorter@live")
    timid = probe(noise, max_error=0.1)
    result = transferlab.promote(timid, "sorter@live", margin=0.9)
    assert (result.promoted, result.verdict, result.review_shares[0]) == (False, "no_worse", 1)
    assert "as it sends 100.0% of the images to a person" in result.headline()
    assert "Its own report says: Do not rely on it yet" in result.text()
    assert transferlab.promote(timid, "sorter@live", overrule="a <b>trial</b>").promoted

    assert holder(client) == 2
    assert [each["verdict"] for each in entries(client, 1)] == ["first", "replaced"]
    refused, overruled = entries(client, 2)
    assert (refused["promoted"], refused["margin"], refused["images"]) == (False, 0.9, 10)
    assert refused["data_root"] == str(noise.resolve()) and refused["time"].endswith("UTC")
    assert (overruled["promoted"], overruled["overrule"]) == (True, "a <b>trial</b>")
    assert "live" not in client.get_model_version("sorter", "1").tags.values()
    assert client.get_model_version("sorter", "2").description.startswith("The model's accuracy is")
    history = client.get_registered_model("sorter").description.splitlines()[2:]
    assert len(history) == 3 and r"overruling (a \<b\>trial" in history[0]


def test_a_lead_overall_does_not_excuse_a_class_that_is_clearly_worse():
    places = np.arange(1000)
    held = answers((places % 2 == 1) | (places > 200))
    new = answers((places % 2 == 0) | (places > 40))
    assert promotion.objections(new, held, ACCURACY) == [
        "it clearly finds fewer of the images of b"
    ]
    assert promotion.objections(new, held, COST) == []
    assert promotion.objections(held, held, ACCURACY) == []
    guesser = answers(places % 4 < 2)
    assert "one constant answer" in promotion.objections(guesser, held, ACCURACY)[0]


@pytest.mark.parametrize("held_out", [{}, {"val_fraction": 0.2, "test_fraction": 0.4}])
def test_a_class_can_be_added_and_renamed_on_a_small_set(client, probe, held_out):
    first = probe(write_classes(Path("set"), ["glas", "metal"], 24), **held_out)
    transferlab.promote(first, "sorter@live")
    shutil.move(write_classes(Path("more"), ["x", "y", "paper"], 24, seed=1) / "paper", "set")
    options = held_out and held_out | {"split_from": first}
    added = transferlab.promote(probe("set", **options), "sorter@live")
    assert (added.promoted, added.verdict, added.split) == (
        True,
        "better",
        "all" if held_out else "cv",
    )
    (paper,) = (each for each in added.classes if each.name == "paper")
    assert paper.holder == 0 < paper.new

    Path("set/glas").rename("set/glass")
    renamed = probe("set", **options)
    result = transferlab.promote(renamed, "sorter@live")
    assert (result.promoted, result.verdict) == (False, "unclear")
    assert "glas is taken to be glass" in result.text() and "never answers glas" in result.text()
    assert transferlab.promote(renamed, "sorter@live", overrule="a spelling").promoted


def test_images_that_only_the_newcomer_has_learnt_do_not_count_against_the_holder(client, probe):
    root = write_classes(Path("set"), "ab", 20)
    transferlab.promote(probe(root), "sorter@live")
    result = transferlab.promote(probe(write_classes(root, "ab", 4, seed=1)), "sorter@live")
    assert (result.split, result.images, len(result.left_out_images)) == ("cv", 40, 8)


def test_of_two_promotes_at_once_one_wins_and_the_other_compares(client, probe, photos):
    runs = [probe(photos, seed=seed).run_id for seed in (1, 2)]
    words = [sys.executable, "-m", "transferlab", "promote", "--json"]
    with promotions.locked(Store(), "sorter"):
        both = [
            subprocess.Popen([*words, run, "sorter@live"], stdout=-1, stderr=-1, env=environment())
            for run in runs
        ]
        for each in both:
            assert b"Waiting for another" in each.stderr.readline()
    results = [json.loads(each.communicate()[0]) for each in both]
    assert sorted((each["version"], each["verdict"]) for each in results) == [
        (1, "first"),
        (2, "unclear"),
    ]
    assert holder(client) == 1 and len(client.search_registered_models()) == 1


def test_the_lock_of_a_dead_promote_is_taken_over(client, probe, photos, monkeypatch):
    monkeypatch.setattr(promotions, "_STALE_SECONDS", 1)
    client.create_registered_model("sorter__being_promoted")
    assert transferlab.promote(probe(photos), "sorter@live").promoted


def test_a_name_is_only_text_to_the_registry(client, probe, photos):
    result = probe(photos, register='Ann\'s "best"')
    assert result.delivered and result.version == 1
    for name in ('Ann\'s "best"', 'Ann\'s "BEST"', "back\\", "a#b; é"):
        assert transferlab.promote(result, f"{name}@live").version == 1
        assert transferlab.promote(result, f"{name}@live").verdict == "same"


@pytest.mark.parametrize("name", ["why?", "a/b", "a\tb", "..", " ", "x" * 241])
def test_a_name_that_could_not_be_used_is_refused_before_any_work(client, probe, photos, name):
    with pytest.raises(InputError, match="registered model's name"):
        probe(photos, register=name)
    with pytest.raises(InputError, match="registered model's name"):
        transferlab.promote("0" * 32, f"{name}@live")
    assert not client.search_runs(["0"])


def test_a_long_history_fits_the_registry_and_spares_what_people_wrote(client):
    client.create_registered_model("sorter", description="Ask the day shift.")
    for number in range(40):
        stamp = {"time": "2027-01-04 12:00:00 UTC", "user": "ci"}
        promotions.summarise(Store(), "sorter", stamp, f"Attempt {number} {'x' * 200}")
    page = client.get_registered_model("sorter").description
    assert len(page) <= 5000 and page.startswith("Ask the day shift.") and "Attempt 39" in page
    assert page.endswith("The tags of each version hold the earlier entries.")


def test_a_comparison_on_validation_allows_for_the_epochs_that_it_chose_among(
    client, probe, photos
):
    shutil.copytree(photos, "set", ignore=shutil.ignore_patterns("test"))
    tuned = transferlab.finetune(
        "set", model_name="test_resnet", weights="none", img_size=32, epochs=3
    )
    tags = client.get_run(tuned.run_id).data.tags
    assert (common_metric.looks("val", [tags, {}]), common_metric.looks("test", [tags])) == (3, 1)
    probed = probe("set")
    (stored,) = transferlab.compare(tuned, probed).comparisons
    transferlab.promote(probed, "sorter@live")
    result = transferlab.promote(tuned, "sorter@live")
    assert result.comparison.interval == pytest.approx(stored.interval)
    assert "widened" in result.text()


def test_models_for_two_metrics_are_not_silently_judged_by_a_third():
    scores, first = [answers(np.arange(8) > 0)] * 2, {"monitor": "kappa"}
    assert common_metric.on_equal_terms(scores, [{}, first], None, None)[0].name == "kappa"
    with pytest.raises(InputError, match=r"different metrics.*--monitor"):
        common_metric.on_equal_terms(scores, [{"monitor": "roc_auc"}, first], None, None)
