"""Arranges the files so that the stopped job resumes from the chosen checkpoint. Nothing of the user's is deleted."""

import os
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path

from babysit.checkpoints.find import describe, find_checkpoints
from babysit.checkpoints.inspect import inspect
from babysit.checkpoints.keep import discard, kept_copies
from babysit.checkpoints.stage import stage
from babysit.model.checkpoint import Checkpoint
from babysit.model.plan import Plan
from babysit.recovery.case import Case


def place(case: Case, plan: Plan) -> None:
    """Safe to repeat until the job has been started."""
    back = plan.rollback
    for checkpoint in _written_since(case, back.source.modified if back else 0):
        if back and checkpoint.path == back.resume_path:
            continue
        later = plan.set_aside_after is not None and not checkpoint.is_best
        if later or inspect(Path(checkpoint.path)).health in ("empty", "corrupt", "nonfinite"):
            _set_aside(case, plan, Path(checkpoint.path))
    for copy in kept_copies(case.folder.kept):
        if plan.set_aside_after is not None and copy.modified > plan.set_aside_after:
            discard(copy)
    if back and back.staged and back.staged != back.resume_path:
        target = Path(back.resume_path)
        if back.exact or not target.exists() or inspect(target).problem:
            _swap_in(case, plan, Path(back.staged), target)
    for path, text in plan.launch.files.items() if plan.launch else ():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, encoding="utf-8", errors="surrogateescape")
        Path(path).chmod(0o700)


def files_touched(case: Case, plan: Plan) -> list[str]:
    """What a repair copied and moved, in words."""
    back = plan.rollback
    entries = [f"{path}: an edited copy" for path in (plan.launch.files if plan.launch else ()) if plan.id in path]
    entries += [f"{path}: edited since the failed launch, not by babysit" for path in plan.edited]
    if back and back.staged:
        patch = f", with the learning rate multiplied by {back.lr_factor:.4g}" if back.lr_factor != 1 else ""
        entries.append(f"{back.resume_path if back.exact else back.staged}: a copy of {back.source.origin}{patch}")
    for folder in {_aside_folder(case, plan, Path(entry.path)) for entry in case.run.checkpoints or ()} | {
        _inside(case, plan)
    }:
        entries += [f"{path}: moved aside" for path in sorted(folder.glob("*"))]
    return [entry.replace(f"{case.project.root}/", "") for entry in entries]


def resumed_copy(case: Case, plan: Plan) -> Checkpoint | None:
    """The staged copy, as a candidate for later repairs."""
    back = plan.rollback
    if back is None or back.staged is None or (staged := describe(back.staged)) is None:
        return case.record.resumed_from if back and plan.set_aside_after is None else None
    contents = back.source.contents
    contents = replace(
        contents,
        lrs=tuple(rate * back.lr_factor for rate in contents.lrs),
        base_lrs=tuple(rate * back.lr_factor for rate in contents.base_lrs),
        batch_size=back.batch_size or contents.batch_size,
    )
    modified = case.now if back.exact else back.source.modified
    return replace(staged, modified=modified, contents=contents, copy_of=back.source.origin)


def _written_since(case: Case, time: float) -> list[Checkpoint]:
    """Looks again, because the job may have saved more while it was being stopped."""
    known = [
        entry for entry in case.run.checkpoints or () if not Path(entry.path).is_relative_to(case.folder.store.path)
    ]
    # The checkpoint that the user's command resumes from may lie in the folder of another run.
    known = [
        entry
        for entry in known
        if entry.path != case.run.recipe.resumes_from or entry.modified >= (case.record.began_at or 0)
    ]
    since = max(time, (case.record.began_at or 0) - 2)
    found = find_checkpoints({str(Path(entry.path).parent) for entry in known}, depth=0)
    return [entry for entry in found if entry.modified > since]


def _inside(case: Case, plan: Plan) -> Path:
    return case.folder.scratch(plan.id) / "set-aside"


def _aside_folder(case: Case, plan: Plan, path: Path) -> Path:
    """Out of reach of the script's own search, and on the same volume, so that a move is a rename."""
    if not path.parent.exists() or path.parent.stat().st_dev == case.folder.path.stat().st_dev:
        return _inside(case, plan)
    return path.parent / ".set-aside" / plan.id


def _set_aside(case: Case, plan: Plan, path: Path) -> None:
    folder = _aside_folder(case, plan, path)
    folder.mkdir(parents=True, exist_ok=True)
    names = (path.name if number == 0 else f"{number}-{path.name}" for number in count())
    shutil.move(path, next(folder / name for name in names if not os.path.lexists(folder / name)))


def _swap_in(case: Case, plan: Plan, staged: Path, target: Path) -> None:
    incoming = target.with_name(f".{target.name}.{plan.id}")
    stage(staged, incoming)
    # Its time says which learning rate it holds, and makes it the script's own "latest".
    for path in (incoming, *incoming.rglob("*")) if incoming.is_dir() else (incoming,):
        os.utime(path, (case.now, case.now))
    if os.path.lexists(target):
        _set_aside(case, plan, target)
    os.rename(incoming, target)
