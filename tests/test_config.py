import pytest
from hypothesis import given
from hypothesis import strategies as st

from transferlab import InputError
from transferlab.commands import COMMANDS
from transferlab.config import RECIPES, Settings, as_params, parse
from transferlab.text.console import printable, redact


def test_an_option_beats_the_recipe_which_beats_the_default():
    settings = Settings(recipe="reference", epochs=3)
    assert (settings.epochs, settings.freeze_epochs, settings.batch_size) == (3, 5, 16)


@given(
    recipe=st.sampled_from(list(RECIPES)),
    lr=st.floats(1e-9, 10),
    size=st.none() | st.integers(8, 512),
    flip=st.booleans(),
)
def test_settings_survive_being_written_as_text(recipe, lr, size, flip):
    settings = Settings(recipe=recipe, lr=lr, img_size=size, flip=flip)
    assert (
        parse(Settings, {name: str(value) for name, value in as_params(settings).items()})
        == settings
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lr": 0}, "lr: .*greater than 0"),
        ({"lr": "nan"}, "lr"),
        ({"batch_size": -1}, "batch_size"),
        ({"img_size": 0}, "img_size"),
        ({"epochs": 0}, "nothing would train"),
        ({"flip": "perhaps"}, "flip"),
        ({"recipe": "best"}, "'quick'"),
        ({"batchsize": 8}, "Did you mean 'batch_size'"),
        ({"group_pattern": "("}, "not a regular expression"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        COMMANDS["finetune"].parse(options)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgresql://me:s3cret@db/x", "postgresql://me:***@db/x"),
        ("at postgresql://me:s3/c@ret@db/x now", "at postgresql://me:***@db/x now"),
        ("https://s3cret@host/", "https://***@host/"),
        ("https://host/?a=1&access_token=s3cret&b=2", "https://host/?a=1&access_token=***&b=2"),
        ("models:/shapes@best", "models:/shapes@best"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
    ],
)
def test_secrets_in_urls_are_masked(text, masked):
    assert redact(text) == masked


def test_names_cannot_drive_the_terminal():
    assert printable("a\x1b[2Jb") == "a\\x1b[2Jb"


@pytest.mark.parametrize("budgets", [8, "8", [8], "8, 8"])
def test_one_budget_needs_no_list(budgets):
    assert COMMANDS["synthetic"].parse({"budgets": budgets})["options"].budgets == (8,)


@pytest.mark.parametrize(
    ("options", "lr"),
    [
        ({}, 1e-4),
        ({"model_name": "resnet18.a1_in1k"}, 1e-3),
        ({"model_name": "vit_small_patch14_reg4_dinov2.lvd142m"}, 3e-5),
        ({"model_name": "resnet18", "recipe": "reference"}, 1e-4),
        ({"model_name": "resnet18", "lr": 1e-4}, 1e-4),
    ],
)
def test_the_quick_recipes_learning_rate_follows_the_family(options, lr):
    assert Settings(**options).lr == lr
