"""What has happened to one run that `wait` has not reported yet."""

from contextlib import suppress
from dataclasses import dataclass, field

from babysit.codec import ShapeError, decode, encode
from babysit.frozen import frozen, replace
from babysit.model.finding import SEVERITY_ORDER, Finding, Severity
from babysit.model.plan import Action
from babysit.model.record import Event
from babysit.model.report import RunReport
from babysit.model.wait import Reason
from babysit.state.events import read_events
from babysit.state.store import RunFolder

_CURSOR = "waited"
_BY_HAND = ("restart", "stop")
# A reading that hovers at its threshold comes and goes. It is a new finding only after this long away.
_FLICKER_S = 600


@frozen
class Told:
    """What `wait` remembers of a finding that it has taken as news."""

    severity: Severity
    lines: tuple[int | None, ...] = ()  # of its evidence
    over_at: float | None = None
    logged: bool = True  # False: seen before the event log told of it, so no event may ever say that it is over


@dataclass(kw_only=True)
class WaitCursor:
    """How far `wait` has reported on one run. It is saved between calls."""

    position: int = 0  # in the event log
    time: float | None = None  # of the last report
    findings: dict[str, Told] = field(default_factory=dict)
    actions: dict[str, str] = field(default_factory=dict)  # id -> outcome
    supervised_launch: float | None = None  # the start of the launch that was seen with a live supervisor
    ended: bool = False


def load_cursor(folder: RunFolder) -> WaitCursor:
    """Returns where the last wait on this run left off, or a new cursor if none can be read."""
    with suppress(ShapeError):
        return decode(WaitCursor, folder.load_cache(_CURSOR))
    return WaitCursor()


class News:
    """Gathers a run's news from where the last wait left off. Nothing counts as reported until `commit`."""

    def __init__(self, folder: RunFolder, waiting_since: float) -> None:
        self._folder = folder
        self._waiting_since = waiting_since
        self._cursor = load_cursor(folder)
        self._findings: list[Finding] = []
        self._actions: dict[str, Action] = {}
        self._orphaned = False
        self._ended = False

    def read_log(self, began_at: float | None) -> None:
        """Takes in the findings and actions that the event log has gained.

        Events from before `began_at` are those of an earlier job that had the same log.
        """
        events, self._cursor.position = read_events(self._folder.events, self._cursor.position)
        for event in events:
            with suppress(ShapeError, KeyError):
                if event.event in ("run_started", "finding_resolved"):
                    self._mark_over(event)
                elif event.time < (began_at or 0):
                    continue
                elif event.event == "finding_raised":
                    self._raised(decode(Finding, event.data), event.time)
                elif event.event == "action":
                    self._acted(decode(Action, event.data), event.time)

    def see(self, entry: RunReport, *, supervised: bool, ended: bool, now: float) -> None:
        """Adds what the event log does not say, or cannot, as when the disk is full."""
        cursor, launch = self._cursor, entry.run.job.started_at
        present = {finding.key: finding for finding in entry.verdict.findings}
        for key, told in cursor.findings.items():
            if not told.logged and told.over_at is None and key not in present:
                cursor.findings[key] = replace(told, over_at=now)
        for key, finding in present.items():
            if key not in cursor.findings or not cursor.findings[key].logged:
                self._raised(finding, now, logged=False)
        if entry.run.lost_supervisor and launch is not None and cursor.supervised_launch == launch:
            self._orphaned, cursor.supervised_launch = True, None
        elif supervised:
            cursor.supervised_launch = launch
        self._ended = ended

    @property
    def reasons(self) -> set[Reason]:
        """The reasons to wake that the news so far gives."""
        # An issue file is no news beside its finding, nor is the start of a repair.
        outcomes = {action.outcome for action in self._actions.values()} - {"reported", "pending"}
        happened: dict[Reason, object] = {
            "problem": self._findings or self._orphaned or outcomes & {"failed", "refused"},
            "action": outcomes,
            "end": self._ended and not self._cursor.ended,
        }
        return {reason for reason, evidence in happened.items() if evidence}

    def added_to(self, entry: RunReport) -> tuple[RunReport, list[Finding]]:
        """The run with its unreported actions, and the findings that have come and gone."""
        verdict = entry.verdict
        present = {finding.key for finding in (*verdict.findings, *verdict.silenced)}
        absent = [finding for finding in self._findings if finding.key not in present]
        resolved = [finding for finding in absent if self._cursor.findings[finding.key].over_at is not None]
        # The babysit that has watched for longer may know what this one cannot see yet.
        standing = {finding.key: finding for finding in absent if finding not in resolved}
        findings = sorted([*verdict.findings, *standing.values()], key=lambda f: SEVERITY_ORDER.index(f.severity))
        actions = self._actions | {action.id: action for action in entry.history if action.id in self._actions}
        actions |= {action.id: action for action in entry.actions if action.outcome == "pending"}
        verdict = replace(verdict, findings=tuple(findings))
        return replace(entry, verdict=verdict, actions=tuple(actions.values())), resolved

    def commit(self, reported: RunReport, now: float) -> None:
        """Saves the cursor, so that the next wait does not report the same again."""
        self._cursor.actions |= {action.id: action.outcome for action in reported.actions}
        with suppress(OSError):  # the monitor has said so already
            self._folder.save_cache(_CURSOR, encode(replace(self._cursor, time=now, ended=self._ended)))

    def _mark_over(self, event: Event) -> None:
        findings, relaunched = self._cursor.findings, event.event == "run_started"
        resolved = ":".join(filter(None, (event.data.get("rule"), event.data.get("subject"))))
        for key, told in findings.items():
            if not told.logged:
                continue
            if relaunched and told.severity == "critical":
                findings[key] = replace(told, over_at=0)  # the same failure of another launch is never a flicker
            elif key == resolved and told.over_at is None:
                findings[key] = replace(told, over_at=event.time)
        if relaunched:
            self._cursor.ended = False

    def _raised(self, finding: Finding, time: float, *, logged: bool = True) -> None:
        if finding.severity == "info":
            return
        told, lines = self._cursor.findings.get(finding.key), tuple(quoted.line for quoted in finding.evidence)
        worse = told is None or SEVERITY_ORDER.index(finding.severity) < SEVERITY_ORDER.index(told.severity)
        again = told and told.over_at is not None and (lines != told.lines or time - told.over_at > _FLICKER_S)
        if worse or again:
            self._findings.append(finding)
        severity = told.severity if told and not (worse or again) else finding.severity
        self._cursor.findings[finding.key] = Told(severity=severity, lines=lines, logged=logged)

    def _acted(self, action: Action, time: float) -> None:
        if action.playbook in _BY_HAND and time < self._waiting_since:
            # Whoever ran the command saw its outcome, and knew of the fault that it answered.
            if action.command:
                self._findings = [finding for finding in self._findings if finding.rule != action.rule]
                self._actions = {key: other for key, other in self._actions.items() if other.rule != action.rule}
        elif self._cursor.actions.get(action.id) != action.outcome:
            self._actions[action.id] = action
