"""The text report, sized for a context window: one line when all is well, and never more than a screenful."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from babysit.frozen import replace
from babysit.model.finding import Finding
from babysit.model.log import Evidence, Frame
from babysit.model.plan import ON_END, Action
from babysit.model.report import Report, RunReport
from babysit.model.snapshot import Run
from babysit.model.wait import WaitReport
from babysit.report.headline import condition, summary, vitals
from babysit.report.nextstep import next_step, problems
from babysit.report.phrases import (
    clip,
    counted,
    describe_action,
    describe_hook,
    listed,
    mark_quotations,
    one_line,
    quote,
)

TEXT_LIMIT = 2499  # and the newline

_Item = TypeVar("_Item")


class _Room(NamedTuple):
    """How much is shown. None is no limit."""

    width: int | None = None  # of a line
    items: int | None = None  # quotations, frames or actions in one list
    detailed: int | None = None  # findings with their evidence and advice
    named: int | None = None  # findings with at least their message


# Tried in turn, so that lesser findings give way before the worst one does. The last always fits.
_ROOMS = (
    _Room(500, 4, 6, 12),
    _Room(400, 3, 3, 8),
    _Room(400, 3, 2, 5),
    _Room(400, 3, 1, 4),
    _Room(300, 3, 1, 2),
    _Room(220, 2, 1, 2),
    _Room(160, 2, 1, 1),
    _Room(110, 1, 1, 1),
)


def render_text(report: Report, *, verbose: bool = False, closing: Sequence[str] = ()) -> str:
    """The text report. `closing` lines follow its findings and actions."""
    first = summary(report)
    if verbose:
        return "\n".join(
            [first, *_body(report, _Room(), verbose=True), *_everything_else(report), *closing, *_last(report)]
        )
    for room in _ROOMS:
        text = "\n".join([first, *_body(report, room), *closing, *_last(report)])
        if len(text) <= TEXT_LIMIT:
            break
    return clip(text, TEXT_LIMIT, keep_end=0.3)


def users_frames(run: Run, finding: Finding) -> list[Frame]:
    """The user's own frames of the traceback behind a finding, outermost first."""
    unhandled = [traceback for traceback in run.attempt.tracebacks if not traceback.trained_after]
    quoted = [traceback for traceback in unhandled if traceback.evidence in finding.evidence]
    for traceback in quoted or (unhandled if finding.from_error else ()):
        if frames := [frame for frame in traceback.frames if frame.is_users]:
            return [replace(frame, file=frame.file.removeprefix(f"{run.cwd}/")) for frame in frames]
    return []


def _body(report: Report, room: _Room, *, verbose: bool = False) -> Iterator[str]:
    several = len(report.runs) > 1
    found = [(entry, finding) for entry, finding in problems(report) if verbose or finding.severity != "info"]
    for position, (entry, finding) in enumerate(found[: room.named]):
        lines = _finding(entry.run, finding, finding.severity, room, several)
        yield from lines if room.detailed is None or position < room.detailed else [next(lines)]
    if rest := found[room.named or len(found) :]:
        yield f"{len(rest)} more (--verbose shows all): {listed((finding.rule for _, finding in rest), 120)}"
    unjudged = [f"{entry.run.name}: {entry.problem}" for entry in report.runs if entry.problem]
    yield from (_line(f"could not tell about {text}", room) for text in unjudged[: room.items])
    resolved = report.resolved if isinstance(report, WaitReport) else ()
    for finding in _latest(resolved, room):
        yield from _finding(Run(), replace(finding, advice=None), "earlier", room._replace(items=1), several)
    yield from _actions(report, room, several, verbose)


