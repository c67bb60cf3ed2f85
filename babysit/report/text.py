"""The text report."""

from collections.abc import Iterator

from babysit.model.finding import Finding
from babysit.model.log import Evidence
from babysit.model.plan import Action, Changes
from babysit.model.report import Report, RunReport
from babysit.model.snapshot import Run
from babysit.model.units import format_duration, format_number
from babysit.report.redact import clean


def render_text(report: Report, *, verbose: bool = False) -> str:
    lines = [summary(report)]
    for entry in report.runs:
        details = list(_details(entry, verbose))
        if len(report.runs) > 1 and (details or verbose):
            lines.append(f"{entry.run.name}: {' | '.join([entry.verdict.state, *vitals(entry.run)])}")
        lines += details
    return "\n".join(clean(line).replace("\n", " ") for line in lines)


def summary(report: Report) -> str:
    if not report.runs:
        return clean(f"UNKNOWN | {report.problem}")
    parts = [_opening(report)]
    parts += dict.fromkeys(f.rule for entry in report.runs for f in entry.verdict.findings if f.severity != "info")
    if len(report.runs) == 1:
        entry = report.runs[0]
        parts += [entry.verdict.state] if entry.verdict.state in ("starting", "stopped") else []
        parts += [entry.problem] if entry.problem else vitals(entry.run)
    else:
        parts += [
            f"{entry.run.name}: {', '.join(vitals(entry.run)[:2]) or entry.verdict.state}" for entry in report.runs
        ]
    if pending := dict.fromkeys(finding.rule for entry in report.runs for finding in entry.verdict.pending):
        parts.append(f"pending: {', '.join(pending)}")
    return clean(" | ".join(parts))


def _opening(report: Report) -> str:
    outcomes = {action.outcome for entry in report.runs for action in entry.actions[-1:]}
    if outcomes & {"verified", "unverified", "pending"} and report.status != "critical":
        return "ACTION TAKEN"
    if report.status != "ok":
        return "UNKNOWN" if report.status == "unknown" else "NEEDS ATTENTION"
    return "RUN COMPLETE" if all(entry.verdict.state in ("finished", "stopped") for entry in report.runs) else "HEALTHY"


def vitals(run: Run) -> list[str]:
    progress, parts = run.progress, []
    for unit, at, total in (
        ("epoch", progress.epoch, progress.max_epochs),
        ("step", progress.step, progress.max_steps),
    ):
        if at is not None:
            parts.append(f"{unit} {format_number(at)}" + (f"/{format_number(total)}" if total else ""))
    if run.train_loss is not None:
        parts.append(f"loss {format_number(run.train_loss)}")
    metrics = sorted(run.metrics.values(), key=lambda series: series.role == "eval_loss")
    parts += [f"{series.name} {format_number(series.last)}" for series in metrics[:4] if series.last is not None]
    for gpu in [gpu for gpu in run.machine.gpus or () if gpu.in_use is not False][:1]:
        readings = [
            f"{value:.0f}{unit}"
            for value, unit in ((gpu.utilization, "%"), (gpu.temperature, "C"))
            if value is not None
        ]
        parts += [f"GPU {' '.join(readings)}"] if readings else []
    if fills := [disk.percent for disk in run.machine.disks or () if disk.percent is not None]:
        parts.append(f"disk {max(fills):.0f}%")
    if progress.eta_s and run.job.live:
        parts.append(f"ETA {format_duration(progress.eta_s)}")
    if run.changes:
        parts.append(f"changed {describe_changes(run.changes)}")
    if run.lost_supervisor:
        parts.append("its supervisor (babysit run) is gone")
    return parts


def describe_changes(changes: Changes) -> str:
    def shown(value: float | str | None) -> str:
        return "unset" if value is None else value if isinstance(value, str) else format_number(value)

    return ", ".join(f"{name} {shown(before)} -> {shown(after)}" for name, (before, after) in changes.items())


def describe_action(action: Action) -> str:
    parts = [describe_changes(action.changes), action.checkpoint and f"from {action.checkpoint}", action.reason]
    parts += [*action.notes, action.issue and f"see {action.issue}"]
    return f"{action.playbook} {action.outcome}: {'; '.join(filter(None, parts))}".removesuffix(": ")


def quote(evidence: Evidence) -> str:
    place = ":".join(str(part) for part in (evidence.file, evidence.line) if part)
    return f"> {place}: {evidence.text}" if place else f"> {evidence.text}"


def _details(entry: RunReport, verbose: bool) -> Iterator[str]:
    for finding in entry.verdict.findings:
        if verbose or finding.severity != "info":
            yield from _finding(finding)
    yield from map(describe_action, entry.history if verbose else entry.actions)
    yield from (f"skipped {skipped.rule}: {skipped.reason}" for skipped in entry.verdict.skipped if verbose)


def _finding(finding: Finding) -> Iterator[str]:
    yield f"{finding.severity} {finding.rule}: {finding.message}"
    yield from (f"  {quote(evidence)}" for evidence in finding.evidence)
    if finding.advice:
        yield f"  {finding.advice}"
