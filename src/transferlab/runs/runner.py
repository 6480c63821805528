"""The one way in which anything is trained: jobs in, results out, and each recorded as a run."""

import shutil
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from transferlab.config import DeviceOptions, as_params
from transferlab.data.dataset import Item
from transferlab.evaluation import calibration
from transferlab.evaluation.predictions import Predictions
from transferlab.host.paths import digest, replacing
from transferlab.migrations import studies
from transferlab.reports.model_report import ModelReport
from transferlab.runs import run_files
from transferlab.runs.clock import Clock
from transferlab.runs.model_answers import score
from transferlab.runs.model_lookup import CHECKPOINT
from transferlab.runtime.errors import TransferlabError, first_line
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tensorfile import Tensors
from transferlab.text import console
from transferlab.text.wording import SPLIT_NAMES
from transferlab.tracking import system_metrics
from transferlab.tracking.run_logging import ROLE, Run
from transferlab.tracking.session import RunSession
from transferlab.tracking.store import SETTING_TAGS, WEIGHTS_DIGEST
from transferlab.training.finetune import state_saver
from transferlab.training.job import Epoch, Job, TrainingResult
from transferlab.workers.handles import WorkerHandle
from transferlab.workers.pool import Ended, Pool, Steps
from transferlab.workers.worker import WorkerDied

_KEY = "transferlab.task"
_IN_STUDY = "This is one training of a study, whose own run has the verdict."
Keep = Callable[[Job, TrainingResult], bool]
Stop = Callable[[Job, Epoch], str | None]  # Gives the reason, as in "it was behind".


def always(*_: object) -> bool:
    return True


def never(*_: object) -> bool:
    return False


def go_on(*_: object) -> None:
    return None


