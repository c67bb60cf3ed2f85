"""Writes down where a rank is, by PyTorch's flight recorder, whenever it has stopped entering collectives.

Each rank does so unasked: after a timeout, its launcher kills the rank that was late before anybody could ask it.
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import time
from typing import Any

from . import guard, record, training
from .tensors import torch

FOLDER = "collectives"  # one file for each rank that stands still
_C10D = "torch.distributed.distributed_c10d"
_POLL_S = 0.5
_STILL_S = 1.0
_FOLLOWED_S = 64  # its stack is looked at again after 2, 4, 8 ... seconds; later writes would pass for work
_SHARE_OF_TIME, _SPARE_S = 0.001, 0.5  # reading the recorder holds the interpreter for some 30 ms
_MOST_GROUPS, _MOST_CALLS = 8, 6
_LIBRARIES = ("site-packages", "dist-packages", "/lib/python", "<frozen", "<string>", "/_babysit_hook/")

_watcher: _Watcher | None = None
_uses_cuda_graphs = False


def watch_groups() -> None:
    """Starts to watch once the process has joined other ranks."""
    guard.wrap(sys.modules.get(_C10D), "_update_default_pg", _joined)


def _joined(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    global _watcher
    group = guard.argument(args, kwargs, 0, "pg")
    if not hasattr(group, "size") or group.size() < 2:
        return
    if _watcher is None or _watcher.record is not record.current:
        _watcher = _Watcher()
        guard.wrap(torch.cuda.CUDAGraph, "capture_begin", _capture_began)
        atexit.register(guard.call, _watcher.at_exit)
        record.start_thread(guard.call, _watcher.keep_watching)
    _watcher.join(group.rank(), group.size())


def _capture_began(*_: Any) -> None:
    global _uses_cuda_graphs
    _uses_cuda_graphs = True


class _Watcher:
    def __init__(self) -> None:
        self.record, self._training = record.current, training.current()
        self._thread_id = _thread.get_ident()
        self._rank = self._size = 0
        self._path = ""
        self._status: list[tuple[int, int]] = []
        self._members: dict[str, list[int]] = {}
        self._written: dict[str, Any] | None = None
        self._due = 0.0
        self._ended = False

    def join(self, rank: int, size: int) -> None:
        self._rank, self._size = rank, size
        self._path = os.path.join(record.folder, FOLDER, f"{rank}-of-{size}")
        self._withdraw()  # that of the same rank in the launcher's last round

    def keep_watching(self) -> None:
        steps, moved_at, next_stack_s, read = -1, time.monotonic(), 0.0, False
        while not self.record.off:
            time.sleep(_POLL_S)
            if self._ended:
                return
            now, before = time.monotonic(), self._status
            if steps != self._training.steps:  # a job that takes steps is not even asked
                steps, self._status = self._training.steps, []
            else:
                self._status = _status()
            entered = [enqueued for enqueued, _ in self._status]
            if not entered or entered != [enqueued for enqueued, _ in before]:
                moved_at, read = now, False
                if self._written:
                    self._withdraw()
            elif now - moved_at >= _STILL_S * 0.9 and (not read or self._status != before):
                read = now >= self._due
                if read:
                    self._write(self._read(nccl=not _uses_cuda_graphs))
                    next_stack_s = 2 * (now - moved_at)
            elif read and self._written and next_stack_s <= min(now - moved_at, _FOLLOWED_S):
                self._write({**self._written, "at": self._place()})
                next_stack_s *= 2

    def at_exit(self) -> None:
        """A rank that ends early leaves the others waiting too. A GPU that may have failed is not asked anything."""
        if self.record is record.current and self._path:
            self._ended = True
            raised = hasattr(sys, "last_value")
            position = self._read(nccl=not (raised or _uses_cuda_graphs)) or self._written
            if position:
                self._write({**position, "at": (self._written or {}).get("at"), "ended": True})

    def _read(self, *, nccl: bool) -> dict[str, Any] | None:
        """NCCL's recorder asks the GPU about unfinished calls, which would spoil the capture of a CUDA graph."""
        began = time.thread_time()
        entries = [entry for dump in _dumps(nccl=nccl, entries=True) for entry in dump.get("entries", ())]
        by_group: dict[str, list[Any]] = {}
        for entry in sorted(entries, key=lambda entry: entry.get("time_created_ns", 0)):
            if "collective_seq_id" in entry and "process_group" in entry and not entry.get("is_p2p"):
                name = str(entry["process_group"][0])
                by_group[name] = by_group.pop(name, [])
                by_group[name].append(entry)
        self._note_members()
        groups = [self._group(name, calls) for name, calls in list(by_group.items())[-_MOST_GROUPS:]]
        rest_s = (time.thread_time() - began) / _SHARE_OF_TIME
        self._due = max(self._due, time.monotonic() - _SPARE_S / _SHARE_OF_TIME) + rest_s
        return {"groups": groups, "at": self._place(), "ended": False} if groups else None

    def _note_members(self) -> None:
        world = getattr(sys.modules[_C10D], "_world", None)
        for group, name in list(getattr(world, "pg_names", {}).items()):
            self._members[str(name)] = list(getattr(world, "pg_group_ranks", {}).get(group, ()))

    def _group(self, name: str, entries: list[Any]) -> dict[str, Any]:
        """The last calls, and the first unfinished ones: under NCCL a rank runs ahead of the one that it waits in."""
        unfinished = [entry for entry in entries[:-_MOST_CALLS] if not entry.get("retired", True)]
        is_everyone = "default_pg" in entries[-1]["process_group"] or len(self._members.get(name, ())) == self._size
        calls = [
            {
                "number": int(entry["collective_seq_id"]),
                "operation": str(entry.get("profiling_name", "")).rpartition(":")[2].strip("_"),
                "finished": bool(entry.get("retired", True)),
                "at": _users([(at["filename"], at["line"], at["name"]) for at in entry.get("frames", ())]),
            }
            for entry in (*unfinished[:_MOST_CALLS], *entries[-_MOST_CALLS:])
        ]
        return {"name": name, "members": None if is_everyone else self._members.get(name, []), "calls": calls}

    def _place(self) -> dict[str, Any] | None:
        frames, frame = [], sys._current_frames().get(self._thread_id)
        while frame is not None:
            frames.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
            frame = frame.f_back
        return _users(frames)

    def _write(self, position: dict[str, Any] | None) -> None:
        if position is None or position == self._written:
            return
        self._written, draft = position, f"{self._path}.{_thread.get_ident()}.tmp"
        content = {"version": record.VERSION, "rank": self._rank, "size": self._size, "time": time.time(), **position}
        try:
            with open(draft, "wb") as file:
                file.write(ascii(content).encode())
            os.replace(draft, self._path)
        except OSError:  # a full disk or a deleted folder
            pass

    def _withdraw(self) -> None:
        self._written = None
        try:
            os.unlink(self._path)
        except OSError:  # there was none
            return


