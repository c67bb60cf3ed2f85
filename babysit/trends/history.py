"""What is carried from one look at a run to the next, and the trends that it gives."""

from dataclasses import field

from babysit.frozen import frozen, replace
from babysit.model.snapshot import Run
from babysit.model.trend import Trends
from babysit.probes.clock import slept_since_boot
from babysit.trends.advance import Advance, advance_of, log_written, phase_of
from babysit.trends.growth import Usage, grew_alongside, record_usage
from babysit.trends.pace import Pace, eta, record_pace, training_samples, trial_samples, units_left
from babysit.trends.run_clock import RunClock, tick
from babysit.trends.slowdown import find_slowdown
from babysit.trends.stillness import Stillness, watch
from babysit.trends.sweep import sweep_of

_SAME_MOMENT_S = 1
_UNREADABLE_AFTER_S = 600  # a job that has shown no progress for this long is taken to be past its start-up


@frozen
class History:
    """What one look at a run leaves for the next."""

    began_at: float | None = None  # tells another run under the same name apart
    job_started_at: float | None = None  # tells a restart apart
    clock: RunClock | None = None
    advance: Advance | None = None
    stillness: Stillness | None = None
    pace: Pace = Pace()
    usage: Usage = field(default_factory=Usage)
    checkpoint_written: float | None = None
    checkpoint_epoch: float | None = None


def trends_of_log(run: Run) -> Trends:
    """What a log tells by its own clock, with no earlier look and no process."""
    return _speed_trends(run, History())


def update_history(history: History, run: Run, now: float, *, spare_stacks: bool = False) -> tuple[History, Trends]:
    """Returns the history with this look added, and the trends that it now shows.

    `run` is complete but for its trends.
    """
    if run.began_at != history.began_at:
        history = History(began_at=run.began_at)
    written = max((checkpoint.modified for checkpoint in run.checkpoints or ()), default=None)
    if written != history.checkpoint_written:
        history = replace(history, checkpoint_written=written, checkpoint_epoch=run.progress.epoch)
    history = _follow(history, run, now)
    epoch, saved_at = run.progress.epoch, history.checkpoint_epoch
    trends = replace(
        _speed_trends(run, history),
        epochs_since_checkpoint=None if epoch is None or saved_at is None else epoch - saved_at,
        steps_per_s=history.pace.steps_per_s or run.hook.steps_per_s,
    )
    if run.job.state != "alive":
        return replace(history, stillness=None), trends
    return _with_liveness(history, run, trends, spare_stacks)


def _follow(history: History, run: Run, now: float) -> History:
    """Moves the run's clock on, and records what has happened by it."""
    activity = history.stillness and history.stillness.activity
    paused = run.job.state in ("suspended", "pending") or bool(activity and activity.stopped)
    before, last_look = history.advance, history.clock
    clock = tick(last_look, now, paused=paused)
    if last_look and run.job.started_at == history.job_started_at:
        advance = advance_of(before, run, clock, earliest=last_look.time, looked_at=last_look.time)
    else:
        history = replace(history, job_started_at=run.job.started_at, stillness=None, pace=Pace(), usage=Usage())
        advance = advance_of(before, run, clock, earliest=(run.job.started_at or 0) - clock.lost_s, looked_at=None)
        # Nothing says when the machine slept, so all of its sleep may lie within this silence.
        slept_s = slept_since_boot() if run.job.pids else 0
        advance = replace(advance, at=min(advance.at + slept_s, clock.time))
    if paused:  # it may have been so for all of its silence
        advance = replace(advance, at=clock.time, logged_at=clock.time)
    elif before is None or advance.at != before.at or (last_look and last_look.paused):
        history = replace(history, stillness=None)
    pace, usage = history.pace, history.usage
    if before and before.attempt != advance.attempt:
        pace = Pace(trials=pace.trials)
    if run.job.state == "alive" and not paused:
        pace = record_pace(pace, run, advance.logged_at, clock.time) if advance.underway or run.trials else pace
        if advance.underway or run.trials or now - (run.job.started_at or now) > _UNREADABLE_AFTER_S:
            usage = record_usage(usage, run.machine, clock.time)
    return replace(history, clock=clock, advance=advance, pace=pace, usage=usage)


def _speed_trends(run: Run, history: History) -> Trends:
    sweep = sweep_of(run)
    unit, samples = training_samples(run, history.pace)
    # Each trial has steps of its own size, so a sweep is timed by its trials alone.
    slowdown = find_slowdown("trial", trial_samples(run, history.pace)) if run.trials else find_slowdown(unit, samples)
    if slowdown:
        alongside = grew_alongside(history.usage, run.machine)
        slowdown = replace(slowdown, left=units_left(run, slowdown.unit), alongside=alongside)
    return Trends(sweep=sweep, slowdown=slowdown, eta_s=None if sweep else eta(run, unit, samples))


def _with_liveness(history: History, run: Run, trends: Trends, spare_stacks: bool) -> tuple[History, Trends]:
    clock, advance, usage = history.clock, history.advance, history.usage
    assert clock and advance
    phase = phase_of(run, advance, is_sweep=trends.sweep is not None)
    stillness = watch(history.stillness, run, advance, phase, clock, spare_stacks)
    now = clock.time + clock.lost_s
    printed = log_written(run, now)
    behind = (
        printed is not None and (advance.files_written or 0) > max(printed, run.job.started_at or 0) + _SAME_MOMENT_S
    )
    trends = replace(
        trends,
        phase=phase,
        idle_s=clock.time - advance.at,
        longest_pause_s=max(advance.longest_pause_s, run.attempt.longest_gap_s or 0),
        log_behind_s=now - printed if printed is not None and behind else None,
        leaks=usage.leaks,
        filling=usage.filling,
        disk_wait=usage.disk_wait,
    )
    if stillness and stillness.activity and stillness.activity.stopped:
        trends = replace(trends, idle_s=None)
    elif stillness:
        trends = replace(
            trends,
            quiet_s=stillness.since(stillness.moved_at),
            still_s=stillness.since(stillness.worked_at),
            told_s=None if stillness.told_at is None else clock.time - stillness.told_at,
            standing_still=stillness.standing_still,
            stacks=stillness.stacks.lines,
            stuck_at=stillness.stacks.gist,
        )
    return replace(history, stillness=stillness), trends
