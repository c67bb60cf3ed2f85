"""Whether a job that has stopped advancing is doing anything at all."""

import time
from dataclasses import field

from babysit.frozen import added_later, frozen, replace
from babysit.logs.files.find import modified
from babysit.model.machine import Activity
from babysit.model.snapshot import Run
from babysit.model.trend import Phase
from babysit.probes.machine import probe_activity
from babysit.probes.processes import main_threads_ran, wants_a_core
from babysit.probes.timeout import is_sharing
from babysit.probes.trackers import live_files
from babysit.trends.advance import Advance, text_logs
from babysit.trends.last_lines import account_of_work, ends_in_heartbeat, last_words
from babysit.trends.run_clock import RunClock
from babysit.trends.stuck import StackSamples, are_stuck, sample_stacks

WINDOW_S = 1.0
WATCH_S = 4.0

# Below these lie heartbeats, watchdogs and threads that poll /proc. In bytes a second.
_WRITES, _READS, _TRAFFIC = 200, 64 << 10, 4 << 10
_CPU_SHARE, _CPU_JITTER_S, _QUEUED_SHARE = 0.05, 0.05, 0.5
_GPU_MEMORY_TRAFFIC = 5
_VAGUE_WINDOW_S = 30  # what moved in a longer window may have stopped long ago
_LONGEST_PROOF_S = 60
_OVERDUE_S = 120
_SLOW_START_S = 30


@frozen
class Stillness:
    """One silence. It is forgotten when training advances."""

    activity: Activity | None = None
    words: dict[str, int] = field(default_factory=dict)
    measured_at: float | None = None  # the end of the last window
    moved_at: float = 0
    worked_at: float = 0
    account: int | None = None  # of the last line that told of work
    told_at: float | None = None
    active_s: float = 0  # watched before the present calm
    calm_s: float = 0
    standing_still: bool | None = None
    stacks: StackSamples = StackSamples()
    awaits_window: bool = added_later(False)  # it needs another look once WINDOW_S has passed

    def since(self, moment: float) -> float | None:
        """Seconds from `moment` to the end of the last measured window; None before there is one."""
        return None if self.measured_at is None else max(self.measured_at - moment, 0)


def watch(
    before: Stillness | None, run: Run, advance: Advance, phase: Phase, clock: RunClock, spare_stacks: bool
) -> Stillness | None:
    """Samples what a job does while it is not advancing, and returns the state of this silence.

    None while the pause is an ordinary one, which spares a healthy run the cost. With `spare_stacks`, stacks are
    taken only where they may tell spinning from work, or where those that were taken may be out of date.
    """
    idle_s, usual_s = clock.time - advance.at, 2 * advance.longest_pause_s
    limit = run.options.stall_after or float("inf")
    if before is None and idle_s < min(limit / 2, max(2 * WINDOW_S, min(usual_s, 30))):
        return None
    state = replace(before, awaits_window=False) if before else _begin(run, advance, clock)
    state = _with_account(state, run, advance, clock)
    if not run.job.pids and run.machine.activity is None:  # only its logs can be seen
        state = replace(_begin(run, advance, clock), account=state.account, told_at=state.told_at)
        return replace(state, measured_at=clock.time, worked_at=clock.time, standing_still=False)
    if before is None and phase != "training" and run.job.pids and clock.time - state.moved_at > min(limit, _OVERDUE_S):
        # Here age alone proves nothing, and a one-shot check has no later look.
        state = _sample(state, run, clock)
        if is_sharing():  # among many runs, one wait serves all
            return replace(state, awaits_window=True)
        time.sleep(WINDOW_S)
    state = _sample(state, run, clock)
    silent_s = idle_s if phase == "training" else state.since(state.moved_at) or 0
    unusual_s = max(usual_s, WATCH_S if phase == "training" else _SLOW_START_S)
    if not run.job.pids or not (state.standing_still or silent_s >= min(limit, unusual_s)):
        return replace(state, stacks=StackSamples())
    was_busy = state.measured_at is not None and not state.calm_s
    at_rest = spare_stacks and not (was_busy or any(map(wants_a_core, run.job.pids)))
    ran = main_threads_ran(run.job.pids) if at_rest else None
    if at_rest and (not state.stacks.count or (ran and ran == state.stacks.ran)):
        return state
    return replace(state, stacks=sample_stacks(state.stacks, run, WINDOW_S, ran))


