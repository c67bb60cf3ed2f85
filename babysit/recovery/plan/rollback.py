"""Chooses the checkpoint to resume from. Pure: it is handed the candidates."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase, translate
from pathlib import Path

from babysit.checkpoints.parts import companions_of, holds_only_optimizer, named_alike, numbers_of
from babysit.engine.climb import last_good_reading
from babysit.model.checkpoint import DAMAGED, USABLE, Checkpoint
from babysit.model.config import run_entry
from babysit.model.errors import Refusal
from babysit.model.hook import Hook
from babysit.model.recipe import BY_HOOK, Resume
from babysit.model.snapshot import Run
from babysit.recovery.plan.blowup import loss_history, predates

# A job that shows no progress may simply print none; this long is taken to be only its start-up.
_START_UP_S = 600
_FIRST_STEPS = 10  # in which memory still grows, with the optimizer's state and the first long batches
_SAME_MOMENT_S = 0.01
_SIDE_FILE = r"(?i)(?<![a-z])(ema|sched|scaler|rng|sampler|random)|\.json$"
_CHECKPOINT_WORDS = r"(?i)(check|ckpt|model|last|latest|epoch|step|iter|snap|state|weight|net|best|\d)[^/]*$"


def usable(candidates: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Returns the candidates that training can go on from, oldest first.

    Of equals, a kept copy comes last, so that it is preferred.
    """
    if any(candidate.contents.resumable for candidate in candidates):
        candidates = [candidate for candidate in candidates if candidate.contents.resumable]
    elif any(candidate.contents.resumable is None for candidate in candidates):
        candidates = [candidate for candidate in candidates if candidate.contents.resumable is None]
    elif not all(candidate.is_best for candidate in candidates):
        candidates = [candidate for candidate in candidates if not candidate.is_best]
    sound = [candidate for candidate in candidates if candidate.contents.health in USABLE]
    return sorted(sound, key=lambda entry: (entry.modified - entry.is_best, entry.copy_of is not None))


def number_for(checkpoint: Checkpoint, resume: Resume) -> int | None:
    """Returns what `{{ number }}` must be for the script to load this checkpoint; None if no number leads to it."""
    if resume.numbered is None:
        return next(map(int, reversed(re.findall(r"\d+", Path(checkpoint.origin).stem))), None)
    for pattern in (resume.numbered, os.path.dirname(resume.numbered)):  # it may name a file inside the checkpoint
        marked = translate(pattern.replace("{{number}}", "\0", 1).replace("{{number}}", "*"))
        if "\0" in marked and (found := re.match(marked.replace("\0", r"(?P<number>(?<!\d)\d+)"), checkpoint.origin)):
            return int(found["number"]) - resume.number_offset
    return None


def _resumable_ones(candidates: Sequence[Checkpoint], run: Run) -> list[Checkpoint]:
    """Without what the job saved for other reasons, such as cached features or the weights that it started from."""
    named = {os.path.normpath(Path(run.cwd or ".", word.rpartition("=")[2])) for word in run.command}
    names, resume = run.recipe.checkpoint_names, run.recipe.resume
    optimizers = {entry.path for entry in candidates if holds_only_optimizer(entry, candidates, names)}

    by_hook = run.recipe.resume and run.recipe.resume.source == BY_HOOK
    trainers = run.recipe.trainer.checkpoints if by_hook and run.recipe.trainer else ()

    def is_resumable(entry: Checkpoint) -> bool:
        if trainers:  # the hook hands it to the trainer, which takes only its own, with the optimizer's state
            is_its_own = any(fnmatchcase(Path(entry.origin).name, pattern) for pattern in trainers)
            return is_its_own and entry.contents.resumable is not False
        if resume and resume.names_number:
            parts = (entry, *named_alike(entry, candidates, names))
            if all(number_for(part, resume) is None for part in parts):
                return False
        if entry.contents.resumable:
            return entry.path not in optimizers
        if _is_side(entry) and not all(map(_is_side, named_alike(entry, candidates, names))):
            return False
        if optimizers:
            return any(part.path in optimizers for part in companions_of(entry, candidates, names))
        if entry.contents.resumable is None:
            return True
        started_from = entry.origin in named and entry.origin != run.recipe.resumes_from
        return not started_from and re.search(_CHECKPOINT_WORDS, "/".join(Path(entry.origin).parts[-2:])) is not None

    return list(filter(is_resumable, candidates))


def _is_side(entry: Checkpoint) -> bool:
    return re.search(_SIDE_FILE, Path(entry.origin).name) is not None


def _is_whole(entry: Checkpoint, candidates: Sequence[Checkpoint], run: Run) -> bool:
    """No other part of its save is damaged, or has been overwritten without a copy."""
    names = run.recipe.checkpoint_names
    held = {part.origin for part in companions_of(entry, candidates, names)}
    return all(
        part.origin in held or (part.modified < entry.modified - _SAME_MOMENT_S and not part.contents.problem)
        for part in named_alike(entry, run.checkpoints or (), names)
    )


