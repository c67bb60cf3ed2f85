"""The JSON report. Its keys are a public contract."""

import json
from typing import Any

from babysit.model.codec import encode
from babysit.model.finding import Finding
from babysit.model.report import Report, RunReport
from babysit.report.redact import clean_data
from babysit.report.text import summary

SCHEMA = 1


def report_data(report: Report) -> dict[str, Any]:
    entries = report.runs
    data = {
        "schema": SCHEMA,
        "status": report.status,
        "summary": summary(report),
        "runs": [_run(entry) for entry in entries],
        "findings": [finding_data(finding) for entry in entries for finding in entry.verdict.findings],
        "pending": [finding_data(finding) for entry in entries for finding in entry.verdict.pending],
        "silenced": [finding_data(finding) for entry in entries for finding in entry.verdict.silenced],
        "skipped": [
            {"rule": skipped.rule, "run": entry.run.name, "reason": skipped.reason}
            for entry in entries
            for skipped in entry.verdict.skipped
        ],
        "actions": [action for entry in entries for action in entry.actions],
        "notes": report.notes,
    }
    cleaned: dict[str, Any] = clean_data(encode(data))
    return cleaned


def render_json(report: Report) -> str:
    return json.dumps(report_data(report), allow_nan=False)


def finding_data(finding: Finding) -> dict[str, Any]:
    public = ("rule", "severity", "run", "message", "advice", "evidence", "playbook")
    return {key: encode(getattr(finding, key)) for key in public}


def _run(entry: RunReport) -> dict[str, Any]:
    run = entry.run
    return {
        "id": run.id,
        "name": run.name,
        "log": run.log,
        "pid": run.job.pid if run.job.live else None,
        "job": run.job.job_id,
        "state": entry.verdict.state,
        "cause": entry.verdict.cause,
        "exit_code": run.job.exit_code,
        "progress": run.progress,
        "train_loss": run.train_loss,
        "metrics": {name: {"last": series.last, "best": series.best} for name, series in run.metrics.items()},
        "gpus": run.machine.gpus
        and [
            {
                key: getattr(gpu, key)
                for key in ("index", "node", "utilization", "memory_percent", "temperature", "in_use")
            }
            for gpu in run.machine.gpus
        ],
        "disks": run.machine.disks
        and [{"mount": disk.name, "percent": disk.percent, "free": disk.free} for disk in run.machine.disks],
        "changes": run.changes,
        "history": entry.history,
        "lost_supervisor": run.lost_supervisor,
        "problem": entry.problem,
    }
