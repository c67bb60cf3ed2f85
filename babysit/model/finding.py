"""What the rules made of a run."""

from dataclasses import field
from typing import Any, Literal

from babysit.frozen import added_later, frozen
from babysit.model.log import Evidence

Severity = Literal["info", "warning", "critical"]
# What a finding rests on: the hook, the machine, a log's text, or the command and its source.
Grade = Literal["witnessed", "measured", "read", "inferred"]
RunState = Literal["starting", "running", "stalled", "finished", "failed", "stopped", "unknown"]
SEVERITY_ORDER: tuple[Severity, ...] = ("critical", "warning", "info")


@frozen
class Finding:
    rule: str
    severity: Severity
    run: str
    message: str
    advice: str | None = None
    evidence: tuple[Evidence, ...] = ()
    playbook: str | None = None
    subject: str | None = None  # which GPU, disk or file, for a rule with `each`
    from_error: bool = False  # in the log or seen by the hook; while the job lives, it may yet recover
    grade: Grade = added_later("read")
    unconfirmed: bool = added_later(False)  # its rule asks for a better grade before the job is touched
    facts: dict[str, Any] = field(default_factory=dict)  # the rule's groups and `let` values, for playbooks

    @property
    def key(self) -> str:
        return f"{self.rule}:{self.subject}" if self.subject else self.rule


@frozen
class Skipped:
    rule: str
    reason: str
    broken: bool = False  # the rule failed, as opposed to lacking its data


@frozen
class Verdict:
    state: RunState = "unknown"
    cause: str | None = None
    meant: bool = False  # somebody stopped it on purpose, whatever else went wrong
    findings: tuple[Finding, ...] = ()  # worst first
    pending: tuple[Finding, ...] = ()
    silenced: tuple[Finding, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    timers: dict[str, float] = field(default_factory=dict)

    @property
    def ended(self) -> bool:
        return self.state in ("finished", "failed", "stopped")

    @property
    def notes(self) -> list[str]:
        return [f"rule {skipped.rule} was skipped: {skipped.reason}" for skipped in self.skipped if skipped.broken]
