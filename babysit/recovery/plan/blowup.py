"""What led up to a loss that blew up, and which checkpoints predate that."""

import math
from itertools import pairwise
from statistics import median_low

from babysit.engine.climb import is_climbing
from babysit.model.checkpoint import Checkpoint
from babysit.model.log import Series
from babysit.model.snapshot import Run

_BEFORE_THE_END = 30  # readings
_BEYOND_NOISE = 6  # times the usual change between readings


def had_climbed(run: Run) -> bool:
    """Whether the loss rose beyond its own noise before it went non-finite, as it does under too high a rate.

    One bad batch comes out of nowhere. A loss that was hardly ever finite counts as having climbed.
    """
    if run.hook.rescues:
        return len(run.hook.rescues) > 1 or run.hook.rescues[0].cause != "batch"
    loss = run.hook.loss if run.hook.weights_finite is False and run.hook.history else loss_history(run)
    values = list(loss.values) if loss else []
    ending = []
    while values and (values[-1] == 0 or not math.isfinite(values[-1])):
        ending.append(values.pop())
    finite = [value for value in values if math.isfinite(value)][-_BEFORE_THE_END:]
    if len(finite) < 2 or (ending and math.isinf(ending[-1])):
        return True
    *earlier, last = finite
    low = min(earlier)
    # Noise is measured by the rises up to the lowest reading: the way down is none, and nor is the climb.
    rises = [after - before for before, after in pairwise(earlier[: max(earlier.index(low) + 1, len(earlier) // 2)])]
    noise = median_low([rise for rise in rises if rise > 0] or [0])
    return last > low + max(abs(low) / 2, _BEYOND_NOISE * noise)


def _goes_by_hook(run: Run) -> bool:
    """The log has no loss, or none from since the weights went bad, or none from before."""
    if run.loss is None or not run.hook.history:
        return bool(run.hook.history)
    shows_both = is_climbing(run.loss) and any(map(math.isfinite, run.loss.values))
    return run.hook.weights_finite is False and not shows_both


def loss_history(run: Run) -> Series | None:
    """The training loss; or, where that is only a last line that says NaN, the series that led up to it."""
    if _goes_by_hook(run):
        return run.hook.loss
    if run.loss is None or any(map(math.isfinite, run.loss.values)):
        return run.loss
    return max(run.attempt.with_role("train_loss"), key=lambda series: series.count, default=run.loss)


def predates(checkpoint: Checkpoint, run: Run, reading: int | None) -> bool | None:
    """Whether a checkpoint was written no later than a reading of the loss; None if there is no telling."""
    if run.job.started_at and checkpoint.modified < run.job.started_at:
        return True
    loss, contents = loss_history(run), checkpoint.contents
    if loss is None or reading is None:
        return None if loss is None else False
    if _goes_by_hook(run):
        return reading + 1 == len(loss.values) or checkpoint.modified < run.hook.history[reading + 1].time
    step, epoch = loss.steps[reading], loss.epochs[reading]
    if contents.step is not None and step is not None:
        return contents.step <= step
    next_line = loss.lines[reading + 1] if reading + 1 < len(loss.lines) else math.inf
    seen_at = checkpoint.seen_at_line if checkpoint.seen_in_attempt == run.attempt.number else None
    if seen_at is not None and next_line is not None and seen_at <= next_line:
        return True
    # A stored epoch may count from 0 where the log counts from 1, so an equal one settles nothing.
    if contents.epoch is not None and epoch is not None and contents.epoch != epoch:
        return contents.epoch < epoch
    return None
