"""Host memory for large snapshots, in a memory file that `memory_watcher` empties if the job needs the room."""

from __future__ import annotations

import fcntl
import mmap
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from typing import Any, Iterator

from . import agreement, memory_watcher, record
from .block import Block

# The fastest that programs are taken to fill memory: by each core, up to what a server's memory can take.
_FILL_RATE = min(os.cpu_count() or 1, 10) * 10**10
_MARGIN = 1.25  # so that a new block is not given up at once
_START_S = 5
_NEEDED_BY_PYTHON = ("LD_LIBRARY_PATH", "PYTHONHOME")


def has_room(held: int, size: int, free: int) -> bool:
    """Whether the watcher would leave alone `size` more bytes on each rank of this host."""
    ranks = agreement.on_this_host()
    return free - size * ranks >= _MARGIN * memory_watcher.least_free((held + size) * ranks, _FILL_RATE)


class WatchedMemory:
    """The file and its watcher. Once emptied it is of no further use. Raises OSError where they cannot be had."""

    def __init__(self) -> None:
        if not os.path.basename(sys.executable or "").startswith("python"):
            raise OSError("Python is embedded in another program")
        self._file = open(os.memfd_create("babysit-snapshots"), "r+b", buffering=0)  # noqa: SIM115
        self._identity = os.fstat(self._file.fileno())
        self._file.truncate(mmap.PAGESIZE)
        self._watcher = _start_watcher(self.descriptor)
        self._file.write(b"1")  # which emptying undoes
        os.register_at_fork(after_in_child=self._watcher.stdin.close)  # it is to end with this process
        record.start_thread(self._empty_after_watcher)

    @property
    def descriptor(self) -> int:
        """A script that closes all its files may open one of its own under the same number."""
        if not os.path.samestat(os.fstat(self._file.fileno()), self._identity):
            raise OSError("the script closed the file of its snapshots")
        return self._file.fileno()

    @property
    def is_whole(self) -> bool:
        return os.pread(self.descriptor, 1, 0) == b"1"

    @property
    def size(self) -> int:
        return memory_watcher.bytes_in(self.descriptor)

    def _empty_after_watcher(self) -> None:
        """In case it was killed."""
        with suppress(OSError):
            self._watcher.stdout.read()
            memory_watcher.empty(self.descriptor)


class WatchedBlock(Block):
    """A part of the file."""

    def __init__(self, size: int, memory: WatchedMemory) -> None:
        super().__init__(size)
        self._memory, self._owner = memory, os.getpid()
        self._offset = os.fstat(memory.descriptor).st_size
        os.ftruncate(memory.descriptor, self._offset + self.size)
        self._map = mmap.mmap(memory.descriptor, self.size, offset=self._offset)
        self._reserved = self.size if _overcommits() else 0

    def is_reusable(self, free: int) -> bool:
        return self._memory.is_whole

    def claim(self) -> Any:
        self._reserve(self.size)
        return self._bytes()

    def seal(self) -> None:
        if not self._memory.is_whole:  # it was emptied meanwhile, and nothing watches what was written since
            self._free()

    @contextmanager
    def reading(self) -> Iterator[bool]:
        try:
            try:
                fcntl.flock(self._memory.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:  # it is being emptied
                yield False
            else:
                yield self._memory.is_whole
        finally:
            fcntl.flock(self._memory.descriptor, fcntl.LOCK_UN)

    def warm(self, start: int, size: int, *, in_background: bool) -> None:
        if self._memory.is_whole:
            self._reserve(start + size)
            self._zero(start, size, in_background=in_background)
            self.seal()

    def _reserve(self, end: int) -> None:
        """Else a host that does not overcommit sends SIGBUS. It does most of the work of filling, on one core."""
        if end > self._reserved:
            os.posix_fallocate(self._memory.descriptor, self._offset + self._reserved, end - self._reserved)
            self._reserved = end

    def _free(self, remove: int = getattr(mmap, "MADV_REMOVE", 0), getpid: Any = os.getpid) -> None:
        if getpid() == self._owner and hasattr(self, "_map"):  # a fork shares these pages
            self._map.madvise(remove)

    __del__ = _free


def _overcommits() -> bool:
    with suppress(OSError), open("/proc/sys/vm/overcommit_memory", "rb") as mode:
        return mode.read().strip() in (b"0", b"1")
    return False


def _start_watcher(descriptor: int) -> Any:
    numbers = map(str, (descriptor, agreement.on_this_host(), _FILL_RATE))
    watcher = subprocess.Popen(
        [sys.executable, "-S", "-B", "-m", memory_watcher.__name__, *numbers],
        cwd=record.folder,
        env={name: os.environ[name] for name in _NEEDED_BY_PYTHON if name in os.environ},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        pass_fds=[descriptor],
        start_new_session=True,
    )
    with suppress(subprocess.TimeoutExpired):
        if watcher.wait(_START_S) == 0:
            return watcher
    with watcher:
        watcher.kill()
    raise OSError("its watcher did not start")
