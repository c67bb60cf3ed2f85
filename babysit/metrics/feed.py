"""One metric file while it is being read: its rows become series and progress."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import field
from typing import BinaryIO

from babysit.config.frameworks import known
from babysit.files import open_regular
from babysit.frozen import frozen, mutable, replace
from babysit.logs.attempts.pace import LoggedPace
from babysit.logs.attempts.series import SeriesBuilder
from babysit.logs.line.fields import rises, role_of, words_of
from babysit.metrics.columns import evidence_of, holds_evaluations, is_train_loss, precedence, split
from babysit.metrics.formats.reader import Batch, Cursor, read_rows
from babysit.metrics.formats.rows import Row, is_evaluation
from babysit.metrics.formats.stores import store_of
from babysit.model.config import Reading
from babysit.model.log import Attempt, Ending, Evidence, Hit, Progress, Role

_MOST_SERIES = 64
_MOST_OTHER_SERIES = 16


@frozen
class ReadSettings:
    """How the rows of a file are to be taken."""

    name: str  # of the file, as evidence shows it
    reading: Reading = Reading()
    since: float | None = None  # rows from before this time are an earlier attempt's
    inherited: Sequence[tuple[int | None, float]] = ()  # an earlier attempt's steps and losses
    final: bool = True  # nothing is writing any more


@mutable
class MetricHistory:
    """What the rows say of one attempt."""

    builders: dict[str, SeriesBuilder] = field(default_factory=dict)
    loss_name: str | None = None
    progress: Progress = Progress()
    first_progress: Progress | None = None
    trained_to: Progress | None = None  # the counters of the last training loss
    steps_restart: bool = False  # each epoch, so they are no global steps
    last_advance: Evidence | None = None
    finished: Evidence | None = None
    ending: Ending | None = None
    began_at: float | None = None
    pace: LoggedPace = field(default_factory=LoggedPace)


@mutable
class Feed:
    """One metric file: how far it has been read, and what its rows have said."""

    path: str
    cursor: Cursor = Cursor()
    stamp: tuple[int, int, bool] | None = None  # size, time and finality when it was last read
    written: float = 0
    history: MetricHistory = field(default_factory=MetricHistory)
    advances: int = 0
    trained_at: float | None = None  # by the row's own time, else the file's
    timed: bool = False
    # Found with a note or a header after its last loss: a new launch may have opened an old file.
    in_doubt: bool = False
    in_store: bool = False  # a tracker's database or folder, which holds nothing but metrics

    @property
    def is_counted(self) -> bool:
        """Whether its rows have given a step or an epoch."""
        return self.history.progress.step is not None or self.history.progress.epoch is not None

    @property
    def may_be_an_old_nan(self) -> bool:
        """Whether its last loss is 0 or not finite, and may be an earlier launch's.

        Transformers logs 0 in place of NaN.
        """
        loss = self.history.builders.get(self.history.loss_name or "")
        return self.in_doubt and loss is not None and not 0 < abs(loss.values[-1]) < math.inf

    def refresh(self, settings: ReadSettings) -> None:
        """Reads any new rows. Opens a plain file only if it has changed."""
        status = os.stat(self.path)
        stamp = status.st_size, status.st_mtime_ns, settings.final
        if stamp == self.stamp and not self.in_store:
            return
        with open_regular(self.path) as file:
            if store := store_of(self.path, file):
                self.in_store, stamp = True, (*store.size_and_time(), settings.final)
                if stamp != self.stamp:
                    self._take_all(store.read(settings.name, self.cursor, settings.since), stamp[1] / 1e9, settings)
            else:
                self.read(file, status.st_mtime, settings)
        self.stamp = stamp

    def read(self, file: BinaryIO, written: float, settings: ReadSettings) -> None:
        """Takes the rows after the cursor, or all of them if the file was rewritten. `written` is the file's time."""
        if batch := read_rows(file, settings.name, self.cursor, settings.final):
            self._take_all(batch, written, settings)

    def _take_all(self, batch: Batch, written: float, settings: ReadSettings) -> None:
        rows, before, reached = batch.rows, self.advances, self.history.progress
        self.cursor, self.written = batch.cursor, written
        if batch.from_start:
            self.history, self.advances = MetricHistory(), 0
            rows = _after_inherited(rows, settings)
        evaluates = holds_evaluations(self.path)
        for row in rows:
            if row.launched:
                self.history = MetricHistory()
            elif not (row.time and settings.since and row.time < settings.since):
                trained, related = self._take(row, settings, "val" if evaluates else row.phase)
                self.in_doubt = not trained and (self.in_doubt or (batch.from_start and not related and not self.timed))
        if batch.ending or self.in_store:  # a store says each time how the run stands
            self.history.ending = batch.ending
        if batch.from_start and before:
            self.advances = before if self.history.progress == reached else max(self.advances, before + 1)

    def freeze(self) -> Attempt:
        """Returns what the rows say as an `Attempt`, like that of a log."""
        history = self.history
        series = {name: builder.freeze() for name, builder in history.builders.items()}
        if loss := history.builders.get(history.loss_name or ""):
            of_batches = [name for name, builder in history.builders.items() if _is_of_batches(builder, loss)]
            series |= {name: replace(series[name], role="other") for name in of_batches}
        progress, first = history.progress, history.first_progress or Progress()
        if history.steps_restart:
            progress, first = replace(progress, step=None, max_steps=None), replace(first, step=None)
            series = {name: replace(one, steps=(None,) * len(one.steps)) for name, one in series.items()}
        evaluations = [name for name, one in series.items() if one.role == "eval_loss"]
        return Attempt(
            last_line=self.cursor.line or 0,
            progress=progress,
            first_progress=first,
            advances=self.advances,
            activity=self.advances + sum(one.count for one in series.values() if one.role in ("eval_loss", "metric")),
            filed_at=self.trained_at or None,
            last_advance=history.last_advance,
            series=series,
            train_loss_name=history.loss_name,
            eval_loss_name=min(evaluations, key=lambda name: (series[name].count < 2, precedence(name)), default=None),
            markers={"finished": Hit(evidence=history.finished)} if history.finished else {},
            pace=history.pace.points(),
            pace_unit="epoch" if progress.step is None else "step",
            longest_gap_s=history.pace.longest_gap,
            ending=history.ending,
        )

    def _take(self, row: Row, settings: ReadSettings, phase: str | None) -> tuple[bool, bool]:
        """Whether the row holds the training loss, and whether it follows on from the rows before it."""
        at, values, on_axis = split(row, settings.reading, phase)
        history = self.history
        # A trainer's summary, whose `train_loss` is the mean of the whole run.
        is_summary = any(column in values for column in known().files.summary_columns)
        if is_summary:
            values = {name: value for name, value in values.items() if not re.match("(train/)?train_", name)}
        loss_name = _main_loss(history, values, settings.reading)
        counted = at.step is not None or at.epoch is not None
        if loss_name and history.trained_to not in (None, Progress()) and not counted:
            return False, False  # a table's footer, or a final mean
        behind = _is_behind(at, history.trained_to or Progress())
        if loss_name and behind and loss_name == history.loss_name:
            history = self.history = MetricHistory()
        evidence = evidence_of(settings.name, row, at, values)
        if loss_name:
            self._train(row, at, loss_name, evidence)
        elif not behind and not (on_axis and history.loss_name):
            # Each TensorBoard tag may count in its own unit, so only the loss's steps are the run's.
            before, history.progress = history.progress, _moved(history.progress, at, backward=False)
            if (before.step, before.epoch) not in ((history.progress.step, history.progress.epoch), (None, None)):
                self.advances += 1
                history.last_advance = evidence
        epoch = history.progress.epoch if at.epoch is None else at.epoch
        for name, value in values.items():
            if builder := history.builders.get(name) or _new_builder(history, name, settings.reading):
                builder.add(value, at.step, epoch, evidence)
        if is_summary:
            history.finished = evidence
        return loss_name is not None, counted and not behind

    def _train(self, row: Row, at: Progress, loss_name: str, evidence: Evidence) -> None:
        history, last = self.history, self.history.trained_to
        if last and last.step is not None and at.step is not None and (at.epoch or 0) > (last.epoch or 0):
            history.steps_restart |= at.step < last.step and loss_name == history.loss_name
        history.loss_name, history.finished, history.last_advance = loss_name, None, evidence
        history.trained_to = Progress(step=at.step, epoch=at.epoch)
        history.progress = _moved(history.progress, at, backward=True)
        history.first_progress = history.first_progress or history.trained_to
        position = at.epoch if at.step is None or history.steps_restart else at.step
        if row.time:
            history.began_at = history.began_at or row.time
            history.pace.take(row.time, position or 0, row.after_gap)
        self.advances += 1
        self.trained_at, self.timed = row.time or self.written, row.time is not None


