"""The candidates of `auto`: probes of a few backbones, and then perhaps one fine-tune."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState

from transferlab.config import ProbeOptions, ProbeSettings, ResolvedSettings, Settings, listed
from transferlab.data import augment
from transferlab.evaluation import task_options
from transferlab.evaluation.predictions import Predictions
from transferlab.runs import review_rules
from transferlab.runs.opening import Opening
from transferlab.runs.planner import resolve
from transferlab.runs.runner import Runner, always
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import InputError, TrainingFailed, TransferlabError, first_line
from transferlab.studies import probing
from transferlab.studies.auto import finetune_plan
from transferlab.studies.auto.interface import AutoOptions, Candidate
from transferlab.studies.sweep.search import links_to_run
from transferlab.studies.sweep.storage import STATE_TAG, TRIAL_TAG, show_link
from transferlab.text import console
from transferlab.training import familiarity
from transferlab.training.finetune import timing
from transferlab.training.finetune.timing import Pace
from transferlab.training.job import Epoch, Job, TrainingResult

# The cheapest first.
BACKBONES = ("convnext_tiny.fb_in22k", "vit_small_patch14_reg4_dinov2.lvd142m")
GPU_BACKBONES = (*BACKBONES, "vit_base_patch14_dinov2.lvd142m")
# For saving a model, drawing its report and logging it.
_CLOSING_SECONDS = 8
# The share by which a fine-tune may overrun the time. Whole epochs mostly leave some unused.
_OVERRUN = 0.05
_FINETUNE = "finetune"


def backbone_names(options: AutoOptions) -> Sequence[str]:
    gpu = Hardware.choose(options.device).device.type == "cuda"
    return listed(options.model_name or "") or (GPU_BACKBONES if gpu else BACKBONES)


class Candidates:
    """Decides what to train in the time left. The Optuna study holds all that it must remember."""

    runner: Runner
    study: optuna.Study

    def __init__(self, planner: Opening, options: AutoOptions) -> None:
        self._planner, self._options, self._seconds = planner, options, 60 * options.minutes
        self._splits, self.clock = planner.dataset.splits, planner.clock
        self._shared = options.model_dump(include=set(ProbeOptions.model_fields) - {"model_name"})
        names = backbone_names(options)
        self._backbones = probing.backbones(ProbeOptions(**self._shared), names)
        self._names: dict[str, str] = {}  # Each job's backbone, by the job's key.
        self._test_seconds: dict[str, float] = {}  # By job key, to score it if it wins.
        self._ahead = False  # Whether the fine-tune has passed the best probe.
        self._lap = 0.0  # When the time was last saved.
        self._chosen = ""  # The key of the probe that cross-validation chose.
        self._waiting: list[Job] = []  # For their trials.
        self.ended: list[tuple[Job, TrainingResult]] = []
        self.skipped: dict[str, str] = {}
        self.notes: list[str] = []

    @property
    def first_probe(self) -> ProbeSettings:
        """Its device and its metric are those of every candidate."""
        return next(iter(self._backbones.values()))

    def seconds_left(self) -> float:
        return self._seconds - self.clock.spent() - _CLOSING_SECONDS

    def announce(self) -> None:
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
        self.clock.announce(trainings, self._seconds, [note])

    def _probe_settings(self, backbone: str) -> ProbeSettings:
        """Shaping loads the backbone's weights, so it waits until they are wanted."""
        return self._planner.shaped(self._backbones[backbone])

    def _pass_seconds(self, backbone: str) -> float | None:
        """The time of a backbone's pass over every split, or None if it has to be skipped."""
        if backbone in self.skipped:
            return None
        try:
            method, settings = self._planner.probe, self._probe_settings(backbone)
            fitting = method.seconds(settings)
            testing = method.testing_seconds(settings)
        except (InputError, TrainingFailed) as error:
            self._skip(backbone, first_line(error))
            return None
        self._test_seconds[probing.key(backbone)] = testing
        return fitting + testing

    def _skip(self, backbone: str, reason: str) -> None:
        self.skipped[backbone] = reason
        console.say(f"Skipping {backbone}. {reason}")

    def run(self, runner: Runner, study: optuna.Study) -> None:
        self.runner, self.study = runner, study
        self.clock.began -= study.user_attrs.get("seconds", 0)
        self._seconds_of = study.user_attrs.get("candidate_seconds", {})
        for backbone in self._backbones:
            self._probe(backbone)
        if not self.ended:
            raise TransferlabError("No probe could be fitted.\n" + "\n".join(self.skipped.values()))
        backbone = self._names[self.best()[0][0].key]
        if settings := self._plan_finetune(backbone):
            self._finetune(backbone, settings)
        if "val" not in self._splits:  # Only now is the winner's score known.
            self._chosen = probing.settle_choice(runner, self.ended).key
            for job in self._waiting:
                self._add_trial(job)

    def value(self, job: Job) -> float | None:
        """The score that a candidate is listed with, or None if it failed."""
        if not (result := self.runner.results.get(job.key)):
            return None
        return result.held_out[job.settings.monitor]

    def best(self) -> list[tuple[Job, TrainingResult]]:
        """The best first. The sort is stable, so a tie goes to the cheaper model."""

        def standing(job: Job) -> tuple[bool, float]:
            score = job.settings.metric.signed(self.value(job) or 0)
            return job.key != self._chosen, -round(score, 12)

        return sorted(self.ended, key=lambda each: standing(each[0]))

    def has_time_to_test(self, jobs: Iterable[Job]) -> bool:
        seconds = sum(self._test_seconds[job.key] for job in jobs)
        return seconds <= self.seconds_left() + 2 * _OVERRUN * self._seconds

    def _best_scores(self) -> Predictions:
        result = self.best()[0][1]
        return result.scores[result.basis]

    def _probe(self, backbone: str) -> None:
        self._lap, seconds = self.clock.spent(), self._pass_seconds(backbone)
        if seconds is None:
            return
        if self.ended and probing.key(backbone) not in self.runner.results:
            if seconds > self.seconds_left() or _FINETUNE in self.study.user_attrs:
                return self._skip(backbone, "There is not enough time left for it.")
            costly = "val" in self._splits and seconds > 0.1 * self.seconds_left()
            if costly and finetune_plan.far_short(self._best_scores()):
                reason = "Frozen features do poorly here, so its time goes to a fine-tune."
                return self._skip(backbone, reason)
        settings = self._probe_settings(backbone)
        try:
            job = probing.job(self._planner.probe, backbone, settings, "candidate")
        except TrainingFailed as error:
            return self._skip(backbone, first_line(error))
        self._train(backbone, job)

    def _plan_finetune(self, backbone: str) -> ResolvedSettings | None:
        if planned := self.study.user_attrs.get(_FINETUNE):  # By a command that was interrupted.
            return resolve(Settings(**planned))
        if "val" not in self._splits:
            self.notes.append("No fine-tune was tried: there are too few images to judge one by.")
            return None
        val, probed = self._best_scores(), self._backbones[backbone]
        if not finetune_plan.could_show_a_gain(val, self.first_probe.metric):
            self.notes.append(
                f"No fine-tune was tried: the probe errs too little on the {len(val):,} validation "
                "images for them to show another model to be better."
            )
            return None

        def at(size: int, **more: Any) -> ResolvedSettings:
            fields: dict[str, Any] = self._shared | {
                "flip": self._options.flip,
                "compile": "never",
                "model_name": probed.model_name,
                "weights": probed.weights,
            }
            fields |= task_options.defaults(self._planner.dataset.task, fields)
            if self._options.crop != "whole":
                fields["crop_scale"] = 0.6  # Small inputs and few epochs cannot bear hard crops.
            return self._planner.shaped(resolve(Settings(**fields, img_size=size, **more)))

        profiled = min(len(self._splits["train"]), familiarity.SAMPLE)
        scored = profiled + len(val) + len(self._splits.get("test", []))
        # Where the probe may well win, there must be time left to score it instead.
        for_probe = 0 if finetune_plan.far_short(val) else self._test_seconds[probing.key(backbone)]

        def seconds_left(pace: Pace) -> float:
            return (
                (self.seconds_left() + _OVERRUN * self._seconds)
                - decoding
                - max(for_probe, scored * pace.final_scoring)
            )

        sizes = len(self._splits["train"]), len(val)
        try:
            review_rules.check(self._planner.dataset, self._planner.model)
            decoding = self._planner.finetune.decoding_seconds(at(finetune_plan.FIRST_TIMED))
            found = finetune_plan.size_and_epochs(
                lambda size: timing.remembered(
                    self._planner.finetune.sample_job(at(size)), again=True
                ),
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

    def _finetune(self, backbone: str, settings: ResolvedSettings) -> None:
        console.say(
            f"Fine-tuning {backbone} for {settings.epochs} epochs.\n{augment.describe(settings)}"
        )
        self._lap, name = self.clock.spent(), f"finetune-{settings.model_name.partition('.')[0]}"
        job = replace(
            self._planner.finetune.job(settings), key=_FINETUNE, name=name, kind="candidate"
        )
        self.clock.planned = self._planner.finetune.seconds(settings)
        self._test_seconds[job.key] = self._planner.finetune.testing_seconds(settings)
        self.clock.start()
        self._train(backbone, replace(job, label=f"The fine-tune of {backbone}"))
        result = self.runner.results.get(_FINETUNE)
        if result and len(result.history) < settings.epochs:
            self.notes.append(
                f"The fine-tune ran out of time after epoch {len(result.history)} of "
                f"{settings.epochs}. Trained again, it would run them all."
            )

    def _out_of_time(self, job: Job, epoch: Epoch) -> str | None:
        """Stops if one more epoch, and scoring the model that leads, would overrun the time."""
        self._save_time(job)
        if epoch.epoch >= job.settings.total_epochs:
            return None
        metric, (probe, probed) = job.settings.metric, self.best()[0]
        self._ahead |= metric.signed(epoch.val[metric.name] - probed.held_out[metric.name]) > 0
        scoring = self._test_seconds[probe.key]
        if self._ahead:
            scoring = self._planner.finetune.pacer.scoring(
                job.settings, len(job.val) + len(self._splits.get("test", []))
            )
        late = epoch.epoch_seconds + scoring > self.seconds_left() + _OVERRUN * self._seconds
        return "the time ran out" if late else None

    def _save_time(self, job: Job) -> None:
        """Add the time since the last call to this job's, so that an interruption loses none."""
        now = self.clock.spent()
        self._seconds_of[job.key] = self._seconds_of.get(job.key, 0) + now - self._lap
        self._lap = now
        self.study.set_user_attr("candidate_seconds", self._seconds_of)
        self.study.set_user_attr("seconds", now)

    def _train(self, backbone: str, job: Job) -> None:
        """Train a candidate, unless an earlier command has, and add it to the study."""
        trials = {trial.user_attrs["key"]: trial.number for trial in self.study.trials}
        number = trials.get(job.key, len(trials) + len(self._waiting))
        job = replace(
            job, tags=job.tags | {TRIAL_TAG: number, "optuna.study": self.study.study_name}
        )
        self._names[job.key] = backbone
        ((_, result),) = self.runner.run([job], "Candidates", 1, always, False, self._out_of_time)
        if isinstance(result, TransferlabError):
            self.notes.append(f"{job.name} failed: {first_line(result)}")
        else:
            self.ended.append((job, result))
        self._save_time(job)
        if job.key in trials:
            return
        if job.val:
            self._add_trial(job)
        else:
            self._waiting.append(job)

    def _add_trial(self, job: Job) -> None:
        result = self.runner.results.get(job.key)
        state = TrialState.COMPLETE if result else TrialState.FAIL
        epochs = len(result.history) if result else job.settings.total_epochs
        self.runner.tag(job.key, {STATE_TAG: state.name})
        trial = optuna.trial.create_trial(
            state=state,
            value=self.value(job),
            params={"method": job.model_config.method, "model_name": self._names[job.key]},
            distributions={
                "method": CategoricalDistribution(["probe", "finetune"]),
                "model_name": CategoricalDistribution(list(self._backbones)),
            },
            user_attrs={
                "key": job.key,
                **links_to_run(self.runner, job.key),
                "img_size": job.settings.img_size,
                "epochs": epochs or None,
                "seconds": self._seconds_of[job.key],
            },
        )
        self.study.add_trial(trial)
        show_link(self.study, self.study.trials[-1])

    def listed(self) -> dict[str, Candidate]:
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
