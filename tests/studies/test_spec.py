from types import SimpleNamespace

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from support import ROOT

from transferlab import InputError
from transferlab.studies.sweep import spec
from transferlab.studies.sweep.interface import SweepOptions
from transferlab.studies.sweep.search import sharing_compiled_code


def plan_of(reference, **options):
    return spec.load(reference, SweepOptions(), options)


@pytest.fixture
def written(tmp_path):
    def write(text, **options):
        (tmp_path / "spec.yaml").write_text(text, "utf-8", newline="")
        return plan_of(tmp_path / "spec.yaml", **options)

    return write


@pytest.mark.parametrize("file", sorted((ROOT / "sweeps").iterdir()), ids=lambda file: file.stem)
def test_shipped_specs_are_valid_and_try_their_baseline(file):
    plan = plan_of(file.stem)
    assert plan.baseline in plan.points


def test_the_reference_and_extended_specs_hold_the_published_rows():
    rows = [(8, 1e-4), (16, 1e-4), (32, 1e-4), (64, 1e-4), (128, 1e-4), (16, 5e-5), (16, 1e-5)]
    reference, extended = plan_of("reference"), plan_of("extended")
    assert [(point["batch_size"], point["lr"]) for point in reference.points] == rows
    assert (reference.trials, reference.spec.pruner, reference.data.duplicates) == (
        7,
        "none",
        "keep",
    )
    assert list(map(extended.settings, extended.points[:7])) == list(
        map(reference.settings, reference.points)
    )


def test_options_beat_the_spec_which_beats_the_recipe(written):
    text = "\ufeffsettings:\r\n  recipe: reference\r\n  epochs: 010\r\n  flip: no\r\n  seed: 1\r\n"
    base = written(text + "space:\r\n  lr: [1e-4, 1E-3]\r\nsampler: grid\r\n", seed="7").base
    assert (base.freeze_epochs, base.epochs, base.flip, base.seed) == (5, 10, False, 7)


def test_a_grid_is_every_combination_once(written):
    plan = written("space: {lr: [1e-4, 0.0001, 1e-3], model_name: [a, b]}\nsampler: grid\nseeds: 2")
    assert (len(plan.points), plan.trials) == (4, 8)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("spcae: {lr: [1]}", "spcae: unknown key. Did you mean 'space'"),
        ("space: {batchsize: [8]}", r"space\.batchsize: unknown key. Did you mean 'batch_size'"),
        ("settings: {epocs: 1}", r"settings\.epocs.*'epochs'"),
        ("points: [{lr: 1}, {lrr: 1}]", r"points\.1\.lrr.*'lr'"),
        ("space: {lr: {low: 1, hihg: 2}}", r"space\.lr\.hihg.*'high'"),
        ("space: {lr: {low: 1e-2, high: 1e-4}}", r"space\.lr: low"),
        ("space: {lr: {low: 0, high: 1}}", r"space\.lr.*greater than 0"),
        ("space: {warmup: {low: 0, high: 0.5, log: true}}", r"space\.warmup"),
        ("space: {batch_size: [8, 0]}", r"space\.batch_size"),
        ("space: {lr: 0.1}", "list of choices"),
        ("space: {seed: [1, 2]}", "`seeds`"),
        ("space: {lr: [1]}", "needs a budget"),
        ("space: {lr: [1]}\npoints: [{lr: 2}]", r"outside space\.lr"),
        ("space:\n  lr: [1]\n  lr: [2]", r"(?s)lr is given twice.*line 3"),
        ("space:\n\tlr: [1]", "line 2"),
        ("trials: 3", "nothing to try"),
        ("", "must hold keys"),
    ],
)
def test_a_bad_spec_names_the_place(written, text, cause):
    with pytest.raises(InputError, match=cause):
        written(text)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("space: " + "[" * 5000 + "]" * 5000, "20 levels"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
            "20,000 values",
        ),
        ("space: &itself [*itself]", "20,000 values"),
        ("#" * 1_000_001, "1 MB"),
    ],
    ids=["deep", "aliases", "circular", "long"],
)
def test_a_spec_past_a_limit_gets_a_short_refusal(written, text, limit):
    with pytest.raises(InputError, match=f"limit of {limit}") as refusal:
        written(text)
    assert len(str(refusal.value)) < 300


def test_a_searched_field_cannot_be_fixed():
    with pytest.raises(InputError, match="lr is searched"):
        plan_of("reference", lr="1e-3")


@pytest.mark.parametrize(("model", "low", "high"), [(None, 2e-5, 5e-4), ("resnet18", 2e-4, 5e-3)])
def test_the_quick_spec_searches_around_the_models_own_learning_rate(model, low, high):
    span = plan_of("quick", **({"model_name": model} if model else {})).distributions["lr"]
    assert (span.low, span.high) == (low, high)


@pytest.mark.parametrize(
    ("space", "sharing"),
    [
        ({"lr": FloatDistribution(0.1, 1)}, 12),
        ({"batch_size": CategoricalDistribution([8, 16])}, 6),
        ({"drop_path": FloatDistribution(0, 0.3)}, 1),
        ({"drop_path": CategoricalDistribution([0, 0.1])}, 1),
    ],
)
def test_trials_that_must_compile_anew_do_not_count_towards_repaying_it(space, sharing):
    assert sharing_compiled_code(SimpleNamespace(distributions=space), 12) == sharing
