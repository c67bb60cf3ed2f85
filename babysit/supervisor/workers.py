"""Shares work out among forked processes.

multiprocessing's pools wait for their workers to exit, which one with a thread lost in a dead mount never does.
"""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, NoReturn, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_PROCESSES = 8
_LEAST_SHARE = 10  # for fewer runs, a fork costs about as much as it saves


def map_in_workers(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """Returns the result for each item, in order. `work` is given a share of them at a time.

    Of what a worker does to its memory, only results come back. The share of a worker that fails or cannot be started
    is done here, so `work` must bear being repeated.
    """
    # The first loads the modules and fills the caches that the workers then inherit.
    first, rest = work(items[:1]), items[1:]
    count = max(min(_usable_cores(), _MOST_PROCESSES, len(rest) // _LEAST_SHARE), 1)
    shares = [rest[number::count] for number in range(count)]
    workers = [None, *(_start(work, share) for share in shares[1:])]
    done = [(worker and _results_of(*worker)) or work(share) for worker, share in zip(workers, shares, strict=True)]
    return first + [done[at % count][at // count] for at in range(len(rest))]


def _usable_cores() -> int:
    """A fork is unsafe among the system libraries of macOS, and beside a thread, which may hold a lock."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" and threading.active_count() == 1 else 1


def _start(work: Callable[[Sequence[T]], list[R]], share: Sequence[T]) -> tuple[int, BinaryIO] | None:
    with suppress(OSError), ExitStack() as ends:
        reading, writing = os.pipe()
        with open(writing, "wb") as sending:
            receiving = ends.enter_context(open(reading, "rb"))
            if not (pid := os.fork()):
                receiving.close()
                _serve(work, share, sending)
        ends.pop_all()
        return pid, receiving
    return None


def _serve(work: Callable[[Sequence[T]], list[R]], share: Sequence[T], sending: BinaryIO) -> NoReturn:
    try:
        for descriptor in (0, 1, 2):  # whoever reads the command's output waits for its last writer
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        with sending:
            results = work(share)
            sending.write(pickle.dumps((results, threading.active_count() == 1)))
    finally:
        os._exit(0)


def _results_of(pid: int, receiving: BinaryIO) -> list[R] | None:
    results: list[R] | None = None
    can_exit = False
    with suppress(EOFError, pickle.UnpicklingError), receiving:
        results, can_exit = pickle.load(receiving)
    with suppress(ChildProcessError):  # whoever started babysit may have left SIGCHLD ignored
        os.waitpid(pid, 0 if can_exit else os.WNOHANG)
    return results
