"""Decides which events are worth a notification, and words them. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from babysit.codec import decode
from babysit.frozen import replace
from babysit.model.log import Evidence
from babysit.model.plan import ON_END, Action
from babysit.model.record import Event
from babysit.model.report import RunReport
from babysit.report.headline import vitals
from babysit.report.night import sum_up
from babysit.report.phrases import clip, describe_action, quote

Tone = Literal["info", "success", "warning", "failure"]

SAME_INCIDENT_S = 1800  # a finding that comes back sooner is flapping
ALL_CLEAR_S = 60
_DYING_S = 10  # from a job's error to its exit
_MOST_REMEMBERED = 200
_BEFORE_SUMMARY = 1100


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    tone: Tone = "info"


@dataclass(kw_only=True)
class Incident:
    """One spell of a rule's finding in a run, from its alarm to its recovery."""

    opened: float
    critical: bool
    gone_since: float | None = None
    closed: float | None = None  # when its recovery was told


@dataclass(kw_only=True)
class Ledger:
    """What has been told about one run. Every babysit that looks at the run shares it."""

    began_at: float | None = None
    incidents: dict[str, Incident] = field(default_factory=dict)  # by rule
    told: list[str] = field(default_factory=list)

    def is_new(self, key: str) -> bool:
        """Enters a key as told, and returns whether it was not yet."""
        if key in self.told:
            return False
        self.told = [*self.told[-_MOST_REMEMBERED:], key]
        return True

    def is_all_clear_due(self, now: float) -> bool:
        """Tells whether a critical finding has been gone for long enough, and its recovery is yet to be told."""
        waiting = [i.gone_since for i in self.incidents.values() if i.critical and i.gone_since and not i.closed]
        return any(now >= since + ALL_CLEAR_S for since in waiting)


def messages_for(ledger: Ledger, entry: RunReport, events: Sequence[Event], now: float) -> list[Message]:
    """Returns the notifications that a run's events and state call for, and enters them in the ledger."""
    messages: list[Message] = []
    for event in events:
        if event.event == "finding_raised":
            messages += _alarm(ledger, entry, event)
        elif event.event == "action":
            messages += _outcome(ledger, entry, decode(Action, event.data), event.time)
        elif event.event == "notice" and ledger.is_new(f"notice {event.seq} {event.time}"):
            messages.append(Message(entry.run.name, event.data["message"]))
        elif event.event == "run_ended":
            messages += _ending(ledger, entry, event, explained=any(told.tone == "failure" for told in messages))
            messages[-1:] = [_with_summary(last, entry) for last in messages[-1:]]
    return [*messages, *_all_clear(ledger, entry, now)]


def _alarm(ledger: Ledger, entry: RunReport, event: Event) -> Iterator[Message]:
    rule, severity = event.data["rule"], event.data["severity"]
    critical, known = severity == "critical", ledger.incidents.get(rule)
    if severity == "info" or (known and _is_part_of(known, event.time) and (known.critical or not critical)):
        return
    ledger.incidents[rule] = Incident(opened=event.time, critical=critical)
    quotes = [quote(decode(Evidence, evidence))[:300] for evidence in event.data["evidence"][:3]]
    lines = [event.data["message"], *quotes, event.data["advice"], _standing(entry)]
    failed = " failed" if entry.verdict.state == "failed" else ""
    yield Message(f"{entry.run.name}{failed}: {severity} {rule}", _join(lines), "failure" if critical else "warning")


def _is_part_of(incident: Incident, time: float) -> bool:
    if incident.closed is not None:
        return time <= incident.closed
    return incident.gone_since is None or time - incident.gone_since < SAME_INCIDENT_S


def _outcome(ledger: Ledger, entry: RunReport, action: Action, time: float) -> Iterator[Message]:
    name, about = entry.run.name, f" {action.rule}" if action.rule else ""
    by_hand = action.playbook in ("restart", "stop")
    tried = any(other.command and other.issue == action.issue for other in entry.history if action.issue)
    superseded = any(other.time > action.time and other.id != action.id for other in entry.history)
    tone: Tone
    if action.playbook == ON_END and action.outcome == "failed":
        title, tone = f"{name}: its on-end command failed", "failure"
    elif action.outcome == "verified" and action.command:
        title, tone = f"{name} recovered from{about}" if about else f"{name} was restarted", "success"
    elif action.outcome == "unverified" and action.command:
        title, tone = f"{name} was restarted, but the fix is not verified", "warning"
    elif action.outcome == "failed" and not superseded:
        title, tone = f"{name}: the repair failed", "failure"
    elif not by_hand and (action.outcome == "refused" or (action.outcome == "reported" and tried)):
        title, tone = f"{name}: gave up on{about}", "failure"
    else:
        return
    if ledger.is_new(f"action {action.id} {action.outcome}"):
        for incident in ledger.incidents.values() if tone != "failure" else ():
            if incident.critical and incident.closed is None and incident.opened <= time:
                incident.closed = time
        yield Message(title, _join([describe_action(action), _standing(entry)]), tone)


def _ending(ledger: Ledger, entry: RunReport, event: Event, *, explained: bool) -> Iterator[Message]:
    """A failure that was told in the same breath, or as the job was dying of it, needs no second message."""
    state, cause, attempt = event.data["state"], event.data["cause"], entry.run.attempt
    if state == "failed" and (known := ledger.incidents.get(cause)) and known.critical:
        # After earlier repairs, there is more to sum up than the alarm has said.
        explained |= event.time - known.opened < _DYING_S and not any(action.setback for action in entry.history)
    if ledger.is_new(f"end {state} {attempt.number} {entry.run.job.started_at}") and not explained:
        tone: Tone = "success" if state == "finished" else "failure" if state == "failed" else "info"
        why = cause or (entry.run.stopped_by and state == "stopped" and f"by {entry.run.stopped_by}")
        yield Message(f"{entry.run.name} {state}" + (f": {why}" if why else ""), _standing(entry), tone)


def _with_summary(message: Message, entry: RunReport) -> Message:
    """A body is cut at its end, so the summary must not be pushed far down."""
    lines = sum_up(entry)
    return replace(message, body="\n".join([clip(message.body, _BEFORE_SUMMARY), "", *lines])) if lines else message


def _all_clear(ledger: Ledger, entry: RunReport, now: float) -> Iterator[Message]:
    """A critical finding that went away without a repair of ours, while training is seen to go on."""
    verdict = entry.verdict
    present = {item.rule for item in (*verdict.findings, *verdict.silenced, *verdict.pending)}
    unjudged = {skipped.rule for skipped in verdict.skipped}
    for rule, incident in ledger.incidents.items():
        if rule in present:
            incident.gone_since = None
        elif incident.gone_since is None:
            incident.gone_since = now
        elif incident.critical and incident.closed is None and now - incident.gone_since >= ALL_CLEAR_S:
            if verdict.state == "running" and entry.status != "critical" and not (entry.repairing or rule in unjudged):
                incident.closed = now
                yield Message(f"{entry.run.name}: {rule} has cleared", _standing(entry), "success")
            elif not verdict.ended:
                incident.gone_since = now


def _standing(entry: RunReport) -> str:
    return _join([" | ".join([entry.verdict.state, *vitals(entry.run)]), f"log {entry.run.log}"])


def _join(lines: Sequence[str | None]) -> str:
    return "\n".join(line.strip() for line in lines if line)
