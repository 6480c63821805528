"""From a finished search to a winner, its model and a verdict."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from optuna.trial import TrialState

from transferlab import wording
from transferlab.commands import ModelOptions, RunOptions
from transferlab.config import Settings, as_params
from transferlab.console import redact
from transferlab.data.options import DataOptions
from transferlab.evaluation import statistics
from transferlab.evaluation.predictions import merit
from transferlab.evaluation.statistics import SeedRuns
from transferlab.experiments import publishing
from transferlab.experiments.children import Trained
from transferlab.experiments.references import weights_file
from transferlab.reports import tables
from transferlab.reports.model import ModelReport
from transferlab.results import Ranked, SweepResult, TrialRow, Winner
from transferlab.runtime.errors import TrainingFailed
from transferlab.runtime.predictor import Predictor
from transferlab.sweeps import report, selection
from transferlab.sweeps.confirmation import Confirmation
from transferlab.sweeps.search import KEPT_WEIGHTS, Search, trial_key
from transferlab.sweeps.spec import Params, Plan
from transferlab.sweeps.study import RUN_ID, counts, filled
from transferlab.workers.pool import Pool


@dataclass(frozen=True)
class _Choice:
    winner: SeedRuns
    seed: int
    trained: Trained
    weights: Path
    finalists: list[SeedRuns]
    tested: list[SeedRuns]  # On the test split: the winner, then the baseline if it is another.


@dataclass
class Conclusion:
    search: Search
    storage: str
    options: RunOptions
    model: ModelOptions
    earlier_scorings: int
    hardware: tuple[str, str]  # The driver's device and precision.

    def __post_init__(self) -> None:
        self._params: dict[str, Params] = {}

    def _name(self, params: Params) -> str:
        """A setting's name, made longer if rounding would give two settings the same one."""
        name = wording.setting_name({key: params[key] for key in self.search.plan.distributions})
        while self._params.setdefault(name, params) != params:
            name += "'"
        return name

    def _searched(self) -> list[SeedRuns]:
        """The settings with a complete trial and no failed one, best first."""
        search = self.search
        runs: dict[str, dict[int, Trained]] = {}
        failed = set()
        for trial in filter(counts, search.study.get_trials(deepcopy=False)):
            name, trained = self._name(trial.params), search.trained.get(trial_key(trial.number))
            if trial.state == TrialState.COMPLETE and trained:
                runs.setdefault(name, {})[trial.user_attrs["seed"]] = trained
            elif trial.state == TrialState.FAIL:
                failed.add(name)
        return selection.ranked(
            SeedRuns(name, {s: t.scores["val"] for s, t in seeds.items()}, search.plan.base.monitor)
            for name, seeds in runs.items()
            if name not in failed or runs.keys() <= failed
        )

    def reach(self, pool: Pool) -> SweepResult:
        plan, searched = self.search.plan, self._searched()
        if not searched:
            errors = [t.user_attrs.get("error", "") for t in self.search.study.trials]
            raise TrainingFailed(f"Every trial failed. {max(errors, key=bool, default='')}")
        choice = self._confirm(searched, pool) if plan.spec.finalists else self._take_best(searched)
        finalists, tested = choice.finalists, choice.tested
        pooled = statistics.seed_variance(searched + finalists)
        evidence = selection.Evidence(
            choice.winner,
            self._name(plan.baseline),
            search=selection.leader_against_rest(searched, pooled),
            finalists=selection.leader_against_rest(finalists) if finalists else [],
            confirming=bool(finalists),
            test=statistics.compare([(tested[0], tested[1])])[0] if len(tested) == 2 else None,
            test_score=tested[0] if tested else None,
            test_scorings=self.earlier_scorings + sum(len(each.runs) for each in tested),
        )
        settings = plan.settings(self._params[choice.winner.name], seed=choice.seed)
        scores = {"val": choice.trained.scores["val"]}
        if tested:
            scores["test"] = tested[0].runs[choice.seed]
        title, config = f"{choice.winner.name}, seed {choice.seed}", as_params(settings, plan.data)
        self._publish(choice.weights, ModelReport(title, scores, config, choice.trained.outcome))
        return self._result(evidence, searched, finalists, choice.trained, settings)

    def _confirm(self, searched: list[SeedRuns], pool: Pool) -> _Choice:
        search, baseline = self.search, self._name(self.search.plan.baseline)
        names = [*(each.name for each in searched[: search.plan.spec.finalists]), baseline]
        trials = filled(search.study)
        confirmation = Confirmation(search, {name: self._params[name] for name in names}, trials)
        finalists = selection.ranked(confirmation.run(pool))
        if not finalists:
            raise TrainingFailed("Every finalist failed on a fresh seed, and the baseline too.")
        winner, tested = finalists[0], []
        if "test" in search.planner.dataset.splits:
            sides = [winner, *(each for each in finalists[1:] if each.name == baseline)]
            tested = [confirmation.on_test(each.name, *self.hardware) for each in sides]
        values = {seed: run.metrics[winner.metric] for seed, run in winner.runs.items()}
        seed = max(values, key=lambda seed: merit(winner.metric, values[seed]))
        trained = confirmation.trained(winner.name, seed)
        file = confirmation.weights_file(winner.name, seed)
        return _Choice(winner, seed, trained, file, finalists, tested)

    def _take_best(self, searched: list[SeedRuns]) -> _Choice:
        """The best setting among those whose trials kept their weights."""
        search = self.search
        trials = {t.number: t for t in search.study.get_trials(False, [TrialState.COMPLETE])}
        kept = [trials[number] for number in search.best_first(list(trials))[:KEPT_WEIGHTS]]
        pairs = [(s, t) for s in searched for t in kept if s.name == self._name(t.params)]
        if not pairs:
            raise TrainingFailed(
                "The best trials' settings failed on other seeds. Set --finalists."
            )
        winner, trial = pairs[0]
        trained, file = search.trained[trial_key(trial.number)], search.weights_file(trial.number)
        if not file.exists():
            with weights_file(str(trained.run.id)) as logged:
                shutil.copyfile(logged, file)
        return _Choice(winner, trial.user_attrs["seed"], trained, file, [], [])

    def _publish(self, file: Path, model: ModelReport) -> None:
        recording, dataset = self.search.recording, self.search.planner.dataset
        assert model.outcome
        recording.run.log(model.outcome.metrics())
        with recording.run.artifacts() as folder:
            for split, scores in model.scores.items():
                tables.write_predictions(folder, split, scores)
                if split == "test":
                    recording.run.log(
                        {f"test_{name}": value for name, value in scores.metrics.items()}
                    )
            predictor = Predictor.open(file, *self.hardware)
            publishing.publish(
                recording, predictor, model, dataset, folder / "winner", self.options, self.model
            )

    def _ranked(self, each: SeedRuns) -> Ranked:
        params, interval = self._params[each.name], statistics.interval(each)
        return Ranked(
            name=each.name, params=params, value=each.mean, interval=interval, seeds=len(each.runs)
        )

    def _rows(self) -> list[TrialRow]:
        search, rows = self.search, []
        for trial in search.study.get_trials(deepcopy=False):
            attrs, trained = trial.user_attrs, search.trained.get(trial_key(trial.number))
            run = search.runs.get(trial.number) or (trained and trained.run)
            scored = trained and trial.state != TrialState.FAIL
            rows.append(
                TrialRow(
                    number=trial.number,
                    run_id=run.id if run else attrs.get(RUN_ID),
                    params=trial.params,
                    seed=attrs.get("seed"),
                    state=trial.state.name,
                    value=trained.outcome.best.value(search.plan.base.monitor)
                    if trained and scored
                    else None,
                    note=attrs.get("error", "" if counts(trial) else "interrupted, and run again"),
                )
            )
        # Optuna cannot change a finished trial, so links that an outage delayed go on the study.
        trials = search.study.get_trials(deepcopy=False)
        if late := {
            r.number: r.run_id
            for r in rows
            if r.run_id and RUN_ID not in trials[r.number].user_attrs
        }:
            search.study.set_user_attr("mlflow_run_ids", late)
        return rows

    def _result(
        self,
        evidence: selection.Evidence,
        searched: list[SeedRuns],
        finalists: list[SeedRuns],
        trained: Trained,
        settings: Settings,
    ) -> SweepResult:
        recording = self.search.recording
        recording.settle()
        result = SweepResult(
            run_id=recording.run_id,
            study=self.search.study.study_name,
            storage=redact(self.storage),
            objective=evidence.winner.metric,
            trials=self._rows(),
            ranking=[self._ranked(each) for each in searched],
            finalists=[self._ranked(each) for each in finalists],
            best=Winner(
                **dict(self._ranked(evidence.winner)),
                run_id=trained.run.id,
                model_uri=publishing.model_uri(recording),
                command=_command(self.search.plan, settings),
            ),
            search_comparisons=evidence.search,
            finalist_comparisons=evidence.finalists,
            test=evidence.test,
            confirmed=evidence.confirmed,
            test_scorings=evidence.test_scorings,
            verdict=evidence.verdict(),
        )
        with recording.run.artifacts() as folder:
            report.write(folder, result, self.search)
        return result


def _command(plan: Plan, settings: Settings) -> str:
    data = {name: value for name, value in plan.data if value != getattr(DataOptions(), name)}
    changes = settings.differences(Settings(recipe=settings.recipe))
    words = ["transferlab", "finetune"]
    for name, value in (data | {"recipe": settings.recipe} | changes).items():
        text = str(value).lower() if isinstance(value, bool) else str(value)
        words += [f"--{name.replace('_', '-')}", "auto" if value is None else text]
    return redact(shlex.join(words))