def _main_loss(history: MetricHistory, values: dict[str, float], reading: Reading) -> str | None:
    """The name under which a row holds the training loss. A total displaces a part, and a step's loss a mean."""
    if reading.train_loss in values or (reading.train_loss and history.loss_name == reading.train_loss):
        return reading.train_loss if reading.train_loss in values else None
    names = [name for name in values if name != reading.eval_loss and is_train_loss(name)]
    best = min(names, key=precedence, default=None)
    if best and history.loss_name and precedence(best) >= precedence(history.loss_name):
        return history.loss_name if history.loss_name in values else None
    return best


def _new_builder(history: MetricHistory, name: str, reading: Reading) -> SeriesBuilder | None:
    role: Role = role_of(name)
    if name in (history.loss_name, reading.eval_loss):
        role = "train_loss" if name == history.loss_name else "eval_loss"
    elif role == "eval_loss" and reading.eval_loss:
        role = "other"
    direction = True if name in reading.higher_is_better else False if name in reading.lower_is_better else None
    if direction is not None and role == "other":
        role = "metric"
    if len(history.builders) >= (_MOST_OTHER_SERIES if role == "other" else _MOST_SERIES) and name != history.loss_name:
        return None
    return history.builders.setdefault(name, SeriesBuilder(name, role, rises(name) if direction is None else direction))


