"""What is carried from one look at a run to the next, and the trends that it gives."""

from contextlib import suppress
from dataclasses import dataclass, replace

import psutil

from babysit.model.snapshot import Run
from babysit.model.trend import Trends

_SAMPLE_S = 2
_IDLE_CPU_SHARE = 0.05


@dataclass(frozen=True, kw_only=True)
class Activity:
    time: float
    cpu_s: float
    io_bytes: int


@dataclass(frozen=True, kw_only=True)
class History:
    position: tuple[int, int] | None = None  # attempt, advances
    advanced_at: float = 0
    looked_at: float = 0
    longest_pause_s: float = 0
    activity: Activity | None = None
    standing_still: bool | None = None
    checkpoint_written: float | None = None
    checkpoint_epoch: float | None = None


def update_history(history: History, run: Run, now: float) -> tuple[History, Trends]:
    """`run` is complete but for its trends."""
    position = (run.attempt.number, run.attempt.advances)
    if position != history.position or now < history.looked_at:
        advanced_at = max(now - (run.log_age_s or 0), run.job.started_at or 0)
        # Only the time up to the last look is known to have been a pause.
        pause = (
            history.looked_at - history.advanced_at if history.position and history.position[0] == position[0] else 0
        )
        longest = max(history.longest_pause_s, pause)
        history = replace(history, position=position, advanced_at=advanced_at, longest_pause_s=longest)
        history = replace(history, activity=None, standing_still=None)
    written = max((checkpoint.modified for checkpoint in run.checkpoints or ()), default=None)
    if written != history.checkpoint_written:
        history = replace(history, checkpoint_written=written, checkpoint_epoch=run.progress.epoch)
    history = _with_activity(replace(history, looked_at=now), run, now)
    epoch, saved_at = run.progress.epoch, history.checkpoint_epoch
    return history, Trends(
        idle_s=now - max(history.advanced_at, written or 0) if run.job.state == "alive" else None,
        longest_pause_s=history.longest_pause_s,
        standing_still=history.standing_still,
        epochs_since_checkpoint=None if epoch is None or saved_at is None else epoch - saved_at,
    )


def _with_activity(history: History, run: Run, now: float) -> History:
    before = history.activity
    if run.job.state != "alive" or not run.job.pids or (before and now - before.time < _SAMPLE_S):
        return history
    cpu_s, io_bytes = 0.0, 0
    for pid in run.job.pids:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            cpu_s += sum(process.cpu_times()[:2])
            io_bytes += sum(process.io_counters()[2:4]) if psutil.LINUX else 0
    still = None
    if before:
        still = io_bytes == before.io_bytes and cpu_s - before.cpu_s < _IDLE_CPU_SHARE * (now - before.time)
    return replace(history, activity=Activity(time=now, cpu_s=cpu_s, io_bytes=io_bytes), standing_still=still)
