"""Shows a supervised job's output and babysit's events as they come, and passes input and signals on."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import FrameType

from babysit.alerts.notifier import Notifier
from babysit.codec import decode
from babysit.jobs.identity import is_this_process
from babysit.jobs.registry import on_this_host, scheduler_of
from babysit.model.errors import BabysitError
from babysit.model.job import WAITING_FOR_INPUT
from babysit.model.plan import Action
from babysit.model.record import Event
from babysit.model.report import Report, RunReport
from babysit.model.units import Seconds
from babysit.recovery.on_end import call_off
from babysit.recovery.steps.stop import Stop
from babysit.report.console import describe_error, tell
from babysit.report.phrases import describe_action
from babysit.runner.echo import Echo
from babysit.runner.keyboard import Keyboard
from babysit.runner.stdin import StandardInput
from babysit.state.events import read_events
from babysit.supervisor.loop import Monitor
from babysit.supervisor.supervise import resign

_MOST_ERRORS_IN_A_ROW = 100
_FULL_DISK_WAIT_S = 6 * 3600


class Follower:
    """Supervises the monitor's one run until it is over. Making one installs this process's signal handlers."""

    def __init__(self, monitor: Monitor, *, echo: bool) -> None:
        self._monitor = monitor
        self._in_foreground = echo
        self._notifier = Notifier(monitor)
        self.has_summed_up = False  # ahead of the `--on-end` command, which may switch the machine off
        self._ending: Report | None = None
        monitor.has_news = lambda: not self.has_summed_up or self._notifier.is_sending()
        self._signals: list[int] = []
        self._passed_on = 0
        self._told: set[str] = set()
        watcher = monitor.watcher_for(None)
        self._events, self._log = watcher.folder.events, str(watcher.observer.target.log)
        self._event_position = read_events(self._events)[1]
        self._echo = Echo(self._log)
        self._shown_logs = self._launch_logs()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        self._keyboard = Keyboard(self._log, self._echo) if echo and os.isatty(0) else None
        on_this_host(monitor.backends).input_for = StandardInput(self._log, self._keyboard, attended=echo).for_launch
        self._resting = False  # between two looks, when it holds no lock
        self._asked_to_suspend = False
        if echo and signal.getsignal(signal.SIGTSTP) != signal.SIG_IGN:
            signal.signal(signal.SIGTSTP, self._on_ctrl_z)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._signals.append(number)

    def _on_ctrl_z(self, number: int, frame: FrameType | None) -> None:
        """Suspended with the run's lock, babysit would keep out `babysit stop`."""
        self._asked_to_suspend = True
        if self._resting:
            self._suspend()

    def follow(self, sum_up: Callable[[Report], None] = lambda report: None) -> Report:
        """Ticks until the run has ended and nothing more will be done about it, and returns the last report.

        Where an `--on-end` command follows, `sum_up` is given the report first.
        """
        try:
            report = self._follow(sum_up)
        finally:
            if self._keyboard:
                self._keyboard.close()
        self._echo.end_line()
        watcher = self._monitor.watcher_for(None)
        if watcher.unwritable and watcher.record and watcher.record.on_end and not self.has_summed_up:
            tell("the on-end command was not run, as that could not be recorded; `babysit check --fix` runs it")
        resign(self._monitor, unreported=not self._in_foreground and report.status == "critical")
        for problem in self._notifier.close():
            tell(problem)
        return report

    def _follow(self, sum_up: Callable[[Report], None]) -> Report:
        errors, was_over = 0, False
        while True:
            try:
                self._pass_signals_on()
                report = self._monitor.tick()
                self._show(report)
                over = self._is_over(report.runs[0])
                # A second look confirms it: the first may have ended a repair without yet planning the next.
                if over and was_over and not self._awaits_on_end(report, sum_up):
                    return report
                if self.has_summed_up and (last := self._after_new_launch(report)):
                    return last
                errors, was_over = 0, over
            except Exception as problem:  # a passing fault of ours must not cost the job its supervisor
                errors += 1
                if errors > _MOST_ERRORS_IN_A_ROW or os.environ.get("BABYSIT_DEBUG"):
                    raise
                self._tell_once(describe_error(problem))
            if not was_over or errors or self.has_summed_up:
                self._rest()

    def _awaits_on_end(self, report: Report, sum_up: Callable[[Report], None]) -> bool:
        if not self._monitor.owes_on_end:
            return False
        if self._signals:  # a command that has started is left to go on
            who = "Ctrl-C" if self._signals[0] == signal.SIGINT else "SIGTERM"
            self._monitor.command(None, lambda responder, case: call_off(case, who))
            return False
        if not self.has_summed_up:
            self._echo.end_line()
            sum_up(report)
            self.has_summed_up, self._ending = True, report
        return True

    def _after_new_launch(self, report: Report) -> Report | None:
        """A restart by hand is followed on. If another `babysit run` has the run, returns the report to leave with."""
        record = self._monitor.watcher_for(None).record
        if record and not is_this_process(record.supervisor):
            return self._ending
        self.has_summed_up = not report.runs[0].run.job.live
        return None

    def _rest(self) -> None:
        if self._asked_to_suspend:
            self._suspend()
        self._resting = True
        self._monitor.pause()
        self._resting = False

    def _suspend(self) -> None:
        """Stops the job and then babysit. Returns on `fg` or `bg`."""
        watcher, was_resting = self._monitor.watcher_for(None), self._resting
        self._resting = False
        with ExitStack() as stack:
            with suppress(BabysitError, OSError):
                if watcher.record and (handle := watcher.record.handle) and not scheduler_of(handle):
                    stack.enter_context(self._monitor.responder.suspended(handle))
                    # This look stops the run's clock, for whichever babysit looks next too.
                    self._monitor.command(None, lambda responder, case: watcher.observer.save())
            if self._keyboard:
                stack.enter_context(self._keyboard.released())
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)
            self._asked_to_suspend = False
            signal.signal(signal.SIGTSTP, self._on_ctrl_z)
        self._resting = was_resting

    def exit_status(self, report: Report) -> int:
        """Returns the status that `babysit run` exits with, from the last report and any signal received."""
        entry = report.runs[0]
        verdict, code = entry.verdict, entry.run.job.exit_code
        if entry.problem and not self._signals:
            return report.exit_code
        if verdict.state == "finished":
            return 0
        if self._signals:
            return 128 + self._signals[0]
        if verdict.state == "stopped" and code == 0:
            return 0
        if verdict.state == "stopped" and code is None:
            return 128 + signal.SIGTERM
        if not code:
            return 2
        return code if code > 0 else 128 - code

    def _is_over(self, entry: RunReport) -> bool:
        watcher = self._monitor.watcher_for(None)
        record = watcher.record
        settled = record is not None and record.journal is None and record.ended_at is not None
        if entry.problem and record and record.handle:  # the run cannot be read, so its record stands still
            return self._monitor.backends[record.handle.backend].status(record.handle)[0].state == "gone"
        if watcher.unwritable:
            # On a full disk no repair can be journalled, so wait, bounded, for room.
            repairable = self._monitor.mode == "fix" and entry.verdict.state == "failed" and not self._signals
            return entry.run.job.state == "gone" and not (repairable and (entry.run.log_age_s or 0) < _FULL_DISK_WAIT_S)
        return settled and not entry.repairing and watcher.held

    def _pass_signals_on(self) -> None:
        """The first is passed on as it came; a second one kills."""
        if len(self._signals) > self._passed_on and not self.has_summed_up:
            interrupt = self._signals[0] == signal.SIGINT
            record = self._monitor.watcher_for(None).record
            if not interrupt and record and record.handle and scheduler_of(record.handle):
                # Login nodes end long-lived processes, and that must not cancel the job.
                tell(f"job {record.handle.job_id} goes on unwatched; the same `babysit run` takes it over again")
                sys.exit(128 + self._signals[0])
            grace = Seconds(0) if self._passed_on else Stop().grace
            how = Stop(signal="interrupt" if interrupt else "terminate", grace=grace)
            who = "Ctrl-C" if interrupt else "SIGTERM"
            self._passed_on = len(self._signals)
            try:
                self._monitor.command(None, lambda responder, case: responder.stop(case, who, how))
            except BabysitError as problem:
                tell(f"the job was not stopped: {problem}")
                sys.exit(128 + self._signals[0])

    def _show(self, report: Report) -> None:
        watcher = self._monitor.watcher_for(None)
        if self._in_foreground and not watcher.cut_off:
            job, screen = report.runs[0].run.job, self._keyboard or self._echo
            before, self._shown_logs = self._shown_logs, self._launch_logs()
            for log in before:
                if log not in self._shown_logs:  # one tick may both find the job's end and submit the next
                    screen.show_new(log, whole=True)
            for log in self._shown_logs:
                screen.show_new(log, whole=not job.live or job.reason == WAITING_FOR_INPUT)
        events, self._event_position = read_events(self._events, self._event_position)
        for line in filter(None, map(_describe, events)):
            self._echo.end_line()
            tell(line)
        for note in (*report.notes, *self._notifier.after_tick(report)):
            self._tell_once(note)

    def _launch_logs(self) -> tuple[str, ...]:
        record = self._monitor.watcher_for(None).record
        return (record and record.launch_logs) or (self._log,)

    def _tell_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._echo.end_line()
            tell(message)


def _describe(event: Event) -> str | None:
    if event.event == "finding_raised" and event.data["severity"] != "info":
        return f"{event.data['severity']} {event.data['rule']}: {event.data['message']}"
    if event.event == "action":
        return describe_action(decode(Action, event.data))
    return event.data["message"] if event.event == "notice" else None
