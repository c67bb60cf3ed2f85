"""One run in the hands of its one writer, for one turn of the loop."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from babysit.clock import Clock
from babysit.config.project import Project
from babysit.frozen import mutable, replace
from babysit.jobs.backend import Backend
from babysit.model.config import RunConfig
from babysit.model.finding import Verdict
from babysit.model.job import Job, Launch
from babysit.model.plan import Action
from babysit.model.record import RunRecord
from babysit.model.snapshot import Run
from babysit.observe.records import launch_of
from babysit.state.store import RunFolder

_MOST_ACTIONS = 100


@mutable
class Case:
    """What a repair works on: a run as this turn saw it, its verdict and record, and the means to act on it."""

    project: Project
    config: RunConfig
    folder: RunFolder
    backends: Mapping[str, Backend]
    clock: Clock  # for waits within the turn
    record: RunRecord
    run: Run
    verdict: Verdict
    now: float  # when the turn looked
    passing: list[Action] = field(default_factory=list)  # for this turn's report only: plans and waits
    notices: list[str] = field(default_factory=list)  # from `notify` steps
    owes_on_end: bool = False  # the run is over, and its `--on-end` command is yet to start or to end

    @property
    def launch(self) -> Launch | None:
        """How the job is started, from its record and config; None if that is not known."""
        return launch_of(self.record, self.config, self.project.root)

    @property
    def relaunches(self) -> list[Action]:
        """The recorded actions that start the job again, oldest first."""
        return [action for action in self.record.actions if action.command]

    def update(self, **changes: Any) -> None:
        """Changes fields of the run's record.

        Saves at once: what comes next may rely on it having been written.
        """
        record = replace(self.record, **changes)
        if record != self.record:
            self.folder.save(record)
            self.record = record

    def action(self, action_id: str) -> Action | None:
        """The run's action with this id, if it has one."""
        return next((action for action in self.record.actions if action.id == action_id), None)

    def with_action(self, action: Action) -> tuple[Action, ...]:
        """The run's actions, with this one added or brought up to date."""
        actions = {earlier.id: earlier for earlier in self.record.actions} | {action.id: action}
        return tuple(actions.values())[-_MOST_ACTIONS:]

    def job_now(self) -> Job:
        """The job as it is this instant, which may differ from the look that this turn began with."""
        if self.record.handle is None:
            return Job(state="gone")
        job, handle = self.backends[self.record.handle.backend].status(self.record.handle)
        self.update(handle=handle)
        return job