def _dumps(*, nccl: bool, entries: bool) -> list[dict[str, Any]]:
    """Gloo and NCCL each have a recorder. An older torch has neither, or one whose dump takes no arguments."""
    found = []
    for name in ("_dump_fr_trace", "_dump_nccl_trace")[: 1 + nccl]:
        dump = getattr(torch._C._distributed_c10d, name, None)
        if dump is not None and "includeCollectives" in (dump.__doc__ or ""):
            found.append(sys.modules["pickle"].loads(dump(entries, entries, False)))
    return found


def _status() -> list[tuple[int, int]]:
    """The last call that each group has entered and completed. This is cheap, and asks nothing of a GPU."""
    groups = [group for dump in _dumps(nccl=True, entries=False) for group in dump.get("pg_status", {}).values()]
    return [(group.get("last_enqueued_collective"), group.get("last_completed_collective")) for group in groups]


def _users(frames: list[tuple[str, int, str]]) -> dict[str, Any] | None:
    """Of frames from the innermost outwards: the first of the user's code, or else the first outside torch."""
    own = [frame for frame in frames if not any(part in frame[0] for part in _LIBRARIES)]
    own = own or [frame for frame in frames if "/torch/" not in frame[0] and _LIBRARIES[-1] not in frame[0]]
    return dict(zip(("file", "line", "function"), own[0])) if own else None
