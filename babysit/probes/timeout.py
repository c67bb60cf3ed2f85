"""Runs a reading that may never return, as on a dead NFS mount or a wedged driver."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")

TIMEOUT_S = 4.0

_lock = threading.Lock()
_overdue: dict[Hashable, threading.Thread] = {}
_shared: dict[Hashable, Any] | None = None


class ProbeTimeout(Exception):
    """Says what did not answer."""


def is_overdue(what: str) -> bool:
    """Whether a probe of that name timed out and still hangs."""
    thread = _overdue.get(what)
    return thread is not None and thread.is_alive()


class Probe(Generic[T]):
    """A reading with a deadline. It starts at once, on a thread that does not keep the process alive.

    While an earlier probe of the same `what` still hangs, it fails without starting another or waiting again.
    """

    def __init__(self, what: str, read: Callable[[], T]) -> None:
        self.what = what
        self._deadline = time.monotonic() + TIMEOUT_S
        self._value: list[T] = []
        self._error: Exception | None = None
        self._thread: threading.Thread | None = None
        with _lock:
            if is_overdue(what):
                return
            _overdue.pop(what, None)
        self._thread = threading.Thread(target=self._run, args=(read,), name=f"probe of {what}", daemon=True)
        self._thread.start()

    def result(self) -> T:
        """Waits for the reading and returns it. Raises ProbeTimeout, or whatever the reading raised."""
        if self._thread:
            self._thread.join(max(self._deadline - time.monotonic(), 0))
            if self._error:
                raise self._error
            if self._value:
                return self._value[0]
            with _lock:
                _overdue[self.what] = self._thread
        raise ProbeTimeout(f"{self.what} did not answer within {TIMEOUT_S:g}s")

    def _run(self, read: Callable[[], T]) -> None:
        try:
            self._value.append(read())
        except Exception as problem:
            self._error = problem


@contextmanager
def sharing_probes() -> Iterator[None]:
    """Within it, what is the same for all runs, such as the GPUs and the root volume, is read only once."""
    global _shared
    _shared = {}
    try:
        yield
    finally:
        _shared = None


def is_sharing() -> bool:
    """Whether this is within `sharing_probes`."""
    return _shared is not None


def shared_probe(what: str, read: Callable[[], T]) -> Probe[T]:
    """A new probe or, within `sharing_probes`, the one of that name that was started already."""
    return shared_reading(what, lambda: Probe(what, read))


def shared_reading(key: Hashable, read: Callable[[], T]) -> T:
    """What `read` returns or, within `sharing_probes`, what was read under that key already."""
    shared: dict[Hashable, T] = {} if _shared is None else _shared
    if key not in shared:
        shared[key] = read()
    return shared[key]
