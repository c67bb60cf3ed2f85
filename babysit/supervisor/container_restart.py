"""Finds out, for `babysit run`, what became of the same command in a container or on a host that has gone."""

from collections.abc import Callable
from contextlib import suppress

from babysit.clock import Stopwatch
from babysit.frozen import replace
from babysit.jobs.identity import is_supervised, visibility
from babysit.jobs.local.elsewhere import Life, began_elsewhere, look_from_afar
from babysit.model.job import Handle, Silence
from babysit.model.record import RunRecord
from babysit.supervisor.loop import Monitor

_LONGEST_WAIT_S = 170
_LOCK_WAIT_S = 0.5

_Silences = dict[str, Silence | None]  # by run. They are counted even while the record cannot be written.


def await_proof(monitor: Monitor, records: list[RunRecord], tell: Callable[[str], None]) -> None:
    """Waits until each run that cannot be seen from here has shown that it lives, or that it is dead."""
    waited, told, silences = Stopwatch(monitor.clock), set[str](), _Silences()
    # A scheduler knows what became of its own jobs.
    local = [each for each in records if each.handle and not (each.handle.queued or each.handle.job_id)]
    records = [each for each in local if each.handle and began_elsewhere(each.handle)]
    while waited.read() < _LONGEST_WAIT_S:
        doubts = {each.id: f"{each.name}: {why}" for each in records if (why := _doubt(monitor, each.id, silences))}
        if not (records := [record for record in records if record.id in doubts]):
            return
        for doubt in sorted(set(doubts.values()) - told):
            told.add(doubt)
            tell(f"waiting for {doubt}")
        monitor.clock.sleep(1)


def _doubt(monitor: Monitor, run_id: str, silences: _Silences) -> str | None:
    folder = monitor.store.run(run_id)
    with suppress(OSError), folder.lock(_LOCK_WAIT_S) as held:  # claiming the run will say that it cannot be written
        if (record := folder.load()) is None or record.handle is None:
            return None
        life, why, handle = _look(monitor, record.handle, run_id, silences)
        if held and handle != record.handle:
            folder.save(replace(record, handle=handle))
        if life != "dead":
            return why if life == "doubtful" else None
        if record.supervisor and record.supervisor.receipt and is_supervised(record):
            return "its job has ended, but its `babysit run` may still be at work"
        # Without flock, the lock of a babysit that went with its container has to expire.
        return None if held else "its job has ended, but another babysit holds the run's lock"
    return None


def _look(monitor: Monitor, handle: Handle, run_id: str, silences: _Silences) -> tuple[Life, str, Handle]:
    job, _ = monitor.backends[handle.backend].status(handle)
    if visibility(handle.host) == "here":  # this container has the namespace's number after the old one
        return "alive" if job.live else "dead", "", handle
    now, exited = monitor.clock.now(), job.exit_code is not None
    if run_id not in silences:  # it may have moved since an earlier look, and died after that
        earlier = look_from_afar(handle, now, exited=exited)[2].silence
        silences[run_id] = earlier and replace(earlier, moved=False)
    life, why, handle = look_from_afar(replace(handle, silence=silences[run_id]), now, exited=exited)
    silences[run_id] = handle.silence
    return life, why, handle
