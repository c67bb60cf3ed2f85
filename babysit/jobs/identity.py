"""Tells one process from a later one with the same pid, and this host from another."""

import os
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

import psutil

from babysit.model.job import Handle, Host, ProcessId
from babysit.model.record import RunRecord
from babysit.state import heartbeat

LAUNCH_VARIABLE = "BABYSIT_LAUNCH"
_STATE, _PARENT, _FLAGS, _THREADS, _STARTED = 0, 1, 6, 17, 19  # in /proc/PID/stat, after the name
_FORKED_WITHOUT_EXEC = 0x40
_SUPERVISOR_SILENCE_S = 60


def start_time(pid: int) -> float | None:
    """Returns when a process started, in a form that tells it from a later one with the same pid.

    None if the process is gone or a zombie. On Linux it counts ticks since boot, which no clock change moves.
    """
    try:
        if psutil.LINUX:
            fields = _stat(pid)
            # A process whose main thread has ended shows as a zombie while its other threads work on.
            return None if fields[_STATE] in b"ZX" and fields[_THREADS] == b"1" else float(fields[_STARTED])
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else _unadjusted_start(process)
    except (OSError, IndexError, psutil.Error):
        return None


def _unadjusted_start(process: psutil.Process) -> float:
    """On macOS, psutil 7 moves `create_time` whenever the clock has been set, and a live job would seem gone."""
    try:
        return float(vars(process)["_proc"].create_time(monotonic=True))
    except (KeyError, TypeError):  # a psutil that does not adjust it
        return process.create_time()


def parent_pid(pid: int) -> int | None:
    """None if the process is gone, and 0 if it has no parent."""
    with suppress(OSError, IndexError, psutil.Error):
        return int(_stat(pid)[_PARENT]) if psutil.LINUX else psutil.Process(pid).ppid()
    return None


def was_forked(pid: int) -> bool:
    """Whether a process was forked and never executed, as loader workers are. Only Linux tells."""
    with suppress(OSError, IndexError):
        return bool(int(_stat(pid)[_FLAGS]) & _FORKED_WITHOUT_EXEC)
    return False


def _stat(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read(4096).rpartition(b")")[2].split()


def age_s(pid: int) -> float | None:
    """Returns the seconds since a process started; None if it is gone, or on any system but Linux.

    Only Linux tells it this cheaply.
    """
    if sys.platform == "linux" and (ticks := start_time(pid)) is not None:
        return time.clock_gettime(time.CLOCK_BOOTTIME) - (ticks + 1) / os.sysconf("SC_CLK_TCK")
    return None


def started_at(process: psutil.Process) -> float:
    """Returns when a process started, by the wall clock.

    psutil's own answer is up to a second early on Linux, whose boot time is in whole seconds.
    """
    age = age_s(process.pid)
    return process.create_time() if age is None else time.time() - age


def identify(pid: int, *, helper: bool = False) -> ProcessId | None:
    """Returns the pid together with its start time, or None if the process is gone."""
    started = start_time(pid)
    return None if started is None else ProcessId(pid=pid, started=started, helper=helper)


def is_running(process: ProcessId) -> bool:
    """Whether this very process is still alive, and not a later one with its pid."""
    return start_time(process.pid) == process.started


def name_if_running(process: ProcessId) -> str | None:
    """The name of its program, if this very process is still alive."""
    with suppress(psutil.Error):
        return psutil.Process(process.pid).name() if is_running(process) else None
    return None


@cache
def this_host() -> Host:
    """Returns this host's name, with its boot id and pid namespace where the system has them."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return Host(name=os.uname().nodename, boot=heartbeat.boot_id(), pid_namespace=namespace)


def visibility(host: Host) -> Literal["here", "reboot", "elsewhere"]:
    """Whether processes recorded on `host` are `here`, ended with a `reboot`, or are `elsewhere`."""
    here = this_host()
    if host.boot and host.boot == here.boot:
        return "here" if host.pid_namespace == here.pid_namespace else "elsewhere"
    if host.name != here.name:
        return "elsewhere"
    return "here" if host.boot == here.boot else "reboot"


def supervisor_stem(launches: Path, host: Host) -> str:
    """The path from which the lock and the heartbeat of a run's supervisor on that host take their names."""
    return str(launches / f"supervisor-{zlib.crc32(f'{host.name} {host.boot} {host.pid_namespace}'.encode()):08x}")


def as_supervisor(launches: Path) -> Handle:
    """Returns a handle on the calling process, which from now on shows other hosts that it lives."""
    stem = supervisor_stem(launches, this_host())
    if (lock := heartbeat.open_lock(stem)) is not None:
        heartbeat.hold_lock(lock)
    heartbeat.keep_beating(stem + heartbeat.BEAT_SUFFIX)
    return Handle(host=this_host(), root=identify(os.getpid()), receipt=stem)


def is_this_process(handle: Handle | None) -> bool:
    """Whether the handle's root is the calling process."""
    return handle is not None and (handle.host, handle.root) == (this_host(), identify(os.getpid()))


def is_gone(handle: Handle) -> bool:
    """Whether a supervisor is known to have ended. One that cannot be seen from here and has no heartbeat is not."""
    seen = visibility(handle.host)
    if seen != "elsewhere" or handle.receipt is None:
        return seen == "reboot" or (seen == "here" and not (handle.root and is_running(handle.root)))
    if (lock := heartbeat.read_lock(handle.receipt)) in ("held", "released"):
        return lock == "released"
    # A wrong clock can only cost a second supervisor, and the run's lock keeps the two apart.
    written = heartbeat.last_write(handle.receipt + heartbeat.BEAT_SUFFIX)
    return written is not None and abs(time.time() - written[0]) > _SUPERVISOR_SILENCE_S


def is_supervised(record: RunRecord | None) -> bool:
    """Whether the run has a supervisor that is not known to have ended."""
    return record is not None and record.supervisor is not None and not is_gone(record.supervisor)
