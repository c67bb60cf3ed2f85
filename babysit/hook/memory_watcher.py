"""A small process that empties a job's memory file once the host, or the job's cgroup, runs short of memory.

A thread could not: one call that holds Python's lock, such as `pickle.load`, can take all the memory that is left.
"""

from __future__ import annotations

import fcntl
import mmap
import os
import select
import signal
import sys

from . import free_memory

_HEADROOM = 2  # times what is held
_TIME_TO_ACT_S, _LONGEST_WAIT_S = 0.1, 2.0


def least_free(held: int, fill_rate: int) -> int:
    """The free bytes below which `held` bytes are given up, where memory can be filled at so many bytes a second."""
    return max(_HEADROOM * held, int(fill_rate * _TIME_TO_ACT_S))


def bytes_in(descriptor: int) -> int:
    """How much memory the file takes now."""
    return os.fstat(descriptor).st_blocks * 512


def empty(descriptor: int) -> None:
    """Frees all of the file, which then reads as zeros. It waits for a reader that holds the file's lock."""
    with open(f"/proc/self/fd/{descriptor}", "r+b") as file:  # a lock belongs to one opening of a file
        fcntl.flock(file, fcntl.LOCK_EX)
        with mmap.mmap(file.fileno(), 0) as whole:
            whole.madvise(mmap.MADV_REMOVE)


def main(descriptor: int, ranks: int, fill_rate: int) -> None:
    """Exits 0 once its child is watching, so that the job has no new child. That ends when standard input does."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)  # a scheduler sends them to all of a job's processes
    os.chdir("/")
    empty(descriptor)  # where a sandbox forbids it, this fails while nothing is at stake
    if os.fork():
        return
    try:
        while (free := free_memory.free_bytes()) >= least_free(bytes_in(descriptor) * ranks, fill_rate):
            if select.select([0], [], [], min(free / 2 / fill_rate, _LONGEST_WAIT_S))[0]:
                break
    finally:
        empty(descriptor)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
