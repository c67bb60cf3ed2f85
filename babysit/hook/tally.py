"""Keeps the books of a process's batches, backward passes and steps. It touches no tensor.

After each pass the processor's caches are cold, and every line of Python is many times slower. So the job only leaves
notes, and whichever thread next needs the result works through them in one go.
"""

from __future__ import annotations

import math
import threading
from collections import deque
from typing import Any

from .batches import RECENT, Batches, usual
from .data_wait import WaitTimer
from .history import LossHistory, RateSearch
from .loss_sum import LossSum
from .record import number


class Tally:
    def __init__(self) -> None:
        self.notes: deque[tuple[Any, ...]] = deque()  # each a function of this class, and its arguments
        self.losses, self.level, self.search, self.batches = LossHistory(), LossSum(), RateSearch(), Batches()
        self.thread_id = threading.main_thread().ident  # of the thread that trains
        self._steps = self._passes = self.passes_at_step = 0
        self.has_one_rate = True  # else several optimizers have a part in its steps
        self.pieces = 1  # of a batch, within one backward pass
        self._source: tuple[int, object, int] = 0, None, 0  # of the latest batch: its thread, size and workers
        self.trained_at: float | None = None
        self.stepped_at: float | None = None
        self._worked_at: float | None = None
        self._work = 0
        self._step_passes: deque[int] = deque(maxlen=RECENT)
        self._data_wait = WaitTimer()
        self._loss_was_bad = False
        self._lock = threading.RLock()

    def catch_up(self) -> bool:
        """Works through the notes. Returns whether there were any."""
        with self._lock:
            notes, any_notes = self.notes, bool(self.notes)
            while notes:
                try:
                    function, *arguments = notes.popleft()
                except IndexError:  # a signal handler of the job's has saved meanwhile, and so caught up
                    break
                function(self, *arguments)
        return any_notes

    def facts(self) -> dict[str, Any]:
        return {
            **self.batches.facts(),
            **self._data_wait.facts(),
            "work": self._work,
            "trained_at": self.trained_at,
            "worked_at": self._worked_at,
            "passes_per_step": (passes := self.passes_per_step) and passes * self.pieces,
            "lr": number(self.search.rate),
            "losses_in_turn": self.level.parts,
        }

    @property
    def passes_per_step(self) -> int | None:
        return usual(self._step_passes)

    @property
    def rate(self) -> float | None:
        """None where it cannot be told whose rate did the harm."""
        return self.search.rate if self.has_one_rate else None

    def worked(self, now: float) -> None:
        self._work, self._worked_at = self._work + 1, now

    def fetched(self, now: float, thread: int, waited_s: float | None, place: int, size: object, workers: int) -> None:
        """For the batch at this place in its epoch. A thread that loads ahead holds up no step."""
        if waited_s is not None and thread == self.thread_id:
            self._data_wait.fetched(waited_s, place)
        self.batches.fetched(size if type(size) is int else None, int(workers), self._steps or self._passes)
        self._work, self._worked_at, self._source = self._work + 1, now, (thread, size, workers)

    def fetched_again(self, now: float, waited_s: float) -> None:
        """For a further batch from the same loader."""
        thread, size, workers = self._source
        self.fetched(now, thread, waited_s, 2, size, workers)

    def passed(self, now: float, loss: float | None, loss_step: int) -> None:
        """On a device, the loss is that of an earlier pass."""
        self.trained_at = now
        self.batches.trained_on(self._steps or self._passes)
        self._passes += 1
        self._data_wait.passed(now)
        if loss is not None:
            self.level.add(loss)
            was_bad, self._loss_was_bad = self._loss_was_bad, not math.isfinite(loss)
            if not (was_bad and self._loss_was_bad):  # a long spell must not push out what led up to it
                self.losses.add(loss_step, now, loss, self.rate)

    def took_routine_pass(self, now: float, loss: float) -> None:
        self.passed(now, loss, self._steps + 1)

    def stepped(self, now: float, rate: object) -> None:
        self.trained_at = self.stepped_at = now
        self._step_passes.append(self._passes - self.passes_at_step)
        self._steps, self.passes_at_step = self._steps + 1, self._passes
        if isinstance(rate, (float, int)):
            self.search.note(float(rate), self._steps)

    def took_routine_step(self, now: float, key: int, rate: object) -> None:
        """One after which the rescuer was not called."""
        self.stepped(now, rate)
        self.joined_routine_step(key)

    def joined_routine_step(self, key: int) -> None:
        """For a further optimizer's part of one."""
        self.level.was_high = self.level.high
        self.level.stepped(key)

    def put_right(self) -> None:
        """The weights are good again, so another bad loss begins a new spell."""
        self._loss_was_bad = False
