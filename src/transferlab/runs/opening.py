"""How every command that trains on the user's images begins."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from transferlab.config import DeviceOptions, ModelOptions, TrainingRunOptions, as_params
from transferlab.data.dataset import Dataset
from transferlab.data.options import DataOptions
from transferlab.reports import tables
from transferlab.runs import review_rules, run_files
from transferlab.runs.clock import Clock
from transferlab.runs.planner import Planner
from transferlab.runs.runner import Runner
from transferlab.text import wording
from transferlab.tracking.session import Invocation, RunSession, RunTarget, record
from transferlab.tracking.store import DATASET_DIGEST
from transferlab.workers import handles
from transferlab.workers.handles import WorkerHandle


class Opening(Planner):
    """A planner that has checked what was asked, and can then open the command's run.

    `model` is for a command that publishes one, which `cross_validates` if it can be a probe.
    """

    def __init__(
        self,
        target: RunTarget,
        dataset: Dataset,
        data: DataOptions,
        output: TrainingRunOptions,
        model: ModelOptions | None = None,
        cross_validates: bool = False,
    ) -> None:
        self.target, self.output, self.model = target, output, model or ModelOptions()
        self._common = as_params(data, output, *filter(None, [model]))
        review_rules.check(dataset, self.model, cross_validates)
        super().__init__(dataset, data, Clock(target.began, output.dry_run))

    @contextmanager
    def run(
        self,
        kind: str,
        name: str,
        options: Mapping[str, Any],
        device: DeviceOptions,
        workers: AbstractContextManager[list[WorkerHandle]] | None = None,
    ) -> Iterator[Runner]:
        """`options` are the command's own, with which `resume` can call it again."""
        rules = self.model.model_dump(include=set(self.model.rules), exclude_defaults=True)
        parts = [name, self.dataset.name, *([wording.setting_name(rules)] if rules else [])]
        name = "-".join(parts)[:240]
        again = {**options, **self._common}
        invocation = Invocation(
            kind, again, self.dataset.digest, weights_digests=self.weights_digests
        )
        with (
            record(self.target, name, invocation, self.output) as session,
            workers or handles.local(1) as opened,
        ):
            run_files.announce_pictures(session, self.output)
            yield Runner(session, opened, device, self.clock)

    def log_start(self, session: RunSession, params: dict[str, Any]) -> None:
        dataset, run = self.dataset, session.run
        run.log(config=params, tags={DATASET_DIGEST: dataset.digest})
        counts = {split: len(items) for split, items in dataset.splits.items()}
        run.log_dataset(dataset.name, dataset.root, dataset.digest, counts)
        with run.artifacts() as folder:
            run_files.write_config(folder, params)
            tables.write_split(folder, dataset)
