"""Inspects each version of a checkpoint once, and remembers how far the log had come when it appeared."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from babysit.checkpoints.find import describe
from babysit.checkpoints.inspect import inspect
from babysit.model.checkpoint import Checkpoint, Contents
from babysit.model.log import Attempt

_WRITING_S = 30


def version_of(checkpoint: Checkpoint | None) -> tuple[str, int, float] | None:
    return (checkpoint.origin, checkpoint.size, checkpoint.modified) if checkpoint else None


def update_catalog(
    found: Iterable[Checkpoint], known: Iterable[Checkpoint], attempt: Attempt, *, live: bool, now: float
) -> tuple[Checkpoint, ...]:
    """`attempt` was read at `now` or later; `known` is the previous result."""
    before = {version_of(checkpoint): checkpoint for checkpoint in known if checkpoint.contents.health != "writing"}
    return tuple(before.get(version_of(entry)) or _examine(entry, attempt, live, now) for entry in found)


def with_contents(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint fully inspected, however long that takes."""
    if checkpoint.contents.health not in ("unchecked", "writing"):
        return checkpoint
    return replace(checkpoint, contents=inspect(Path(checkpoint.path)))


def _examine(checkpoint: Checkpoint, attempt: Attempt, live: bool, now: float) -> Checkpoint:
    contents = inspect(Path(checkpoint.path))
    fresh = live and now - checkpoint.modified < _WRITING_S and contents.health in ("empty", "corrupt")
    if fresh or version_of(describe(checkpoint.path)) != version_of(checkpoint):
        contents = Contents(health="writing")
    if checkpoint.modified > now:  # perhaps newer than what was read of the log
        return replace(checkpoint, contents=contents)
    return replace(checkpoint, contents=contents, seen_at_line=attempt.last_line, seen_in_attempt=attempt.number)
