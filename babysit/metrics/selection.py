"""Decides which metric files are the latest attempt's, and keeps them read.

A wrong NaN gets a healthy run stopped, so a file in doubt is left out.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field

from babysit.config.frameworks import known
from babysit.files import open_regular
from babysit.frozen import mutable, replace
from babysit.logs.files.find import modified
from babysit.logs.files.mlruns import run_folder_of
from babysit.logs.line.fields import words_of
from babysit.metrics.feed import Feed, ReadSettings
from babysit.metrics.formats.reader import Cursor, cursor_at_end
from babysit.metrics.formats.rows import is_evaluation
from babysit.metrics.ownership import SAME_END_S, Clues, event_writer
from babysit.model.config import Reading
from babysit.model.errors import BabysitError

_MOST_FEEDS = 12
_MOST_OLD_FILES = 16
_MOST_REMEMBERED = 200
_METRIC_WORDS = ("metric", "history", "loss", "log", "scalars")


@mutable
class Feeds:
    """The metric files of a run's latest attempt, and what is remembered of the other ones."""

    since: float | None = None  # when the attempt began; None for a job that nobody saw
    files: dict[str, Feed] = field(default_factory=dict)  # the copies of a history file share one key
    certain: list[str] = field(default_factory=list)  # keys that no other run can have written
    # Paths that another run may have written; once no other is about, with when they had last been written then.
    foreign: dict[str, float | None] = field(default_factory=dict)
    old_ends: dict[str, Cursor] = field(default_factory=dict)  # where earlier attempts left off
    inherited: list[tuple[int | None, float]] = field(default_factory=list)

    def succeeded_at(self, since: float | None) -> "Feeds":
        """The state for the next attempt, which may append to the same files."""
        ends = {feed.path: feed.cursor for feed in self.files.values()}
        inherited = [point for feed in self.files.values() for point in _losses(feed)] or self.inherited
        old_ends = dict([*self.old_ends.items(), *ends.items()][-_MOST_REMEMBERED:])
        return Feeds(since=since, old_ends=old_ends, inherited=inherited)

    def look_for(self, clues: Clues, now: float) -> None:
        """Searches for metric files, and follows those that are this attempt's."""
        since = now if clues.job.state == "pending" else self.since
        own = clues.own_files()
        found = clues.shared_files(clues.log_written - SAME_END_S if since is None else since) | own
        newest = sorted(found, key=found.__getitem__, reverse=True)
        fresh = [path for path in newest if found[path] >= (since or 0)]
        if since is None or clues.job.state == "gone":
            fresh = _ending_with_log(fresh, found, own, clues)
        if since is None:
            self.files = {key: feed for key, feed in self.files.items() if key in map(_key, fresh)}
        elif clues.job.live:
            self._note_old([path for path in newest if found[path] < since])
        for path in fresh[:_MOST_FEEDS]:
            known = self.files.get(_key(path))
            if not (known and (known.path == path or known.written >= found[path])):
                self._consider(path, found[path], path in own, clues)
        by_age = sorted(self.files, key=lambda key: self.files[key].written, reverse=True)
        for key in by_age[_MOST_FEEDS:]:
            del self.files[key]

    def read(self, reading: Reading, shown: Callable[[str], str], final: bool) -> None:
        """Reads what is new in each file, passing over unreadable ones. `shown` names a path for evidence."""
        for feed in self.files.values():
            with suppress(OSError, BabysitError):
                feed.refresh(
                    ReadSettings(
                        name=shown(feed.path), reading=reading, since=self.since, inherited=self.inherited, final=final
                    )
                )

    def useful(self) -> dict[str, Feed]:
        """The feeds that hold metrics of training, as opposed to some other table."""
        return {key: feed for key, feed in self.files.items() if _is_useful(feed, key in self.certain)}

    def _consider(self, path: str, written: float, in_own_folder: bool, clues: Clues) -> None:
        made, writer = event_writer(path) or (None, None)
        certain = path in clues.held or writer in clues.job.pids
        if not certain and path not in clues.named:
            if made and made < (clues.job.started_at or 0) - 1:
                return
            contested = (not in_own_folder and not clues.alone) or clues.is_contested(path, writer, in_own_folder)
            if contested or (path in self.foreign and self.foreign[path] in (None, written)):
                self.foreign = dict([*self.foreign.items(), (path, None if contested else written)][-_MOST_REMEMBERED:])
                return
        key = _key(path)
        feed = self.files.get(key) or Feed(path, self.old_ends.get(path, Cursor()))
        self.files[key] = replace(feed, path=path, written=written, stamp=None)
        if key not in self.certain and (path in clues.named or (certain and _is_named_for_metrics(path))):
            self.certain = [*self.certain[-_MOST_REMEMBERED:], key]

    def _note_old(self, paths: list[str]) -> None:
        """The attempt may yet append to these, or write out again the history that they hold."""
        state = next((path for path in paths if _is_history(path)), None)
        appendable = [path for path in paths if path.endswith((".csv", ".tsv", ".jsonl", ".ndjson", ".json"))]
        for path in [path for path in appendable if not _is_history(path)][:_MOST_OLD_FILES]:
            with suppress(OSError, BabysitError):
                if path not in self.old_ends or self.old_ends[path].offset != os.path.getsize(path):
                    with open_regular(path) as file:
                        self.old_ends[path] = cursor_at_end(file, path)
        if state and state not in self.old_ends:
            self.old_ends[state], feed = Cursor(), Feed(state)
            with suppress(OSError, BabysitError), open_regular(state) as file:
                feed.read(file, 0, ReadSettings(name=state))
                self.inherited = [*self.inherited, *_losses(feed)]


