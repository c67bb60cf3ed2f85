"""This process's record: one small file, replaced whole, that holds a Python literal.

`ascii` writes it, because importing `json` would double the time that Python takes to start.
"""

import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

VERSION = 1
RECORDS = "records"
COMMANDS = "commands"
VARIABLES = "variables"  # a file that names the environment variables to record, one on a line
MAIN_PID = "BABYSIT_MAIN_PID"
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 0.5, 2.0  # a write takes over a millisecond
_LONGEST_WAIT_S = 1.0
_SPARE_WRITES = 32

folder = ""


class Record:
    def __init__(self, *, main: bool) -> None:
        self.main = main  # no other Python of the job started this one
        self.started_at = time.time()
        self.facts: dict[str, Any] = {}
        self.training: Callable[[], dict[str, Any]] | None = None  # its facts, once this process sets out to train
        self.last_look: Callable[[], None] | None = None
        self.off = False
        self.stale = False
        self._prompt_writes: dict[str, int] = {}
        self._wake: _thread.LockType | None = None
        self._writing = _thread.allocate_lock()

    def changed(self) -> None:
        """Has the record written soon, by a thread, so that a slow disk never holds up a step."""
        if self.stale:
            return
        self.stale = True
        if self._wake is None:
            self._wake = _thread.allocate_lock()
            start_thread(self._keep_writing, self._wake)
        elif self._wake.locked():
            self._wake.release()

    def write_promptly(self, kind: str = "") -> None:
        """For what a kill in the next moment must not hide. Past one a second of a kind, it is left to the thread."""
        done = self._prompt_writes.get(kind, 0)
        if done < _SPARE_WRITES + time.time() - self.started_at:
            self._prompt_writes[kind] = done + 1
            self.write()
        self.changed()

    def _keep_writing(self, wake: "_thread.LockType") -> None:
        while wake.acquire():
            self.stale = False
            self.write()
            time.sleep(min(max((time.time() - self.started_at) / 20, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S))

    def write(self) -> None:
        """Helper processes write nothing, and main ones share a file until they train, so that the files stay few."""
        if not (self.main or self.training) or not self._writing.acquire(timeout=_LONGEST_WAIT_S):
            return
        try:
            host, pid = os.uname().nodename, os.getpid()
            path = os.path.join(folder, RECORDS, f"{host}-{pid if self.training else 'main'}")
            content: dict[str, Any] = {"version": VERSION, "pid": pid, "main": self.main, "started_at": self.started_at}
            content.update(self.facts, updated_at=time.time(), env=_variables())
            content.update(self.training() if self.training else {})
            with open(f"{path}.{pid}.tmp", "wb") as draft:
                draft.write(ascii(content).encode())
            os.replace(f"{path}.{pid}.tmp", path)
        except OSError:  # a full disk or a deleted folder; the next write tries again
            pass
        except Exception as problem:
            self.switch_off(problem)
        finally:
            self._writing.release()

    def switch_off(self, problem: Exception) -> None:
        """Nothing more is watched, and what was seen so far is withdrawn, as it would go out of date."""
        if not self.off:
            self.off, self.facts = True, {"problem": f"{type(problem).__name__}: {problem}"[:300]}
            self.training = dict
            self.changed()


current = Record(main=False)


def begin(hook_folder: str) -> None:
    """Starts the record of a new Python process."""
    global folder
    folder = hook_folder
    current.main = os.environ.setdefault(MAIN_PID, str(os.getpid())) == str(os.getpid())
    current.write()
    note_command("note_start", os.path.join(folder, COMMANDS))


def note_command(function: str, *arguments: str) -> None:
    """Calls a function of `command`, which is loaded only in a launch that asks for it."""
    if current.main and os.path.isdir(os.path.join(folder, COMMANDS)):
        from . import command

        try:  # noqa: SIM105 - importing `contextlib` would slow every start of Python
            getattr(command, function)(*arguments)
        except OSError:  # babysit then says that it cannot tell how the job resumes
            pass


def begin_in_fork() -> None:
    """Gives a forked process a record of its own."""
    global current
    current = Record(main=False)


def start_thread(function: "Callable[..., object]", *arguments: object) -> None:
    """Calls a function in the background. Not by a `threading.Thread`: some scripts join every one that they find."""

    def run() -> None:
        signals = sys.modules["_signal"]
        signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())  # they are meant for the job's threads
        function(*arguments)

    _thread.start_new_thread(run, ())


def number(value: "float | None") -> "float | str | None":
    """A float in a form that a record can hold. NaN and inf have no literal."""
    return value if value is None or value - value == 0 else str(value)


def _variables() -> "dict[str, str | None]":
    with open(os.path.join(folder, VARIABLES), "rb") as names:
        return {name: os.environ.get(name) for name in map(os.fsdecode, names.read().split())}