def _begin(run: Run, advance: Advance, clock: RunClock) -> Stillness:
    """Until it is seen to do otherwise, the job is taken to have been still since it last printed."""
    spoke = max((modified(log) or 0 for log in text_logs(run) if not ends_in_heartbeat(log)), default=0)
    since = clock.dated(spoke, advance.at)
    return Stillness(moved_at=since, worked_at=since)


def _with_account(state: Stillness, run: Run, advance: Advance, clock: RunClock) -> Stillness:
    account = account_of_work(text_logs(run), evaluating=run.in_evaluation)
    if account in (None, state.account):
        return state
    # The log's time is not that of the line, if a tracker has printed since.
    last, advanced = run.attempt.last_words, run.attempt.last_advance
    only_heartbeats = all(map(ends_in_heartbeat, text_logs(run))) and state.account is None
    if only_heartbeats or (last and advanced and last.line == advanced.line):
        return replace(state, account=account)
    written = max((modified(log) or 0 for log in text_logs(run)), default=0)
    return replace(state, account=account, told_at=clock.dated(written, advance.at))


def _sample(state: Stillness, run: Run, clock: RunClock) -> Stillness:
    last, logs = state.activity, text_logs(run)
    if not run.job.pids:
        activity = run.machine.activity
    elif last and 0 <= time.monotonic() - last.time < WINDOW_S * (1 if state.active_s + state.calm_s < 30 else 5):
        return state
    else:
        records = [str(file) for tracked in run.trackers for file in live_files(tracked)]
        activity = probe_activity(run.job.pids, [*logs, *records])
    if activity is None:
        return replace(state, activity=None, calm_s=0, standing_still=False)
    if last and activity.time == last.time:
        return state
    words = last_words(logs)
    if last is None or activity.time < last.time:
        return replace(state, activity=activity, words=state.words | words)
    window_s = activity.time - last.time
    moved = _moved(last, activity, window_s) or not words.items() <= state.words.items()
    working = True if moved else _working(state.stacks, _busy(last, activity, window_s), run)
    state = replace(state, activity=activity, words=state.words | words, measured_at=clock.time)
    if working is False:
        calm_s = state.calm_s + window_s
        # A job that has worked in bursts must rest for longer before that means anything.
        proven = calm_s >= max(WATCH_S, min(state.active_s, _LONGEST_PROOF_S))
        return replace(state, calm_s=calm_s, standing_still=True if proven else state.standing_still)
    sure = working and window_s < _VAGUE_WINDOW_S
    return replace(
        state,
        moved_at=clock.time if moved else state.moved_at,
        worked_at=clock.time,
        active_s=state.active_s + state.calm_s + window_s if sure else 0,
        calm_s=0,
        standing_still=False if sure else None,
    )


def _moved(before: Activity, after: Activity, seconds: float) -> bool:
    return (
        before.files != after.files
        or after.written - before.written > _WRITES * seconds
        or after.read - before.read > _READS * seconds
        or abs(after.network - before.network) > _TRAFFIC * seconds  # a connection that closes takes its count along
    )


def _busy(before: Activity, after: Activity, seconds: float) -> list[str]:
    def is_busy(pid: str) -> bool:
        ran, queued = (now - then for now, then in zip(after.cpu[pid], before.cpu.get(pid, (0, 0)), strict=True))
        return ran > _CPU_SHARE * seconds + _CPU_JITTER_S or ran + queued > _QUEUED_SHARE * seconds

    return list(filter(is_busy, after.cpu))


def _working(stacks: StackSamples, busy: list[str], run: Run) -> bool | None:
    """None while the stacks of a spinning job have yet to tell."""
    gpus = [gpu for gpu in run.machine.gpus or () if gpu.in_use is not False]
    if any((gpu.memory_traffic or 0) > _GPU_MEMORY_TRAFFIC for gpu in gpus):
        return True
    if not busy or not stacks.count:
        return bool(busy)
    stuck = are_stuck(stacks, busy)
    return None if stuck is None else not stuck
