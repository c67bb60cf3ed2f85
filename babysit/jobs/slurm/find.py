"""Which of this user's batch jobs belong to a project."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from babysit.frozen import replace
from babysit.jobs.backend import Search
from babysit.jobs.slurm.logs import log_patterns, resolve
from babysit.jobs.slurm.output import ENDED
from babysit.jobs.slurm.queue import Queue, accounted, details_of, script_of, submit_line_of
from babysit.jobs.slurm.rebuild import rebuild
from babysit.jobs.slurm.submit import COMMENT
from babysit.model.errors import BabysitError
from babysit.model.job import Found, Handle, Queued, SchedulerUnreachable
from babysit.state.store import Store

# How long before a job's end it may have submitted its own successor.
_LAST_MINUTES_S = 600


class Finder:
    """Finds batch jobs in the queue, and works out the handle and launch of each."""

    def __init__(self, store: Store, queue: Queue) -> None:
        self._store = store
        self._queue = queue
        self._described: dict[str, Found | None] = {}
        self._scripts: dict[str, str | None] = {}
        self._submit_lines: dict[str, str] = {}

    def find(self, search: Search) -> list[Found]:
        """Returns the jobs that `search.job_id` names, or else the project's current batch jobs."""
        if search.job_id:
            return self._named(search.job_id)
        try:
            jobs = [job for job in self._queue.jobs().values() if job.batch and _is_near(job, search)]
            known = self._remembered() if jobs else {}
            latest = max((job.submitted or 0 for job in jobs), default=0)
            # An ended job is news only to a babysit that has never seen it, and only until another is submitted.
            current = [job for job in jobs if job.state not in ENDED or (job.id not in known and _ended(job) >= latest)]
            found = [known.get(job.id) or self._describe(job) for job in _without_the_waiting_tasks(current)]
        except SchedulerUnreachable:
            return []  # a remembered job says so in its status
        return [job for job in found if job and job.handle.backend == "slurm"]

    def _named(self, job_id: str) -> list[Found]:
        if not re.fullmatch(r"\d+(_\d+)?", job_id):
            raise BabysitError(f"'{job_id}' is not a Slurm job id, such as 4121, or 4121_3 for an array task")
        known = self._remembered()
        if job_id in known:
            return [known[job_id]]
        queued = self._queue.jobs().values()
        jobs = [job for job in queued if job_id in (job.id, job.number, job.array)]
        if jobs and not jobs[0].batch:
            raise BabysitError(f"job {job_id} is not a batch job; run `babysit check` where its srun runs")
        found = [known.get(job.id) or self._describe(job) for job in _without_the_waiting_tasks(jobs)]
        if not any(found):
            ended = None if jobs else accounted(job_id)
            fate = f"job {job_id} ended as {ended.state}, and Slurm no longer knows its log" if ended else None
            fate = f"job {job_id} runs `babysit run` itself, which has not begun yet" if jobs else fate
            raise BabysitError(f"{fate or f'Slurm knows no job {job_id} of yours'}; try `babysit check LOG`")
        return [job for job in found if job]

    def _remembered(self) -> dict[str, Found]:
        """By job id. A job that was resubmitted stands for the one that took its place."""
        known: dict[str, Found] = {}
        for record in sorted(self._store.records(), key=lambda record: record.began_at or 0):
            if record.launch and record.handle and record.handle.queued:
                found = Found(handle=record.handle, launch=record.launch)
                known |= dict.fromkeys((*record.launch.replaces, record.handle.queued.id), found)
        return known

    def _describe(self, job: Queued) -> Found | None:
        """None for a job that looks after itself. Each job costs the controller two questions, once."""
        if job.id not in self._described:
            array = job.array
            try:
                details = details_of(job.id)
            except SchedulerUnreachable:
                raise
            except BabysitError:
                return None  # forgotten this very moment
            script = self._scripts[array] = self._scripts.get(array) or script_of(job.id)
            if "SubmitLine" not in details:
                if array not in self._submit_lines:
                    self._submit_lines[array] = submit_line_of(job)
                details["SubmitLine"] = self._submit_lines[array]
            launch = rebuild(job, details, script, self._store.path / "slurm")
            patterns = log_patterns(launch, job)
            logs = tuple(resolve(pattern, job) for pattern in patterns)
            comment = job.comment or ""
            handle = Handle(
                backend="slurm",
                job_id=job.id,
                launch_id=comment.removeprefix(COMMENT) if comment.startswith(COMMENT) else None,
                started_at=job.submitted and job.submitted + 1,  # Slurm rounds down
                logs=logs,
                log_patterns=patterns,
                queued=job,
            )
            found = Found(handle=handle, launch=replace(launch, log=logs[0] if logs else ""), other_logs=logs[1:])
            self._described[job.id] = None if re.search(r"^[^#\n]*\bbabysit +run\b", script or "", re.M) else found
        return self._described[job.id]


def _is_near(job: Queued, search: Search) -> bool:
    folder = Path(os.path.realpath(job.folder))
    script = Path(os.path.realpath(folder / job.command.partition(" ")[0]))
    named = any(re.search(rf"(?<!\d){re.escape(job.id)}(?!\d)", log.name) for log in search.logs)
    return folder.is_relative_to(search.root) or script.is_relative_to(search.root) or named


def _ended(job: Queued) -> float:
    return job.ends or 0


def _without_the_waiting_tasks(jobs: Iterable[Queued]) -> list[Queued]:
    """An array may have thousands. One stands for them while none has started."""
    jobs = sorted(jobs, key=lambda job: [int(number) for number in re.findall(r"\d+", job.id)])
    begun = [job for job in jobs if job.state != "PENDING" or job.restarts]
    arrays = {job.array for job in begun}
    first = {job.array: job for job in reversed(jobs)}
    return begun + [job for array, job in reversed(first.items()) if array not in arrays]


def waits_for(other: Queued, job: Queued) -> bool:
    """Whether `other` has a dependency on `job`, or on the whole of its array."""
    return not {job.id, job.number, job.array}.isdisjoint(re.findall(r":(\d+(?:_\d+)?)", other.dependency or ""))


def carries_on(other: Queued, job: Queued) -> bool:
    """Whether `other` is a copy of `job` that was chained to it, or submitted as it ended."""
    if other.id == job.id or (other.comment or "").startswith(COMMENT) or other.state == "CANCELLED":
        return False
    if (other.name, other.folder, other.task) != (job.name, job.folder, job.task):
        return False
    if "singleton" in (other.dependency or "") or waits_for(other, job):
        return other.state == "PENDING" and job.state != "PENDING"
    if job.state not in ENDED or job.started is None or other.command.split(" ")[1:] != job.command.split(" ")[1:]:
        return False
    return (other.submitted or 0) > max(job.started, _ended(job) - _LAST_MINUTES_S)
