"""Finds the jobs among this user's local processes, and ties each to its log by its open files."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from babysit.frozen import replace
from babysit.jobs.backend import Search
from babysit.jobs.identity import (
    LAUNCH_VARIABLE,
    age_s,
    identify,
    is_running,
    name_if_running,
    parent_pid,
    started_at,
    this_host,
    visibility,
)
from babysit.jobs.processes import (
    SHELLS,
    is_babysit,
    is_helper,
    is_mine,
    launch_of,
    output_file,
    own_logs,
    parent_of,
    reads_from_babysit,
)
from babysit.launch.shell.training import parse_launch
from babysit.model.errors import BabysitError
from babysit.model.job import Found, Handle
from babysit.scheduler_conventions import or_of_a_scheduler

# They read or pass on a log, or merely run the job; none of them is the job.
_PLUMBING = SHELLS | {"tee", "cat", "grep", "sed", "awk", "ts", "tail", "less", "sleep", "time", "timeout", "make"}
_NO_JOB = {None, *_PLUMBING}
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_RUNNER = re.compile(
    or_of_a_scheduler(
        r"(?i)python|pypy|rscript|julia|java|lua|uv$|mpi|orterun|singularity|apptainer|docker|podman",
        lambda scheduler: scheduler.wrappers,
    )
)
_SETTLED_S = 10  # a younger process may yet change its folder or become another program


def find_jobs(search: Search, settled: dict[int, Found | None]) -> list[Found]:
    """Returns the local jobs that match a search, without the ranks and trials that belong to another of them.

    `settled` is kept up to date with the pids that need no second look: jobs, and None for strangers.
    """
    if search.pid is not None:
        return [_named_job(search.pid)]
    pids = set(psutil.pids())
    for pid, job in list(settled.items()):
        if pid not in pids or (job and job.handle.root and not is_running(job.handle.root)):
            del settled[pid]
    jobs = {pid: job for pid, job in settled.items() if job}
    jobs |= _still_running(job for job in search.recorded if job.handle.root and job.handle.root.pid not in jobs)
    if unsettled := _worth_a_look(pids.difference(settled, jobs), search, settled):
        jobs |= _look_at(unsettled, search, settled)

    @cache
    def ancestors(pid: int) -> list[int]:
        return [parent, *ancestors(parent)] if (parent := parent_pid(pid)) else []

    def is_whole(pid: int, job: Found) -> bool:
        return len(jobs) == 1 or not any(_is_part_of(job, jobs[above]) for above in ancestors(pid) if above in jobs)

    return [job for pid, job in sorted(jobs.items()) if is_whole(pid, job)]


def _still_running(recorded: Iterable[Found]) -> dict[int, Found]:
    """Not those whose root is a shell or the like: what it runs may have changed, and is found as any job is."""
    roots = ((job.handle.root, job) for job in recorded if visibility(job.handle.host) == "here")
    return {root.pid: job for root, job in roots if root and name_if_running(root) not in _NO_JOB}


def _worth_a_look(pids: set[int], search: Search, settled: dict[int, Found | None]) -> set[int]:
    places = str(search.root), *map(str, search.logs)
    elsewhere = {pid for pid in pids if psutil.LINUX and not _has_link_into(pid, places)}
    settled |= dict.fromkeys(pid for pid in elsewhere if (age_s(pid) or 0) > _SETTLED_S)
    return pids - elsewhere


def _look_at(pids: set[int], search: Search, settled: dict[int, Found | None]) -> dict[int, Found]:
    ourselves = _ourselves()
    our_outputs = {output_file(psutil.Process(), number, hops=0) for number in (1, 2)} - set(map(str, search.logs))
    settled |= dict.fromkeys(ourselves)
    jobs: dict[int, Found] = {}
    for pid in pids - ourselves:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with process.oneshot():
                stranger = not is_mine(process) or not _is_nearby(process, search)
                found = _describe(process, ourselves) if not stranger and _could_be_job(process) else None
            if found and found.launch.log not in our_outputs:
                jobs[pid] = found
            # A job that has no log may yet open one.
            if (stranger or (found and found.launch.log)) and time.time() - process.create_time() > _SETTLED_S:
                settled[pid] = jobs.get(pid)
    return jobs


def _ourselves() -> set[int]:
    return {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}


def _named_job(pid: int) -> Found:
    try:
        process = psutil.Process(pid)
        if not is_mine(process):
            raise BabysitError(f"process {pid} belongs to another user")
        while process.name() in _PLUMBING and (children := [c for c in process.children() if c.name() != "tee"]):
            process = children[0]
        return _describe(process, _ourselves())
    except (psutil.Error, OSError, ValueError, OverflowError, IndexError):
        raise BabysitError(f"there is no live process with pid {pid}") from None


def _has_link_into(pid: int, places: tuple[str, ...]) -> bool:
    """Rules out most of a machine's processes at a tenth of the cost of `_is_nearby`."""
    for link in ("cwd", "fd/1"):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/{link}").startswith(places):
                return True
    return False