def _ending_with_log(newest: list[str], found: dict[str, float], own: dict[str, float], clues: Clues) -> list[str]:
    """Where no job says when the run began, its files are those that stopped, or began, when its log did."""
    named = [path for path in newest if path in clues.named]
    end = clues.log_written
    if clues.job.started_at is None and clues.crashed_early:
        return named

    def distance(path: str) -> float:
        if found[path] > end and path in own:
            return 0
        made = (event_writer(path) or (None,))[0] or modified(os.path.dirname(path)) or 0
        return min(abs(found[path] - end), abs(made - end) if found[path] > end else SAME_END_S + 1)

    near = sorted((path for path in newest[:_MOST_REMEMBERED] if distance(path) <= SAME_END_S), key=distance)
    if near and clues.job.started_at is None:
        near = [path for path in near if path in own or not clues.suits_another_log(path, found[path])]
    # Of a logger's versions, a tracker's runs and the like, only one can be this run's.
    by_family = {re.sub(r"[0-9a-f]{32}/.*|\d+|(?<=\d-)[a-z0-9]{8}\b.*", "", path): path for path in reversed(near)}
    return list(dict.fromkeys([*named, *by_family.values()]))


def _is_history(path: str) -> bool:
    return os.path.basename(path) in known().files.history_files


def _key(path: str) -> str:
    return os.path.basename(path) if _is_history(path) else run_folder_of(path) or path


def _losses(feed: Feed) -> list[tuple[int | None, float]]:
    builder = feed.history.builders.get(feed.history.loss_name or "")
    series = builder.freeze() if builder else None
    # A masked NaN is 0 in any attempt, so it tells none from another.
    return [point for point in zip(series.steps, series.values, strict=True) if point[1]] if series else []


def _is_useful(feed: Feed, certain: bool) -> bool:
    """A table of predictions may have a loss column too, and a table of timings may have steps."""
    roles = {builder.role for builder in feed.history.builders.values()}
    if certain or feed.in_store or _is_named_for_metrics(feed.path):
        return bool(roles or feed.history.ending)
    evaluates = any(is_evaluation(word) for name in feed.history.builders for word in words_of(name))
    return feed.is_counted and (evaluates or "train_loss" in roles)


def _is_named_for_metrics(path: str) -> bool:
    name = os.path.basename(path).lower()
    return any(word in name for word in (*_METRIC_WORDS, *known().files.metric_words))
