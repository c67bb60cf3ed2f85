"""The loop of `babysit watch`, with or without a screen: every project, its notifications and the metrics file."""

import os
import queue
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from babysit.alerts.notifier import Notifier
from babysit.alerts.prometheus import MetricsFile
from babysit.frozen import replace
from babysit.model.errors import BabysitError, NoRunError
from babysit.model.report import Report
from babysit.supervisor.loop import POLL_INTERVAL_S, Monitor

_SEARCH_INTERVAL_S = 3  # finding no run costs far more than looking at one
_WAIT_PER_RUN_S = 0.03
_LONGEST_WAIT_S = 1  # Python handles a signal that comes just as a wait begins only once that has ended


@dataclass(frozen=True)
class ProjectLook:
    """One project at one time. A report without runs says why in its `problem`."""

    monitor: Monitor
    report: Report
    failure: Exception | None = None  # that kept it from being looked at; having no run yet is none


class WatchLoop:
    """Looks at every project in turn, sends its notifications and keeps the metrics file.

    Belongs to one thread. Only `wake` and `stop` may be called from another, or from a signal handler.
    """

    def __init__(
        self,
        monitors: Sequence[Monitor],
        describe: Callable[[Exception], str] = str,
        interval_s: float = POLL_INTERVAL_S,
        metrics_file: Path | None = None,
    ) -> None:
        self.monitors = monitors
        self.describe = describe
        self.stopped = False
        self.interval_s = interval_s
        self._metrics = MetricsFile(metrics_file) if metrics_file else None
        self._notifiers = {monitor: Notifier(monitor) for monitor in monitors}
        for monitor, notifier in self._notifiers.items():
            monitor.has_news = notifier.is_sending
        self._last: dict[Monitor, ProjectLook] = {}
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()  # unlike an Event, safe in a signal handler

    def look(self) -> list[ProjectLook]:
        """Takes one look at each project. One that fails gives a report that says why."""
        sightings = [self._look_at(monitor) for monitor in self.monitors]
        self._last = {sighting.monitor: sighting for sighting in sightings}
        if self._metrics and (problem := self._metrics.update([sighting.report for sighting in sightings])):
            sightings[0] = replace(sightings[0], report=_noting(sightings[0].report, [problem]))
        return sightings

    def pause(self) -> None:
        """Waits until the next look is due.

        A repair sets the pace while it lasts. So may a young job under --fix, whose checkpoints are kept.
        """
        hurried = [
            ((entry.repairing, entry.run.job.started_at or 0), monitor)
            for monitor, sighting in self._last.items()
            for entry in sighting.report.runs
            if entry.repairing or (monitor.mode == "fix" and entry.run.job.live and self.interval_s <= POLL_INTERVAL_S)
        ]
        if hurried:
            max(hurried, key=lambda pair: pair[0])[1].pause(min(self.interval_s, POLL_INTERVAL_S))
            return
        runs = sum(len(monitor.watchers) for monitor in self.monitors)
        due = time.monotonic() + max(self.interval_s, _WAIT_PER_RUN_S * runs)
        while (left_s := due - time.monotonic()) > 0:
            with suppress(queue.Empty):
                self._bell.get(timeout=min(left_s, _LONGEST_WAIT_S))
                return

    def wake(self) -> None:
        """Ends the wait between two looks early, unless a repair or a young job is setting the pace."""
        self._bell.put(None)

    def stop(self) -> None:
        """Has the loop end without waiting for its next look."""
        self.stopped = True
        self.wake()

    def close(self) -> list[str]:
        """Closes the monitors, flushes the notifications, and returns what the user should know on leaving."""
        notes = [
            f"{entry.run.name}: a repair is still under way; `babysit check --fix` carries it through"
            for sighting in self._last.values()
            for entry in sighting.report.runs
            if any(action.outcome == "pending" for action in entry.history)
        ]
        for monitor in self.monitors:
            monitor.close()
        return notes + [problem for notifier in self._notifiers.values() for problem in notifier.close()]

    def _look_at(self, monitor: Monitor) -> ProjectLook:
        now, last = monitor.clock.now(), self._last.get(monitor)
        if last and not last.report.runs and 0 <= now - last.report.time < _SEARCH_INTERVAL_S:
            return last
        failure = None
        try:
            report = monitor.tick()
            return ProjectLook(monitor, _noting(report, self._notifiers[monitor].after_tick(report)))
        except NoRunError as absence:
            problem = str(absence)
        except Exception as error:  # one project's trouble, or a passing fault of ours, must not end the watch
            if os.environ.get("BABYSIT_DEBUG") and not isinstance(error, BabysitError):
                raise
            problem, failure = self.describe(error), error
        return ProjectLook(monitor, Report(project=str(monitor.scope.root), time=now, problem=problem), failure)


def _noting(report: Report, notes: list[str]) -> Report:
    return replace(report, notes=(*report.notes, *notes)) if notes else report
