"""Gets the memory of the next snapshot ready in the background. New memory takes up to thirty times as long to fill."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from . import record
from .block import Block

_PART_BYTES = 32 << 20
_SHARED_CORE = 1.25  # times its own time that a part then takes
_SHARE_OF_TIME = 0.003  # where no core is idle


class NextBlock:
    """A block that holds no snapshot. Dropping it ends its thread."""

    def __init__(self, block: Block, hurry: threading.Event, *, is_warm: bool = False) -> None:
        self.block = block
        self._cold = [] if is_warm else [(block, start) for start in reversed(range(0, block.size, _PART_BYTES))]
        self._lock = threading.Lock()
        try:
            if self._cold:
                record.start_thread(_warm, self._cold, self._lock, hurry)
        except RuntimeError:  # the job has all the threads that it may
            self._cold.clear()

    @property
    def is_ready(self) -> bool:
        return not self._cold

    def take(self) -> Block:
        """Ready or not. The thread writes no more to it."""
        self._cold.clear()
        with self._lock:
            return self.block

    def __del__(self) -> None:
        self._cold.clear()


def _warm(cold: list[tuple[Block, int]], lock: threading.Lock, hurry: threading.Event) -> None:
    """It rests whenever it has had to share a core. At a low priority it could hold up the job on a lock."""
    # The block was taken, or whoever fills it will meet the same error.
    with suppress(IndexError, OSError, MemoryError):
        while cold:
            began, worked = time.monotonic(), time.thread_time()
            with lock:
                _warm_part(*cold.pop())
            worked = time.thread_time() - worked
            if cold and time.monotonic() - began > worked * _SHARED_CORE:
                hurry.wait(worked / _SHARE_OF_TIME)
    cold.clear()


def _warm_part(block: Block, start: int) -> None:
    block.warm(start, min(_PART_BYTES, block.size - start))
