"""Jobs that are processes on this machine."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from babysit.clock import Clock
from babysit.codec import decode, encode
from babysit.frozen import frozen, replace
from babysit.jobs.backend import Force, Search, launch_marker
from babysit.jobs.identity import LAUNCH_VARIABLE, identify, is_running, started_at, this_host, visibility, was_forked
from babysit.jobs.local import containers
from babysit.jobs.local.adopt import find_jobs
from babysit.jobs.local.elsewhere import look_from_afar
from babysit.jobs.local.oom import counter_of, kills_in
from babysit.jobs.local.prompts import is_waiting
from babysit.jobs.processes import descendants, is_helper, is_mine
from babysit.model.errors import BabysitError
from babysit.model.job import WAITING_FOR_INPUT, Container, Found, Handle, Host, Job, Launch, ProcessId
from babysit.model.machine import Machine
from babysit.probes.machine import read_machine
from babysit.state.files import MISSHAPEN
from babysit.state.locks import pid_space

_SIGNALS = {"interrupt": signal.SIGINT, "terminate": signal.SIGTERM, "kill": signal.SIGKILL}
_RUN_SHIM = "import sys; sys.path.insert(0, sys.argv[1]); from babysit.jobs.local.shim import main; main()"
_EXIT_STATUS_WAIT_S = 0.5
_FULL_SEARCH_S = 60
_CLIENT_SETTLED_S = 3


@frozen
class Input:
    """A job's standard input."""

    descriptor: int
    attended: bool  # somebody may answer on it, for as long as this babysit lives


@frozen
class _Attendance:
    """Kept in the receipt, so that every babysit can tell a job that waits for its user from one that hangs."""

    babysit: ProcessId
    terminal: str | None
    log: str


