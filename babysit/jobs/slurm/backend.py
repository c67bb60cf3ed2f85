"""Batch jobs, seen from a login node."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from babysit.clock import Clock
from babysit.frozen import replace
from babysit.jobs.backend import Force, Search
from babysit.jobs.slurm import logs
from babysit.jobs.slurm.commands import slurm
from babysit.jobs.slurm.find import Finder, carries_on, waits_for
from babysit.jobs.slurm.output import ENDED, expand_nodes
from babysit.jobs.slurm.queue import Queue, accounted
from babysit.jobs.slurm.readings import NodeReadings
from babysit.jobs.slurm.room import no_readings
from babysit.jobs.slurm.submit import released, submit
from babysit.model.errors import BabysitError
from babysit.model.job import Found, Handle, Job, Launch, Queued, SchedulerUnreachable
from babysit.model.log import ATTEMPT_MARKER
from babysit.model.machine import Machine
from babysit.state.store import Store

FORGOTTEN = "FORGOTTEN"  # not one of Slurm's states: the job has ended, and no record says how

_WAITING = ("PENDING", "CONFIGURING", "POWER_UP_NODE", "REQUEUE", "RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDITING")
_ENDING = ("COMPLETING", "STAGE_OUT")
_RUNNING = ("RUNNING", "RESIZING", "SIGNALING", "UPDATE_DB")
_PAUSED = ("SUSPENDED", "STOPPED")
_HEED_AGAIN_S = 1800
_CANCELLED = r"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+( DUE to SIGNAL \w+)? \*\*\*"


class SlurmBackend:
    """The `Backend` for jobs that are submitted with sbatch."""

    def __init__(self, store: Store, queue: Queue, readings: NodeReadings, clock: Clock) -> None:
        self._store = store
        self._queue = queue
        self._clock = clock
        self._finder = Finder(store, queue)
        self._readings = readings
        self._handles: dict[str, Handle] = {}
        self._signs: dict[str, object] = {}
        self._heeded: dict[tuple[str, bytes], float] = {}

    def find(self, search: Search) -> list[Found]:
        return [] if search.pid else self._finder.find(search)

    def status(self, handle: Handle) -> tuple[Job, Handle]:
        last = handle.queued
        assert last
        job = Job(backend="slurm", seen=True, ours=handle.receipt is not None, job_id=handle.job_id)
        try:
            handle = self._brought_up_to_date(handle, last)
        except SchedulerUnreachable as problem:
            if not _is_over(last):
                return replace(job, reason=str(problem), started_at=handle.started_at), handle
        assert handle.job_id and handle.queued
        self._handles[handle.job_id], queued = handle, handle.queued
        job = replace(job, nodes=expand_nodes(queued.nodes), started_at=queued.started or handle.started_at)
        if _is_over(queued):
            return self._ended(job, handle, queued), handle
        if queued.state.startswith(_WAITING):
            why = ", ".join(filter(None, ["requeued" if queued.restarts else None, queued.reason]))
            return replace(job, state="pending", reason=why or None, started_at=handle.started_at), handle
        if queued.state in _ENDING:
            return replace(job, state="alive", being_ended=True), handle
        if queued.state in _RUNNING:
            return replace(job, state="alive", deadline=queued.ends), handle
        if queued.state in _PAUSED:
            # Slurm resumes it when its turn comes again, so it is waiting, not stuck.
            return replace(job, state="pending", reason=f"{queued.state.lower()} by Slurm"), handle
        return replace(job, reason=f"Slurm calls its state {queued.state}"), handle

    def _brought_up_to_date(self, handle: Handle, last: Queued) -> Handle:
        self._hurry_if_changing(handle, last)
        jobs = self._queue.jobs()
        queued = jobs.get(last.id)
        if queued is None and not _is_over(last):
            jobs = self._queue.jobs_now()  # another babysit may have submitted it since the last question
            queued = jobs.get(last.id) or self._forgotten(handle, last)
        if queued is None or (_is_over(last) and _is_stale(queued, last)):
            return handle
        if queued.state in _ENDING:  # its nodes drop out of the list one by one
            queued = replace(queued, nodes=last.nodes or queued.nodes)
        elif queued.state == "PENDING":  # its estimated times change all the while
            queued = replace(queued, started=None, ends=None)
        followers = [other.id for other in jobs.values() if carries_on(other, queued)]
        dependents = [job.array for job in jobs.values() if job.state == "PENDING" and waits_for(job, queued)]
        return replace(
            handle,
            dependents=tuple(dict.fromkeys([*handle.dependents, *dependents])),
            queued=queued,
            logs=tuple(logs.resolve(pattern, queued) for pattern in handle.log_patterns),
            followers=tuple(dict.fromkeys([*handle.followers, *followers])),
        )

    def _hurry_if_changing(self, handle: Handle, last: Queued) -> None:
        before, now = self._signs.get(last.id), self._clock.now()
        signs = self._signs[last.id] = last.state, logs.sizes(handle.logs)
        running = last.state == "RUNNING"
        if running and last.ends and (self._queue.asked_at or 0) < last.ends < now:
            self._queue.hurry()
        elif signs != before and last.state in ("PENDING", *_ENDING):
            if before or last.state in _ENDING:
                self._queue.hurry()
        elif signs != before and running:
            for word in logs.last_words(handle.logs):
                # A job that says "done" after every epoch must not keep the controller busy.
                if abs(now - self._heeded.get((last.id, word), 0)) > _HEED_AGAIN_S:
                    self._heeded[last.id, word] = now
                    self._queue.hurry()

    def _forgotten(self, handle: Handle, last: Queued) -> Queued:
        if (known := accounted(last.id)) and known.state in ENDED:
            return replace(last, state=known.state, exit_code=known.exit_code, reason=None, ends=known.ends)
        # A job that never wrote was cancelled in the queue. Else Slurm's last line in the log tells.
        never_ran = last.state == "PENDING" and (last.restarts or max(logs.sizes(handle.logs), default=-1) < 0)
        ending = b"".join(map(logs.tail, handle.logs)).decode(errors="replace").rpartition(ATTEMPT_MARKER)[2]
        # A job that Slurm kills for its memory is "cancelled" in the same words.
        cancelled = never_ran or (re.search(_CANCELLED, ending) and "Exceeded job memory limit" not in ending)
        return replace(last, state="CANCELLED" if cancelled else FORGOTTEN, reason=None, ends=None)

    def _ended(self, job: Job, handle: Handle, queued: Queued) -> Job:
        job = replace(job, state="gone", successor=self._successor(handle))
        if queued.state == FORGOTTEN or (queued.state == "CANCELLED" and self._cancel_note(handle).exists()):
            return job
        if queued.state == "CANCELLED":
            return replace(job, reason=queued.state, stopped_by="scancel")
        # Where Slurm ended the job, the status is only that of its signal, or 0 if the script caught it.
        own_status = queued.state == "COMPLETED" or (queued.state == "FAILED" and queued.exit_code)
        return replace(job, reason=queued.state, exit_code=queued.exit_code if own_status else None)

    def _successor(self, handle: Handle) -> str | None:
        jobs: Mapping[str, Queued] = {}
        with suppress(SchedulerUnreachable):
            jobs = self._queue.jobs()
        dead = [job.id for job in jobs.values() if job.state == "CANCELLED" or job.reason == "DependencyNeverSatisfied"]
        return next((follower for follower in handle.followers if follower not in dead), None)

    def machine(self, job: Job, launch: Launch | None, places: Iterable[tuple[str, str]]) -> Machine:
        handle = self._handles.get(job.job_id or "")
        if job.state != "alive" or not handle or not handle.queued or handle.queued.state != "RUNNING":
            return no_readings("the job is not running on any node")
        return self._readings.of(handle.queued, list(places), handle.logs)

    def stop(self, handle: Handle, force: Force) -> None:
        """Cancels the job with scancel, whatever the `force`, and notes that babysit did.

        Slurm itself goes from TERM to KILL.
        """
        assert handle.job_id
        note = self._cancel_note(handle)
        with suppress(BabysitError):
            queued = (self._queue.jobs() if note.exists() else self._queue.jobs_now()).get(handle.job_id)
            # If it is ending already, that may be somebody's scancel, which must not pass for babysit's.
            if queued and queued.state not in (*ENDED, *_ENDING):
                note.parent.mkdir(exist_ok=True)
                note.touch()
                slurm(["scancel", handle.job_id])
                self._queue.jobs_now()

    def _cancel_note(self, handle: Handle) -> Path:
        return self._store.path / "slurm" / f"{handle.job_id}-{handle.started_at or 0:.0f}.cancelled"

    def start(self, launch: Launch, receipt: Path) -> Handle:
        if not os.path.exists(f"{receipt}.job"):
            submit(launch, receipt, self._queue)
        handle = self.started(receipt)
        assert handle
        return handle

    def started(self, receipt: Path) -> Handle | None:
        handle = released(receipt)
        if handle:
            self._queue.hurry()
        return handle


def _is_over(job: Queued) -> bool:
    return job.state in ENDED or job.state == FORGOTTEN


def _is_stale(answer: Queued, ended: Queued) -> bool:
    """Another babysit has seen the end since this one last asked."""
    return not _is_over(answer) and answer.restarts <= ended.restarts
