"""Runs the user's `--on-end` command, once, when a run is over for good.

It is started like a job, under a receipt that is named after the launch which ended. So it outlives babysit, and
whichever babysit comes next finds it, and starts no second one. Its outcome is an action in the run's history.
"""

import os
import stat
import subprocess
import zlib
from contextlib import suppress
from pathlib import Path

from babysit.config.project import Project
from babysit.frozen import replace
from babysit.jobs.identity import is_supervised, is_this_process
from babysit.jobs.registry import on_this_host, why_not_from_here
from babysit.model.errors import BabysitError
from babysit.model.job import Handle, Launch
from babysit.model.plan import ON_END, Action, Outcome
from babysit.model.record import OnEnd
from babysit.model.report import Report, RunReport
from babysit.recovery.case import Case
from babysit.recovery.requeue import HANDOVER
from babysit.report.data import render_json
from babysit.state.files import write_atomically
from babysit.state.hookfolder import without_hook

_SHELL = "/bin/sh"
_STARTED = "started"
_NEWS_WAIT_S = 30  # a notification that cannot be delivered must not keep a rented machine running


def require_valid(command: str, source: str) -> None:
    """Raises BabysitError for what the shell cannot parse, which would otherwise show only at the run's end."""
    if "\0" in command:
        raise BabysitError(f"{source}: a command cannot hold a NUL character")
    parsed = subprocess.run([_SHELL, "-n", "-c", command], stdin=subprocess.DEVNULL, capture_output=True)
    if parsed.returncode:
        raise BabysitError(f"{source}: {parsed.stderr.decode(errors='replace').strip()}")


def distrust_of_config(project: Project) -> str | None:
    """Why the `on_end` of babysit.yaml must not be run, if so."""
    path = project.own_files[0]
    with suppress(OSError):
        if path.stat().st_mode & stat.S_IWOTH:
            return f"anybody may write {path.name}, so its `on_end` is not run; use `chmod o-w` on it, or --on-end"
    return None


class OnEndRunner:
    """Takes each run's command from owed to started to recorded, a turn at a time."""

    def __init__(self) -> None:
        self._over_since: dict[str, tuple[object, float]] = {}

    def attend(self, case: Case, *, has_news: bool) -> None:
        """One turn, after any repair's. `has_news` holds the start back while the run's end is still being told."""
        record = case.record
        if case.folder.store.distrust() or (is_supervised(record) and not is_this_process(record.supervisor)):
            return
        _follow_config(case)
        before = self._over_since.pop(record.id, None)
        if not (record.handle and case.record.on_end and case.record.on_end.command and _is_over(case)):
            return
        action, receipt = case.action(_action_id(record.handle)), _receipt(case)
        if action or on_this_host(case.backends).started(receipt):
            if action is None or _is_running(action):
                _collect(case)
        elif who := _stopped_by_user(case):
            call_off(case, who)
        elif _is_meant_for_another(case):
            _record(case, "reported", "not run, as its entry does not name this run, and another is still running")
        else:
            # A second look confirms it: the first may have ended a repair without yet planning the next.
            state = receipt, case.record.answered
            since = before[1] if before and before[0] == state else None
            self._over_since[record.id] = state, case.now if since is None else since
            case.owes_on_end = True
            if since is not None and not (has_news and 0 <= case.now - since < _NEWS_WAIT_S):
                _start(case)


def call_off(case: Case, who: str) -> None:
    """Settles it that the command is not run for this ending, unless it has been started."""
    if case.record.handle and not on_this_host(case.backends).started(_receipt(case)):
        _record(case, "reported", f"not run, as the run was stopped by {who}")


def _follow_config(case: Case) -> None:
    """babysit.yaml may change its mind while the job runs. A run that ended earlier is not given a command."""
    known = case.record.on_end
    if known and not known.configured:
        return
    command = case.config.on_end
    if not command or distrust_of_config(case.project):
        case.update(on_end=None)
    elif known or case.run.job.live or is_this_process(case.record.supervisor):
        case.update(on_end=OnEnd(command=command, configured=True))


