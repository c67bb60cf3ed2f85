"""Keeps one issue file per incident up to date."""

import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from babysit.frozen import replace
from babysit.model.finding import Finding
from babysit.model.plan import IN_PLACE, Action, Setback, seconds_lost, steps_lost
from babysit.model.rescue import Rescue
from babysit.model.snapshot import Run
from babysit.recovery import pictures
from babysit.recovery.case import Case
from babysit.report.account import account_of
from babysit.report.issues import FILES, is_open, new_issue, root_cause, with_entries, with_recurrence, with_status
from babysit.report.night import describe_loss
from babysit.report.phrases import describe_action
from babysit.state.files import remove_drafts, write_atomically
from babysit.state.store import slug

FOLDER = "issues"
_SOURCE_CONTEXT = 3


def open_issue(case: Case, action: Action, incident: str, finding: Finding, rescue: Rescue | None = None) -> None:
    """Writes the incident's file, or reopens it, and notes it in the action if that could be done."""
    name = case.record.issues.get(incident) or _free_name(case, incident)
    path = case.project.root / name
    case.update(issues=case.record.issues | {incident: name}, actions=case.with_action(replace(action, issue=name)))

    def cause(known: str) -> str:
        picture = pictures.mark_fault(case, path, action, finding.rule, rescue)
        account, details = (
            account_of(case.run, finding, rescue, case.now),
            {} if rescue else _details(case.run, finding),
        )
        return root_cause(account, None if f"]({picture})" in known else picture, details)

    try:
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            rule = case.project.rules[finding.rule]
            write_atomically(path, new_issue(path.stem, finding, rule, case.run, cause(""), case.now))
        elif not (action.issue and is_open(_read(path))):  # else a babysit that was killed has written it
            lines = "".join(f" (line {quote.line})" for quote in finding.evidence[:1] if quote.line)
            where = "" if rescue else f" in attempt {case.run.attempt.number}"
            entry = f"Seen again{where}: {finding.message}{lines}"
            before = _read(path)
            text, again = with_entries(before, "Symptom", [entry]), cause(before)
            # One fault may be answered twice, as when a job that hangs on after its error is stopped first.
            answers = [old.time for old in case.record.actions if old.issue == name and old.id != action.id]
            if rescue or case.run.job.live or max(answers, default=0) <= (case.run.job.started_at or 0):
                text = with_recurrence(text, again, action.time)
            write_atomically(path, with_status(text, "open", case.now))
    except OSError:
        case.update(actions=case.with_action(replace(action, issue=None)))


def record_action(case: Case, action: Action, files: list[str]) -> None:
    """Adds an action's outcome and `files` to its issue file, which is resolved only if it was verified."""
    if action.issue and (action.outcome != "reported" or action.notes):
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(action.time))
        entry = f"{when}: {describe_action(action).removesuffix(f'; see {action.issue}')}"
        entry = entry.removesuffix(f": see {action.issue}")
        entries = [entry, *([f"{when}: {_cost(case, action, action.setback)}"] if action.setback else [])]
        _amend(case, action.issue, entries, files, "resolved" if action.outcome == "verified" else "open")
        pictures.redraw(case, case.project.root / action.issue, action)


def _cost(case: Case, action: Action, setback: Setback) -> str:
    earlier = [old.setback for old in case.record.actions if old.setback and old.time < action.time]
    shared = (setback.steps or 0) + steps_lost(earlier) - steps_lost([*earlier, setback])  # with an earlier rescue
    own = replace(setback, back_to=(setback.back_to or 0) + shared) if shared else setback
    lost = "a further " * bool(shared) + describe_loss([own], seconds_lost([*earlier, setback]) - seconds_lost(earlier))
    where = f", in going back from step {setback.reached} to step {setback.back_to}" if setback.steps else ""
    return f"It cost {lost}{where}."


def record_files(case: Case, action: Action, files: list[str], *, in_issue: bool = True) -> None:
    """Names files in an action's issue file, or else in its own notes."""
    if action.issue and in_issue:
        with suppress(OSError):
            path = case.project.root / action.issue
            return write_atomically(path, with_entries(_read(path), FILES, files))
    return case.update(actions=case.with_action(replace(action, notes=tuple(dict.fromkeys([*action.notes, *files])))))


def resolve_open_issues(case: Case) -> None:
    """Marks the run's open issue files as resolved, except where a finding stands or a rescued loss stayed up.

    Their pictures get the rest of the run.
    """
    standing = {finding.rule for finding in case.verdict.findings}
    if not all(rescue.loss_is_usual or rescue.overruled for rescue in case.run.hook.rescues[-1:]):
        standing |= {action.rule for action in case.record.actions if action.rule and action.playbook == IN_PLACE}
    for name in (name for rule, name in case.record.issues.items() if rule not in standing):
        with suppress(OSError):
            if is_open(_read(case.project.root / name)):
                _amend(
                    case, name, ["The run went on to its end, by which time this was no longer seen."], [], "resolved"
                )
    for name in case.record.issues.values():
        pictures.redraw(case, case.project.root / name)


def _amend(case: Case, name: str, entries: list[str], files: list[str], status: str) -> None:
    path = case.project.root / name
    with suppress(OSError):  # a full disk or a deleted file must not stop a repair
        text = with_entries(with_entries(_read(path), "Fix", entries), FILES, files)
        write_atomically(path, with_status(text, status, case.now))
        remove_drafts(path)


def _read(path: Path) -> str:
    return path.read_bytes().decode("utf-8", "surrogateescape")


def _free_name(case: Case, incident: str) -> str:
    stem = f"{FOLDER}/{slug(incident)}-in-{slug(case.run.name)}".lower()
    names = (f"{stem}.md" if number == 1 else f"{stem}-{number}.md" for number in count(1))
    return next(name for name in names if not (case.project.root / name).exists())


def _details(run: Run, finding: Finding) -> dict[str, list[str]]:
    details = {"Where each process was stuck": list(run.trends.stacks)} if run.trends.stacks and run.job.live else {}
    unhandled = [traceback for traceback in run.attempt.tracebacks if not traceback.trained_after]
    quoted = [traceback for traceback in unhandled if traceback.evidence in finding.evidence]
    for traceback in (quoted or unhandled)[:1] if finding.from_error else ():
        frames = [f"{frame.file}:{frame.line} in {frame.function}: {frame.source}" for frame in traceback.frames]
        details["Traceback"] = [*frames[-25:], f"{traceback.exception}: {traceback.message}"]
        if (frame := traceback.user_frame) and (source := _source(Path(run.cwd or "."), frame.file, frame.line)):
            details[f"Source around {Path(frame.file).name}:{frame.line}"] = source
    return details


def _source(cwd: Path, file: str, line: int) -> list[str]:
    """The path comes from the log, so only the project's own Python files are quoted."""
    with suppress(OSError, RuntimeError, ValueError):
        path = (cwd / file).resolve()
        if path.suffix == ".py" and path.is_relative_to(cwd) and path.is_file():
            numbered = list(enumerate(path.read_text(errors="replace").splitlines(), 1))
            around = numbered[max(line - 1 - _SOURCE_CONTEXT, 0) : line + _SOURCE_CONTEXT]
            return [f"{'>' if number == line else ' '}{number:5} {text[:200]}" for number, text in around]
    return []
