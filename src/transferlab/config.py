"""The options that several commands share. The CLI, specs and params derive from these."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from transferlab.evaluation import costs
from transferlab.host.paths import user_path
from transferlab.runtime.errors import InputError, InvalidSettings, suggestion
from transferlab.runtime.tasks import METRICS, Metric, MetricName

Auto = BeforeValidator(lambda value: None if value in ("auto", "", "None") else value)
# In place of `Auto` for a path, since a folder may be called auto or None.
Blank = BeforeValidator(lambda value: None if value == "" else value)
UserPath = Annotated[Path, AfterValidator(user_path)]
Costs = Annotated[str | None, BeforeValidator(costs.as_text)]
Crop = Literal["whole", "center", "none"]
SHORTEST_SIDE, LONGEST_SIDE = 8, 2048


def sides(size: int | str) -> tuple[int, int]:
    """The height and width of an `img_size`."""
    height, _, width = str(size).partition("x")
    return int(height), int(width or height)


def pixels_in(size: int | str) -> int:
    return math.prod(sides(size))


def as_size(value: Any) -> int | str | None:
    """A square as one number, and any other size as text such as 128x256."""
    if value is None:
        return None
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if not (found := re.fullmatch(r"(\d+)(?:\.0)?(?: ?[xX] ?(\d+))?", text.strip())):
        raise ValueError("give one number for a square, or height and width as in 128x256")
    height, width = int(found[1]), int(found[2] or found[1])
    if min(height, width) < SHORTEST_SIDE or max(height, width) > LONGEST_SIDE:
        raise ValueError(f"each side must be from {SHORTEST_SIDE} to {LONGEST_SIDE}")
    return height if height == width else f"{height}x{width}"


Size = Annotated[int | str | None, BeforeValidator(as_size), Auto]


def model_name_fault(name: str) -> str | None:
    """Why the registry could not hold this name, or a URI such as models:/NAME/1 not give it."""
    if re.search("[/:%@?]", name) or not name.isprintable():
        return "a registered model's name has only printable characters, and none of / : % @ ?"
    # The registry has room for 256, and the lock of `promote` adds to the name.
    if not name.strip(" .") or len(name) > 240:
        return "a registered model's name needs more than dots and spaces, within 240 characters"
    return None


def _registrable(name: str | None) -> str | None:
    if name is not None and (fault := model_name_fault(name)):
        raise ValueError(fault)
    return name


def setting(default: Any, help: str, **limits: Any) -> Any:
    return Field(default, description=help, **limits)


class Options(BaseModel):
    """A group of options. Each field is a keyword argument and a command-line option."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        protected_namespaces=(),
        coerce_numbers_to_str=True,
        populate_by_name=True,
    )

    def given(self) -> dict[str, Any]:
        """The options that the caller set, in a form that can be given again."""
        values = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return {name: "auto" if value is None else value for name, value in values.items()}


class RunOptions(Options):
    """Where results go."""

    experiment: str | None = setting(None, "MLflow experiment, created if need be.", min_length=1)
    save_dir: Annotated[UserPath | None, Blank] = setting(None, "Also copy the results here.")
    report_images: bool = setting(True, "Show your pictures in what is logged.")


class TrainingRunOptions(RunOptions):
    dry_run: bool = setting(False, "Only say how many trainings this takes, and about how long.")


class ModelOptions(Options):
    """What happens to the final model."""

    calibrate: bool = setting(True, "Calibrate confidences on the validation split.")
    max_error: Annotated[float | None, Auto] = setting(
        None,
        "Mark the least certain images for a person, so that the rest err at most this often.",
        gt=0,
        lt=1,
    )
    max_missed: Annotated[str | None, BeforeValidator(costs.shares_as_text)] = setting(
        None,
        "The most of a class that may get a wrong answer which no person sees, as defect=0.01.",
    )
    max_review: Annotated[float | None, Auto] = setting(
        None,
        "The most images that may go to a person. Alone, it marks that many of the least certain.",
        gt=0,
        lt=1,
    )
    unfamiliar_share: float = setting(
        0.02, "Share of ordinary images that may be marked unfamiliar. 0 marks none.", ge=0, le=0.5
    )
    register_as: Annotated[str | None, AfterValidator(_registrable)] = setting(
        None, "Register the model under this name.", alias="register"
    )

    @property
    def rules(self) -> dict[str, Any]:
        """Those that change the model's answers."""
        return self.model_dump(exclude={"register_as"})


