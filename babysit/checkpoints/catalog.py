"""Inspects each version of a checkpoint once, and remembers how far the log had come when it appeared."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import psutil

from babysit.checkpoints.find import describe
from babysit.frozen import replace
from babysit.model.checkpoint import DAMAGED, Checkpoint, Contents
from babysit.model.job import Job
from babysit.model.log import Attempt

MOST_LISTED = 200
_MOST_INSPECTED = 4  # the newest; the others are inspected if a repair considers them
_SCAN_BUDGET = 256 << 20  # bytes a look; larger checkpoints are scanned when they are kept or chosen
_WRITING_S, _EMPTYING_S = 120, 10
_OPENING_S = 0.1  # a file that is saved very often can be empty at two looks in a row
_AS_LISTED = attrgetter("path", "copy_of", "size", "modified")


def version_of(checkpoint: Checkpoint | None) -> tuple[str, int, float] | None:
    """Returns the origin, size and time that tell one save of a checkpoint from the next; None for None."""
    return (checkpoint.origin, checkpoint.size, checkpoint.modified) if checkpoint else None


def is_unchanged(checkpoint: Checkpoint) -> bool:
    """Whether the checkpoint is still on disk as it was listed. A kept copy need only exist."""
    now = describe(checkpoint.path)
    return now is not None and (checkpoint.copy_of is not None or version_of(now) == version_of(checkpoint))


def update_catalog(
    found: Sequence[Checkpoint], known: Sequence[Checkpoint], attempt: Attempt, job: Job, now: float
) -> tuple[Checkpoint, ...]:
    """Returns the latest of `found`, oldest first, with new versions of the newest few inspected.

    `attempt` was read at `now` or later; `known` is the previous result.
    """
    settled = all(entry.seen_at_line is not None and entry.contents.health != "writing" for entry in known)
    if settled and list(map(_AS_LISTED, found[-MOST_LISTED:])) == list(map(_AS_LISTED, known)):
        return tuple(known)
    previous = {checkpoint.path: checkpoint for checkpoint in known}
    before = {
        version_of(checkpoint): checkpoint
        for checkpoint in previous.values()
        if checkpoint.contents.health != "writing"
    }
    catalog, budget = [], _SCAN_BUDGET
    # Whether the weights are bad too is then worth the wait. Transformers prints 0 for NaN.
    suspect = attempt.loss is not None and (attempt.loss.nonfinite_streak > 0 or attempt.loss.last == 0)
    for age, entry in enumerate(reversed(found[-MOST_LISTED:])):
        checkpoint = before.get(version_of(entry))
        if checkpoint is None:
            budget -= entry.size
            checkpoint = examined(entry, deep=budget >= 0 or (suspect and not age)) if age < _MOST_INSPECTED else entry
            if checkpoint.contents.health in DAMAGED and _may_be_writing(job, entry, previous.get(entry.path), now):
                checkpoint = replace(checkpoint, contents=Contents(health="writing"))
        if checkpoint.seen_at_line is None and entry.modified <= now:  # else it may be newer than what was read
            checkpoint = replace(checkpoint, seen_at_line=attempt.last_line, seen_in_attempt=attempt.number)
        catalog.append(checkpoint)
    return tuple(reversed(catalog))


def _may_be_writing(job: Job, checkpoint: Checkpoint, previous: Checkpoint | None, now: float) -> bool:
    """`previous` is the same path at the last look."""
    age = now - checkpoint.modified
    if job.state == "gone":
        return False
    if not job.pids or os.path.isdir(checkpoint.path) or checkpoint.size:
        return age <= _WRITING_S and (job.live or job.seen)
    # `open` empties a file before the process holds it, and for a large file that takes a while.
    if age < _OPENING_S or (previous and (previous.size or age < _EMPTYING_S)):
        return True
    with suppress(psutil.Error, OSError):
        pids = {*job.pids, *(child.pid for child in psutil.Process(job.pids[0]).children(recursive=True))}
        held = {file.path for pid in pids for file in psutil.Process(pid).open_files()}
        return os.path.realpath(checkpoint.path) in held or not is_unchanged(checkpoint)
    return age <= _WRITING_S


def examined(checkpoint: Checkpoint, *, deep: bool) -> Checkpoint:
    """The checkpoint with its contents, unless they are settled already."""
    from babysit.checkpoints.inspect import inspect

    if checkpoint.contents.health not in ("unchecked", "writing"):
        return checkpoint
    contents = inspect(Path(checkpoint.path), deep=deep)
    if contents.step is None and contents.epoch is None:
        contents = _with_position_from_name(contents, Path(checkpoint.origin).name)
    return replace(checkpoint, contents=contents if is_unchanged(checkpoint) else Contents(health="writing"))


def _with_position_from_name(contents: Contents, name: str) -> Contents:
    step, epoch = (re.search(rf"(?i)(?:{unit})[-_=]?(\d+)", name) for unit in ("step|iter", "epoch"))
    return replace(contents, step=int(step[1]) if step else None, epoch=int(epoch[1]) if epoch else None)
