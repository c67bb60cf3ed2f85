"""Gets the memory of the next snapshot ready ahead of time. New memory takes up to sixty times as long to fill.

An idle core does it for nothing. Where there is none, it keeps to a share of the job's time.
"""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from . import record
from .block import Block

_PART_BYTES = 32 << 20
_SHARED_CORE = 1.25  # times its own time that a part then takes
_SHARE_OF_TIME = 0.003
_SHARE_FOR_TRIES = 0.0005  # of the time, in which the thread finds out whether a core has become idle
_ADVANCE_S = 0.5  # that the first room for an optimizer's state may take ahead of that share


class TimeForMemory:
    """How much of the job's time may go into getting memory ready, and into the snapshots that stand in meanwhile."""

    def __init__(self) -> None:
        self.hurry = threading.Event()  # from then on, the thread works even where that slows the job
        self.trains_on_host = True
        self._began, self._spent_s = time.monotonic(), 0.0

    def spend(self, seconds: float) -> None:
        self._spent_s += seconds

    def owed_s(self, *, is_extension: bool) -> float:
        return self._spent_s - (time.monotonic() - self._began) * _SHARE_OF_TIME - _ADVANCE_S * is_extension


class NextMemory:
    """Blocks that hold no snapshot. An extension is to be added to the newest one's. Dropping it ends its thread."""

    def __init__(
        self, blocks: list[Block], budget: TimeForMemory, *, is_warm: bool = False, is_extension: bool = False
    ) -> None:
        self.blocks, self.is_extension, self._budget = blocks, is_extension, budget
        self._cold = _ColdParts([] if is_warm else blocks)
        try:
            if self._cold.parts:
                record.start_thread(_warm, self._cold, budget, is_extension)
        except RuntimeError:  # the job has all the threads that it may
            self._cold.lacks_core = True

    @property
    def is_ready(self) -> bool:
        return not self._cold.parts

    def work_within_budget(self) -> None:
        """With all of torch's threads. On the host, a background thread that takes one's core holds up them all."""
        while self._cold.lacks_core and self._cold.parts and self._budget.owed_s(is_extension=self.is_extension) < 0:
            began = time.monotonic()
            self._cold.warm_one(in_background=False)
            self._budget.spend(time.monotonic() - began)

    def take(self) -> list[Block]:
        """Ready or not. The thread writes no more to them."""
        self._cold.parts.clear()
        with self._cold.lock:
            return self.blocks

    def __del__(self) -> None:
        self._cold.parts.clear()


class _ColdParts:
    """What the job's thread shares with the background one."""

    def __init__(self, blocks: list[Block]) -> None:
        self.parts = [(block, start) for block in blocks for start in reversed(range(0, block.size, _PART_BYTES))]
        self.lock = threading.Lock()
        self.lacks_core = False

    def warm_one(self, *, in_background: bool) -> None:
        with self.lock, suppress(IndexError):  # they were taken meanwhile
            block, start = self.parts.pop()
            try:
                block.warm(start, min(_PART_BYTES, block.size - start), in_background=in_background)
            except (OSError, MemoryError):  # whoever fills it will meet the same error
                self.parts.clear()


def _warm(cold: _ColdParts, budget: TimeForMemory, is_extension: bool) -> None:
    """It rests whenever it has had to share a core. At a low priority it could hold up the job on a lock."""
    while cold.parts:
        began, worked = time.monotonic(), time.thread_time()
        cold.warm_one(in_background=True)
        worked = time.thread_time() - worked
        if cold.parts and time.monotonic() - began > worked * _SHARED_CORE:
            budget.spend(worked)
            cold.lacks_core = budget.trains_on_host  # a device would stand idle while the job's thread did it
            owed_s = budget.owed_s(is_extension=is_extension)
            budget.hurry.wait(worked / _SHARE_FOR_TRIES if cold.lacks_core else owed_s / _SHARE_OF_TIME)
            cold.lacks_core = False
