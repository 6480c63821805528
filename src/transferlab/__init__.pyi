"""Written by `make stubs`, from the commands' declarations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from transferlab.commands.base import RunLike
from transferlab.commands.compare import CompareResult
from transferlab.commands.demo import DemoResult
from transferlab.commands.evaluate import EvaluateResult
from transferlab.commands.finetune import FinetuneResult
from transferlab.commands.predict import PredictResult
from transferlab.commands.probe import ProbeResult
from transferlab.commands.promote import PromoteResult
from transferlab.data.check_result import CheckResult
from transferlab.data.in_memory import Images
from transferlab.estimators import ImageClassifier as ImageClassifier
from transferlab.estimators import ImageRegressor as ImageRegressor
from transferlab.host.paths import Location
from transferlab.reports.answer_files import Classified, Unreadable
from transferlab.results import Tracked, Written
from transferlab.runs.loaded_model import LoadedModel
from transferlab.runtime.errors import InputError as InputError
from transferlab.runtime.errors import TransferlabError as TransferlabError
from transferlab.studies.auto.interface import AutoResult
from transferlab.studies.labelling.interface import ReviewResult, SelectResult
from transferlab.studies.sweep.interface import SweepResult
from transferlab.studies.transfer.interface import TransferResult

__version__: str

def auto(
    data_root: Images | None = None,
    labels: Iterable[Any] | None = None,
    *,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    minutes: float = 10,
    model_name: str | None = None,
    monitor: Literal[
        "accuracy",
        "balanced_accuracy",
        "macro_f1",
        "loss",
        "roc_auc",
        "kappa",
        "cost",
        "far_errors",
        "mae",
        "rmse",
        "r2",
        "mean_ap",
        "micro_f1",
    ] = "accuracy",
    flip: bool = True,
    crop: Literal["whole", "center", "none"] = "whole",
    class_weight: Literal["none", "balanced"] = "none",
    costs: str | Mapping[str, float] | None = None,
    seed: int = 42,
    experiment: str | None = None,
    save_dir: Location | None = None,
    report_images: bool = True,
    dry_run: bool = False,
    calibrate: bool = True,
    max_error: float | None = None,
    max_missed: str | Mapping[str, float] | None = None,
    max_review: float | None = None,
    unfamiliar_share: float = 0.02,
    register: str | None = None,
) -> AutoResult:
    r"""Find the best model that the time allows, and say how it was chosen.

    Args:
        data_root: A folder, zip archive, table or DataFrame; or, with `labels`, the images.
        labels: The class of each image, if `data_root` is a list or an array of them.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        minutes: The time that the whole command may take.
        model_name: The backbones to try, cheapest first and separated by commas. auto is a short
            list.
        monitor: The validation metric that chooses the model. Each --task has its own default.
        flip: Mirror half the training images. Turn it off if left and right matter.
        crop: whole keeps all of each picture, in training too. center scores its middle, and none
            squeezes it to a square; both train on random crops.
        class_weight: balanced weights each class in the loss by the inverse of its size.
        costs: The cost of missing a class, as defect=10,crack=3; others cost 1. The model answers
            with the least expected cost, and --monitor defaults to cost.
        seed: Seed of the folds and of any fine-tune.
        experiment: MLflow experiment, created if need be.
        save_dir: Also copy the results here.
        report_images: Show your pictures in what is logged.
        dry_run: Only say how many trainings this takes, and about how long.
        calibrate: Calibrate confidences on the validation split.
        max_error: Mark the least certain images for a person, so that the rest err at most this
            often.
        max_missed: The most of a class that may get a wrong answer which no person sees, as
            defect=0.01.
        max_review: The most images that may go to a person. Alone, it marks that many of the least
            certain.
        unfamiliar_share: Share of ordinary images that may be marked unfamiliar. 0 marks none.
        register: Register the model under this name.
    """

def cache(*, clear: bool = False) -> Written:
    r"""Say how large the cache of images, features and weights is, or empty it.

    Args:
        clear: Empty it.
    """

def check(
    data_root: Images | None = None,
    labels: Iterable[Any] | None = None,
    *,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    save_dir: Location | None = None,
) -> CheckResult:
    r"""Audit a data set without training.

    Args:
        data_root: A folder, zip archive, table or DataFrame; or, with `labels`, the images.
        labels: The class of each image, if `data_root` is a list or an array of them.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
        save_dir: Write a page that shows the duplicates, and the split.
    """

def classify(run: RunLike, images: Images, **options: Any) -> Iterator[Classified | Unreadable]:
    r"""`predict`, with the same options, but one answer at a time, for folders too large to hold."""

def compare(
    *runs: RunLike | Sequence[RunLike],
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    monitor: Literal[
        "accuracy",
        "balanced_accuracy",
        "macro_f1",
        "loss",
        "roc_auc",
        "kappa",
        "cost",
        "far_errors",
        "mae",
        "rmse",
        "r2",
        "mean_ap",
        "micro_f1",
    ]
    | None = None,
    costs: str | Mapping[str, float] | None = None,
    split: Literal["auto", "train", "val", "cv", "test", "all"] = "auto",
    save_dir: Location | None = None,
    data_root: Images | None = None,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
) -> CompareResult:
    r"""Say which differences are real: between runs, or between models on your images.

    Args:
        runs: Two or more results, run ids or models, one by one or in a list.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        monitor: The metric. The default is the models' own.
        costs: Judge the answers by these costs, as defect=10. The default is the models' own.
        split: The predictions to compare. auto prefers test, which chose nothing.
        save_dir: Write a page here. With --data-root, the default is the folder `comparison`.
        data_root: Folder of images, a zip archive, or a table such as a CSV manifest.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
    """

def dataset(name: str, folder: Location, *, source: Location | None = None) -> Written:
    r"""Write the `lines` or `caltech16` data set as split and class folders.

    Args:
        name: lines or caltech16.
        folder: The new folder to write.
        source: Caltech-256 as an archive or folder that you have.
    """

def demo(
    *,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    experiment: str | None = None,
    save_dir: Location | None = None,
    report_images: bool = True,
    dry_run: bool = False,
) -> DemoResult:
    r"""Run the synthetic study, a probe, a Swin-T fine-tune and a sweep, on generated images.

    Args:
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        experiment: MLflow experiment, created if need be.
        save_dir: Also copy the results here.
        report_images: Show your pictures in what is logged.
        dry_run: Only say how many trainings this takes, and about how long.
    """

def evaluate(
    run: RunLike,
    *,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    split: Literal["train", "val", "test", "all"] | None = None,
    costs: str | Mapping[str, float] | None = None,
    figure: Location | None = None,
    data_root: Images | None = None,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    experiment: str | None = None,
    save_dir: Location | None = None,
    report_images: bool = True,
) -> EvaluateResult:
    r"""Score a model on its own held-out images, or on new labelled ones.

    Args:
        run: A result, a run id, a model URI, or a model's folder or file.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        split: The images to score: val, or the new ones of a folder with no splits.
        costs: Price the model's answers at these costs, as defect=10. The default is its own.
        figure: Draw the worst and the least sure answers, in this .png file.
        data_root: Folder of images, a zip archive, or a table such as a CSV manifest.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
        experiment: MLflow experiment, created if need be.
        save_dir: Also copy the results here.
        report_images: Show your pictures in what is logged.
    """

def export(
    run: RunLike,
    *,
    format: Literal["onnx", "timm"],
    save_dir: Location,
    explain: bool | None = None,
) -> Written:
    r"""Write a model as ONNX, or as a folder that plain timm loads.

    Args:
        run: A result, a run id, a model URI, or a model's folder or file.
        format: What to write.
        save_dir: Where to write it.
        explain: Give ONNX a heatmap output. auto does for a probe, and not for a fine-tune.
    """

def finetune(
    data_root: Images | None = None,
    labels: Iterable[Any] | None = None,
    *,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    recipe: Literal["quick", "reference", "lines"] = "quick",
    model_name: str = "swin_tiny_patch4_window7_224",
    weights: RunLike = "pretrained",
    img_size: int | str | None = None,
    batch_size: int = 16,
    lr: float = 0.0001,
    epochs: int = 10,
    freeze_epochs: int = 0,
    min_steps: int = 0,
    unfrozen_lr_factor: float = 1.0,
    head_lr_factor: float = 10.0,
    weight_decay: float = 1e-05,
    frozen_weight_decay: float = 0.0001,
    schedule: Literal["cosine", "constant"] = "cosine",
    warmup: float = 0.1,
    label_smoothing: float = 0.1,
    drop_path: float | None = None,
    augment: bool = True,
    crop_scale: float = 0.8,
    flip: bool = True,
    crop: Literal["whole", "center", "none"] = "whole",
    class_weight: Literal["none", "balanced"] = "none",
    costs: str | Mapping[str, float] | None = None,
    monitor: Literal[
        "accuracy",
        "balanced_accuracy",
        "macro_f1",
        "loss",
        "roc_auc",
        "kappa",
        "cost",
        "far_errors",
        "mae",
        "rmse",
        "r2",
        "mean_ap",
        "micro_f1",
    ] = "accuracy",
    patience: int = 0,
    rescore_train: bool = False,
    seed: int = 42,
    shuffle_seed: int | None = None,
    compile: Literal["auto", "always", "never"] = "auto",
    experiment: str | None = None,
    save_dir: Location | None = None,
    report_images: bool = True,
    dry_run: bool = False,
    calibrate: bool = True,
    max_error: float | None = None,
    max_missed: str | Mapping[str, float] | None = None,
    max_review: float | None = None,
    unfamiliar_share: float = 0.02,
    register: str | None = None,
    checkpoint_seconds: float = 60,
) -> FinetuneResult:
    r"""Fine-tune one model, and log it.

    Args:
        data_root: A folder, zip archive, table or DataFrame; or, with `labels`, the images.
        labels: The class of each image, if `data_root` is a list or an array of them.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        recipe: The set of defaults: quick, the published Swin-T one, or the synthetic study's.
        model_name: Any timm classifier, by its name, hub repository or folder; or linecnn.
        weights: Starting weights: pretrained (from the hub), a FILE, a RUN, or none.
        img_size: The input's side, or its height and width as in 128x256. auto is the model's own
            size, in the pictures' proportions if --crop is whole.
        batch_size: Images per step.
        lr: Learning rate. In the quick recipe its default depends on the model.
        epochs: Epochs that train all weights, after the frozen ones.
        freeze_epochs: Epochs that train the classifier alone, first.
        min_steps: Pass over a small set several times an epoch, to take this many steps in all.
        unfrozen_lr_factor: Multiplies the learning rate after the frozen phase.
        head_lr_factor: Multiplies the classifier's learning rate.
        weight_decay: AdamW's decay while all weights train.
        frozen_weight_decay: AdamW's decay in the frozen phase.
        schedule: The learning rate over each phase.
        warmup: Share of a cosine phase spent warming up.
        label_smoothing: Smoothing of the training targets.
        drop_path: Stochastic depth. auto is timm's default for the model.
        augment: Shrink or crop training images at random, and flip them.
        crop_scale: Least share of the input that a whole picture is shrunk to in training. With
            another --crop, the least that a random crop keeps, which in the quick recipe is 0.4.
        flip: Mirror half the training images. Turn it off if left and right matter.
        crop: whole keeps all of each picture, in training too. center scores its middle, and none
            squeezes it to a square; both train on random crops.
        class_weight: balanced weights each class in the loss by the inverse of its size.
        costs: The cost of missing a class, as defect=10,crack=3; others cost 1. The model answers
            with the least expected cost, and --monitor defaults to cost.
        monitor: Validation metric behind checkpoints, early stopping, pruning and verdicts. For
            grades the default is kappa, for numbers mae, and for several labels mean_ap.
        patience: Stop after this many epochs of the last phase with no new best. 0 never does.
        rescore_train: Score the training set in eval mode after each epoch. Needs --augment false.
        seed: Seed of the initial weights and augmentation.
        shuffle_seed: Seed of the batch order. auto follows --seed.
        compile: torch.compile. auto uses it on CUDA when the job is long enough to repay it.
        experiment: MLflow experiment, created if need be.
        save_dir: Also copy the results here.
        report_images: Show your pictures in what is logged.
        dry_run: Only say how many trainings this takes, and about how long.
        calibrate: Calibrate confidences on the validation split.
        max_error: Mark the least certain images for a person, so that the rest err at most this
            often.
        max_missed: The most of a class that may get a wrong answer which no person sees, as
            defect=0.01.
        max_review: The most images that may go to a person. Alone, it marks that many of the least
            certain.
        unfamiliar_share: Share of ordinary images that may be marked unfamiliar. 0 marks none.
        register: Register the model under this name.
        checkpoint_seconds: Save the state for resuming once this long has passed.
    """

def load(run: RunLike, device: str = "auto", precision: str = "auto") -> LoadedModel:
    r"""Load a trained model. Only safetensors and JSON are read.

    Args:
        run: A result, a run id, a model URI, or a model's folder or file.
        device: auto, cpu, cuda or mps.
        precision: auto, which is fp32, or bf16 or fp16.
    """

def predict(
    run: RunLike,
    images: Images,
    *,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    top_k: int = 3,
    output: Location | None = None,
    class_columns: bool = False,
    figure: Location | None = None,
    explain: bool = False,
    overlays: Location | None = None,
) -> PredictResult:
    r"""Answer for files and folders. Unreadable files are listed, and do not stop the rest.

    Args:
        run: A result, a run id, a model URI, or a model's folder or file.
        images: Files, folders, bytes, Pillow images, arrays, or a DataFrame's column of those.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        top_k: Classes to list for each image, in text and CSV.
        output: Also write the results to this .csv or .json file, or with heat maps to .html.
        class_columns: Give each class's probability a column in the CSV.
        figure: Draw each image with its answer, in this .png file.
        explain: Give each answer a heat map of where it comes from.
        overlays: Write each image under its heat map, at its own size, into this folder.
    """

def probe(
    data_root: Images | None = None,
    labels: Iterable[Any] | None = None,
    *,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    model_name: str = "vit_small_patch14_reg4_dinov2.lvd142m",
    weights: RunLike = "pretrained",
    img_size: int | str | None = None,
    crop: Literal["whole", "center", "none"] = "whole",
    class_weight: Literal["none", "balanced"] = "none",
    costs: str | Mapping[str, float] | None = None,
    monitor: Literal[
        "accuracy",
        "balanced_accuracy",
        "macro_f1",
        "loss",
        "roc_auc",
        "kappa",
        "cost",
        "far_errors",
        "mae",
        "rmse",
        "r2",
        "mean_ap",
        "micro_f1",
    ] = "accuracy",
    seed: int = 42,
    experiment: str | None = None,
    save_dir: Location | None = None,
    report_images: bool = True,
    dry_run: bool = False,
    calibrate: bool = True,
    max_error: float | None = None,
    max_missed: str | Mapping[str, float] | None = None,
    max_review: float | None = None,
    unfamiliar_share: float = 0.02,
    register: str | None = None,
) -> ProbeResult:
    r"""Fit a classifier on a frozen backbone's features. This is the quickest way to a model.

    Args:
        data_root: A folder, zip archive, table or DataFrame; or, with `labels`, the images.
        labels: The class of each image, if `data_root` is a list or an array of them.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        model_name: Any timm backbone; or several, separated by commas, to choose between.
        weights: The backbone's weights: pretrained (from the hub), a FILE, or a RUN.
        img_size: The input's side, or its height and width as in 128x256. auto suits the backbone,
            in the pictures' proportions if --crop is whole.
        crop: whole keeps all of each picture, in training too. center scores its middle, and none
            squeezes it to a square; both train on random crops.
        class_weight: balanced weights each class in the loss by the inverse of its size.
        costs: The cost of missing a class, as defect=10,crack=3; others cost 1. The model answers
            with the least expected cost, and --monitor defaults to cost.
        monitor: The metric that reports and comparisons lead with. Each --task has its own default.
        seed: Seed of the cross-validation folds.
        experiment: MLflow experiment, created if need be.
        save_dir: Also copy the results here.
        report_images: Show your pictures in what is logged.
        dry_run: Only say how many trainings this takes, and about how long.
        calibrate: Calibrate confidences on the validation split.
        max_error: Mark the least certain images for a person, so that the rest err at most this
            often.
        max_missed: The most of a class that may get a wrong answer which no person sees, as
            defect=0.01.
        max_review: The most images that may go to a person. Alone, it marks that many of the least
            certain.
        unfamiliar_share: Share of ordinary images that may be marked unfamiliar. 0 marks none.
        register: Register the model under this name.
    """

def promote(
    run: RunLike,
    destination: str,
    *,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    monitor: Literal[
        "accuracy",
        "balanced_accuracy",
        "macro_f1",
        "loss",
        "roc_auc",
        "kappa",
        "cost",
        "far_errors",
        "mae",
        "rmse",
        "r2",
        "mean_ap",
        "micro_f1",
    ]
    | None = None,
    costs: str | Mapping[str, float] | None = None,
    margin: float | None = None,
    overrule: str | None = None,
    data_root: Images | None = None,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
) -> PromoteResult:
    r"""Move the registry alias NAME@ALIAS to RUN's model, if that is better than its holder.

    Args:
        run: A result, a run id, a model URI, or a model's folder or file.
        destination: A registered model's name and alias, as NAME@ALIAS.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        monitor: The metric. The default is the models' own.
        costs: Judge the answers by these costs, as defect=10. The default is the models' own.
        margin: Also promote a model shown to be worse by less than this, such as 0.01 of accuracy.
        overrule: Promote it whatever the comparison shows. Give the reason, which goes on the
            record.
        data_root: Folder of images, a zip archive, or a table such as a CSV manifest.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
    """

def resume(run: RunLike) -> Tracked:
    r"""Finish an interrupted run or study, and deliver whatever it has not.

    Args:
        run: A result, a run id, a model URI, or a model's folder or file.
    """

def review(
    data_root: Images | None = None,
    labels: Iterable[Any] | None = None,
    *,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    model_name: str = "vit_small_patch14_reg4_dinov2.lvd142m",
    weights: RunLike = "pretrained",
    img_size: int | str | None = None,
    crop: Literal["whole", "center", "none"] = "whole",
    seed: int = 42,
    count: int = 50,
    save_dir: Location | None = None,
) -> ReviewResult:
    r"""Rank the labels most likely to be wrong. Your files are never changed.

    Args:
        data_root: A folder, zip archive, table or DataFrame; or, with `labels`, the images.
        labels: The class of each image, if `data_root` is a list or an array of them.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        model_name: Any timm backbone.
        weights: The backbone's weights: pretrained (from the hub), a FILE, or a RUN.
        img_size: The input's side, or its height and width as in 128x256. auto suits the backbone,
            in the pictures' proportions if --crop is whole.
        crop: whole keeps all of each picture, in training too. center scores its middle, and none
            squeezes it to a square; both train on random crops.
        seed: Seed of the cross-validation folds.
        count: The most suspects to list.
        save_dir: Where the page and the CSV go. [review]
    """

def select(
    images: Images,
    *,
    data_root: Images | None = None,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    model_name: str = "vit_small_patch14_reg4_dinov2.lvd142m",
    weights: RunLike = "pretrained",
    img_size: int | str | None = None,
    crop: Literal["whole", "center", "none"] = "whole",
    seed: int = 42,
    count: int = 100,
    save_dir: Location | None = None,
) -> SelectResult:
    r"""Choose the unlabelled images that are most worth labelling next.

    Args:
        images: Files, folders, bytes, Pillow images, arrays, or a DataFrame's column of those.
        data_root: Folder of images, a zip archive, or a table such as a CSV manifest.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        model_name: Any timm backbone.
        weights: The backbone's weights: pretrained (from the hub), a FILE, or a RUN.
        img_size: The input's side, or its height and width as in 128x256. auto suits the backbone,
            in the pictures' proportions if --crop is whole.
        crop: whole keeps all of each picture, in training too. center scores its middle, and none
            squeezes it to a square; both train on random crops.
        seed: Seed of the cross-validation folds.
        count: How many images to choose.
        save_dir: Where the page and the CSV go. [to-label]
    """

def sweep(
    spec: Location,
    *,
    workers: int | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    seeds: int | None = None,
    finalists: int | None = None,
    confirm_seeds: int | None = None,
    screen: bool = True,
    study: str | None = None,
    storage: str | None = None,
    take_over: bool = False,
    ray: str | None = None,
    cpus_per_trial: float = 1,
    gpus_per_trial: float | None = None,
    data_root: Images | None = None,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    recipe: Literal["quick", "reference", "lines"] = "quick",
    model_name: str = "swin_tiny_patch4_window7_224",
    weights: RunLike = "pretrained",
    img_size: int | str | None = None,
    batch_size: int = 16,
    lr: float = 0.0001,
    epochs: int = 10,
    freeze_epochs: int = 0,
    min_steps: int = 0,
    unfrozen_lr_factor: float = 1.0,
    head_lr_factor: float = 10.0,
    weight_decay: float = 1e-05,
    frozen_weight_decay: float = 0.0001,
    schedule: Literal["cosine", "constant"] = "cosine",
    warmup: float = 0.1,
    label_smoothing: float = 0.1,
    drop_path: float | None = None,
    augment: bool = True,
    crop_scale: float = 0.8,
    flip: bool = True,
    crop: Literal["whole", "center", "none"] = "whole",
    class_weight: Literal["none", "balanced"] = "none",
    costs: str | Mapping[str, float] | None = None,
    monitor: Literal[
        "accuracy",
        "balanced_accuracy",
        "macro_f1",
        "loss",
        "roc_auc",
        "kappa",
        "cost",
        "far_errors",
        "mae",
        "rmse",
        "r2",
        "mean_ap",
        "micro_f1",
    ] = "accuracy",
    patience: int = 0,
    rescore_train: bool = False,
    seed: int = 42,
    shuffle_seed: int | None = None,
    compile: Literal["auto", "always", "never"] = "auto",
    experiment: str | None = None,
    save_dir: Location | None = None,
    report_images: bool = True,
    dry_run: bool = False,
    calibrate: bool = True,
    max_error: float | None = None,
    max_missed: str | Mapping[str, float] | None = None,
    max_review: float | None = None,
    unfamiliar_share: float = 0.02,
    register: str | None = None,
) -> SweepResult:
    r"""Search for better settings with Optuna, and test whether they really are better.

    Args:
        spec: A YAML file, or the name of a shipped spec such as quick.
        workers: Trainings at once, each in a process of its own.
        trials: Trials in all, counting earlier ones.
        minutes: The time that the whole study may take, confirmation included.
        seeds: Seeds that each setting is run with.
        finalists: Settings that train again on fresh seeds. 0 skips confirmation.
        confirm_seeds: Fresh seeds for each finalist.
        screen: Search with cheaper trainings, if the spec says how.
        study: Optuna study name.
        storage: Optuna storage URL; also $TRANSFERLAB_STORAGE.
        take_over: Continue a study last driven from another host.
        ray: Address of a Ray cluster to train on.
        cpus_per_trial: Each Ray worker's CPUs.
        gpus_per_trial: Each Ray worker's GPUs. The default is 1 if the cluster has any.
        data_root: Folder of images, a zip archive, or a table such as a CSV manifest.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        recipe: The set of defaults: quick, the published Swin-T one, or the synthetic study's.
        model_name: Any timm classifier, by its name, hub repository or folder; or linecnn.
        weights: Starting weights: pretrained (from the hub), a FILE, a RUN, or none.
        img_size: The input's side, or its height and width as in 128x256. auto is the model's own
            size, in the pictures' proportions if --crop is whole.
        batch_size: Images per step.
        lr: Learning rate. In the quick recipe its default depends on the model.
        epochs: Epochs that train all weights, after the frozen ones.
        freeze_epochs: Epochs that train the classifier alone, first.
        min_steps: Pass over a small set several times an epoch, to take this many steps in all.
        unfrozen_lr_factor: Multiplies the learning rate after the frozen phase.
        head_lr_factor: Multiplies the classifier's learning rate.
        weight_decay: AdamW's decay while all weights train.
        frozen_weight_decay: AdamW's decay in the frozen phase.
        schedule: The learning rate over each phase.
        warmup: Share of a cosine phase spent warming up.
        label_smoothing: Smoothing of the training targets.
        drop_path: Stochastic depth. auto is timm's default for the model.
        augment: Shrink or crop training images at random, and flip them.
        crop_scale: Least share of the input that a whole picture is shrunk to in training. With
            another --crop, the least that a random crop keeps, which in the quick recipe is 0.4.
        flip: Mirror half the training images. Turn it off if left and right matter.
        crop: whole keeps all of each picture, in training too. center scores its middle, and none
            squeezes it to a square; both train on random crops.
        class_weight: balanced weights each class in the loss by the inverse of its size.
        costs: The cost of missing a class, as defect=10,crack=3; others cost 1. The model answers
            with the least expected cost, and --monitor defaults to cost.
        monitor: Validation metric behind checkpoints, early stopping, pruning and verdicts. For
            grades the default is kappa, for numbers mae, and for several labels mean_ap.
        patience: Stop after this many epochs of the last phase with no new best. 0 never does.
        rescore_train: Score the training set in eval mode after each epoch. Needs --augment false.
        seed: Seed of the initial weights and augmentation.
        shuffle_seed: Seed of the batch order. auto follows --seed.
        compile: torch.compile. auto uses it on CUDA when the job is long enough to repay it.
        experiment: MLflow experiment, created if need be.
        save_dir: Also copy the results here.
        report_images: Show your pictures in what is logged.
        dry_run: Only say how many trainings this takes, and about how long.
        calibrate: Calibrate confidences on the validation split.
        max_error: Mark the least certain images for a person, so that the rest err at most this
            often.
        max_missed: The most of a class that may get a wrong answer which no person sees, as
            defect=0.01.
        max_review: The most images that may go to a person. Alone, it marks that many of the least
            certain.
        unfamiliar_share: Share of ordinary images that may be marked unfamiliar. 0 marks none.
        register: Register the model under this name.
    """

def synthetic(
    *,
    workers: int | None = None,
    budgets: Sequence[int] | str = (8, 32),
    seeds: int = 10,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    experiment: str | None = None,
    save_dir: Location | None = None,
    report_images: bool = True,
    dry_run: bool = False,
) -> TransferResult:
    r"""Test on generated images whether pretraining helps when labels are few.

    Args:
        workers: Trainings at once, each in a process of its own.
        budgets: Labelled images per class, label or range of values, separated by commas.
        seeds: Replicates. The first is the published run.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        experiment: MLflow experiment, created if need be.
        save_dir: Also copy the results here.
        report_images: Show your pictures in what is logged.
        dry_run: Only say how many trainings this takes, and about how long.
    """

def transfer(
    data_root: Images | None = None,
    labels: Iterable[Any] | None = None,
    *,
    task: Literal["auto", "classification", "ordinal", "regression", "multilabel"] = "auto",
    grades: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    label_pattern: str | None = None,
    split_from: RunLike | None = None,
    duplicates: Literal["auto", "drop", "keep"] = "auto",
    skip_bad: bool = False,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    group_pattern: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    workers: int | None = None,
    budgets: Sequence[int] | str = (8, 32),
    seeds: int = 3,
    methods: Sequence[Literal["scratch", "frozen", "finetune", "probe"]] | str = (
        "scratch",
        "frozen",
        "finetune",
    ),
    scratch_lr: float | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    recipe: Literal["quick", "reference", "lines"] = "quick",
    model_name: str = "swin_tiny_patch4_window7_224",
    weights: RunLike = "pretrained",
    img_size: int | str | None = None,
    batch_size: int = 16,
    lr: float = 0.0001,
    epochs: int = 10,
    freeze_epochs: int = 0,
    min_steps: int = 0,
    unfrozen_lr_factor: float = 1.0,
    head_lr_factor: float = 10.0,
    weight_decay: float = 1e-05,
    frozen_weight_decay: float = 0.0001,
    schedule: Literal["cosine", "constant"] = "cosine",
    warmup: float = 0.1,
    label_smoothing: float = 0.1,
    drop_path: float | None = None,
    augment: bool = True,
    crop_scale: float = 0.8,
    flip: bool = True,
    crop: Literal["whole", "center", "none"] = "whole",
    class_weight: Literal["none", "balanced"] = "none",
    costs: str | Mapping[str, float] | None = None,
    monitor: Literal[
        "accuracy",
        "balanced_accuracy",
        "macro_f1",
        "loss",
        "roc_auc",
        "kappa",
        "cost",
        "far_errors",
        "mae",
        "rmse",
        "r2",
        "mean_ap",
        "micro_f1",
    ] = "accuracy",
    patience: int = 0,
    rescore_train: bool = False,
    seed: int = 42,
    shuffle_seed: int | None = None,
    compile: Literal["auto", "always", "never"] = "auto",
    experiment: str | None = None,
    save_dir: Location | None = None,
    report_images: bool = True,
    dry_run: bool = False,
) -> TransferResult:
    r"""Compare ways of training at several label budgets, to see whether more labels would pay.

    Args:
        data_root: A folder, zip archive, table or DataFrame; or, with `labels`, the images.
        labels: The class of each image, if `data_root` is a list or an array of them.
        task: What is predicted: a class, a grade, a number, or any number of labels.
        grades: The grades from lowest to highest, as mild,moderate,severe. It implies ordinal.
        include: Use only the images that match these globs, such as 'color/*'.
        exclude: Leave out what matches these globs, such as 'masks,*_gt.png'.
        label_pattern: Regular expression that finds the label in a relative path, such as
            '(\w+)_\d+\.'.
        split_from: A run, or its split.csv, whose images stay in the splits that they had there.
        duplicates: What to do with training images that duplicate a held-out one or share its
            group. auto drops them, but stops to ask if that takes much of a class.
        skip_bad: Leave out unreadable files instead of stopping.
        val_fraction: Share held out for validation. auto is 0.15, or none for a small probe.
        test_fraction: Share held out for testing. auto is 0.15, or none for a small probe.
        group_pattern: Regular expression that finds a group in a name or path, such as '^(\d+)', or
            none.
        path_column: The manifest's column of paths.
        label_column: The manifest's column of labels, or its columns of 0 and 1, as a,b,c.
        split_column: The manifest's column of splits, or none.
        group_column: The manifest's column of groups, or none.
        workers: Trainings at once, each in a process of its own.
        budgets: Labelled images per class, label or range of values, separated by commas.
        seeds: Replicates of the whole design.
        methods: Any of scratch, frozen, finetune and probe, separated by commas.
        scratch_lr: The learning rate from scratch. auto is 10 x --lr (or 1e-4) with BatchNorm, else
            2 x.
        device: Where to compute.
        precision: Number format. auto predicts in fp32, and trains in bf16 where that is native.
        recipe: The set of defaults: quick, the published Swin-T one, or the synthetic study's.
        model_name: Any timm classifier, by its name, hub repository or folder; or linecnn.
        weights: Starting weights: pretrained (from the hub), a FILE, a RUN, or none.
        img_size: The input's side, or its height and width as in 128x256. auto is the model's own
            size, in the pictures' proportions if --crop is whole.
        batch_size: Images per step.
        lr: Learning rate. In the quick recipe its default depends on the model.
        epochs: Epochs that train all weights, after the frozen ones.
        freeze_epochs: Epochs that train the classifier alone, first.
        min_steps: Pass over a small set several times an epoch, to take this many steps in all.
        unfrozen_lr_factor: Multiplies the learning rate after the frozen phase.
        head_lr_factor: Multiplies the classifier's learning rate.
        weight_decay: AdamW's decay while all weights train.
        frozen_weight_decay: AdamW's decay in the frozen phase.
        schedule: The learning rate over each phase.
        warmup: Share of a cosine phase spent warming up.
        label_smoothing: Smoothing of the training targets.
        drop_path: Stochastic depth. auto is timm's default for the model.
        augment: Shrink or crop training images at random, and flip them.
        crop_scale: Least share of the input that a whole picture is shrunk to in training. With
            another --crop, the least that a random crop keeps, which in the quick recipe is 0.4.
        flip: Mirror half the training images. Turn it off if left and right matter.
        crop: whole keeps all of each picture, in training too. center scores its middle, and none
            squeezes it to a square; both train on random crops.
        class_weight: balanced weights each class in the loss by the inverse of its size.
        costs: The cost of missing a class, as defect=10,crack=3; others cost 1. The model answers
            with the least expected cost, and --monitor defaults to cost.
        monitor: Validation metric behind checkpoints, early stopping, pruning and verdicts. For
            grades the default is kappa, for numbers mae, and for several labels mean_ap.
        patience: Stop after this many epochs of the last phase with no new best. 0 never does.
        rescore_train: Score the training set in eval mode after each epoch. Needs --augment false.
        seed: Seed of the initial weights and augmentation.
        shuffle_seed: Seed of the batch order. auto follows --seed.
        compile: torch.compile. auto uses it on CUDA when the job is long enough to repay it.
        experiment: MLflow experiment, created if need be.
        save_dir: Also copy the results here.
        report_images: Show your pictures in what is logged.
        dry_run: Only say how many trainings this takes, and about how long.
    """
