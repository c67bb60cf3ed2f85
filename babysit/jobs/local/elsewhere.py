"""Tells whether a job lives whose processes cannot be seen, as on another host or in another container."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from babysit.frozen import replace
from babysit.jobs.identity import supervisor_stem, this_host, visibility
from babysit.model.job import Handle, Silence
from babysit.model.units import format_duration
from babysit.state.files import MISSHAPEN
from babysit.state.heartbeat import BEAT_S, BEAT_SUFFIX, last_write, read_lock
from babysit.state.hookfolder import HookFolder
from babysit.state.locks import pid_space

# `unproven`: there is nothing to wait for. `doubtful`: time will tell.
Life = Literal["alive", "doubtful", "unproven", "dead"]

SILENCE_S = 90  # outlasts a file server's fail-over and NFS's attribute cache
_SILENCE_AFTER_RELEASE_S = 10  # a job may have closed its descriptors, and lost its shim too
_USE_GONE = "if it is dead, say so with `babysit stop --gone`"


def look_from_afar(handle: Handle, now: float, *, exited: bool) -> tuple[Life, str, Handle]:
    """Returns what is known, the words for it, and the handle with how long nothing of the job has moved.

    Silence counts by this babysit's own clock, since another host's may be anywhere.
    """
    where = f"on {handle.host.name}" if handle.host.name != this_host().name else "in another container"
    lock = read_lock(handle.receipt) if handle.receipt else None
    if lock == "held":
        return "alive", f"it is running {where}, and cannot be reached from here", handle
    if handle.declared_gone or (exited and lock != "held-remotely"):
        return "dead", "", handle
    rebooted = visibility(handle.host) == "reboot"
    if not (handle.receipt and last_write(handle.receipt + BEAT_SUFFIX)):
        # It was adopted, or launched by a release without heartbeats.
        return "dead" if rebooted else "unproven", f"it ran {where}, which cannot be seen; {_USE_GONE}", handle
    writes = [write for path in _signs_of_life(handle, handle.receipt) if (write := last_write(path))]
    latest = max((written for written, _ in writes), default=0)
    if lock == "released" and time.time() - latest >= _SILENCE_AFTER_RELEASE_S:
        return "dead", "", handle
    # Containers on two hosts may have one name, so a new boot id alone is no reboot.
    if rebooted and lock is None and latest < psutil.boot_time() - BEAT_S:
        return "dead", "", handle
    signs = hashlib.sha256(b"".join(mark for _, mark in writes)).hexdigest()[:16]
    silence, observer = handle.silence, this_host().boot or this_host().name
    if not (silence and silence.observer == observer and silence.since <= now):
        silence = Silence(signs=signs, observer=observer, since=now)
    elif silence.signs != signs:
        silence = Silence(signs=signs, observer=observer, since=now, moved=now - silence.since < SILENCE_S)
    handle = replace(handle, silence=silence)
    if silence.moved and now - silence.since < 2 * BEAT_S:
        return "alive", f"it is running {where}, and cannot be reached from here", handle
    left = (_SILENCE_AFTER_RELEASE_S if lock == "released" else SILENCE_S) - (now - silence.since)
    if left > 0:
        limit = format_duration(now - silence.since + left)
        return "doubtful", f"it ran {where}, and is taken for dead after {limit} without a heartbeat", handle
    if lock == "held-remotely":
        return "doubtful", f"it ran {where} and is silent, but the file server keeps its lock; {_USE_GONE}", handle
    return "dead", "", handle


def shows_life(handle: Handle, log: str, now: float) -> str | None:
    """What speaks against the user's word that it is dead. One look must do, so the files' own times are believed."""
    life, why, _ = look_from_afar(handle, now, exited=False)
    if life == "alive":
        return why
    for path in (log, f"{handle.receipt}{BEAT_SUFFIX}") if handle.receipt else (log,):
        if (write := last_write(path)) and abs(time.time() - write[0]) < 2 * BEAT_S:
            return f"its {'log' if path == log else 'heartbeat'} was written in the last {2 * BEAT_S} s"
    return None


def _signs_of_life(handle: Handle, receipt: str) -> list[str]:
    """The shim's heartbeat, and what would go on if only the shim were killed."""
    paths = [receipt + BEAT_SUFFIX, supervisor_stem(Path(receipt).parent, handle.host) + BEAT_SUFFIX]
    with suppress(OSError):
        paths += sorted(map(str, HookFolder(receipt).records.iterdir()))
    with suppress(OSError, *MISSHAPEN):
        paths += map(str, _claim(receipt)["logs"])
    return paths


def _claim(receipt: str) -> dict[str, str]:
    return dict(json.loads(Path(f"{receipt}.start").read_bytes()))


def began_elsewhere(handle: Handle) -> bool:
    """Whether the job was started on another host, in another container, or before this one was restarted."""
    if visibility(handle.host) != "here":
        return True
    with suppress(OSError, *MISSHAPEN):
        then, now = handle.receipt and _claim(handle.receipt)["pid_space"], pid_space()
        return bool(then and now and then != now)
    return False
