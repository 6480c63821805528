"""The candidates of `auto`: probes of a few backbones, and then perhaps one fine-tune."""

import time
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution

from transferlab import console
from transferlab.config import ProbeOptions, ResolvedSettings, Settings, listed
from transferlab.data import augment
from transferlab.evaluation.predictions import Predictions
from transferlab.runs import estimates
from transferlab.runs.planner import Planner, resolve, resolve_probe
from transferlab.runs.runner import Runner, always
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import InputError, TransferlabError, first_line
from transferlab.studies import probing
from transferlab.studies.auto import decisions
from transferlab.studies.auto.interface import AutoOptions, Candidate
from transferlab.studies.sweep.search import links_to_run
from transferlab.studies.sweep.storage import STATE_TAG, TRIAL_TAG, show_link
from transferlab.training import familiarity, timing
from transferlab.training.job import Epoch, Job, TrainingResult
from transferlab.training.timing import Pace

# The cheapest first.
BACKBONES = ("convnext_tiny.fb_in22k", "vit_small_patch14_reg4_dinov2.lvd142m")
GPU_BACKBONES = (*BACKBONES, "vit_base_patch14_dinov2.lvd142m")
# For saving a model, drawing its report and logging it.
_CLOSING_SECONDS = 8
# The share by which a fine-tune may overrun the time. Whole epochs mostly leave some unused.
_OVERRUN = 0.05
_FINETUNE = "finetune"