def _finding(run: Run, finding: Finding, label: str, room: _Room, several: bool) -> Iterator[str]:
    sources = _log_text(run, [finding])
    where = f" in {clip(one_line(finding.run), 40)}" if several else ""
    yield f"{label} {finding.rule}{where}: {_prose(finding.message, sources, room)} [{finding.grade}]"
    telling = [quoted for quoted in finding.evidence if not quoted.text.endswith("(most recent call last):")]
    for evidence in (telling or finding.evidence)[: room.items]:
        yield f"  {_quotation(evidence, room)}"
    for frame in _latest(users_frames(run, finding), room):
        text = f"in {frame.function}: {frame.source}".removesuffix(": ") if frame.function else frame.source
        yield f"  {_quotation(Evidence(file=frame.file, line=frame.line, text=text), room)}"
    if finding.advice:
        yield f"  {_prose(finding.advice, sources, room)}"


def _actions(report: Report, room: _Room, several: bool, verbose: bool) -> Iterator[str]:
    """This call's actions, and for a run that is in trouble, what was tried before."""
    shown: list[tuple[Action, RunReport, bool]] = []
    for entry in report.runs:
        recent = {action.id for action in entry.actions}
        rules = {finding.rule for finding in entry.verdict.findings if finding.severity != "info"}
        for action in entry.history:
            relevant = action.rule in rules or (entry.status == "critical" and action.command)
            went_wrong = action.playbook == ON_END and action.outcome == "failed" and action is entry.history[-1]
            if action.id not in recent and (verbose or relevant or went_wrong):
                shown.append((action, entry, True))
        shown += [(action, entry, False) for action in entry.actions]
    filed = [action.issue for action, _, _ in shown if action.issue and _only_filed(action)]
    yield from (_line(f"issue file: {issue}", room) for issue in _latest(list(dict.fromkeys(filed)), room))
    acted = sorted((item for item in shown if not _only_filed(item[0])), key=lambda item: item[0].time)
    kept = _latest(acted, room)
    if len(kept) < len(acted):
        yield f"{counted(len(acted) - len(kept), 'earlier action')} (--verbose shows all)"
    for action, entry, earlier in kept:
        label = ("tried" if action.command else "before") if earlier else "action"
        where = f" in {clip(one_line(action.run), 40)}" if several else ""
        sources = _log_text(entry.run, entry.verdict.findings)
        yield f"{label}{where}: {_prose(describe_action(action), sources, room)}"


def _only_filed(action: Action) -> bool:
    return action.outcome == "reported" and action.issue is not None and not action.notes


def _everything_else(report: Report) -> Iterator[str]:
    for entry in report.runs:
        run, verdict = entry.run, entry.verdict
        facts = dict.fromkeys([verdict.state, condition(entry), f"log {run.log}", *vitals(run)])
        yield one_line(f"run {run.name}: {' | '.join(filter(None, facts))}")
        if run.hook.trains or run.hook.outside:
            yield one_line(describe_hook(run.hook))
        for label, findings in (("pending", verdict.pending), ("silenced", verdict.silenced)):
            for finding in findings:
                yield from _finding(run, finding, label, _Room(), several=False)
        yield from (one_line(f"skipped {skipped.rule}: {skipped.reason}") for skipped in verdict.skipped)


def _last(report: Report) -> Iterator[str]:
    if step := next_step(report):
        yield f"next{f', {step.when}' if step.when else ''}: {step.command}"


def _log_text(run: Run, findings: Sequence[Finding]) -> list[str]:
    errors = [f"{traceback.exception}: {traceback.message}" for traceback in run.attempt.tracebacks]
    return [*errors, *(evidence.text for finding in findings for evidence in finding.evidence if evidence.file)]


def _prose(text: str, sources: list[str], room: _Room) -> str:
    """The end of a message often says where, so a long one loses its middle."""
    return clip(mark_quotations(text, sources, room.width and room.width // 3), room.width, keep_end=0.4)


def _quotation(evidence: Evidence, room: _Room) -> str:
    file = clip(one_line(evidence.file), room.width and room.width // 2, keep_end=1)
    return _line(quote(replace(evidence, file=file)), room)


def _line(text: str, room: _Room) -> str:
    return clip(one_line(text), room.width, keep_end=0.25)


def _latest(items: Sequence[_Item], room: _Room) -> Sequence[_Item]:
    return items[-room.items :] if room.items else items
