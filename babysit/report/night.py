"""Sums a whole run up in a few lines, for the end of `run` and for the last notification."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from babysit.filenames import relative_if_inside
from babysit.model.checkpoint import USABLE
from babysit.model.plan import IN_PLACE, Action, Setback, seconds_lost, steps_lost
from babysit.model.report import RunReport
from babysit.model.snapshot import Run
from babysit.model.units import format_duration, format_number
from babysit.report.phrases import clip, counted, describe_changes, one_line

_MOST_KINDS = 4
_WIDTH = 200
_NOT_REPAIRED = {"refused": "not repaired", "failed": "the repair failed", "reported": "reported"}


def sum_up(entry: RunReport) -> list[str]:
    """The incidents, what was changed, the time lost and the final checkpoint.

    For an uneventful run nothing, unless a limit ended it: it may then have saved nothing.
    """
    run = entry.run
    incidents = [action for action in entry.history if action.rule and action.playbook != "stop"]
    if not incidents:
        cut_short = entry.verdict.state == "finished" and (run.ended_well or "").startswith("--max")
        return [clip(one_line(_checkpoint(run, finished=False)), _WIDTH, keep_end=0.5)] if cut_short else []
    kinds: dict[str | None, list[Action]] = {}
    for action in incidents:
        kinds.setdefault(action.rule, []).append(action)
    unlisted = [rescue for rescue in run.hook.rescues if not (rescue.is_listed or rescue.was_needless)]
    setbacks = [action.setback for action in incidents if action.setback]
    setbacks += [rescue.setback(run.hook.steps_before) for rescue in unlisted]
    lines = [f"{counted(sum(map(_times, kinds.values())) + len(unlisted), 'incident')} in {run.name}:"]
    lines += [_kind(actions) for actions in list(kinds.values())[-_MOST_KINDS:]]
    if earlier := list(kinds)[:-_MOST_KINDS]:
        lines.insert(1, f"earlier: {', '.join(map(str, earlier))}")
    lines += [f"later bad batches, dropped in place: {len(unlisted)}"] if unlisted else []
    lines += [_changed(run)]
    lines += [f"lost to repairs: {describe_loss(setbacks, seconds_lost(setbacks))}"] if setbacks else []
    if overwritten := dict.fromkeys(path for action in entry.history for path in action.overwritten):
        lines += [f"overwritten after a restart, with copies kept: {', '.join(overwritten)}"]
    if run.hook.is_rescued and run.loss and not math.isfinite(run.loss.last or 0):
        lines += ["the weights are finite; the loss that the script prints still includes a dropped batch"]
    lines += [_checkpoint(run, finished=entry.verdict.state == "finished")]
    return [("  " if at else "") + clip(one_line(line), _WIDTH, keep_end=0.5) for at, line in enumerate(lines)]


def describe_loss(setbacks: Sequence[Setback], seconds: float) -> str:
    """Such as `12 steps and about 3m`."""
    steps = [setback.steps for setback in setbacks if setback.steps is not None]
    duration = f"about {format_duration(seconds)}" if seconds >= 1 else "under a second"
    if not steps:
        return duration
    return f"{'at least ' * (len(steps) < len(setbacks))}{counted(steps_lost(setbacks), 'step')} and {duration}"


def _changed(run: Run) -> str:
    """A rate that a rescue lowered holds only for that model, or until the script loads weights."""
    lowest = min((rescue.lr_scale for rescue in run.hook.rescues if rescue.is_listed), default=1)
    if lowest < 1 and not run.changes:
        return f"changed for a part of the run: lr, down to {format_number(lowest)} times the script's"
    return f"changed: {describe_changes(run.changes) or 'no setting'}"


def _times(actions: list[Action]) -> int:
    """A fault may have several answers, such as a stop and then a refusal. Only a repair lets it come again."""
    return 1 + sum(bool(action.command or action.setback) for action in actions[:-1])


def _kind(actions: list[Action]) -> str:
    last = actions[-1]
    when = f"{_times(actions)} times, the last " * (_times(actions) > 1) + time.strftime(
        "at %H:%M", time.localtime(last.time)
    )
    how = "rescued in place" if last.playbook == IN_PLACE else "restarted" if last.command else last.playbook
    outcome = _NOT_REPAIRED.get(last.outcome) or f"{how}, {last.outcome}"
    if last.outcome in ("refused", "reported") and _times(actions) > 1:
        outcome = "given up"
    issue = next((action.issue for action in reversed(actions) if action.issue), None)
    return f"{last.rule} {when}: {outcome}" + (f"; see {issue}" if issue else "")


def _checkpoint(run: Run, *, finished: bool) -> str:
    if run.last_good_checkpoint:
        return f"last good checkpoint: {run.last_good_checkpoint}"
    own = () if run.checkpoints_unclear else run.checkpoints or ()
    usable = [entry for entry in own if entry.contents.health in USABLE and not entry.contents.optimizer_only]
    if not usable:
        return "no usable checkpoint of this run was found"
    newest = usable[-1]
    step = f" (step {newest.contents.step})" if newest.contents.step is not None else ""
    stale = finished and newest.modified < (run.job.started_at or 0)
    label = "final checkpoint" if finished and not stale else "last checkpoint"
    return f"{label}: {relative_if_inside(newest.path, Path.cwd())}{step}"
