"""Host memory for snapshots, which the kernel may take back once memory runs short.

It is not lent out sooner, as the kernel drops lent pages like any idle cache: on some hosts within seconds.
"""

from __future__ import annotations

import mmap
import sys
import threading
import time
import weakref
from contextlib import suppress
from typing import Any

from . import free_memory, guard, record
from .tensors import torch

_PLENTY_BYTES = 4 << 30
_FASTEST_GROWTH = 20 << 30  # of a job, in bytes a second
_LONGEST_SLEEP_S = 5
_NEGLIGIBLE_BYTES = 1 << 20
_TOUCHED_AT_ONCE = 8 << 20
_WIPE_ON_FORK = 18  # Linux's MADV_WIPEONFORK, which `mmap` has no name for


class SpareMemory:
    """Holds idle blocks while memory is plentiful, and lends them out when it no longer is."""

    def __init__(self) -> None:
        self._held: weakref.WeakSet[Block] = weakref.WeakSet()
        self._watching, self._lock = False, threading.Lock()

    def hold(self, block: Block) -> None:
        with self._lock:
            is_plentiful = _free_bytes() >= _PLENTY_BYTES
            if is_plentiful and not self._watching:
                with suppress(RuntimeError):  # the job has all the threads that it may
                    record.start_thread(self._watch)  # not through `guard`: it must go on if the hook is switched off
                    self._watching = True
            if is_plentiful and self._watching:
                self._held.add(block)
            else:
                block.lend_out()

    def touched_block(self, size: int) -> Block | None:
        """One that will be quick to fill. A virtual machine can take seconds over the first write to a gigabyte."""
        if _free_bytes() - size < _PLENTY_BYTES:
            return None
        block = Block(size, self)
        self.hold(block)
        with suppress(RuntimeError):
            record.start_thread(guard.call, block.touch)
        return block

    def _watch(self) -> None:
        """Each look comes before the job could have used up what was free at the last."""
        while (free := _free_bytes()) >= _PLENTY_BYTES:
            time.sleep(min(free / _FASTEST_GROWTH, _LONGEST_SLEEP_S))
        with self._lock:
            for block in self._held:
                block.lend_out()
            self._watching = False


class Block:
    """Memory that is written between `claim` and `seal`, and read between `take_back` and `put_aside`."""

    def __init__(self, size: int, memory: SpareMemory) -> None:
        self.size = (size // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        self._map = mmap.mmap(-1, self.size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self._memory, self._lock = memory, threading.Lock()
        self._in_use = self._is_lent = False
        self._is_new = True  # cleared before the lock is asked for, which `touch` would else take again and again
        self._checksum = 0
        if sys.platform == "linux":
            self._advise(_WIPE_ON_FORK)  # else each loader worker would keep a copy
            self._advise(mmap.MADV_HUGEPAGE)  # several times quicker to fill

    def touch(self) -> None:
        """Has the kernel write to each page: a thread that is inside torch as Python exits can abort the process."""
        with suppress(OSError), open("/dev/zero", "rb", buffering=0) as zeros:
            for at in range(0, self.size, _TOUCHED_AT_ONCE):
                with self._lock:
                    if not self._is_new:
                        return
                    zeros.readinto(memoryview(self._map)[at : at + _TOUCHED_AT_ONCE])

    def claim(self) -> Any:
        """Returns its bytes as a tensor."""
        self._is_new = False
        with self._lock:
            self._in_use, self._is_lent = True, False
        return self._bytes()

    def seal(self) -> None:
        """Notes what it holds, and puts it aside."""
        self._checksum = self._sum()
        self.put_aside()

    def take_back(self) -> bool:
        """Ends any loan by writing to each page. Returns whether it still holds what it did."""
        with self._lock:
            self._in_use = True
        if self._is_lent:
            self._bytes()[:: mmap.PAGESIZE].add_(1).sub_(1)
            self._is_lent = self._sum() != self._checksum
        if self._is_lent:
            self.put_aside()
        return not self._is_lent

    def put_aside(self) -> None:
        self._in_use = False
        if self.size > _NEGLIGIBLE_BYTES:
            self._memory.hold(self)

    def lend_out(self) -> None:
        """Lets the kernel have its pages, so that they cause no out-of-memory kill."""
        self._is_new = False
        with self._lock:
            if not self._in_use:
                self._is_lent = True
                self._advise(getattr(mmap, "MADV_FREE", mmap.MADV_NORMAL))

    def _bytes(self) -> Any:
        return torch.frombuffer(self._map, dtype=torch.uint8)

    def _sum(self) -> int:
        return int(self._bytes().view(torch.int64).sum())

    def _advise(self, advice: int) -> None:
        with suppress(OSError):  # an old kernel, or a sandbox
            self._map.madvise(advice)


def _free_bytes() -> int:
    try:
        return free_memory.free_bytes()
    except (OSError, ValueError, MemoryError):  # as when the job has too many open files
        return 0
