"""Runs a reading that may never return, as on a dead NFS mount or a wedged driver."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")

TIMEOUT_S = 4.0

_lock = threading.Lock()
_overdue: dict[Hashable, "Probe[Any]"] = {}
_idle: list["_Reader"] | None = None
_shared: dict[Hashable, Any] | None = None


class ProbeTimeout(Exception):
    """Says what did not answer."""


def is_overdue(what: str) -> bool:
    """Whether a probe of that name timed out and still hangs."""
    probe = _overdue.get(what)
    return probe is not None and not probe.done.is_set()


class Probe(Generic[T]):
    """A reading with a deadline. It starts at once, on a thread that does not keep the process alive.

    While an earlier probe of the same `what` still hangs, it fails without starting another or waiting again.
    """

    def __init__(self, what: str, read: Callable[[], T]) -> None:
        self.what = what
        self.done = threading.Event()
        self._read = read
        self._deadline = time.monotonic() + TIMEOUT_S
        self._value: list[T] = []
        self._error: Exception | None = None
        self._reader: _Reader | None = None
        with _lock:
            if is_overdue(what):
                return
            _overdue.pop(what, None)
            self._reader = _idle.pop() if _idle else _Reader()
        self._reader.name = f"probe of {what}"
        self._reader.probes.put(self)

    def result(self) -> T:
        """Waits for the reading and returns it. Raises ProbeTimeout, or whatever the reading raised."""
        if self._reader:
            if self.done.wait(max(self._deadline - time.monotonic(), 0)):
                if self._reader.is_ending:
                    self._reader.join()
                if self._error:
                    raise self._error
                return self._value[0]
            with _lock:
                _overdue[self.what] = self
        raise ProbeTimeout(f"{self.what} did not answer within {TIMEOUT_S:g}s")

    def run(self) -> None:
        try:
            self._value.append(self._read())
        except Exception as problem:
            self._error = problem


class _Reader(threading.Thread):
    """Runs a probe and, within `reusing_threads`, waits for the next."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.is_ending = False
        self.probes: SimpleQueue[Probe[Any] | None] = SimpleQueue()
        self.start()

    def run(self) -> None:
        while not self.is_ending and (probe := self.probes.get()):
            probe.run()
            with _lock:
                if _idle is None:
                    self.is_ending = True
                else:
                    _idle.append(self)
            probe.done.set()


@contextmanager
def reusing_threads() -> Iterator[None]:
    """Starting a thread takes as long as most readings. Afterwards only those that hang are left, so a fork is safe."""
    global _idle
    readers: list[_Reader] = []
    _idle = readers
    try:
        yield
    finally:
        with _lock:
            _idle = None
        for reader in readers:
            reader.probes.put(None)
            reader.join()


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