class Runner:
    """Trains jobs on workers. It owns their runs, progress, failures, resuming and kept weights.

    `results` and `runs` are by job key, and include what earlier commands finished. `device` is
    where the driver itself scores a kept model.
    """

    def __init__(
        self,
        session: RunSession,
        workers: list[WorkerHandle],
        device: DeviceOptions,
        clock: Clock,
        quiet: bool = False,
    ) -> None:
        self.clock = clock
        self.session, self.workers, self._device, self._quiet = session, workers, device, quiet
        self.results: dict[str, TrainingResult] = {}
        self.runs: dict[str, Run] = {}
        self._pool = Pool(workers)
        if session.resumed:
            self._restore()
        clock.start()

    def _restore(self) -> None:
        session, store = self.session, self.session.store
        session.settle_or_raise()
        for child in store.children(session.run_id):
            if child.info.status == "FINISHED" and (key := child.data.tags.get(_KEY)):
                self.results[key] = run_files.read_result(store, child)
                self.runs[key] = session.run.relative(child.info.run_id)
        own = store.run(session.run_id)
        if self._file(Job.key).exists() and store.has(own, run_files.OUTCOME):
            self.results[Job.key], self.runs[Job.key] = (
                run_files.read_result(store, own),
                session.run,
            )

    def run(
        self,
        jobs: Iterable[Job | None],
        label: str,
        total: int | None,
        keep: Keep = never,
        log_weights: bool = True,
        stop: Stop = go_on,
    ) -> Iterator[Ended]:
        """Each job with its result, or with the error that made it fail alone, as it ends.

        A job that has a result already is not trained again. The next job is asked for only once a
        worker is free, and None means that there is none until another has ended. `stop` is asked
        after each epoch, and `keep` at the end. Kept weights stay on this machine until the command
        ends, and with `log_weights` go to the job's run too.
        """
        reused: list[Ended] = []

        def not_done() -> Iterator[Job | None]:
            for job in jobs:
                result = job and self.results.get(job.key)
                if job and result and (not keep(job, result) or self.has_weights(job.key)):
                    reused.append((job, result))
                    self._tick(job, slice(None), worked=False)
                    advance()
                else:
                    yield job

        steps = partial(self._steps, keep=keep, log_weights=log_weights, stop=stop)
        with console.bar(label, total) as advance:
            for job, result in self._pool.run(not_done(), steps):
                if isinstance(result, TransferlabError) and job.kind:
                    console.say(f"{job.title} failed. {result}")
                advance()
                yield job, result
        yield from reused

    def run_one(self, job: Job) -> TrainingResult:
        """Train a job and keep its weights. Its failure is raised."""
        ((_, result),) = self.run([job], "Trainings", 1, keep=always)
        if isinstance(result, TransferlabError):
            raise result
        return result

    def _steps(self, job: Job, keep: Keep, log_weights: bool, stop: Stop) -> Steps:
        parent = self.session.run
        run = parent.child(job.name, job.kind, job.tags | {_KEY: job.key}) if job.kind else parent
        self.runs[job.key] = run
        run.log(config=job.params, tags=None if job.kind else job.tags)
        try:
            result, stopped = yield from self._train(job, run, stop)
            if keep(job, result):
                self._save_weights(job, result, (yield ("best_weights",)))
                if log_weights:
                    self.log_weights(job.key)
            self._log_result(job, run, result, stopped)
            yield ("release",)
        except Exception as error:
            if job.kind:  # The session ends the command's own run.
                run.describe(f"Failed: {first_line(error)}", self._to_study)
                run.set_status("KILLED" if isinstance(error, WorkerDied) else "FAILED")
            raise
        if job.kind:
            run.set_status("FINISHED")
        self.results[job.key] = result
        return result

    def _train(
        self, job: Job, run: Run, stop: Stop
    ) -> Generator[Any, Any, tuple[TrainingResult, str | None]]:
        total, metric = job.settings.total_epochs, job.settings.metric
        say, prefix = (console.say_in_log, f"{job.title}, ") if job.kind else (console.say, "")
        saved: list[Epoch] = yield ("start", replace(job, state_file=self._state_file(job)))
        if saved:
            console.say(f"{job.title} goes on after epoch {len(saved)}.")
        stopped, restored = None, len(saved)
        with console.bar(job.name, total) as advance:
            while not stopped and (epoch := saved.pop(0) if saved else (yield ("advance",))):
                left = self._tick(job, slice(epoch.epoch - 1, epoch.epoch), epoch.epoch > restored)
                # The outbox drops an epoch that this run has had already.
                load = {} if job.kind else system_metrics.metrics()
                run.log(epoch.metrics() | load, epoch=epoch.epoch)
                if not self._quiet:
                    say(prefix + epoch.line(total, metric) + left)
                advance()
                reason = stop(job, epoch)
                stopped = None if saved else reason  # Epochs that are trained already all count.
        result: TrainingResult = yield ("result",)
        done = len(result.history)
        left = self._tick(job, slice(done, None), worked=done == total)
        if job.kind:
            ending = "complete" if done == total else f"stopped early after epoch {done}"
            ending += f", as {stopped}" if stopped else ""
            value = metric.format(result.held_out[metric.name])
            score = f"{SPLIT_NAMES[result.basis]} {metric.label} {value}"
            (say if self._quiet else console.say)(f"{job.title}: {ending}; {score}{left}")
        return result, stopped

    def _tick(self, job: Job, steps: slice, worked: bool) -> str:
        """Tell the clock that these steps of a job are over. Returns words for the time left."""
        if not (seconds := self.clock.steps_of(job)):
            return ""
        self.clock.advance(sum(seconds[steps]), worked)
        console.show_status(f"Whole job: {self.clock.left()}")
        return f"; {self.clock.left()}"

    def _state_file(self, job: Job) -> Path | None:
        """Named by what is trained, as an interrupted trial is run again under another key."""
        if not all(worker.shares_disk for worker in self.workers):
            return None
        params = studies.naming_a_state(job.params)
        name = f"state-{digest(params, job.cache_keys, job.name)}" if job.kind else "state"
        return self.session.folder / f"{name}.safetensors"

    @property
    def _to_study(self) -> dict[str, str]:
        return {"Its study": self.session.page()}

    def _log_result(self, job: Job, run: Run, result: TrainingResult, stopped: str | None) -> None:
        report = ModelReport(job.title, result.scores, job.params, result, stopped=stopped or "")
        if job.kind:
            report.in_study, report.otherwise = True, _IN_STUDY
            run.describe(f"{job.title}:\n{report.verdict}", self._to_study)
        with run.artifacts() as folder:
            run_files.write_config(folder, job.params)
            run_files.write_result(folder, result)
            report.write(folder)
        run.log(result.metrics())
        if job.test is not None:
            run_files.log_scores(run, "test", result.scores["test"], job.test.items)

    def score_on_test(self, key: str, items: list[Item]) -> Predictions:
        """Score a kept model on the test split, and add that to its result and its run."""
        result, run = self.results[key], self.runs[key]
        predictor = self.predictor(key)
        result.scores["test"] = score(predictor, items)
        result.scores.update(calibration.decided(result.scores, predictor.config.task))
        scores = result.scores["test"]
        with run.artifacts() as folder:
            run_files.write_result(folder, result)
        run_files.log_scores(run, "test", scores, items)
        return scores

    def run_id(self, key: str, wait: float = 0) -> str | None:
        """None until the store has created the job's run, which this waits so many seconds for."""
        if not (run := self.runs.get(key)):
            return None
        self.session.uploader.wait(patience=0, limit=wait, run=run.key)
        return run.id

    def tag(self, key: str, tags: dict[str, object]) -> None:
        if run := self.runs.get(key):
            run.log(tags=tags)

    def mark(self, roles: Mapping[str, Sequence[str]]) -> None:
        """Give the children these roles, by job key, in place of any that they had."""
        if not self.session.settle():
            return
        for child in self.session.store.children(self.session.run_id):
            own = roles.get(child.data.tags.get(_KEY, ""), ())
            if ", ".join(own) != child.data.tags.get(ROLE, ""):
                self.session.run.relative(child.info.run_id).mark(child.info.run_name, own)

    def url(self, run_id: str) -> str:
        return self.session.store.url(self.session.page(run_id))

    def _file(self, key: str) -> Path:
        return self.session.folder / f"{key}.safetensors"

    def _save_weights(self, job: Job, result: TrainingResult, weights: Tensors) -> None:
        # Starting weights go by their content and not by their path, which may be private.
        private = "weights" if WEIGHTS_DIGEST in job.tags else ""
        settings = {
            name: value for name, value in as_params(job.settings).items() if name != private
        }
        origin = {
            "settings": settings,
            "tags": {k: job.tags[k] for k in SETTING_TAGS if k in job.tags},
        }
        fitted = result.scores[result.basis].task
        config = replace(job.model_config, task=fitted, origin=origin)
        state_saver.save(self._file(job.key), (weights, config.to_json()))

    def has_weights(self, key: str) -> bool:
        store, run_id = self.session.store, self.runs[key].id
        return self._file(key).exists() or bool(run_id and store.has(store.run(run_id), CHECKPOINT))

    def weights(self, key: str) -> Path:
        """The file of a job's weights, fetched from its run if an earlier command kept them."""
        if not self._file(key).exists():
            store = self.session.store
            uri = f"{store.run(str(self.runs[key].id)).info.artifact_uri}/{CHECKPOINT}"
            with store.download(uri) as logged, replacing(self._file(key)) as partial_file:
                shutil.copyfile(logged, partial_file)
        return self._file(key)

    def predictor(self, key: str) -> Predictor:
        return Predictor.open(self.weights(key), self._device.device)

    def log_weights(self, key: str) -> None:
        with self.runs[key].artifacts() as folder:
            (folder / CHECKPOINT).parent.mkdir()
            shutil.copyfile(self.weights(key), folder / CHECKPOINT)

    def discard_weights(self, key: str) -> None:
        self.runs[key].discard(CHECKPOINT, harmless=True)
        self._file(key).unlink(missing_ok=True)
