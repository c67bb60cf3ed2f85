"""Fills in, from metric files and the hook, what a run's log lacks or has yet to print."""

import math
import re
from dataclasses import field
from typing import Any, TypeVar

from babysit.frozen import mutable, replace
from babysit.metrics.feed import Feed
from babysit.model.hook import Hook
from babysit.model.job import Job
from babysit.model.log import Attempt, Ending, Evidence, Hit, Progress, Series, Traceback

_Event = TypeVar("_Event", Hit, Traceback)

_LAG_S = 5
_LAG_READINGS = 2
_SAME_RUN_S = 60
# A dying job flushes its files, so a write soon after an error does not show that training went on.
_FLUSH_S = 3
_FLUSH_AT_FAILURE_S = 60
_DYING_S = 300
_FILE_TIME_ERROR_S = 0.02
_STEPS_AFTER_A_SIGNAL_S = 5
_OF_THE_STEP = ("train_loss", "lr", "grad_norm", "loss_scale")


@mutable
class Merger:
    """Remembers its choices, so that a run's loss does not change its source from one look to the next."""

    main: str | None = None
    file_leads: bool = False
    agreed: bool | None = None  # whether the log and the main file had the same loss at the same step
    printed_by: dict[str, tuple[str, float]] = field(default_factory=dict)  # a hit's identity, and the latest it can be
    log_written: float = 0

    def merge(self, log: Attempt, log_written: float, feeds: dict[str, Feed], certain: list[str], job: Job) -> Attempt:
        """Makes one attempt of a log's and those of its metric files."""
        self._date_events(log, log_written)
        attempts = {
            key: Attempt() if feed.may_be_an_old_nan and job.live else feed.freeze() for key, feed in feeds.items()
        }
        if not attempts:
            return log
        main = self._choose(feeds, attempts)
        feed, file = feeds[main], attempts[main]
        self.file_leads = self._leads(log, log_written, feed, file, main in certain, job)
        began = feed.history.began_at or feed.written - _SAME_RUN_S
        others = [attempts[key] for key in feeds if key != main and feeds[key].written >= began]
        first, second = (file, log) if self.file_leads else (log, file)
        series = _together(first, [second, *others])
        # Line numbers stand for the log's, against which checkpoints are dated.
        for name, one in series.items():
            if one is not log.series.get(name):
                series[name] = replace(one, lines=(None,) * len(one.lines))
        newer = feed.written > log_written or not log.last_advance
        evaluations = (attempt.eval_loss_name for attempt in (first, second, *others))
        return replace(
            log,
            progress=self._progress(log.progress, file.progress, trusted=not log.advances),
            first_progress=_filled(first.first_progress, second.first_progress),
            advances=log.advances + max(attempt.advances for attempt in (file, *others)),
            activity=log.activity + sum(attempt.activity for attempt in (file, *others)),
            filed_at=feed.trained_at,
            last_advance=file.last_advance if newer and file.last_advance else log.last_advance,
            series=series,
            train_loss_name=first.train_loss_name,
            eval_loss_name=next((name for name in evaluations if name in series), None),
            hits={key: self._dated(key, hit, feed, job) for key, hit in log.hits.items()},
            markers={key: self._dated(key, hit, feed, job) for key, hit in log.markers.items()},
            tracebacks=tuple(self._dated(f"@{at}", one, feed, job) for at, one in enumerate(log.tracebacks)),
            pace=log.pace or file.pace,
            pace_unit=log.pace_unit if log.pace else file.pace_unit,
            longest_gap_s=file.longest_gap_s if log.longest_gap_s is None else log.longest_gap_s,
            ending=log.ending or _last_ending(feeds, feed),
        )

    def with_handled_errors(self, attempt: Attempt, hook: Hook, job: Job) -> Attempt:
        """Marks what the job is known to have got past: it trained on afterwards, or it died of something else."""
        wait_s = _FILE_TIME_ERROR_S if job.live or job.exit_code == 0 else _STEPS_AFTER_A_SIGNAL_S
        caught = _caught(attempt, hook)

        def dated(key: str, event: _Event) -> _Event:
            printed_by = self.printed_by[key][1] if key in self.printed_by else math.inf
            # The lines after an error were no dying job's buffer if it lives, or went on writing, or exited 0.
            if event.late_advances and (job.live or job.exit_code == 0 or self.log_written > printed_by + _DYING_S):
                return followed_by(event, event.late_advances)
            trained = (hook.trained_at or 0) > printed_by + wait_s and len(hook.ranks) * bool(hook.uncaught) < 2
            return followed_by(event, hook.passes or 1 if trained or event.evidence in caught else 0)

        return replace(
            attempt,
            hits={key: dated(key, hit) for key, hit in attempt.hits.items()},
            markers={key: dated(key, hit) for key, hit in attempt.markers.items()},
            tracebacks=tuple(dated(f"@{at}", one) for at, one in enumerate(attempt.tracebacks)),
        )

    def _choose(self, feeds: dict[str, Feed], attempts: dict[str, Attempt]) -> str:
        def liveliness(key: str) -> tuple[bool, float]:
            feed = feeds[key]
            return bool(attempts[key].train_loss_name), (feed.trained_at or feed.written) + _LAG_S * (key == self.main)

        main = max(feeds, key=liveliness)
        if main != self.main:
            self.main, self.agreed = main, None
        return main

    def _leads(self, log: Attempt, log_written: float, feed: Feed, file: Attempt, certain: bool, job: Job) -> bool:
        printed, filed = log.loss, file.loss
        if printed is None or filed is None:
            return filed is not None
        if printed.nonfinite_streak and filed.nonfinite_streak:
            return filed.count > printed.count  # the longer history shows better where the trouble began
        self.agreed = self.agreed or _agree(printed, filed)
        if self.agreed:
            margin = _LAG_READINGS if job.live else 1
            return (
                _readings_past(printed, filed) < margin if self.file_leads else _readings_past(filed, printed) >= margin
            )
        # The two count differently, so only time can tell.
        lag = (feed.trained_at or 0) - log_written
        if printed.nonfinite_streak or (self.agreed is False and not certain):
            return False
        if printed.count == 1 < filed.count and _is_close(printed.values[-1], filed.values[-1]):
            return True  # a bar that was drawn once, at the end
        return lag > (-_SAME_RUN_S if self.file_leads else _LAG_S)

    def _progress(self, log: Progress, file: Progress, trusted: bool) -> Progress:
        """A file's steps may be samples or calls of `log`, so they pass the log's only where the two have agreed."""
        merged = _filled(log, file)
        if (self.agreed or trusted) and (file.step or 0) > (merged.step or 0):
            return replace(merged, step=file.step, epoch=file.epoch or merged.epoch, eta_s=None)
        if self.file_leads and (file.epoch or 0) > (merged.epoch or 0):
            return replace(merged, epoch=file.epoch, eta_s=None)
        return merged

    def _date_events(self, log: Attempt, log_written: float) -> None:
        events: dict[str, Hit | Traceback] = {**log.hits, **log.markers}
        events |= {f"@{at}": one for at, one in enumerate(log.tracebacks)}
        known, self.printed_by, self.log_written = self.printed_by, {}, log_written
        for key, event in events.items():
            identity = f"{event.evidence.file}:{event.evidence.line}:{getattr(event, 'count', 1)}"
            self.printed_by[key] = known[key] if key in known and known[key][0] == identity else (identity, log_written)

    def _dated(self, key: str, event: _Event, feed: Feed, job: Job) -> _Event:
        flush_s = _FLUSH_S if job.live or job.exit_code == 0 else _FLUSH_AT_FAILURE_S
        trained = (feed.trained_at or 0) > self.printed_by[key][1] + (1 if feed.timed else flush_s)
        return followed_by(event, feed.advances if trained else 0)


