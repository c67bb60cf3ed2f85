"""Sleeps until something happens that the caller has not been told of."""

from collections.abc import Sequence
from typing import get_args

from babysit.clock import Clock, Stopwatch
from babysit.discovery.scope import Scope
from babysit.frozen import replace
from babysit.jobs.identity import is_supervised
from babysit.logs.files.find import modified
from babysit.model.errors import NoRunError
from babysit.model.finding import Finding
from babysit.model.record import RunRecord
from babysit.model.report import RunReport
from babysit.model.wait import Reason, Until, WaitReport
from babysit.supervisor.loop import PROOF_WAIT_S, Monitor
from babysit.supervisor.news import News, load_cursor
from babysit.supervisor.watcher import Watcher

APPEARANCE_WAIT_S = 5  # for a run that was started a moment ago
_POLL_S = 0.4
_HURRIED_POLL_S = 0.1
_ANSWER_WAIT_S = 0.4  # for a crashing job to exit, or a supervisor to answer, so that one report says it all
_SUPERVISOR_WAIT_S = 30  # it may be suspended, or on another host and long gone
_VERIFIER_WAIT_S = 2

_WAKES_FOR: dict[Until, set[Reason]] = {"any": {"problem", "action", "end"}, "problem": {"problem"}, "end": set()}


class Waiter:
    """Watches projects until there is news of the kind that `until` names, every run is over, or time runs out.

    Call `poll` until it gives a report, deliver that, then `commit`. A caller that gives up loses no news.
    """

    def __init__(
        self, scopes: Sequence[Scope], until: Until = "any", timeout_s: float | None = None, clock: Clock | None = None
    ) -> None:
        self._clock = clock or Clock()
        self._began = self._clock.now()
        self._waited = Stopwatch(self._clock)
        self._monitors = [Monitor(scope, clock=self._clock) for scope in scopes]
        self._until = until
        self._timeout_s = timeout_s
        self._news: dict[str, News] = {}  # by the run's folder
        self._reported: list[tuple[News, RunReport]] = []
        self._first_look = True
        self._woken_at: float | None = None
        self._hurried = False

    def wait(self) -> WaitReport:
        """Polls and sleeps until there is a report, and returns it."""
        while (report := self.poll()) is None:
            self._clock.sleep(self.pause_s)
        return report

    @property
    def pause_s(self) -> float:
        """How long to sleep before the next poll."""
        pause_s = _HURRIED_POLL_S if self._hurried else _POLL_S
        if self._timeout_s is None:
            return pause_s
        return min(pause_s, max(self._timeout_s - self._waited.read(), 0))

    def poll(self) -> WaitReport | None:
        """Looks once, and returns a report if it is time to wake, else None.

        Raises NoRunError if no run turns up.
        """
        waited_s = self._waited.read()
        timed_out = self._timeout_s is not None and waited_s >= self._timeout_s
        try:
            runs, notes = self._look()
        except NoRunError:
            if timed_out or waited_s >= APPEARANCE_WAIT_S:
                raise
            return None
        now, reasons = self._clock.now(), set[Reason]()
        over = [_is_over(entry, watcher.record, now) for entry, watcher in runs]
        for (entry, watcher), ended in zip(runs, over, strict=True):
            news, record = self._news_of(watcher), watcher.record
            news.read_log(record.began_at if record else None)
            news.see(entry, supervised=is_supervised(record), ended=ended, now=now)
            reasons |= news.reasons
        reasons = (reasons & _WAKES_FOR[self._until]) | ({"end"} if all(over) else set())
        unsettled = not all(over) and any(_is_unsettled(entry, watcher.record) for entry, watcher in runs)
        self._woken_at = (self._woken_at or now) if reasons else None
        self._hurried = bool(reasons) or any(_is_wrapping_up(entry, watcher.record) for entry, watcher in runs)
        if not timed_out and (self._woken_at is None or (unsettled and 0 <= now - self._woken_at < _ANSWER_WAIT_S)):
            return None
        return self._report(runs, notes, next((reason for reason in get_args(Reason) if reason in reasons), None))

    def commit(self) -> None:
        """Marks the last report as delivered, so that the next wait does not repeat it."""
        for news, entry in self._reported:
            news.commit(entry, self._clock.now())

    def close(self) -> None:
        """Closes the monitor of each project."""
        for monitor in self._monitors:
            monitor.close()

    def _look(self) -> tuple[list[tuple[RunReport, Watcher]], list[str]]:
        reports = [(monitor.tick(), monitor) for monitor in self._monitors]
        if self._first_look:
            self._first_look = False
            for scope in [scope for monitor in self._monitors for scope in _passed_out_of_view(monitor)]:
                self._monitors.append(monitor := Monitor(scope, clock=self._clock))
                reports.append((monitor.tick(), monitor))
        runs = {
            monitor.watchers[entry.run.id].folder.path: (entry, monitor.watchers[entry.run.id])
            for report, monitor in reports
            for entry in report.runs
        }
        return list(runs.values()), [note for report, _ in reports for note in report.notes]

    def _news_of(self, watcher: Watcher) -> News:
        key = str(watcher.folder.path)
        if key not in self._news:
            self._news[key] = News(watcher.folder, self._began)
        return self._news[key]

    def _report(self, runs: list[tuple[RunReport, Watcher]], notes: list[str], reason: Reason | None) -> WaitReport:
        resolved: list[Finding] = []
        self._reported = []
        for entry, watcher in runs:
            news = self._news_of(watcher)
            with_news, gone = news.added_to(entry)
            self._reported.append((news, with_news))
            resolved += gone
        return WaitReport(
            project=str(self._monitors[0].scope.root),
            time=self._clock.now(),
            runs=tuple(entry for _, entry in self._reported),
            notes=tuple(dict.fromkeys(notes)),
            woke_for=reason,
            resolved=tuple(resolved),
        )