def _is_of_batches(builder: SeriesBuilder, loss: SeriesBuilder) -> bool:
    """An accuracy that is logged with each batch's loss is no evaluation, though its name may not say so."""
    as_often = builder.role == "metric" and builder.many_per_epoch and builder.count * 2 > loss.count
    return as_often and not any(map(is_evaluation, words_of(builder.name)))


def _is_behind(at: Progress, last: Progress) -> bool:
    if at.epoch is not None and last.epoch is not None and at.epoch != last.epoch:
        return at.epoch < last.epoch
    return at.step is not None and last.step is not None and at.step < last.step


def _moved(progress: Progress, at: Progress, backward: bool) -> Progress:
    step, epoch = progress.step, progress.epoch
    return Progress(
        step=at.step if at.step is not None and (backward or step is None or at.step > step) else step,
        epoch=at.epoch if at.epoch is not None and (backward or epoch is None or at.epoch > epoch) else epoch,
        max_steps=at.max_steps or progress.max_steps,
        max_epochs=at.max_epochs or progress.max_epochs,
    )


def _after_inherited(rows: list[Row], settings: ReadSettings) -> list[Row]:
    """A resumed run may write the history that it loaded out again."""
    inherited = set(settings.inherited)
    for index in reversed(range(len(rows) if inherited else 0)):
        if rows[index].time is None:
            at, values, _ = split(rows[index], settings.reading, None)
            if any((at.step, value) in inherited for name, value in values.items() if is_train_loss(name)):
                return rows[index + 1 :]
    return rows