class LocalBackend:
    """The `Backend` for processes on this host. It starts each job detached, through `shim`."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.input_for: Callable[[Launch], Input | None] = lambda launch: None
        self._search: Search | None = None
        self._searched_all_at = 0.0
        self._settled: dict[int, Found | None] = {}
        self._swept: set[str] = set()  # launches whose strays have been looked for since their root ended
        self._seen_gone: set[str | None] = set()  # receipts whose exit status has been waited for

    def find(self, search: Search) -> list[Found]:
        now, place = self._clock.now(), replace(search, recorded=())
        if place != self._search or not 0 <= now - self._searched_all_at <= _FULL_SEARCH_S:
            self._search, self._searched_all_at, self._settled = place, now, {}
        return [] if search.job_id else find_jobs(search, self._settled)

    def status(self, handle: Handle) -> tuple[Job, Handle]:
        job = Job(
            seen=True,
            ours=handle.receipt is not None,
            pid=handle.root.pid if handle.root else None,
            started_at=handle.started_at,
        )
        if visibility(handle.host) != "here":
            ended = _ended(job, handle, wait=False)
            life, reason, handle = look_from_afar(handle, self._clock.now(), exited=ended.exit_code is not None)
            return ended if life == "dead" else replace(job, reason=reason), handle
        root = handle.root if handle.root and is_running(handle.root) else None
        members = self._members(handle, root)
        running = (root, *members) if root else members
        workers = [process for process in running if not process.helper]
        job = replace(job, pids=tuple(process.pid for process in running))
        handle = _with_container(_with_oom_count(handle, workers), workers)
        if not workers:
            job = _ended(job, handle, wait=handle.receipt not in self._seen_gone)
            self._seen_gone.add(handle.receipt)
        elif all(map(_is_suspended, workers)):
            job = replace(job, state="suspended")
        elif _waits_for_user(handle, job.pids):
            job = replace(job, state="suspended", reason=WAITING_FOR_INPUT)
        else:
            job = replace(job, state="alive")
        return _as_its_container(job, replace(handle, members=members))

    def _members(self, handle: Handle, root: ProcessId | None) -> tuple[ProcessId, ...]:
        members = {member.pid: member for member in handle.members if is_running(member)}
        ancestors = [root.pid] if root else []
        newcomers = {pid for ancestor in ancestors or members for pid in descendants(ancestor)}
        if root is None and handle.launch_id and handle.launch_id not in self._swept:
            self._swept.add(handle.launch_id)
            newcomers |= _carrying(handle.launch_id)
        for pid in sorted(newcomers):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                # While the root lives, look again: between fork and exec every child resembles a helper.
                if (root or pid not in members) and is_mine(process):
                    member = identify(pid, helper=is_helper(process) or (not root and was_forked(pid)))
                    members |= {pid: member} if member else {}
        return tuple(members.values())

    def machine(self, job: Job, launch: Launch | None, places: Iterable[tuple[str, str]]) -> Machine:
        return read_machine(job.pids, launch.env if launch else os.environ, places)

    def stop(self, handle: Handle, force: Force) -> None:
        if visibility(handle.host) != "here":
            return
        _, handle = self.status(handle)
        if handle.container and handle.container.id and not handle.container.ended:
            containers.send(handle.container, _SIGNALS[force].name)
            if force != "kill":  # the client would pass it on a second time
                return
        for process in handle.processes:
            with suppress(psutil.Error, OSError):
                if is_running(process) and is_mine(psutil.Process(process.pid)):
                    os.kill(process.pid, _SIGNALS[force])
                    os.kill(process.pid, signal.SIGCONT)  # a suspended process acts on nothing but SIGKILL

    def start(self, launch: Launch, receipt: Path) -> Handle:
        if handle := self.started(receipt):
            return handle
        source = self.input_for(launch)
        claim = {"version": 1, "host": encode(this_host()), "time": time.time(), "pid_space": pid_space()}
        argv = containers.with_id_file(launch.argv, receipt)
        claim["container"] = encode(containers.container_of(argv, launch.cwd, launch.env))
        claim["logs"] = [log for log in (launch.log, launch.error_log) if log]
        request = {
            **encode(launch),
            "argv": argv,
            "env": {**launch.env, "PYTHONUNBUFFERED": "1", LAUNCH_VARIABLE: receipt.name},
            "receipt": str(receipt),
            "marker": launch_marker(receipt.name),
            "claim": {**claim, "attendance": encode(_attendance(source, launch))},
            "input": source.descriptor if source else None,
        }
        shim = subprocess.run(
            [sys.executable, "-c", _RUN_SHIM, str(Path(__file__).parents[3])],
            input=json.dumps(request).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            start_new_session=True,
            pass_fds=[source.descriptor] if source else [],
        )
        handle = self.started(receipt)
        if handle is None or (shim.stdout and _exit_code(handle, wait=True) == 127):
            raise BabysitError(f"could not start the job: {shim.stdout.decode(errors='replace').strip()}")
        return handle

    def started(self, receipt: Path) -> Handle | None:
        with suppress(OSError, *MISSHAPEN):
            claim = json.loads(Path(f"{receipt}.start").read_bytes())
            return Handle(
                host=decode(Host, claim["host"]),
                root=decode(ProcessId, {"pid": claim["pid"], "started": claim["started"]}),
                launch_id=receipt.name,
                receipt=str(receipt),
                started_at=float(claim["time"]),
                container=decode(Container, claim["container"]) if claim.get("container") else None,
            )
        return None


def _attendance(source: Input | None, launch: Launch) -> _Attendance | None:
    if not (source and source.attended and (babysit := identify(os.getpid()))):
        return None
    terminal = os.ttyname(source.descriptor) if os.isatty(source.descriptor) else None
    return _Attendance(babysit=babysit, terminal=terminal, log=launch.log)


def _waits_for_user(handle: Handle, pids: Iterable[int]) -> bool:
    with suppress(OSError, *MISSHAPEN):
        if handle.receipt and (stored := json.loads(Path(f"{handle.receipt}.start").read_bytes())["attendance"]):
            attendance = decode(_Attendance, stored)
            return is_running(attendance.babysit) and is_waiting(pids, attendance.terminal, attendance.log)
    return False


def _ended(job: Job, handle: Handle, *, wait: bool) -> Job:
    code, oom_killed = _exit_code(handle, wait=wait), handle.oom_killed
    if code:
        with suppress(OSError, *MISSHAPEN):
            oom_killed = json.loads(Path(f"{handle.receipt}.exit").read_bytes())["oom_killed"] is True
    return replace(job, state="gone", exit_code=code, oom_killed=oom_killed)


def _with_oom_count(handle: Handle, workers: list[ProcessId]) -> Handle:
    """An adopted job has no shim to watch its cgroup, so the last look at it alive is compared with the next."""
    if handle.receipt or not (workers or handle.oom_count):
        return handle
    counter, before = handle.oom_count or (counter_of(workers[0].pid), 0)
    count = kills_in(counter) if counter else None
    if workers:
        return replace(handle, oom_count=(counter, count) if counter and count is not None else None)
    return replace(handle, oom_count=None, oom_killed=count is not None and count > before)


def _with_container(handle: Handle, workers: list[ProcessId]) -> Handle:
    """A script may start one container after another, so a live client outranks what is remembered."""
    container, settled = handle.container, False
    for worker in workers:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(worker.pid)
            if containers.client_in(argv := process.cmdline()):
                seen = containers.container_of(argv, process.cwd(), process.environ())
                if not container or container.ended or replace(container, id=None) != seen:
                    container = seen
                settled = time.time() - started_at(process) > _CLIENT_SETTLED_S
                break
    return replace(handle, container=container and containers.identified(container, settled=settled))


def _as_its_container(job: Job, handle: Handle) -> tuple[Job, Handle]:
    container = handle.container
    if container is None or container.id is None:
        return job, handle
    if job.live:  # the work is done in the container, and an idle client must not pass for an idle job
        return job if container.ended else replace(job, pids=()), handle
    if (now := container if container.ended else containers.as_it_is_now(container)) is None:
        reason = f"{container.engine} does not say whether container {container.id[:12]} still runs"
        return replace(job, state="unknown", exit_code=None, reason=reason), handle
    if not now.ended:
        job = replace(job, state="alive", pids=())
    return replace(job, exit_code=now.exit_code) if now.outlives_client else job, replace(handle, container=now)


def _exit_code(handle: Handle, *, wait: bool) -> int | None:
    """The shim writes it a moment after the job has ended."""
    deadline = time.monotonic() + _EXIT_STATUS_WAIT_S * wait
    while handle.receipt:
        with suppress(OSError, *MISSHAPEN):
            return int(json.loads(Path(f"{handle.receipt}.exit").read_bytes())["code"])
        if time.monotonic() >= deadline:
            break
        time.sleep(0.005)
    return None


def _carrying(launch_id: str) -> set[int]:
    """Processes that inherited a launch's environment: the only trace of those orphaned between two looks."""
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if pid != os.getpid() and psutil.Process(pid).environ().get(LAUNCH_VARIABLE) == launch_id:
                found.add(pid)
    return found


def _is_suspended(process: ProcessId) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED
    return False
