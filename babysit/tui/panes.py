"""The findings of the selected run, what babysit did about them, and the machine."""

import time
from collections.abc import Iterator
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from babysit.model.finding import Finding
from babysit.model.machine import Machine
from babysit.model.report import RunReport
from babysit.model.units import format_size
from babysit.report.text import describe_action, quote
from babysit.tui.look import OUTCOME_LEVELS, badge, bar, cell, plain

_FULL_PERCENT = 90


class TextPane(VerticalScroll):
    """Redrawn only when its text changes, which keeps a slow link quiet."""

    def __init__(self, title: str) -> None:
        super().__init__(classes="pane")
        self.border_title = title
        self.entry: RunReport | None = None
        self._body = Static()
        self._shown: list[tuple[Text, int]] = []

    def compose(self) -> ComposeResult:
        yield self._body

    def show(self, entry: RunReport | None) -> None:
        self.entry = entry
        paragraphs = list(self.paragraphs(entry)) if entry else []
        if paragraphs != self._shown:
            self._shown = paragraphs
            parts: list[RenderableType] = [Padding(text, (0, 0, 0, indent)) for text, indent in paragraphs]
            self._body.update(Group(*parts))

    def on_resize(self) -> None:
        self.show(self.entry)

    def paragraphs(self, entry: RunReport) -> Iterator[tuple[Text, int]]:
        """Each with its indentation."""
        raise NotImplementedError


class FindingsPane(TextPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("Findings")
        self._chosen: tuple[str, str] | None = None  # run id, finding key

    @property
    def findings(self) -> tuple[Finding, ...]:
        verdict = self.entry.verdict if self.entry else None
        return (*verdict.findings, *verdict.pending, *verdict.silenced) if verdict else ()

    @property
    def selected(self) -> Finding | None:
        run_id = self.entry.run.id if self.entry else ""
        chosen = (finding for finding in self.findings if (run_id, finding.key) == self._chosen)
        return next(chosen, self.findings[0] if self.findings else None)

    def action_move(self, by: int) -> None:
        if self.entry and self.selected:
            at = max(min(self.findings.index(self.selected) + by, len(self.findings) - 1), 0)
            self._chosen = self.entry.run.id, self.findings[at].key
            self.show(self.entry)
            self.scroll_to(y=at, animate=False)

    def paragraphs(self, entry: RunReport) -> Iterator[tuple[Text, int]]:
        verdict, findings = entry.verdict, self.findings
        unjudged = f" · {len(verdict.skipped)} rules lack their data" if verdict.skipped else ""
        self.border_title = f"Findings{f' ({len(findings)})' if findings else ''}{unjudged}"
        if entry.problem:
            yield Text.assemble(badge("unknown", "could not tell "), " ", plain(entry.problem)), 0
        elif not findings:
            yield Text.assemble(badge("ok"), " nothing wrong was found"), 0
        for finding in findings:
            quiet = "silenced" if finding in verdict.silenced else "pending" if finding in verdict.pending else None
            label = Text(f"· {quiet}", "dim") if quiet else badge(finding.severity, finding.severity)
            chosen = finding is self.selected
            head = Text(" ").join([Text("▶" if chosen else " "), label, plain(finding.rule, "bold")])
            headline = Text.assemble(head, "  ", plain(finding.message))
            yield headline if chosen else cell(headline, self.size.width - 1), 0
            if chosen:
                for evidence in finding.evidence:
                    yield cell(plain(quote(evidence), "dim"), self.size.width - 5), 4
                if finding.advice:
                    yield plain(finding.advice), 4


class ActionsPane(TextPane):
    def __init__(self) -> None:
        super().__init__("What babysit did")

    def paragraphs(self, entry: RunReport) -> Iterator[tuple[Text, int]]:
        actions = {action.id: action for action in (*entry.history, *entry.actions)}
        self.set_class(not actions, "empty")
        if not actions:
            yield Text("nothing so far", "dim"), 0
        for action in reversed(actions.values()):
            when = time.strftime("%H:%M" if time.time() - action.time < 86400 else "%b %d", time.localtime(action.time))
            outcome = badge(OUTCOME_LEVELS[action.outcome], action.outcome)
            details = describe_action(action).partition(": ")[2]
            yield Text(" ").join([Text(when, "dim"), outcome, plain(action.playbook, "bold"), plain(details)]), 0


class MachinePane(TextPane):
    def __init__(self) -> None:
        super().__init__("Machine")

    def paragraphs(self, entry: RunReport) -> Iterator[tuple[Text, int]]:
        job = entry.run.job
        who = f"job {job.job_id}" if job.job_id else f"pid {job.pid}" if job.live and job.pid else None
        self.border_title = plain(f"Machine · {who}" if who else "Machine")
        yield from ((cell(line, self.size.width - 1), 0) for line in self._lines(entry.run.machine))

    def _lines(self, machine: Machine) -> Iterator[Text]:
        for gpu in sorted(machine.gpus or (), key=lambda gpu: gpu.in_use is False):
            heat = f"{gpu.temperature:.0f}°C" if gpu.temperature is not None else ""
            whose = "not this run's" if gpu.in_use is False else gpu.node or gpu.model or ""
            yield self._gauge(f"GPU {gpu.index}", gpu.utilization, f"{heat} {whose}".strip(), alarming=False)
            total = f"of {format_size(gpu.memory_total)}" if gpu.memory_total else ""
            yield self._gauge(" memory", gpu.memory_percent, total)
        if not machine.gpus:
            yield Text.assemble("GPU     ", plain(machine.unknown.get("gpus", "none found"), "dim"))
        for disk in machine.disks or ():
            free = "" if disk.free is None else f"{format_size(disk.free)} free"
            yield self._gauge("disk", disk.percent, f"{free} {disk.name}".strip())
        if not machine.disks:
            yield Text.assemble("disk    ", plain(machine.unknown.get("disks", "unknown"), "dim"))

    def _gauge(self, name: str, percent: float | None, remark: str, *, alarming: bool = True) -> Text:
        if percent is None:
            return Text.assemble(f"{name:8}", ("unknown ", "dim"), plain(remark))
        style = "red" if alarming and percent > _FULL_PERCENT else "cyan"
        gauge = bar(percent / 100, 12, style) + " " if self.size.width >= 40 else Text()
        return Text.assemble(f"{name:8}", gauge, f"{percent:3.0f}% ", plain(remark, "dim"))
