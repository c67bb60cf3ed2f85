"""What a run's rescues in place leave behind: a scaled rate, and checkpoints that must not be resumed from."""

from collections.abc import Sequence

from babysit.frozen import replace
from babysit.model.checkpoint import USABLE, Checkpoint
from babysit.model.hook import Hook
from babysit.model.plan import Changes
from babysit.model.record import RunRecord

_MOST_SPELLS = 50


def with_rescues(record: RunRecord, hook: Hook) -> RunRecord:
    """The record, with what must outlast this launch of the hook's rescues."""
    if not hook.rescues or (record.journal and record.journal.placed and record.journal.launched_at is None):
        return record
    spells = [
        (rescue.back_to_time, rescue.time)
        for rescue in hook.rescues
        if rescue.cause != "batch" and not rescue.overruled
    ]
    rate = next((rescue.lr for rescue in reversed(hook.rescues) if rescue.lr_factor != 1), None)
    return replace(
        record,
        lr_scale_in_place=hook.lr_scale,
        lr_of_script=rate or record.lr_of_script,
        bad_spells=tuple(dict.fromkeys([*record.bad_spells, *spells]))[-_MOST_SPELLS:],
    )


def changes_in_force(record: RunRecord) -> Changes:
    """The record's changes, with the rate as the hook scales it."""
    scale = record.lr_scale_in_place
    if scale == 1:
        return record.changes
    before, after = record.changes.get("lr", (record.lr_of_script, record.lr_of_script))
    return record.changes | ({"lr": (before, float(after) * scale)} if after else {"lr_scale": (1, scale)})


def without_bad_spells(checkpoints: Sequence[Checkpoint], record: RunRecord) -> tuple[Checkpoint, ...]:
    """Marks those that were saved in steps which a rescue has dropped. Their weights may be finite, and no good."""

    def marked(checkpoint: Checkpoint) -> Checkpoint:
        saved_at = checkpoint.modified
        spoilt = any(began < saved_at < ended for began, ended in record.bad_spells)
        if not (spoilt and checkpoint.contents.health in USABLE):
            return checkpoint
        contents = replace(
            checkpoint.contents, health="nonfinite", problem="it was saved while the loss was blowing up"
        )
        return replace(checkpoint, contents=contents)

    return tuple(map(marked, checkpoints) if record.bad_spells else checkpoints)
