"""The first line of a report, which is all that a healthy run gets."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from babysit.model.finding import SEVERITY_ORDER
from babysit.model.report import Report, RunReport
from babysit.model.snapshot import Run
from babysit.model.units import format_duration, format_number
from babysit.model.wait import WaitReport
from babysit.report.phrases import LOST_SUPERVISOR, clip, describe_changes, describe_count, listed, one_line

LINE_LIMIT = 199  # and the newline
_SEPARATOR = " | "
_MOST_METRICS = 4
_MOST_RUNS = 6

# What is left out first when the line is too long. Essentials are shortened instead.
_ESSENTIAL, _PROGRESS, _READING, _EXTRA = range(4)


class _Part(NamedTuple):
    text: str
    rank: int = _ESSENTIAL


def summary(report: Report) -> str:
    """The report's first line."""
    if not report.runs:
        return f"UNKNOWN{_SEPARATOR}{one_line(report.problem or 'no run was found')}"
    for width in (90, 60, 40, 28, 20):
        line = _joined(list(_parts(report, width)), keep=_PROGRESS if width > 40 else _ESSENTIAL)
        if len(line) <= LINE_LIMIT:
            break
    return clip(line, LINE_LIMIT)


def standing(report: Report) -> str:
    """The opening word, leaving aside what babysit did."""
    if _is_in_trouble(report) or report.status == "warning":
        return "NEEDS ATTENTION"
    if report.status == "unknown":
        return "UNKNOWN"
    return "RUN COMPLETE" if all(entry.verdict.ended for entry in report.runs) else "HEALTHY"


def vitals(run: Run) -> list[str]:
    """A run's progress, readings and changes, as short phrases."""
    parts = [part.text for part in _readings(run)]
    parts += [f"changed {describe_changes(run.changes)}"] if run.changes else []
    return parts + ([LOST_SUPERVISOR] if run.lost_supervisor else [])


def condition(entry: RunReport) -> str | None:
    """What the opening word and the readings would leave a wrong idea of."""
    run, state = entry.run, entry.verdict.state
    if entry.problem:
        return entry.problem
    if entry.repairing and state != "stalled":
        return None  # the job is between two states
    if state == "stopped":
        who = run.stopped_by or entry.verdict.cause
        return f"stopped{' early' if run.short_of_total else ''}" + (f" ({who})" if who else "")
    if state == "finished" and not (run.attempt.advances or run.ended_well or run.earlier or run.trials):
        return "ended with no training seen"
    if state == "finished":
        return f"ended by {run.ended_well}" if run.ended_well else state
    if state in ("failed", "stalled"):
        return state
    if run.job.state in ("pending", "suspended"):
        word = "queued" if run.job.state == "pending" else "suspended"
        return f"{word} ({run.job.reason})" if run.job.reason else word
    if not run.attempt.advances:
        return "starting, no progress seen yet" if state == "starting" else "no progress seen"
    return None if run.job.live or run.log_only else "no process seen"


def _joined(parts: list[_Part], keep: int) -> str:
    """Leaves parts out until the line fits, but none of the rank `keep` or a higher one."""
    parts = [_Part(one_line(part.text), part.rank) for part in parts]
    while True:
        line = _SEPARATOR.join(part.text for part in parts)
        rank, at = max((part.rank, at) for at, part in enumerate(parts))
        if len(line) <= LINE_LIMIT or rank <= keep:
            return line
        del parts[at]


def _parts(report: Report, width: int) -> Iterator[_Part]:
    """`width` bounds each part whose length is up to the user."""
    entries = report.runs
    yield _Part(opening := _opening(report))
    if isinstance(report, WaitReport) and report.woke_for is None:
        yield _Part("wait timed out")
    findings = [finding for entry in entries for finding in entry.verdict.findings if finding.severity != "info"]
    if findings:
        findings.sort(key=lambda finding: SEVERITY_ORDER.index(finding.severity))
        yield _Part(listed((finding.rule for finding in findings), width))
    if outcomes := [outcome for entry in entries if (outcome := _outcome(entry))]:
        yield _Part(listed(outcomes, width))
    if len(entries) == 1:
        if (said := condition(entries[0])) and (opening, said) != ("RUN COMPLETE", "finished"):
            yield _Part(clip(one_line(said), width))
        yield from _readings(entries[0].run)
        if entries[0].run.job.job_id:
            yield _Part(_scheduled(entries[0].run, report.time), _PROGRESS)
    else:
        yield from _overview(entries, width)
    if pending := [finding.rule for entry in entries for finding in entry.verdict.pending]:
        yield _Part(f"pending: {listed(pending, width)}")
    if silenced := [finding.rule for entry in entries for finding in entry.verdict.silenced]:
        yield _Part(f"silenced: {listed(silenced, width)}")
    if any(entry.run.changes for entry in entries):
        yield _Part(f"changed {_changes(entries, width)}")
    if orphans := [one_line(entry.run.name) for entry in entries if entry.run.lost_supervisor]:
        yield _Part("supervisor gone" + (f": {listed(orphans, width // 2)}" if len(entries) > 1 else ""))


def _scheduled(run: Run, now: float) -> str:
    job = run.job
    if job.state == "gone":
        return f"job {job.job_id} {job.reason or 'ended'}"
    where = f" on {job.nodes[0] if len(job.nodes) == 1 else f'{len(job.nodes)} nodes'}" if job.nodes else ""
    left = f", {format_duration(max(job.deadline - now, 0))} left" if job.deadline else ""
    return f"job {job.job_id}{where}{left}"