def _passed_out_of_view(monitor: Monitor) -> list[Scope]:
    """Runs that ended since the last wait, and that `check` no longer shows because another has started since."""
    scope, store = monitor.scope, monitor.store
    if scope != Scope(root=scope.root):
        return []
    cursors = {run_id: load_cursor(store.run(run_id)) for run_id in store.run_ids()}
    last_wait = max((cursor.time for cursor in cursors.values() if cursor.time), default=None)
    if last_wait is None:
        return []
    return [
        replace(scope, run_id=record.id)
        for record in store.records()
        if record.id not in monitor.watchers and record.handle and modified(record.log)
        if (cursor := cursors.get(record.id)) and not cursor.ended
        if cursor.time or (record.began_at or 0) > last_wait
    ]


def _is_over(entry: RunReport, record: RunRecord | None, now: float) -> bool:
    """Whether the job has ended and nobody is going to start it again."""
    job = entry.run.job
    if job.state != "gone" or not (entry.verdict.ended or job.seen):
        return False
    if record is None:
        return True
    gone_s = now - record.ended_at[0] if record.ended_at else 0
    if is_supervised(record):
        return record.journal is None and gone_s > _SUPERVISOR_WAIT_S
    if (journal := record.journal) is None:
        return True
    # A `restart` or `check --fix` may be carrying the repair out, or may have been killed in the middle of it.
    if journal.launched_at is not None:
        return gone_s > _VERIFIER_WAIT_S
    return now - journal.step_began > journal.plan.delay_s + PROOF_WAIT_S


def _is_wrapping_up(entry: RunReport, record: RunRecord | None) -> bool:
    """The job is gone, and its supervisor is about to repair it or to leave."""
    return entry.run.job.state == "gone" and is_supervised(record) and record is not None and not record.journal


def _is_unsettled(entry: RunReport, record: RunRecord | None) -> bool:
    findings = entry.verdict.findings
    dying = entry.run.job.live and any(finding.from_error for finding in findings)
    answered = record.answered if record else {}
    unanswered = any(f.playbook and f.severity != "info" and f.key not in answered for f in findings)
    return dying or (unanswered and is_supervised(record)) or _is_wrapping_up(entry, record)
