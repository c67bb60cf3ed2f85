"""Local processes that run inside a Slurm job, as under `babysit run -- srun ...` in a batch script."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from babysit.clock import Clock
from babysit.frozen import replace
from babysit.jobs.backend import Force, Search
from babysit.jobs.identity import is_running
from babysit.jobs.local.backend import LocalBackend
from babysit.jobs.slurm.commands import slurm
from babysit.jobs.slurm.output import ENDED, expand_nodes
from babysit.jobs.slurm.queue import Queue
from babysit.jobs.slurm.readings import NodeReadings
from babysit.jobs.slurm.room import no_readings
from babysit.jobs.slurm.scheduler import allocation_in
from babysit.model.errors import BabysitError
from babysit.model.job import Found, Handle, Job, Launch, Queued, SchedulerUnreachable
from babysit.model.machine import Machine


class AllocationBackend(LocalBackend):
    """The local back end where Slurm is set up, for processes that may be running inside a Slurm job.

    Knows the job's time limit, and from another host, whether the job is still there.
    """

    def __init__(self, queue: Queue, readings: NodeReadings, clock: Clock) -> None:
        super().__init__(clock)
        self._queue = queue
        self._readings = readings
        self._jobs: dict[str, Queued] = {}
        self._asked_about: set[str] = set()

    def find(self, search: Search) -> list[Found]:
        """Returns the local jobs that match, without those of other batch jobs unless a pid is named.

        Where this host is a node too, a batch job's processes are left to the back end that can resubmit it.
        """
        return [found for found in super().find(search) if search.pid or not self._is_of_a_batch_job(found.launch)]

    def _is_of_a_batch_job(self, launch: Launch) -> bool:
        job = allocation_in(launch.env)
        if job is None or job == allocation_in(os.environ):
            return False
        with suppress(SchedulerUnreachable):
            return (now := self._current(job)) is not None and now.batch
        return True

    def status(self, handle: Handle) -> tuple[Job, Handle]:
        job, handle = super().status(handle)
        if job.state == "alive" and any(map(_is_srun, job.pids)):
            # The work is done by Slurm's tasks. An idle srun must not pass for an idle job.
            job = replace(job, pids=())
        if (then := handle.queued) is None:
            return job, handle
        job = replace(job, job_id=then.id, nodes=expand_nodes(then.nodes))
        if job.state != "alive" and self._is_to_run_again(job, handle, then):
            return replace(job, state="pending", reason="requeued", pid=None, exit_code=None, nodes=()), handle
        try:
            now = self._current(then) if job.state != "gone" else then
        except SchedulerUnreachable:
            return replace(job, deadline=then.ends), handle
        if now is None or now.restarts != then.restarts or now.state in (*ENDED, "PENDING"):
            if job.state == "unknown":
                job = replace(job, state="gone", reason=now.state if now else None)
            return job, handle
        if job.state == "unknown" and now.state == "RUNNING":
            job = replace(job, state="alive", reason=None, pid=None)
        handle = replace(handle, queued=now) if now.state == "RUNNING" else handle
        self._jobs[now.id] = now
        return replace(job, job_id=now.id, nodes=expand_nodes(now.nodes), deadline=now.ends), handle

    def _is_to_run_again(self, job: Job, handle: Handle, then: Queued) -> bool:
        """Seen from outside, a run that a requeue cut short is not over: the job's script will start it again."""
        if _is_inside(then) or (job.exit_code == 0 and not handle.handed_over):
            return False
        with suppress(SchedulerUnreachable):
            if (now := _among(self._queue.jobs(), then)) and now.state not in ENDED:
                return now.restarts > then.restarts or (handle.handed_over and job.state == "gone")
        return False

    def _current(self, job: Queued) -> Queued | None:
        # It may have begun since the last question.
        known = _among(self._queue.jobs(), job)
        if (known is None or known.state == "PENDING") and job.number not in self._asked_about:
            self._asked_about.add(job.number)
            return _among(self._queue.jobs_now(), job)
        return known

    def machine(self, job: Job, launch: Launch | None, places: Iterable[tuple[str, str]]) -> Machine:
        if job.pids or (job.state != "alive" and not job.job_id):
            return super().machine(job, launch, places)
        if job.state != "alive" or not (queued := self._jobs.get(job.job_id or "")):
            inside = allocation_in(os.environ)
            return super().machine(job, launch, places) if inside else no_readings("it does not run on this host")
        return self._readings.of(queued, list(places), [launch.log] if launch else [])

    def stop(self, handle: Handle, force: Force) -> None:
        """Signals the job's processes, and cancels their Slurm job if this process is outside it.

        From outside, the only way to its processes is to end the whole job.
        """
        if handle.queued and not _is_inside(handle.queued):
            with suppress(BabysitError):
                self._queue.hurry()
                now = self._current(handle.queued)
                if now and now.state not in ENDED:
                    slurm(["scancel", now.id])
        elif handle.queued and force == "terminate" and handle.root and _is_srun(handle.root.pid):
            # srun answers SIGTERM by killing its tasks, which then have no time to save.
            with suppress(BabysitError):
                if is_running(handle.root) and (step := _step_of(handle.root.pid, handle.queued)):
                    slurm(["scancel", "--signal=TERM", step])
                    return
        super().stop(handle, force)

    def started(self, receipt: Path) -> Handle | None:
        handle = super().started(receipt)
        return handle and replace(handle, queued=allocation_in(os.environ))


def _is_inside(job: Queued) -> bool:
    return (own := allocation_in(os.environ)) is not None and own.number == job.number


def _among(jobs: dict[str, Queued], job: Queued) -> Queued | None:
    return next((other for other in jobs.values() if job.number == other.number), None)


def _step_of(srun_pid: int, job: Queued) -> str | None:
    """The job's step that an srun on this host has started. None if it has yet to."""
    steps = slurm(["scontrol", "--oneliner", "show", "step", job.number])
    ours = re.findall(rf"(?m)^StepId=\S+\.(\d+) .*\bSrunHost:Pid=\S+:{srun_pid}\b", steps)
    return f"{job.number}.{ours[0]}" if len(ours) == 1 else None


def _is_srun(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).name() == "srun"
    return False