def _is_nearby(process: psutil.Process, search: Search) -> bool:
    with suppress(psutil.AccessDenied, psutil.ZombieProcess):
        if Path(process.cwd()).is_relative_to(search.root):
            return True
    log = output_file(process, 1, hops=0)
    return log is not None and (Path(log).is_relative_to(search.root) or Path(log) in search.logs)


def _could_be_job(process: psutil.Process) -> bool:
    """Any tool may inherit a file that shows training as its output, so a system program must be a known runner."""
    command = process.cmdline()
    if not command or process.name() in _PLUMBING or is_helper(process):
        return False
    if is_babysit(command) or reads_from_babysit(process):
        return False
    program = Path(process.exe())
    return str(program.parent) not in _SYSTEM_FOLDERS or _RUNNER.match(program.name) is not None


def _describe(process: psutil.Process, ourselves: set[int]) -> Found:
    out, err = (output_file(process, number) for number in (1, 2))
    launch = launch_of(process, out or err or "", err if out and err != out else None)
    root = process
    # Left alive, a wrapper script would go on to its next command while the job is being repaired.
    while (parent := parent_of(root)) and parent.pid not in ourselves and _is_wrapper(parent, launch.log):
        root = parent
    trainer = None
    if root is not process:
        caveat = f"it was started by `{' '.join(root.cmdline())[:80]}`, whose other commands are not run again"
        launch = replace(launch, caveats=(caveat,))
        with suppress(psutil.AccessDenied):
            if (script := parse_launch(launch_of(root, launch.log, None))).unidentified:
                trainer, launch = identify(process.pid), replace(launch, in_a_series=script.trains_in_series)
    identity = identify(root.pid)
    if identity is None:
        raise psutil.NoSuchProcess(root.pid)
    return Found(
        handle=Handle(
            host=this_host(),
            root=identity,
            trainer=trainer,
            started_at=started_at(root),
            launch_id=launch.env.get(LAUNCH_VARIABLE),
        ),
        launch=launch,
        other_logs=tuple(own_logs([process.pid])),
    )


def _is_wrapper(process: psutil.Process, log: str) -> bool:
    with suppress(psutil.Error):
        runs_script = process.name() in _PLUMBING and any(not word.startswith("-") for word in process.cmdline()[1:])
        return bool(log) and runs_script and is_mine(process) and output_file(process, 1) == log
    return False


def _is_part_of(job: Found, ancestor: Found) -> bool:
    """Ranks and trials belong to their launcher, unless that is some tool that merely started them."""
    if ancestor.launch.log and job.launch.log in ("", ancestor.launch.log):
        return True
    return "LOCAL_RANK" in job.launch.env and "LOCAL_RANK" not in ancestor.launch.env