class WorkerOptions(Options):
    workers: int | None = setting(None, "Trainings at once, each in a process of its own.", ge=1)


class DeviceOptions(Options):
    device: Literal["auto", "cpu", "cuda", "mps"] = setting("auto", "Where to compute.")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = setting(
        "auto", "Number format. auto predicts in fp32, and trains in bf16 where that is native."
    )


PROBE_BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"
# What each recipe changes. The fields' own defaults are the `quick` recipe.
RECIPES: dict[str, dict[str, Any]] = {
    "quick": {},
    "reference": {
        "freeze_epochs": 5,
        "epochs": 30,
        "unfrozen_lr_factor": 0.5,
        "head_lr_factor": 1.0,
        "schedule": "constant",
        "label_smoothing": 0.0,
        "crop_scale": 0.8,
        "crop": "center",
    },
    "lines": {
        "model_name": "linecnn",
        "weights": "none",
        "batch_size": 32,
        "lr": 0.002,
        "epochs": 12,
        "head_lr_factor": 1.0,
        "weight_decay": 0.0,
        "frozen_weight_decay": 0.0,
        "schedule": "constant",
        "label_smoothing": 0.0,
        "augment": False,
        "flip": False,
        "crop": "none",
        "rescore_train": True,
        "monitor": "loss",
        "precision": "fp32",
    },
}


# The `quick` recipe's learning rate, by a pattern at the start of the model's name. Other models,
# Swin among them, get the field's own default. docs/finetuning.md has the measurements.
FAMILY_LEARNING_RATES = {
    r"vit_.*dino": 3e-5,
    r"(wide_|se|eca)?resne": 1e-3,
    r"(tf_)?(mobilenet|efficientnet)": 3e-4,
}


def timm_name(name: str) -> str:
    """timm's own repositories on the hub are named after its models."""
    return re.sub(r"^(hf[-_]hub:)?timm/(?=[\w.-]+$)", "", name)


def monitoring_costs(given: dict[str, Any]) -> dict[str, Any]:
    """Answers that avoid costs give up accuracy on purpose, so that must not judge them."""
    try:
        return {"monitor": "cost"} | given if costs.as_text(given.get("costs")) else given
    except ValueError:  # The field's own check reports it.
        return given


def _path_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


class MethodOptions(DeviceOptions):
    """The options of one way of training."""

    @property
    def metric(self) -> Metric:
        return METRICS[vars(self)["monitor"]]

    def changed(self, **changes: Any) -> Self:
        return parse(type(self), self.model_dump() | changes)