def choose(which: str, candidates: Sequence[Checkpoint], run: Run, *, tried: Checkpoint | None) -> Checkpoint | None:
    """Returns the checkpoint that `which` asks for, if any, preferring one whose save has all its parts."""

    def among(mains: list[Checkpoint]) -> Checkpoint | None:
        if which == "before-blow-up":
            return before_blow_up(mains, run, tried=tried)
        return before_failed_load(mains, run) if which == "before-failed-load" else latest(mains)

    mains = usable(_resumable_ones(candidates, run))
    best = among(mains)
    if best is None or _is_whole(best, candidates, run):
        return best
    return among([entry for entry in mains if _is_whole(entry, candidates, run)]) or best


def latest(candidates: Sequence[Checkpoint]) -> Checkpoint | None:
    """Returns the newest usable candidate, if any."""
    return next(reversed(usable(candidates)), None)


def before_blow_up(candidates: Sequence[Checkpoint], run: Run, *, tried: Checkpoint | None) -> Checkpoint | None:
    """Returns the newest usable checkpoint from before the loss climbed, else the oldest that may be, or None.

    `tried` is the checkpoint of an earlier repair that did not help: an older one is then preferred.
    """
    reading = last_good_reading(loss) if (loss := loss_history(run)) else None
    judged = [(candidate, predates(candidate, run, reading)) for candidate in usable(candidates)]
    good = [candidate for candidate, before in judged if before]
    if reading == 0:  # the first reading has none before it to show that it was sound
        good = [candidate for candidate in good if candidate.modified < (run.job.started_at or 0)] or good
    older = [candidate for candidate in good if tried and _position(candidate) < _position(tried)]
    if good:
        return (older or good)[-1]
    return next((candidate for candidate, before in judged if before is None), None)


def before_failed_load(candidates: Sequence[Checkpoint], run: Run) -> Checkpoint | None:
    """Returns the newest usable checkpoint other than the one that the job failed to load.

    The job could not load its newest checkpoint, even if that looks sound from here.
    """
    newest = max(run.checkpoints or (), key=lambda entry: (not entry.is_best, entry.modified), default=None)
    if newest and newest.contents.health in USABLE and not run.attempt.advances:
        damaged = any(entry.contents.health in DAMAGED for entry in run.checkpoints or ())
        candidates = [entry for entry in candidates if damaged or entry.modified < newest.modified]
    return latest(candidates)


def _position(checkpoint: Checkpoint) -> float:
    contents = checkpoint.contents
    return next(value for value in (contents.step, contents.epoch, checkpoint.modified) if value is not None)


def fixed_path(source: Checkpoint, run: Run) -> str:
    """Where a script that is not told a file will look: its one rolling file, else where `source` was written."""
    folder = Path(source.origin).parent
    rolling = [
        entry
        for entry in run.checkpoints or ()
        if not entry.is_best
        and not entry.contents.optimizer_only
        and not numbers_of(entry, run.recipe.checkpoint_names)
        and (entry.contents.resumable is not False or not source.contents.resumable)
        and (
            Path(entry.path).parent == folder or (Path(entry.path).parent == folder.parent and entry.contents.resumable)
        )
    ]
    words = set(re.findall(r"[^\W\d_]+", Path(source.origin).name))

    def likeness(entry: Checkpoint) -> tuple[bool, int]:
        path = Path(entry.path)
        return path.parent == folder, len(words.intersection(re.findall(r"[^\W\d_]+", path.name)))

    rolling.sort(key=likeness)
    return source.origin if not rolling or source.origin in (entry.path for entry in rolling) else rolling[-1].path


def _ended_within(hook: Hook, steps: int) -> bool:
    """Whether the hook saw a trainer fail after no more than so many updates."""
    return bool(hook.trainer and hook.uncaught) and hook.steps is not None and hook.steps_before + hook.steps <= steps


def require_nothing_to_lose(run: Run, *, blew_up: bool, now: float, lost_already: bool = False) -> None:
    """Raises Refusal unless starting from step 0 would lose no sound training.

    `lost_already`: the job has died, and its next launch will differ. It may begin again from its first steps.
    """
    attempt = run.attempt
    trained_earlier = any(earlier.advances > 1 for earlier in run.earlier if earlier.number >= attempt.number - 1)
    if blew_up and (loss := loss_history(run)) and "resumed" not in attempt.markers:
        good = last_good_reading(loss)
        if good == 0 or (good is None and not any(entry.contents.health == "sound" for entry in run.checkpoints or ())):
            return
    readings = run.loss.count if run.loss else 0
    few = _FIRST_STEPS if lost_already and "checkpoint" not in attempt.markers else 1
    barely_began = max(readings, run.progress.step or 0) <= few and (run.progress.epoch or 0) <= 1
    # An agent's log counts the environment's steps, which come before its first update.
    barely_began |= lost_already and _ended_within(run.hook, few)
    lifetime = now - (run.log_age_s or 0) - (run.job.started_at or now)
    if barely_began and not run.checkpoints and lifetime < _START_UP_S and not (trained_earlier and not run.changes):
        return
    which = "from before the trouble began" if blew_up else "to resume from"
    unsound = [
        f"{Path(entry.path).name}: {entry.contents.problem}"
        for entry in run.checkpoints or ()
        if entry.contents.problem
    ]
    raise Refusal(
        f"there is no sound checkpoint {which}{''.join(f' ({text})' for text in unsound[-1:])}, and starting over "
        f"would lose progress. If there is one, add {run_entry(run.name, 'checkpoints: FOLDER')}; "
        f"to start over, run `babysit restart --from-scratch{' --set lr=LOWER' if blew_up else ''}`"
    )
