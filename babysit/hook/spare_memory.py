"""Host memory for snapshots, which gives way to the job so that it causes no out-of-memory kill.

An amount that is too small to matter is held, for as long as it stays so. More goes in `watched_memory`. Where memory
is too tight for a watcher to act in time, it is lent to the kernel, which drops it like any idle cache: on some hosts
within seconds.
"""

from __future__ import annotations

import mmap
import sys
import threading
import time
import weakref
from contextlib import contextmanager, suppress
from typing import Any, Iterator

from . import agreement, free_memory, record
from .block import Block
from .tensors import torch
from .watched_memory import WatchedBlock, WatchedMemory, has_room

_HELD_SHARE = 0.02  # of the free memory
_NEGLIGIBLE_BYTES = 1 << 20
_LOOK_INTERVAL_S = 2
_WIPE_ON_FORK = 18  # Linux's MADV_WIPEONFORK, which `mmap` has no name for


class SpareMemory:
    """Makes blocks, decides which idle ones are held, and lends those out when memory runs short."""

    def __init__(self) -> None:
        self._held: weakref.WeakSet[PrivateBlock] = weakref.WeakSet()
        self._share = _HELD_SHARE
        self._watching, self._lock = False, threading.Lock()
        self._watched: WatchedMemory | None = None
        self._may_watch = True

    @property
    def watched_bytes(self) -> int:
        return self._watched.size if self._watched else 0

    def new_block(self, size: int, free: int) -> Block:
        """One that is to be kept, where `free` bytes are free."""
        with self._lock:
            held = size + sum(block.size for block in self._held)
        matters = size > _NEGLIGIBLE_BYTES and held > free * _HELD_SHARE / agreement.on_this_host()
        if matters and self.can_watch(size, free):
            try:
                if not (self._watched and self._watched.is_whole):
                    self._watched = WatchedMemory()
                return WatchedBlock(size, self._watched)
            except (OSError, AttributeError, RuntimeError):  # a limit, or a system without memory files
                self._may_watch = False
        return PrivateBlock(size, self)

    def can_watch(self, size: int, free: int) -> bool:
        return self._may_watch and has_room(self.watched_bytes, size, free)

    def put_aside(self, block: PrivateBlock) -> None:
        with self._lock:
            self._held.add(block)
            self._share = _HELD_SHARE / agreement.on_this_host()
            fits = self._held_ones_fit()
            if fits and not self._watching:
                with suppress(RuntimeError):  # the job has all the threads that it may
                    record.start_thread(self._watch)  # not through `guard`: it must go on if the hook is switched off
                    self._watching = True
            if not (fits and self._watching):
                self._held.discard(block)
                block.lend_out()

    def _watch(self) -> None:
        while True:
            time.sleep(_LOOK_INTERVAL_S)
            with self._lock:
                if not (self._held and self._held_ones_fit()):
                    for block in self._held:
                        block.lend_out()
                    self._held.clear()
                    self._watching = False
                    return

    def _held_ones_fit(self) -> bool:
        try:
            return sum(block.size for block in self._held) <= free_memory.free_bytes() * self._share
        except (OSError, ValueError, MemoryError):  # as when the job has too many open files
            return False


class PrivateBlock(Block):
    """Memory of this process's own, which is held or lent."""

    def __init__(self, size: int, memory: SpareMemory) -> None:
        super().__init__(size)
        self._map = mmap.mmap(-1, self.size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self._memory, self._lock = memory, threading.Lock()
        self._in_use = self._is_lent = False
        self._checksum = 0
        if sys.platform == "linux":
            self._advise(_WIPE_ON_FORK)  # else each loader worker would keep a copy
            self._advise(mmap.MADV_HUGEPAGE)  # several times quicker to fill

    def is_reusable(self, free: int) -> bool:
        """A lent one is not, once there is room for a better kind."""
        return not (self._is_lent and self._memory.can_watch(self.size, free))

    def claim(self) -> Any:
        with self._lock:
            self._in_use, self._is_lent = True, False
        return self._bytes()

    def seal(self) -> None:
        self._checksum = self._sum()
        self._put_aside()

    @contextmanager
    def reading(self) -> Iterator[bool]:
        if not self._take_back():
            yield False
            return
        try:
            yield True
        finally:
            self._put_aside()

    def warm(self, start: int, size: int, *, in_background: bool) -> None:
        if not start:
            self._put_aside()
        self._zero(start, size, in_background=in_background)
        if self._is_lent:
            self.lend_out()

    def _take_back(self) -> bool:
        """Ends any loan by writing to each page."""
        with self._lock:
            self._in_use = True
        if self._is_lent:
            self._bytes()[:: mmap.PAGESIZE].add_(1).sub_(1)
            if self._sum() != self._checksum:
                self._in_use = False
                self.lend_out()
                return False
        self._is_lent = False
        return True

    def _put_aside(self) -> None:
        self._in_use = False
        if self.size > _NEGLIGIBLE_BYTES:
            self._memory.put_aside(self)

    def lend_out(self) -> None:
        """Lets the kernel have its pages. One that is in use is weighed again when it is put aside."""
        with self._lock:
            if not self._in_use:
                self._is_lent = True
                self._advise(getattr(mmap, "MADV_FREE", mmap.MADV_NORMAL))

    def _sum(self) -> int:
        return int(self._bytes().view(torch.int64).sum())

    def _advise(self, advice: int) -> None:
        with suppress(OSError):  # an old kernel, or a sandbox
            self._map.madvise(advice)