def _opening(report: Report) -> str:
    """A repair is the news, unless a run is in trouble, cannot be judged, or all have finished well."""
    outcomes = {action.outcome for entry in report.runs for action in entry.actions[-1:]}
    acted = outcomes & {"verified", "unverified", "pending"} and "failed" not in outcomes
    all_done = report.status == "ok" and all(entry.verdict.state == "finished" for entry in report.runs)
    if acted and not (_is_in_trouble(report) or report.status == "unknown" or all_done):
        return "ACTION TAKEN"
    return standing(report)


def _is_in_trouble(report: Report) -> bool:
    """A run has failed or stalled even if the finding that says so is silenced."""
    return report.status == "critical" or any(entry.verdict.state in ("failed", "stalled") for entry in report.runs)


def _outcome(entry: RunReport) -> str | None:
    """Of the latest action that touched the job, or meant to."""
    action = next((action for action in reversed(entry.actions) if action.outcome != "reported"), None)
    if action is None or (action.playbook == "stop" and action.outcome == "verified"):
        return None
    if action.rule is None or action.playbook == "restart":
        return f"{action.playbook} {action.outcome}"
    return f"repair of {action.rule} {action.outcome}"


def _overview(entries: tuple[RunReport, ...], width: int) -> Iterator[_Part]:
    states = Counter(entry.verdict.state for entry in entries)
    yield _Part(f"{len(entries)} runs: {listed((f'{count} {state}' for state, count in states.items()), width)}")
    for entry in sorted(entries, key=lambda entry: entry.status == "ok")[:_MOST_RUNS]:
        readings = [part.text for part in _readings(entry.run) if part.rank == _PROGRESS][-2:]
        said = ", ".join(filter(None, [condition(entry), *readings])) or entry.verdict.state
        yield _Part(f"{clip(one_line(entry.run.name), 30, keep_end=0.5)}: {clip(one_line(said), width)}", _READING)


def _changes(entries: tuple[RunReport, ...], width: int) -> str:
    """Where the values do not fit, the names of the knobs still do."""
    described = [
        one_line(f"{entry.run.name}: " * (len(entries) > 1) + describe_changes(entry.run.changes))
        for entry in entries
        if entry.run.changes
    ]
    if len(text := "; ".join(described)) <= width:
        return text
    return listed((name for entry in entries for name in entry.run.changes), width)


def _witnessed(run: Run) -> Iterator[_Part]:
    hook = run.hook
    if hook.weights_finite is False:
        yield _Part(f"{'its last ' * (hook.models > 1)}weights not finite", _PROGRESS)
    if hook.steps_per_s and run.job.live:
        yield _Part(
            f"{hook.steps_per_s:.{3 if hook.steps_per_s < 1000 else 6}g} steps/s", _EXTRA if run.loss else _READING
        )
    if hook.lr is not None and run.job.live:
        yield _Part(f"lr {format_number(hook.lr)}", _EXTRA)


def _is_of_a_dropped_step(run: Run) -> bool:
    """Whether the last loss was logged while it blew up, or is NaN, and a rescue has undone that."""
    step, hook = run.loss.steps[-1] if run.loss and run.loss.steps else None, run.hook
    if hook.is_rescued and run.loss and run.loss.nonfinite_streak:  # a running mean stays NaN
        return True
    climbs = [rescue for rescue in hook.rescues if rescue.cause != "batch"] if hook.is_rescued else []
    return step is not None and any(one.back_to_step < step - hook.steps_before <= one.step for one in climbs)


def _readings(run: Run) -> Iterator[_Part]:
    progress = run.progress
    for unit, at, total in (
        ("epoch", progress.epoch, progress.max_epochs),
        ("step", progress.step, progress.max_steps),
    ):
        if at is not None:
            yield _Part(describe_count(unit, at, total), _PROGRESS)
    reward = run.reward
    if reward and reward.last is not None:
        yield _Part(f"reward {format_number(reward.last)}", _PROGRESS)
    if run.train_loss is not None:
        # One such reading is no finding yet, and must not pass for a healthy value either.
        once = run.job.live and run.loss is not None and run.loss.nonfinite_streak == 1
        remark = " (of a dropped step)" if _is_of_a_dropped_step(run) else " (one reading so far)" * once
        yield _Part(f"loss {format_number(run.train_loss)}{remark}", _PROGRESS)
    yield from _witnessed(run)
    metrics = sorted(run.metrics.values(), key=lambda series: series.role == "eval_loss")
    for position, series in enumerate(metrics[:_MOST_METRICS]):
        if series.last is not None:
            name = clip(series.name, 32, keep_end=0.6)
            yield _Part(f"{name} {format_number(series.last)}", _EXTRA if position else _READING)
    for gpu in [gpu for gpu in run.machine.gpus or () if gpu.in_use is not False][:1]:
        values = ((gpu.utilization, "%"), (gpu.temperature, "C"))
        if shown := [f"{value:.0f}{unit}" for value, unit in values if value is not None]:
            yield _Part(f"GPU {' '.join(shown)}", _READING)
    if fills := [disk.percent for disk in run.machine.disks or () if disk.percent is not None]:
        yield _Part(f"disk {max(fills):.0f}%", _READING)
    if run.eta_s and run.job.live:
        yield _Part(f"ETA {format_duration(run.eta_s)}", _READING)