class TrainingOptions(MethodOptions):
    """The fields of a training, each checked alone. A sweep lays those given over its spec."""

    recipe: Literal["quick", "reference", "lines"] = setting(
        "quick", "The set of defaults: quick, the published Swin-T one, or the synthetic study's."
    )
    model_name: Annotated[str, AfterValidator(timm_name)] = setting(
        "swin_tiny_patch4_window7_224",
        "Any timm classifier, by its name, hub repository or folder; or linecnn.",
    )
    weights: Annotated[str, BeforeValidator(_path_as_text)] = setting(
        "pretrained", "Starting weights: pretrained (from the hub), a FILE, a RUN, or none."
    )
    img_size: Size = setting(
        None,
        "The input's side, or its height and width as in 128x256. auto is the model's own size, "
        "in the pictures' proportions if --crop is whole.",
    )
    batch_size: int = setting(16, "Images per step.", ge=1, le=65536)
    lr: float = setting(
        1e-4, "Learning rate. In the quick recipe its default depends on the model.", gt=0, le=1e30
    )
    epochs: int = setting(10, "Epochs that train all weights, after the frozen ones.", ge=0)
    freeze_epochs: int = setting(0, "Epochs that train the classifier alone, first.", ge=0)
    min_steps: int = setting(
        0, "Pass over a small set several times an epoch, to take this many steps in all.", ge=0
    )
    unfrozen_lr_factor: float = setting(
        1.0, "Multiplies the learning rate after the frozen phase.", gt=0
    )
    head_lr_factor: float = setting(10.0, "Multiplies the classifier's learning rate.", gt=0)
    weight_decay: float = setting(1e-5, "AdamW's decay while all weights train.", ge=0)
    frozen_weight_decay: float = setting(1e-4, "AdamW's decay in the frozen phase.", ge=0)
    schedule: Literal["cosine", "constant"] = setting(
        "cosine", "The learning rate over each phase."
    )
    warmup: float = setting(0.1, "Share of a cosine phase spent warming up.", ge=0, lt=1)
    label_smoothing: float = setting(0.1, "Smoothing of the training targets.", ge=0, lt=1)
    drop_path: Annotated[float | None, Auto] = setting(
        None, "Stochastic depth. auto is timm's default for the model.", ge=0, lt=1
    )
    augment: bool = setting(True, "Shrink or crop training images at random, and flip them.")
    crop_scale: float = setting(
        0.8,
        "Least share of the input that a whole picture is shrunk to in training. With another "
        "--crop, the least that a random crop keeps, which in the quick recipe is 0.4.",
        gt=0,
        le=1,
    )
    flip: bool = setting(
        True, "Mirror half the training images. Turn it off if left and right matter."
    )
    crop: Crop = setting(
        "whole",
        "whole keeps all of each picture, in training too. center scores its middle, and none "
        "squeezes it to a square; both train on random crops.",
    )
    class_weight: Literal["none", "balanced"] = setting(
        "none", "balanced weights each class in the loss by the inverse of its size."
    )
    costs: Costs = setting(
        None,
        "The cost of missing a class, as defect=10,crack=3; others cost 1. The model answers "
        "with the least expected cost, and --monitor defaults to cost.",
    )
    monitor: MetricName = setting(
        "accuracy",
        "Validation metric behind checkpoints, early stopping, pruning and verdicts. For grades "
        "the default is kappa, for numbers mae, and for several labels mean_ap.",
    )
    patience: int = setting(
        0, "Stop after this many epochs of the last phase with no new best. 0 never does.", ge=0
    )
    rescore_train: bool = setting(
        False, "Score the training set in eval mode after each epoch. Needs --augment false."
    )
    seed: int = setting(42, "Seed of the initial weights and augmentation.", ge=0, lt=2**32)
    shuffle_seed: Annotated[int | None, Auto] = setting(
        None, "Seed of the batch order. auto follows --seed.", ge=0, lt=2**32
    )
    compile: Literal["auto", "always", "never"] = setting(
        "auto", "torch.compile. auto uses it on CUDA when the job is long enough to repay it."
    )


class Settings(TrainingOptions):
    """One whole training. A recipe supplies whatever is not given."""

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        recipe, name = str(given.get("recipe", "quick")), timm_name(str(given.get("model_name")))
        defaults = RECIPES.get(recipe, {})
        rates = [lr for family, lr in FAMILY_LEARNING_RATES.items() if re.match(family, name)]
        if recipe == "quick" and rates:
            defaults = defaults | {"lr": rates[0]}
        if (defaults | given).get("crop", "whole") != "whole":
            defaults = {"crop_scale": 0.4} | defaults
        return defaults | monitoring_costs(given)

    @model_validator(mode="after")
    def _consistent(self) -> "Settings":
        if self.epochs + self.freeze_epochs == 0:
            raise ValueError("epochs and freeze_epochs are both 0, so nothing would train")
        if self.rescore_train and self.augment:
            raise ValueError("rescore_train needs augment to be false")
        return self

    @property
    def total_epochs(self) -> int:
        return self.freeze_epochs + self.epochs

    def differences(self, other: "Settings") -> dict[str, Any]:
        """The fields of this training that are not as in the other."""
        return {name: value for name, value in self if value != getattr(other, name)}