def of_one_file(log: Attempt, file: Attempt, live: bool = False) -> Attempt:
    """One attempt from a file that holds both text and rows: the numbers are the rows', the errors the text's.

    A script printed its rows or wrote them among other text, or a tracker kept its output. `live`: its job still runs.
    """
    attempt, ending = _rows_with_text(log, file), file.ending
    if ending is None:
        return attempt
    markers = {name: hit for name, hit in attempt.markers.items() if name != "finished" or not ending.failed}
    if not (ending.failed or live):
        markers["finished"] = Hit(evidence=ending.evidence)
    return replace(attempt, ending=ending, markers=markers, last_words=log.last_words)


def _rows_with_text(log: Attempt, file: Attempt) -> Attempt:
    printed = log.loss
    last_row = (file.last_advance and file.last_advance.line) or math.inf
    if not (file.advances or (file.series and not log.advances)):
        return log
    if printed and (not file.train_loss_name or (printed.lines[-1] or 0) > last_row + 1):
        return log

    filed = file.loss
    counted = file.progress.step is not None or file.progress.epoch is not None
    totals = Progress(max_epochs=log.progress.max_epochs, max_steps=log.progress.max_steps)

    def dated(event: _Event) -> _Event:
        return followed_by(event, sum((line or 0) > (event.evidence.line or 0) for line in filed.lines) if filed else 0)

    return replace(
        file,
        number=log.number,
        first_line=log.first_line,
        last_line=log.last_line,
        launch_id=log.launch_id,
        progress=_filled(file.progress, totals if counted else log.progress),
        hits={key: dated(hit) for key, hit in log.hits.items()},
        markers=file.markers | {key: dated(hit) for key, hit in log.markers.items()},
        tracebacks=tuple(map(dated, log.tracebacks)),
    )


