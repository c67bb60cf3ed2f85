"""Shows the findings of the selected run, what babysit did about them, and the machine."""

import time
from collections.abc import Iterator
from os.path import basename
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from babysit.frozen import replace
from babysit.model.finding import Finding
from babysit.model.machine import Machine
from babysit.model.report import RunReport
from babysit.model.snapshot import Run
from babysit.model.units import format_duration, format_number, format_size
from babysit.report.phrases import LOST_SUPERVISOR, describe_action, describe_changes, hook_facts, quote
from babysit.tui.style import OUTCOME_LEVELS, badge, bar, cell, plain, title

_FULL_PERCENT = 90
_ROLE_ORDER = {"train_loss": 0, "eval_loss": 1, "metric": 2}  # those that have a best value
_ROOMY = 40  # columns


class TextPane(VerticalScroll):
    """A scrolling pane of text about one run. Redrawn only when its text changes, which keeps a slow link quiet."""

    ALLOW_MAXIMIZE = True

    def __init__(self, name: str) -> None:
        super().__init__(classes="pane")
        self.border_title = title(name)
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
        """Yields the pane's paragraphs, each with its indentation."""
        raise NotImplementedError


class FindingsPane(TextPane):
    """Lists a run's findings, pending and silenced ones too, with the evidence and advice of the selected one."""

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
        self.border_title = title(f"Findings{f' ({len(findings)})' if findings else ''}{unjudged}")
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
    """Lists what babysit did to a run, the latest first."""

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
            what = action.rule if action.outcome == "reported" and action.rule else action.playbook
            brief = replace(action, checkpoint=action.checkpoint and basename(action.checkpoint))
            details = describe_action(brief).partition(": ")[2]
            yield Text(" ").join([Text(when, "dim"), outcome, plain(what, "bold"), plain(details)]), 0


class MachinePane(TextPane):
    """Shows the GPUs, memory and disks, and where there is room the run's last readings."""

    def __init__(self) -> None:
        super().__init__("Machine")

    def paragraphs(self, entry: RunReport) -> Iterator[tuple[Text, int]]:
        job = entry.run.job
        who = f"job {job.job_id}" if job.job_id else f"pid {job.pid}" if job.live and job.pid else None
        self.border_title = title(f"Machine · {who}" if who and self.size.width >= _ROOMY else "Machine")
        yield from ((cell(line, self.size.width - 1), 0) for line in self._lines(entry.run.machine))
        if self.size.width >= _ROOMY:
            yield from ((line, 0) for line in _particulars(entry.run, self.size.width - 1))

    def _lines(self, machine: Machine) -> Iterator[Text]:
        gpus = sorted(machine.gpus or (), key=lambda gpu: gpu.in_use is False)
        for gpu in gpus:
            heat = f"{gpu.temperature:.0f}°C" if gpu.temperature is not None else ""
            whose = "not this run's" if gpu.in_use is False else gpu.node or gpu.model or ""
            whose = "fallen off the bus" if gpu.lost else "throttled" if gpu.throttled else whose
            yield self._gauge(f"GPU {gpu.index}", gpu.utilization, heat, whose, alarming=False)
            yield self._gauge(
                " mem", gpu.memory_percent, more=f"of {format_size(gpu.memory_total)}" if gpu.memory_total else ""
            )
        if not gpus:
            yield self._gauge("GPU", None, more=machine.unknown.get("gpus", ""))
        if memory := machine.memory:
            limit = "limit " if memory.limited else ""
            job = f", job {format_size(memory.job)}" if memory.job else ""
            yield self._gauge("RAM", memory.percent, more=f"of {limit}{format_size(memory.total)}{job}")
        else:
            yield self._gauge("RAM", None, more=machine.unknown.get("memory", ""))
        for disk in machine.disks or ():
            free = "" if disk.free is None else f"{format_size(disk.free)} free on "
            yield self._gauge("disk", disk.percent, more=f"{free}{disk.name}")
        if not machine.disks:
            yield self._gauge("disk", None, more=machine.unknown.get("disks", ""))

    def _gauge(
        self, name: str, percent: float | None, brief: str = "", more: str = "", *, alarming: bool = True
    ) -> Text:
        """The bar and `more` are shown only where there is room."""
        roomy = self.size.width >= _ROOMY
        remark = plain(f"{brief} {more if roomy else ''}".strip(), "dim")
        if percent is None:
            return Text.assemble(f"{name:7}", ("unknown", "dim"), " · " if remark else "", remark)
        style = "red" if alarming and percent > _FULL_PERCENT else "cyan"
        return Text.assemble(
            f"{name:7}", bar(percent / 100, 12, style) + " " if roomy else "", f"{percent:3.0f}% ", remark
        )


def _particulars(run: Run, width: int) -> Iterator[Text]:
    """What fills the pane where there is room: the last readings, and how the run stands."""
    if run.attempt.series:
        yield Text()
        yield Text(f"{'':{width - 22}}{'last':>11}{'best':>11}", "dim")
    for series in sorted(
        run.attempt.series.values(), key=lambda series: _ROLE_ORDER.get(series.role, len(_ROLE_ORDER))
    )[:8]:
        values = (series.last, series.best if series.role in _ROLE_ORDER else None)
        numbers = "".join(f"{'' if value is None else format_number(value):>11}" for value in values)
        yield Text.assemble(cell(plain(series.name), width - 22), numbers)
    yield Text()
    quiet_s = run.log_age_s or 0
    for name, value in (
        ("changed", describe_changes(run.changes)),
        ("inside", ", ".join(hook_facts(run.hook)) if run.hook.trains else None),
        ("saved", run.checkpoints and "/".join(run.checkpoints[-1].path.split("/")[-2:])),
        ("wrote", quiet_s >= 120 and f"{format_duration(quiet_s)} ago"),
        ("warning", run.lost_supervisor and LOST_SUPERVISOR),
    ):
        if value:
            yield cell(Text.assemble((f"{name:8}", "dim"), plain(value)), width)