def same_as(group: type[Options], name: str) -> Any:
    """Another group's declaration of an option."""
    return group.model_fields[name]


class ProbeOptions(MethodOptions):
    model_name: str = setting(
        PROBE_BACKBONE, "Any timm backbone; or several, separated by commas, to choose between."
    )
    weights: Annotated[str, BeforeValidator(_path_as_text)] = setting(
        "pretrained", "The backbone's weights: pretrained (from the hub), a FILE, or a RUN."
    )
    img_size: Size = setting(
        None,
        "The input's side, or its height and width as in 128x256. auto suits the backbone, in "
        "the pictures' proportions if --crop is whole.",
    )
    crop: Crop = same_as(TrainingOptions, "crop")
    class_weight: Literal["none", "balanced"] = same_as(TrainingOptions, "class_weight")
    costs: Costs = same_as(TrainingOptions, "costs")
    monitor: MetricName = setting(
        "accuracy",
        "The metric that reports and comparisons lead with. Each --task has its own default.",
    )
    seed: int = setting(42, "Seed of the cross-validation folds.", ge=0, lt=2**32)

    _monitor = model_validator(mode="before")(monitoring_costs)


class ProbeSettings(ProbeOptions):
    """One probe of one backbone, with no `auto` left."""

    method: Literal["probe"] = "probe"
    img_size: int | str
    total_epochs: ClassVar[int] = 0


class ResolvedSettings(Settings):
    """Settings with no `auto` left, but for a device and precision that a remote worker chooses."""

    img_size: int | str


def option_names(group: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in group.model_fields.items()]


def parse[M: BaseModel](model: type[M], given: Mapping[str, Any], place: str = "") -> M:
    """Validate, turning pydantic's report into one short message."""
    try:
        return model.model_validate(dict(given))
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = place + ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ").rstrip(".")
            if problem["type"] == "extra_forbidden":
                near = suggestion(str(problem["loc"][-1]), option_names(model))
                problems.append(f"{name}: unknown key.{near}")
            elif problem["loc"] and problem["type"] != "missing":
                problems.append(f"{name}: {message} (got {_brief(problem['input'])}).")
            else:
                problems.append(f"{name.rstrip('.')}: {message}." if name else f"{message}.")
        raise InvalidSettings("\n".join(problems)) from None


def _brief(value: Any) -> str:
    text = " ".join(repr(value).split("\n"))
    return text if len(text) <= 300 else f"{text[:300]}..."


def split_by_group(given: Mapping[str, Any], *groups: type[BaseModel]) -> list[dict[str, Any]]:
    """Keyword arguments, sorted by the group that declares them. None means not given."""
    known = [name for group in groups for name in option_names(group)]
    for name in given:
        if name not in known:
            raise InputError(f"Unknown option '{name}'.{suggestion(name, known)}")
    return [
        {name: given[name] for name in option_names(group) if given.get(name) is not None}
        for group in groups
    ]


def listed(value: Any) -> Any:
    """Text such as "8, 32" as a list."""
    return str(value).replace(",", " ").split() if isinstance(value, str | int) else value


def as_params(*groups: BaseModel) -> dict[str, Any]:
    """Groups of options as one JSON-ready mapping, under the names that users know."""
    return {
        name: value
        for group in groups
        for name, value in group.model_dump(mode="json", by_alias=True).items()
    }
