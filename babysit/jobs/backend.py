"""The interface that every back end offers, and what a scheduler adds to it."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NoReturn, Protocol

from babysit.clock import Clock
from babysit.frozen import frozen
from babysit.model.config import Config
from babysit.model.job import Found, Handle, Job, Launch, Queued
from babysit.model.log import ATTEMPT_MARKER
from babysit.model.machine import Machine

Force = Literal["interrupt", "terminate", "kill"]

_MARKER_REACH = 2048


@frozen
class Search:
    """Where to look for jobs, or which one job to look for."""

    root: Path  # the project
    logs: tuple[Path, ...] = ()  # logs named outright, which may lie elsewhere
    pid: int | None = None
    job_id: str | None = None
    recorded: tuple[Found, ...] = ()  # one of these that still runs need not be described again


def launch_marker(launch_id: str) -> str:
    """The line that a back end writes to the log before each launch."""
    return f"{ATTEMPT_MARKER} {launch_id} at {time.strftime('%Y-%m-%d %H:%M:%S')} ==="


def append_marker(log: str, launch_id: str) -> None:
    """Appends a launch's marker line to a log, unless it is already near the end.

    Where a launch adds to an earlier log, this tells its part from the earlier ones. Safe to repeat.
    """
    with open(log, "a+b") as file:
        file.seek(max(file.tell() - _MARKER_REACH, 0))
        if f"{ATTEMPT_MARKER} {launch_id} ".encode() not in (last := file.read()):
            file.write(b"\n" * (last[-1:] not in (b"", b"\n")) + f"{launch_marker(launch_id)}\n".encode())


class Backend(Protocol):
    """Finds, inspects, stops and starts the jobs of one kind, such as local processes."""

    def find(self, search: Search) -> list[Found]:
        """This user's jobs that match. Raises BabysitError if `pid` or `job_id` names none."""

    def status(self, handle: Handle) -> tuple[Job, Handle]:
        """How the job is doing, and its handle brought up to date."""

    def machine(self, job: Job, launch: Launch | None, places: Iterable[tuple[str, str]]) -> Machine:
        """Readings from where the job runs. `places` are (what it holds, path) pairs."""

    def stop(self, handle: Handle, force: Force) -> None:
        """Signals the job's own processes and returns at once. Safe to repeat."""

    def start(self, launch: Launch, receipt: Path) -> Handle:
        """Starts the job, unless `receipt` shows that somebody already has: then returns that job.

        The name of `receipt` is the launch id. Raises BabysitError if the job cannot be started.
        """

    def started(self, receipt: Path) -> Handle | None:
        """The job that `start` began under this receipt, if it did."""


class Scheduler(Protocol):
    """A system that queues jobs and runs them elsewhere. It is `SCHEDULER` in jobs/NAME/scheduler.py.

    Every command loads that module, so it imports the rest of its folder only where there is a use for it.
    """

    how_to_label_nodes: str  # what makes a log show which node wrote each line
    how_to_allow_requeue: str

    def backends(self, root: Path, clock: Clock, config: Config) -> dict[str, Backend]:
        """Its back end, under its folder's name. It may also replace the local one."""

    def submits(self, argv: Sequence[str]) -> bool:
        """Whether this command hands a job to it."""

    def unanswered(self, backend: Backend) -> str | None:
        """Why its back end's last search may have missed a job, if so."""

    def is_running(self, queued: Queued) -> bool:
        """Whether the job is at work, and neither waiting nor ending."""

    def for_relaunch(self, launch: Launch, handle: Handle) -> Launch:
        """The launch, with what it has to know of the job that ran it."""

    def with_arguments_of(self, launch: Launch, configured: tuple[str, ...]) -> Launch:
        """A launch that lacks its arguments, with those of the command in babysit.yaml."""

    def require_submittable(self, launch: Launch, job: Job, entry_for: Callable[[str], str]) -> None:
        """Raises Refusal if it cannot be submitted again. `entry_for` gives the config entry that states a command."""

    def blamed_node(self, nodes: tuple[str, ...], evidence: list[str], logs: Sequence[str]) -> str | None:
        """The node on which the quoted error began, if these log files show it."""

    def allocation_in(self, env: Mapping[str, str]) -> Queued | None:
        """The job of its that a process with this environment is part of."""

    def why_only_inside(self, allocation: Queued) -> str:
        """Why a command that ran inside this job cannot be started from outside."""

    def handover_s(self, config: Config) -> float:
        """How long before its time limit a job that babysit runs inside is requeued. 0 for never."""

    def requeue(self, allocation: Queued, clock: Clock) -> NoReturn:
        """Has the job that this process is inside run again, and waits to be ended. Else raises BabysitError."""
