"""Chooses the checkpoint to resume from. Pure: it is handed the candidates."""

import re
from collections.abc import Sequence
from pathlib import Path

from babysit.model.checkpoint import Checkpoint
from babysit.model.errors import Refusal
from babysit.model.snapshot import Run
from babysit.recovery.blowup import last_good_reading, predates

# A job that shows no progress may simply print none; this long is taken to be only its start-up.
_START_UP_S = 600


def usable(candidates: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Those that training can go on from, oldest first. Of equals, a kept copy comes last, so that it is preferred."""
    if any(candidate.contents.resumable for candidate in candidates):
        candidates = [candidate for candidate in candidates if candidate.contents.resumable]
    elif any(candidate.contents.resumable is None for candidate in candidates):
        candidates = [candidate for candidate in candidates if candidate.contents.resumable is None]
    elif not all(candidate.is_best for candidate in candidates):
        candidates = [candidate for candidate in candidates if not candidate.is_best]
    sound = [candidate for candidate in candidates if candidate.contents.health in ("sound", "unchecked")]
    return sorted(sound, key=lambda entry: (entry.modified - entry.is_best, entry.copy_of is not None))


def choose(which: str, candidates: Sequence[Checkpoint], run: Run, *, tried: Checkpoint | None) -> Checkpoint | None:
    if which == "before-blow-up":
        return before_blow_up(candidates, run, tried=tried)
    return before_failed_load(candidates, run) if which == "before-failed-load" else latest(candidates)


def latest(candidates: Sequence[Checkpoint]) -> Checkpoint | None:
    return next(reversed(usable(candidates)), None)


def before_blow_up(candidates: Sequence[Checkpoint], run: Run, *, tried: Checkpoint | None) -> Checkpoint | None:
    """`tried` is the checkpoint of an earlier repair that did not help: an older one is then preferred."""
    reading = last_good_reading(run.loss) if run.loss else None
    judged = [(candidate, predates(candidate, run, reading)) for candidate in usable(candidates)]
    good = [candidate for candidate, before in judged if before]
    older = [candidate for candidate in good if tried and _position(candidate) < _position(tried)]
    if good:
        return (older or good)[-1]
    return next((candidate for candidate, before in judged if before is None), None)


def before_failed_load(candidates: Sequence[Checkpoint], run: Run) -> Checkpoint | None:
    """The job could not load its newest checkpoint, even if that looks sound from here."""
    newest = max(run.checkpoints or (), key=lambda entry: (not entry.is_best, entry.modified), default=None)
    if newest and newest.contents.health in ("sound", "unchecked") and not run.attempt.advances:
        damaged = any(entry.contents.health in ("corrupt", "empty") for entry in run.checkpoints or ())
        candidates = [entry for entry in candidates if damaged or entry.modified < newest.modified]
    return latest(candidates)


def _position(checkpoint: Checkpoint) -> float:
    contents = checkpoint.contents
    return next(value for value in (contents.step, contents.epoch, checkpoint.modified) if value is not None)


def fixed_path(source: Checkpoint, run: Run) -> str:
    """Where a script that is not told a file will look: its one rolling file, else where `source` was written."""
    rolling = [
        entry
        for entry in run.checkpoints or ()
        if not entry.is_best
        and not re.search(r"\d", Path(entry.path).stem)
        and (entry.contents.resumable is not False or not source.contents.resumable)
        and Path(entry.path).parent == Path(source.origin).parent
    ]
    return source.origin if not rolling or source.origin in (entry.path for entry in rolling) else rolling[-1].path


def require_nothing_to_lose(run: Run, *, blew_up: bool, now: float) -> None:
    """Raises Refusal unless starting from step 0 would lose no sound training."""
    attempt = run.attempt
    trained_earlier = any(earlier.advances > 1 for earlier in run.earlier if earlier.number >= attempt.number - 1)
    if blew_up and run.loss and "resumed" not in attempt.markers and not last_good_reading(run.loss):
        return
    readings = run.loss.count if run.loss else 0
    barely_began = readings <= 1 and (run.progress.step or 0) <= 1 and (run.progress.epoch or 0) <= 1
    lifetime = now - (run.log_age_s or 0) - (run.job.started_at or now)
    if barely_began and not run.checkpoints and lifetime < _START_UP_S and not (trained_earlier and not run.changes):
        return
    which = "from before the loss began to climb" if blew_up else "to resume from"
    unsound = [
        f"{Path(entry.path).name}: {entry.contents.problem}"
        for entry in run.checkpoints or ()
        if entry.contents.problem
    ]
    raise Refusal(
        f"there is no sound checkpoint {which}{''.join(f' ({text})' for text in unsound[-1:])}, and starting over "
        f"would lose progress. If there is one, add `runs: {{{run.name}: {{checkpoints: FOLDER}}}}` to babysit.yaml; "
        "to start over, run `babysit restart --from-scratch`"
    )
