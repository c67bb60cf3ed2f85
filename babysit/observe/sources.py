"""Everything that a run writes about its training, read as one digest."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import field
from pathlib import Path
from typing import Any

from babysit.codec import ShapeError, decode, encode
from babysit.files import open_regular
from babysit.frozen import mutable, replace
from babysit.logs.files.companions import companions_of, torchrun_logs
from babysit.logs.files.find import modified
from babysit.logs.files.moved import DeletedLogSaver, LogLocations
from babysit.logs.line.prefilter import Patterns
from babysit.logs.read.reader import LogReader
from babysit.metrics.feed import Feed, ReadSettings
from babysit.metrics.formats.reader import Cursor, cursor_at_end, ends_as_before, format_of
from babysit.metrics.formats.stores import store_of
from babysit.metrics.ownership import gather_clues
from babysit.metrics.selection import Feeds
from babysit.model.config import Reading, RunConfig
from babysit.model.errors import BabysitError
from babysit.model.hook import Hook
from babysit.model.job import Job, Launch
from babysit.model.log import Digest
from babysit.model.recipe import Recipe
from babysit.observe.console import console_of
from babysit.observe.merge import Merger, of_one_file

_VERSION = 3
# Files are looked for often while an attempt is young, and then less and less.
_SEARCH_INTERVALS_S = (1, 15)
_SEARCH_INTERVAL_SHARE = 0.1
_OUTPUT_SUFFIXES = (".out", ".stdout")  # rows in such a file were printed
_RANKS_END_WITHIN_S = 3600  # the other ranks wait for a dead one until their timeout


@mutable
class _State:
    reading: str
    started_at: float | None = None
    attempt: int = 0
    looked_at: float = 0
    ended: bool = False  # the job was seen gone, so whatever its metric files gain from now on is another's
    locations: LogLocations = field(default_factory=LogLocations)
    companions: list[str] = field(default_factory=list)
    old_companions: dict[str, Cursor] = field(default_factory=dict)  # how far earlier launches wrote them
    rows: Feed | None = None  # where the main log is itself a metric file
    rows_among_text: bool = False
    feeds: Feeds = field(default_factory=Feeds)
    merger: Merger = field(default_factory=Merger)


def tells_the_same(one: Any, other: Any) -> bool:
    """Whether two results of `Sources.save` differ in nothing but the time of the look."""
    with suppress(LookupError, TypeError):
        return bool(one == other | {"others": other["others"] | {"looked_at": one["others"]["looked_at"]}})
    return False


class Sources:
    """`saved` is what `save` returned earlier. `shown` gives a path as evidence should name it.

    `folder` is the run's own.
    """

    def __init__(
        self,
        patterns: Patterns,
        reading: Reading,
        config: RunConfig,
        saved: Any,
        shown: Callable[[str], str],
        folder: Path,
    ) -> None:
        saved = saved if isinstance(saved, dict) and saved.get("version") == _VERSION else {}
        self._reader = LogReader(patterns, reading, saved.get("logs"))
        self._reading = reading
        self._config = config
        self._shown = shown
        self._log_saver = DeletedLogSaver(folder)
        self._console: tuple[object, Digest] | None = None
        self._searched: tuple[float, object] | None = None
        self._state = _State(repr(reading))
        with suppress(ShapeError):
            if (state := decode(_State, saved.get("others"))).reading == repr(reading):
                self._state = state

    def save(self) -> Any:
        """Returns how far each file was read, as data for JSON."""
        return {"version": _VERSION, "logs": self._reader.save(), "others": encode(self._state)}

    def read(
        self,
        logs: Sequence[str],
        cwd: Path,
        job: Job,
        launch: Launch | None,
        recipe: Recipe,
        now: float,
        alone: bool,
        hook: Hook,
    ) -> tuple[Digest, list[str]]:
        """The digest, and every file that went into it, the main log first. `alone`: the project has no other run."""
        state, argv = self._state, launch.argv if launch else ()
        if job.started_at != state.started_at:
            self._begin_launch(job)
        # The caller leaves out a log that is not there, but the job may still be writing to it.
        names = logs or ([launch.log] if launch and launch.log else [])
        places = {state.locations.find(log, job.pids, self._log_saver): log for log in names}
        for place, log in places.items() if job.pids else ():
            self._log_saver.hold(log, place)
        if not job.pids:
            self._log_saver.release()
        logs = [place for place, log in places.items() if place != log or log in logs]
        searching = self._search_is_due(job, logs, now)
        if searching and logs:
            self._recognise(logs[0])
            self._find_companions(logs, job, torchrun_logs(argv, cwd) if alone else [])
        texts = [*logs, *(path for path in state.companions if path not in logs and os.path.isfile(path))]
        digest = self._read_logs({places.get(path, path): path for path in texts}, job)
        if job.live and digest.attempt.number > state.attempt > 0:
            # The job has begun again by itself, as torchrun and sweeps do.
            state.feeds, state.merger = state.feeds.succeeded_at(state.looked_at), Merger()
        state.attempt, state.looked_at = digest.attempt.number, now
        written = max((modified(log) or 0 for log in texts), default=0)
        if not state.ended:
            if searching:
                clues = gather_clues(texts, state.rows is not None, digest, cwd, job, argv, recipe, self._config, alone)
                state.feeds.look_for(clues, now)
            state.feeds.read(self._reading, self._shown, final=job.state == "gone")
        state.ended = job.state == "gone" and job.started_at is not None
        feeds = state.feeds.useful()
        attempt = state.merger.merge(digest.attempt, written, feeds, state.feeds.certain, job)
        attempt = state.merger.with_handled_errors(attempt, hook, job)
        metric_files = [feed.path for feed in feeds.values()] if texts else []
        return replace(digest, attempt=attempt), [*texts, *metric_files]

    def _begin_launch(self, job: Job) -> None:
        state = self._state
        for path in state.companions if state.started_at else ():
            self._note_old(path, whole=False)
        if state.rows:
            state.rows = Feed(state.rows.path, state.rows.cursor if job.started_at else Cursor())
        state.started_at, state.attempt, state.ended, state.companions = job.started_at, 0, False, []
        state.feeds, state.merger = state.feeds.succeeded_at(job.started_at), Merger()
        state.locations = LogLocations()
        self._log_saver.release()

    def _search_is_due(self, job: Job, logs: Sequence[str], now: float) -> bool:
        shortest, longest = _SEARCH_INTERVALS_S
        interval = min(max((now - (self._state.feeds.since or 0)) * _SEARCH_INTERVAL_SHARE, shortest), longest)
        situation = job.state, job.started_at, tuple(logs)
        if self._searched and self._searched[1] == situation and 0 <= now - self._searched[0] < interval:
            return False
        self._searched = now, situation
        return True

    def _recognise(self, log: str) -> None:
        state, form, store = self._state, None, None
        with suppress(OSError), open_regular(log) as file:
            store = store_of(log, file)
            form = None if store else format_of(file)
        if not (form or store) or (state.rows and state.rows.path != log):
            state.rows = None
        if form or store:
            state.rows, state.rows_among_text = state.rows or Feed(log), bool(form and form.may_hold_text)

    def _find_companions(self, logs: Sequence[str], job: Job, redirected: list[str]) -> None:
        state = self._state
        since = job.started_at or (modified(logs[0]) or 0) - _RANKS_END_WITHIN_S
        found = dict.fromkeys([*(path for log in logs for path in companions_of(log)), *redirected])
        state.companions = []
        for path in (path for path in found if path not in logs):
            if job.state == "pending" or (modified(path) or 0) < since:
                if job.live:
                    self._note_old(path, whole=True)
            elif self._is_new_text(path):
                state.companions.append(path)

    def _note_old(self, path: str, whole: bool) -> None:
        """Unless `whole`, the new launch may have written the file already."""
        with suppress(OSError, BabysitError), open_regular(path) as file:
            if whole or path not in self._state.old_companions:
                self._state.old_companions[path] = cursor_at_end(file, path)

    def _is_new_text(self, path: str) -> bool:
        """Without a marker line, there is no telling an earlier launch's errors from those appended to them."""
        with suppress(OSError), open_regular(path) as file:
            old = self._state.old_companions.get(path)
            return not (old and ends_as_before(file, old))
        return False

    def _read_logs(self, paths: dict[str, str], job: Job) -> Digest:
        """`paths` gives, for each log, where it can be read now."""
        rows = self._state.rows if paths else None
        texts = list(paths)[1:] if rows and not self._state.rows_among_text else paths
        digest = self._reader.read({self._shown(log): Path(paths[log]) for log in texts}) if texts else Digest()
        if rows is None:
            return digest
        # Rows among text come after babysit's marker line, or from a job that has the file as its output.
        if not job.started_at or self._state.rows_among_text or (modified(rows.path) or 0) >= job.started_at:
            with suppress(OSError):
                rows.refresh(
                    ReadSettings(
                        name=self._shown(rows.path),
                        reading=self._reading,
                        since=job.started_at,
                        final=job.state == "gone",
                    )
                )
                digest = digest if texts else self._read_console(rows)
        attempt = of_one_file(digest.attempt, rows.freeze(), job.live)
        is_output = len(paths) > 1 or attempt.launch_id is not None or rows.path.endswith(_OUTPUT_SUFFIXES)
        return replace(digest, attempt=replace(attempt, only_metrics=not is_output))

    def _read_console(self, rows: Feed) -> Digest:
        if self._console is None or self._console[0] != (rows.path, rows.stamp):
            with open_regular(rows.path) as file:
                self._console = (rows.path, rows.stamp), console_of(file, self._shown(rows.path), self._reader, rows)
        return self._console[1]
