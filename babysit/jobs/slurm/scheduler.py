"""Slurm as the rest of babysit sees it."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from babysit.clock import Clock
from babysit.frozen import replace
from babysit.jobs.backend import Backend, Force, Scheduler, Search
from babysit.jobs.slurm.sbatch import is_sbatch, parse_sbatch
from babysit.model.config import Config
from babysit.model.errors import BabysitError, Refusal
from babysit.model.job import Found, Handle, Job, Launch, Queued
from babysit.model.machine import Machine
from babysit.state.store import Store

if TYPE_CHECKING:
    from babysit.jobs.slurm.queue import Queue
    from babysit.jobs.slurm.readings import NodeReadings

_PACKAGED_CONFIGS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")
_END_WAIT_S = 120


def allocation_in(env: Mapping[str, str]) -> Queued | None:
    """The Slurm job that a process with this environment is part of."""
    if "SLURMD_NODENAME" not in env or not (number := env.get("SLURM_JOB_ID")):
        return None
    task, restarts = env.get("SLURM_ARRAY_TASK_ID"), env.get("SLURM_RESTART_COUNT", "")
    return Queued(
        id=f"{env.get('SLURM_ARRAY_JOB_ID')}_{task}" if task else number,
        number=number,
        state="RUNNING",
        restarts=int(restarts) if restarts.isdigit() else 0,
    )


class SlurmScheduler:
    """Slurm's implementation of `Scheduler`, which says what each method is for."""

    how_to_label_nodes = "`srun --label`"
    how_to_allow_requeue = "add `#SBATCH --requeue` to its script"

    def backends(self, root: Path, clock: Clock, config: Config) -> dict[str, Backend]:
        slurm = _LazyBackend(root, clock, config.slurm.poll, config.slurm.probe)
        if not slurm.is_set_up:
            return {"slurm": slurm}
        from babysit.jobs.slurm.allocation import AllocationBackend

        return {"local": AllocationBackend(slurm.queue, slurm.readings, clock), "slurm": slurm}

    def submits(self, argv: Sequence[str]) -> bool:
        return is_sbatch(argv)

    def unanswered(self, backend: Backend) -> str | None:
        return backend.queue.problem if isinstance(backend, _LazyBackend) and backend.is_set_up else None

    def is_running(self, queued: Queued) -> bool:
        return queued.state == "RUNNING"

    def for_relaunch(self, launch: Launch, handle: Handle) -> Launch:
        if handle.queued is None:
            return launch
        from babysit.jobs.slurm.logs import variables_of

        replaces = tuple(dict.fromkeys([*launch.replaces, handle.queued.id]))
        caveats = launch.caveats
        if waiting := [job_id for job_id in handle.dependents if job_id not in handle.followers]:
            caveats += (
                f"job {', '.join(waiting)} depended on job {handle.queued.id}, and does not wait for the new one; "
                "`scontrol update JobId=ID Dependency=afterok:NEW` makes it",
            )
        return replace(launch, job_variables=variables_of(handle.queued), replaces=replaces, caveats=caveats)

    def with_arguments_of(self, launch: Launch, configured: tuple[str, ...]) -> Launch:
        """Slurm's record has the rest of the submission. A command for another script says nothing of it."""
        script, *arguments = configured[parse_sbatch(configured).script_at :] or ("",)
        if os.path.basename(script) != os.path.basename(launch.argv[-1]):
            return launch
        caveats = (*launch.caveats, f"the script's arguments, {arguments}, are those of the `command` in babysit.yaml")
        return replace(launch, argv=(*launch.argv, *arguments), caveats=caveats, lacks_arguments=False)

    def require_submittable(self, launch: Launch, job: Job, entry_for: Callable[[str], str]) -> None:
        from babysit.jobs.slurm.submit import sbatch_command

        sbatch_command(launch, "")
        if launch.lacks_arguments:
            script = os.path.basename(launch.argv[-1])
            raise Refusal(
                f"{script} reads arguments, and this Slurm does not show which job {job.job_id} was given. "
                f"Add {entry_for(f'sbatch {script} ARGUMENTS')}, or submit with `babysit run -- sbatch`"
            )

    def blamed_node(self, nodes: tuple[str, ...], evidence: list[str], logs: Sequence[str]) -> str | None:
        from babysit.jobs.slurm.blame import blamed_node, latest_attempt

        return blamed_node(nodes, evidence, latest_attempt(logs))

    def allocation_in(self, env: Mapping[str, str]) -> Queued | None:
        return allocation_in(env)

    def why_only_inside(self, allocation: Queued) -> str:
        return f"it ran inside Slurm job {allocation.id}, so only a batch script can start it again"

    def handover_s(self, config: Config) -> float:
        return config.slurm.handover

    def requeue(self, allocation: Queued, clock: Clock) -> NoReturn:
        from babysit.jobs.slurm.commands import slurm

        slurm(["scontrol", "requeue", allocation.id])
        clock.sleep(_END_WAIT_S)
        raise BabysitError(f"job {allocation.id} was requeued, but Slurm has not ended it")


SCHEDULER: Scheduler = SlurmScheduler()


class _LazyBackend:
    """Loads the back end only once there is a use for it."""

    def __init__(self, root: Path, clock: Clock, poll_s: float, probe_s: float) -> None:
        self._root, self._clock, self._poll_s, self._probe_s = root, clock, poll_s, probe_s
        self._squeue = shutil.which("squeue")
        # A distribution's package may be installed with no cluster behind it.
        packaged = self._squeue is not None and os.path.dirname(os.path.realpath(self._squeue)) == "/usr/bin"
        named = "SLURM_CONF" in os.environ or "SLURM_CONF_SERVER" in os.environ
        self.is_set_up = bool(self._squeue) and (not packaged or named or any(map(os.path.exists, _PACKAGED_CONFIGS)))

    @cached_property
    def queue(self) -> "Queue":
        from babysit.jobs.slurm.queue import Queue

        return Queue(self._clock, self._poll_s)

    @cached_property
    def readings(self) -> "NodeReadings":
        from babysit.jobs.slurm.readings import NodeReadings

        return NodeReadings(Store(self._root), self._clock, self._probe_s)

    @cached_property
    def _backend(self) -> Backend:
        from babysit.jobs.slurm.backend import SlurmBackend

        return SlurmBackend(Store(self._root), self.queue, self.readings, self._clock)

    def find(self, search: Search) -> list[Found]:
        if search.job_id and not self._squeue:
            raise BabysitError("--job names a Slurm job, but there is no `squeue` on the PATH; use --pid for a process")
        return self._backend.find(search) if self.is_set_up or search.job_id else []

    def status(self, handle: Handle) -> tuple[Job, Handle]:
        return self._backend.status(handle)

    def machine(self, job: Job, launch: Launch | None, places: Iterable[tuple[str, str]]) -> Machine:
        return self._backend.machine(job, launch, places)

    def stop(self, handle: Handle, force: Force) -> None:
        self._backend.stop(handle, force)

    def start(self, launch: Launch, receipt: Path) -> Handle:
        return self._backend.start(launch, receipt)

    def started(self, receipt: Path) -> Handle | None:
        return self._backend.started(receipt)
