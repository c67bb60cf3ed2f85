"""A run's append-only event log, which `wait`, `watch` and notifications read."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from babysit.codec import decode, encode
from babysit.frozen import replace
from babysit.model.record import Event
from babysit.state.files import MISSHAPEN, STATE_VERSION


def append_events(path: Path, events: Iterable[Event]) -> None:
    """Adds events to the end of the log, one JSON line each.

    Only the holder of the run's lock may append. An event's `seq` is its offset in the file.
    """
    with path.open("a+b") as file:
        size = file.tell()
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            file.write(b"\n")  # the last writer was killed mid-line
        for event in events:
            entry = {"version": STATE_VERSION, **encode(replace(event, seq=file.tell()))}
            file.write(json.dumps(entry).encode() + b"\n")


def read_events(path: Path, position: int = 0) -> tuple[list[Event], int]:
    """The events from `position` on, and the position to give next time."""
    try:
        with path.open("rb") as file:
            position = min(position, file.seek(0, os.SEEK_END))
            file.seek(position)
            complete = file.read().rpartition(b"\n")
    except OSError:
        return [], 0
    events = []
    for line in complete[0].splitlines():
        with suppress(*MISSHAPEN):
            entry = json.loads(line)
            if entry.pop("version") <= STATE_VERSION:
                events.append(decode(Event, entry))
    return events, position + len(complete[0]) + len(complete[1])