def _last_ending(feeds: dict[str, Feed], main: Feed) -> Ending | None:
    """How a tracker says that the run ended, unless training went on after it had written that."""
    ended = [feed for feed in feeds.values() if feed.history.ending and feed.written >= (main.trained_at or 0) - 1]
    return max(ended, key=lambda feed: feed.written).history.ending if ended else None


def _caught(attempt: Attempt, hook: Hook) -> list[Evidence]:
    """The last lines of the tracebacks that a lone process printed before it died of an unrelated exception."""
    uncaught = hook.uncaught
    if uncaught is None or not hook.main or len(hook.ranks) != 1 or hook.workers:
        return []
    related = " ".join([uncaught.exception, *uncaught.causes, uncaught.message])
    return [one.evidence for one in attempt.tracebacks[:-1] if one.exception.rpartition(".")[2] not in related]


def followed_by(event: _Event, advances: int) -> _Event:
    """A hit or a traceback, marked as having had so many advances of training after it."""
    if not advances:
        return event
    counted: dict[str, Any] = {"advances_after": max(advances, event.advances_after)} if isinstance(event, Hit) else {}
    return replace(event, trained_after=True, **counted)


def _together(first: Attempt, others: list[Attempt]) -> dict[str, Series]:
    """Each quantity once, however its sources spell it."""
    series = dict(first.series)
    for other in others:
        roles = {one.role for one in series.values()}.intersection(_OF_THE_STEP)
        names = set(map(_spelling, series))
        series |= {n: one for n, one in other.series.items() if one.role not in roles and _spelling(n) not in names}
    return series


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]|^(train|metrics)(?=/)", "", name.lower())


def _filled(first: Progress, second: Progress) -> Progress:
    return replace(
        first,
        epoch=second.epoch if first.epoch is None else first.epoch,
        step=second.step if first.step is None else first.step,
        max_epochs=first.max_epochs or second.max_epochs,
        max_steps=first.max_steps or second.max_steps,
    )


def _counters(one: Series, other: Series) -> tuple[tuple[float | None, ...], tuple[float | None, ...]]:
    by_step = one.steps[-1] is not None and other.steps[-1] is not None
    return (one.steps, other.steps) if by_step else (one.epochs, other.epochs)


def _agree(printed: Series, filed: Series) -> bool | None:
    """At the latest place where both have a finite loss; None if there is none. One may count from 0."""
    printed_at, filed_at = _counters(printed, filed)
    there: dict[float, list[float]] = {}
    for at, value in zip(filed_at, filed.values, strict=True):
        if at is not None and math.isfinite(value):
            there.setdefault(round(at, 2), []).append(value)
    for at, value in zip(reversed(printed_at), reversed(printed.values), strict=True):
        if at is not None and math.isfinite(value):
            near = [other for shift in (0, -1, 1) for other in there.get(round(at + shift, 2), ())]
            if near:
                return any(_is_close(value, other) for other in near)
    return None


def _is_close(printed: float, filed: float) -> bool:
    """Logs round to three digits or so."""
    return math.isclose(printed, filed, rel_tol=0.006, abs_tol=6e-4)


def _readings_past(one: Series, other: Series) -> int:
    own, others = _counters(one, other)
    end = others[-1]
    return 0 if end is None else sum(at is not None and at > end for at in own[-_LAG_READINGS:])
