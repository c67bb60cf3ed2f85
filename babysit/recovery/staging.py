"""The copies of checkpoints that repairs make: making them, resuming from them, and clearing them away."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from babysit.checkpoints.catalog import is_unchanged
from babysit.checkpoints.clone import remove
from babysit.checkpoints.find import describe
from babysit.checkpoints.stage import stage
from babysit.frozen import replace
from babysit.model.checkpoint import USABLE, Checkpoint
from babysit.model.errors import Refusal
from babysit.model.plan import Plan, Rollback
from babysit.recovery.case import Case

_RETRIES = 8
_SAVE_WAIT_S = 0.05


class Overwritten(Refusal):
    """The live job replaced the checkpoint that was being copied. A new plan will pick another."""


def stage_all(plan: Plan) -> None:
    """Makes the checkpoint copies that a plan needs. Raises Overwritten if a source changes meanwhile.

    A sound job that is restarted by hand goes on saving meanwhile, and its next save will do as well.
    """
    copies = [back for back in plan.deliveries if back.staged]
    for _ in range(_RETRIES if plan.by_hand and not plan.finding else 0):
        with suppress(Refusal):
            return _stage(copies)
        for back in copies:
            remove(Path(back.staged or ""))
        time.sleep(_SAVE_WAIT_S)
        copies = [replace(back, source=describe(back.source.path) or back.source) for back in copies]
    return _stage(copies)


def _stage(copies: list[Rollback]) -> None:
    try:
        for back in copies:
            assert back.staged
            source, target = Path(back.source.path), Path(back.staged)
            stage(source, target, lr_factor=back.lr_factor, batch_size=back.batch_size, settings=back.settings)
    finally:
        for back in copies:
            if not is_unchanged(back.source):
                raise Overwritten(back.source.path)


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
        hyperparameters=tuple((dict(contents.hyperparameters) | dict(back.settings)).items()),
    )
    modified = case.now if back.exact else back.source.modified
    return replace(staged, modified=modified, contents=contents, copy_of=back.source.origin)


def give_up_staged(case: Case, checkpoint_size: int) -> None:
    """Removes the copies that the job has gone on from, if it would otherwise have no room to save."""
    saved = case.run.last_save
    gone_on = case.record.staged and not case.record.journal and saved and saved.contents.health in USABLE
    if gone_on and shutil.disk_usage(case.folder.path).free < 2 * checkpoint_size:
        case.update(staged=tidy_staged(case), resumed_from=None)


def tidy_staged(case: Case, plan: Plan | None = None) -> tuple[Checkpoint, ...]:
    """Removes the copies that nothing refers to any more, unless the job wrote to them. Returns those still needed.

    With no `plan`, the run is over and its command needs none.
    """
    record = case.record
    needed = {record.resumed_from.path} if plan and record.resumed_from else set()
    command = " ".join([*record.launch.argv, *record.launch.files.values()]) if plan and record.launch else ""
    new = [describe(back.staged) for back in plan.deliveries if back.staged] if plan else []
    staged = [*record.staged, *filter(None, new)]
    left = []
    for copy in {copy.path: copy for copy in staged}.values():
        if copy.path in needed or "/".join(Path(copy.path).parts[-2:]) in command:
            left.append(copy)
        elif is_unchanged(copy):
            remove(Path(copy.path))
    return tuple(left)