class Search:
    """Decides what to train in the time left. The Optuna study holds all that it must remember."""

    runner: Runner
    study: optuna.Study

    def __init__(self, planner: Planner, options: AutoOptions, began: float, dry_run: bool) -> None:
        self._planner, self._options, self._seconds = planner, options, 60 * options.minutes
        self._splits = splits = planner.dataset.splits
        sizes = len(splits["train"]), len(splits.get("val", ()))
        self.clock = estimates.Clock(began, planner.sample_job, *sizes, dry_run)
        self._shared = options.model_dump(include=set(ProbeOptions.model_fields) - {"model_name"})
        gpu = Hardware.choose(options.device).device.type == "cuda"
        names = listed(options.model_name or "") or (GPU_BACKBONES if gpu else BACKBONES)
        self._backbones = [resolve_probe(ProbeOptions(**self._shared), name) for name in names]
        self._test_seconds: dict[str, float] = {}  # For each probe, to score it if it wins.
        self._ahead = False  # Whether the fine-tune has passed the best probe.
        self.ended: list[tuple[Job, TrainingResult]] = []
        self.skipped: dict[str, str] = {}
        self.notes: list[str] = []

    @property
    def device(self) -> ResolvedSettings:
        return self._backbones[0]

    def seconds_left(self) -> float:
        return self._seconds - self.clock.spent() - _CLOSING_SECONDS

    def announce(self, dry_run: bool) -> None:
        """Refuses, before any work, if no backbone can be had or the first cannot make its pass."""
        needed = next(filter(None, map(self._pass_seconds, self._backbones)), None)
        if needed is None:
            raise InputError("No backbone can be used.\n" + "\n".join(self.skipped.values()))
        if (short := needed - self.seconds_left()) > 0.1 * self._seconds:
            enough = (self._seconds + 1.1 * short) / 60 + 0.05
            raise InputError(
                f"One pass over these images does not fit in {self._options.minutes:g} minutes on "
                f"this machine. Give --minutes {enough:.1f} or more."
            )
        trainings = len(self._backbones) - len(self.skipped) + ("val" in self._splits)
        note = (
            "That is at most: it stops after its probes if a fine-tune could not be shown to help."
        )
        estimates.announce(trainings, self._seconds, dry_run, [note])

    def _pass_seconds(self, settings: ResolvedSettings) -> float | None:
        """The time of a backbone's pass over every split, or None if it has to be skipped."""
        if settings.model_name in self.skipped:
            return None
        try:
            fitting, testing = probing.seconds(self._planner, settings, alone=False)
        except InputError as error:
            self._skip(settings, first_line(error))
            return None
        self._test_seconds[settings.model_name] = testing
        return fitting + testing

    def _skip(self, settings: ResolvedSettings, reason: str) -> None:
        self.skipped[settings.model_name] = reason
        console.say(f"Skipping {settings.model_name}. {reason}")

    def run(self, runner: Runner, study: optuna.Study) -> None:
        self.runner, self.study = runner, study
        self.clock.began -= study.user_attrs.get("seconds", 0)
        for settings in self._backbones:
            self._probe(settings)
        if not self.ended:
            raise TransferlabError("No probe could be fitted.\n" + "\n".join(self.skipped.values()))
        if settings_of_finetune := self._plan_finetune():
            self._finetune(settings_of_finetune)

    def best(self) -> list[tuple[Job, TrainingResult]]:
        """The best on validation first. The sort is stable, so a tie goes to the cheaper model."""
        metric = self.device.metric
        return sorted(
            self.ended, key=lambda each: -round(metric.signed(each[1].best.value(metric)), 12)
        )

    def _best_scores(self) -> Predictions:
        scores = self.best()[0][1].scores
        return scores.get("val") or scores["cv"]

    def _probe(self, settings: ResolvedSettings) -> None:
        began, seconds = time.monotonic(), self._pass_seconds(settings)
        if seconds is None:
            return
        if self.ended and probing.key(settings) not in self.runner.results:
            if seconds > self.seconds_left() or _FINETUNE in self.study.user_attrs:
                return self._skip(settings, "There is not enough time left for it.")
            costly = "val" in self._splits and seconds > 0.1 * self.seconds_left()
            if costly and decisions.far_short(self._best_scores()):
                reason = "Frozen features do poorly here, so its time goes to a fine-tune."
                return self._skip(settings, reason)
        console.say(probing.describe(settings))
        self._train(probing.job(self._planner, settings, "candidate"), began)

    def _plan_finetune(self) -> ResolvedSettings | None:
        if planned := self.study.user_attrs.get(_FINETUNE):  # By a command that was interrupted.
            return resolve(Settings(**planned))
        if "val" not in self._splits:
            self.notes.append("No fine-tune was tried: there are too few images to judge one by.")
            return None
        val, backbone = self._best_scores(), self.best()[0][0].settings.model_name
        if not decisions.could_show_a_gain(val, self.device.metric):
            self.notes.append(
                f"No fine-tune was tried: the probe gets {(~val.correct).sum()} of "
                f"{len(val):,} validation images wrong, too few to show another model to be better."
            )
            return None

        def at(size: int, **more: Any) -> ResolvedSettings:
            # Small inputs and few epochs leave little room for hard crops.
            fields: dict[str, Any] = self._shared | {
                "flip": self._options.flip,
                "crop_scale": 0.6,
                "compile": "never",
            }
            return resolve(Settings(**fields, model_name=backbone, img_size=size, **more))

        profiled = min(len(self._splits["train"]), familiarity.SAMPLE)
        scored = profiled + len(val) + len(self._splits.get("test", []))
        # Where the probe may well win, there must be time left to score it instead.
        for_probe = 0 if decisions.far_short(val) else self._test_seconds[backbone]

        def seconds_left(pace: Pace) -> float:
            return (
                (self.seconds_left() + _OVERRUN * self._seconds)
                - decoding
                - max(for_probe, scored * pace.final_scoring)
            )

        sizes = len(self._splits["train"]), len(val)
        try:
            decoding = self._planner.decoding_seconds(at(decisions.FIRST_TIMED))
            found = decisions.size_and_epochs(
                lambda size: timing.remembered(self._planner.sample_job(at(size)), again=True),
                seconds_left,
                *sizes,
            )
        except TransferlabError as error:
            self.notes.append(f"No fine-tune was tried: {first_line(error)}")
            return None
        if not found:
            self.notes.append("A fine-tune might do better, but needs more --minutes.")
            return None
        settings = at(found[0], epochs=found[1])
        self.study.set_user_attr(_FINETUNE, settings.model_dump())
        return settings

    def _finetune(self, settings: ResolvedSettings) -> None:
        console.say(
            f"Fine-tuning {settings.model_name} at size {settings.img_size} for {settings.epochs} "
            f"epochs.\n{augment.describe(settings)}"
        )
        began, name = time.monotonic(), f"finetune-{settings.model_name.partition('.')[0]}"
        job = replace(self._planner.job(settings), key=_FINETUNE, name=name, kind="candidate")
        job = replace(job, label=f"The fine-tune of {settings.model_name}")
        self.clock.planned = self.clock.training(settings)
        self.clock.start()
        self._train(job, began)

    def _out_of_time(self, job: Job, epoch: Epoch) -> str | None:
        """Stops if one more epoch, and scoring the model that leads, would overrun the time."""
        self._save_time()
        if epoch.epoch >= job.settings.total_epochs:
            return None
        metric, (probe, probed) = job.settings.metric, self.best()[0]
        self._ahead |= metric.signed(epoch.value(metric) - probed.best.value(metric)) > 0
        scoring = self._test_seconds[probe.settings.model_name]
        if self._ahead:
            scoring = self.clock.scoring(
                job.settings, len(job.val) + len(self._splits.get("test", []))
            )
        late = epoch.epoch_seconds + scoring > self.seconds_left() + _OVERRUN * self._seconds
        if late:
            self.notes.append(f"The fine-tune ran out of time after epoch {epoch.epoch}.")
        return "the time ran out" if late else None

    def _save_time(self) -> None:
        self.study.set_user_attr("seconds", self.clock.spent())

    def _train(self, job: Job, began: float) -> None:
        """Train a candidate, unless an earlier command has, and add it to the study."""
        trials = {trial.user_attrs["key"]: trial.number for trial in self.study.trials}
        tags = {TRIAL_TAG: trials.get(job.key, len(trials)), "optuna.study": self.study.study_name}
        job = replace(job, tags=job.tags | tags)
        ((_, result),) = self.runner.run([job], "Candidates", 1, always, False, self._out_of_time)
        value = None
        if isinstance(result, TransferlabError):
            self.notes.append(f"{job.name} failed: {first_line(result)}")
        else:
            self.ended.append((job, result))
            value = result.best.value(job.settings.metric)
        if job.key not in trials:
            probe, settings = job.model_config.is_probe, job.settings
            params = {"method": "probe" if probe else _FINETUNE, "model_name": settings.model_name}
            choices = {
                "method": ["probe", _FINETUNE],
                "model_name": [each.model_name for each in self._backbones],
            }
            state = (
                optuna.trial.TrialState.FAIL if value is None else optuna.trial.TrialState.COMPLETE
            )
            attrs: dict[str, Any] = {
                "key": job.key,
                **links_to_run(self.runner, job.key),
                "img_size": settings.img_size,
            }
            attrs |= {
                "epochs": None if probe else settings.epochs,
                "seconds": time.monotonic() - began,
            }
            distributions: Any = {
                name: CategoricalDistribution(each) for name, each in choices.items()
            }
            self.runner.tag(job.key, {STATE_TAG: state.name})
            self.study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=value,
                    params=params,
                    distributions=distributions,
                    user_attrs=attrs,
                )
            )
            show_link(self.study, self.study.trials[-1])
        self._save_time()

    def candidates(self) -> dict[str, Candidate]:
        """By job key, in the order that they were tried."""
        return {
            trial.user_attrs["key"]: Candidate(
                **trial.params,
                **{name: trial.user_attrs[name] for name in ("img_size", "epochs", "seconds")},
                run_id=self.runner.run_id(trial.user_attrs["key"]),
                value=trial.value,
            )
            for trial in self.study.trials
        }