def _is_over(case: Case) -> bool:
    record, job = case.record, case.run.job
    if job.state != "gone" or record.ended_at is None or record.journal or case.passing:
        return False
    goes_on_elsewhere = job.successor or record.stopped_by == HANDOVER or why_not_from_here(case.launch)
    return not goes_on_elsewhere


def _is_meant_for_another(case: Case) -> bool:
    """The only entry of babysit.yaml holds for every run, and a short evaluation must not end a long training."""
    named = case.run.name in case.project.config.runs or case.config.log
    if named or not (case.record.on_end and case.record.on_end.configured):
        return False
    others = [other.handle for other in case.folder.store.records() if other.id != case.record.id]
    return any(handle and case.backends[handle.backend].status(handle)[0].state != "gone" for handle in others)


def _stopped_by_user(case: Case) -> str | None:
    """babysit's own stops, for a repair or because one went wrong, are no wish of the user's."""
    who = case.record.stopped_by or case.run.stopped_by
    if who and not who.startswith("babysit, "):
        return who
    return "a signal" if case.verdict.meant and not who and case.verdict.state != "finished" else None


def _start(case: Case) -> None:
    record, receipt = case.record, _receipt(case)
    assert record.on_end
    entry = RunReport(run=case.run, verdict=case.verdict, history=record.actions)
    receipt.parent.mkdir(exist_ok=True)
    report = Report(project=str(case.project.root), time=case.now, runs=(entry,))
    write_atomically(receipt.with_suffix(".json"), render_json(report) + "\n")
    job = without_hook(record.launch or Launch(argv=(), cwd=str(case.project.root), env=dict(os.environ)))
    variables = {
        "BABYSIT_RUN": case.run.name,
        "BABYSIT_OUTCOME": "finished" if case.verdict.state == "finished" else "failed",
        "BABYSIT_REPORT": str(receipt.with_suffix(".json")),
    }
    launch = Launch(
        argv=(_SHELL, "-c", record.on_end.command),
        cwd=record.on_end.cwd or str(case.project.root),
        env=job.env | variables,
        log=str(receipt.with_suffix(".log")),
    )
    try:
        on_this_host(case.backends).start(launch, receipt)
    except BabysitError as problem:
        case.owes_on_end = False
        _record(case, "failed", str(problem).replace("the job", "it", 1))
    else:
        _record(case, "reported", f"{_STARTED}; its output goes to {_log(case)}")


def _collect(case: Case) -> None:
    backend, output = on_this_host(case.backends), f"its output is in {_log(case)}"
    handle = backend.started(_receipt(case))
    # Without the launch id, what the command left running in the background is not waited for.
    job = backend.status(replace(handle, launch_id=None))[0] if handle else None
    if job and job.state != "gone":
        case.owes_on_end = job.live
        _record(case, "reported", f"{_STARTED}; its output goes to {_log(case)}")
    elif job is None or job.exit_code is None:
        _record(case, "unverified", f"it left no exit status, as when it stops the machine; {output}")
    elif job.exit_code < 0:
        _record(case, "failed", f"it was ended by signal {-job.exit_code}; {output}")
    else:
        _record(case, "failed" if job.exit_code else "verified", f"it exited with status {job.exit_code}; {output}")


def _record(case: Case, outcome: Outcome, reason: str) -> None:
    assert case.record.handle
    new = Action(id=_action_id(case.record.handle), playbook=ON_END, run=case.run.name, outcome=outcome, time=case.now)
    case.update(actions=case.with_action(replace(case.action(new.id) or new, outcome=outcome, reason=reason)))


def _is_running(action: Action) -> bool:
    return (action.reason or "").startswith(_STARTED)


def _action_id(handle: Handle) -> str:
    """A run that is restarted by hand comes to an end of its own, and gets the command again."""
    launch = f"{handle.launch_id} {handle.job_id} {handle.root and handle.root.pid}"
    return f"{ON_END}-{zlib.crc32(launch.encode()):08x}"


def _receipt(case: Case) -> Path:
    assert case.record.handle
    return case.folder.on_end / _action_id(case.record.handle)


def _log(case: Case) -> str:
    return os.path.relpath(_receipt(case).with_suffix(".log"), case.project.root)
