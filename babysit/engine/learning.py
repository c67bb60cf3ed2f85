"""Facts about whether a run still learns. Rules use them as filters."""

from babysit.engine.series import rises_in_a_row
from babysit.frozen import frozen
from babysit.model.hook import Hook
from babysit.model.log import Attempt, EarlierAttempt, Series
from babysit.model.snapshot import Run


@frozen
class Gap:
    """The evaluation loss against the training loss."""

    rises: int  # of the evaluation loss, in a row
    fell_meanwhile: bool  # the training loss did, over those
    fell_since_best: bool  # and since the best evaluation


def against_training(evaluation: Series, loss: Series) -> Gap:
    """Compares an evaluation loss with the training loss, by its epochs' means where there are enough."""
    rises = rises_in_a_row(evaluation.values)
    train = loss.by_epoch if len(loss.by_epoch) > rises else loss.values
    best_at = round((len(train) - 1) * (1 - evaluation.since_best / max(evaluation.count - 1, 1)))
    return Gap(
        rises=rises,
        fell_meanwhile=len(train) > rises and train[-1] < train[-rises - 1],
        fell_since_best=train[-1] < train[best_at],
    )


@frozen
class Freeze:
    """Weights that stay the same through optimizer steps."""

    steps: int
    trained_before: int  # steps
    scheduled: bool  # the optimizer was made with a rate above 0
    why: str | None  # zero-rate, zero-gradients, or what the hook says of missing gradients


def frozen_weights(hook: Hook) -> Freeze:
    """For how long and why the weights have not moved, in a job that the hook saw frozen or at a rate of 0."""
    seen = hook.frozen
    if seen is None:
        # Of a framework's own optimizers, only the rate and the weights' norm are known.
        same = not hook.lrs and hook.weight_norm and hook.weight_norm == hook.first_weight_norm
        return Freeze(steps=(hook.steps or 0) if same else 0, trained_before=0, scheduled=False, why="zero-rate")
    never_any = hook.grad_norm == 0 and not seen.steps_before
    why = seen.no_gradients or ("zero-rate" if seen.lr == 0 else "zero-gradients" if never_any else None)
    return Freeze(steps=seen.steps, trained_before=seen.steps_before, scheduled=(seen.planned_lr or 0) > 0, why=why)


@frozen
class Sequel:
    """What came after an earlier attempt."""

    later: Attempt | EarlierAttempt | None  # the next attempt that trained
    resumed: bool  # that one went on from it, and did not begin anew


def next_training(run: Run, earlier: EarlierAttempt) -> Sequel:
    """The training that followed an earlier attempt."""
    later = next((one for one in run.earlier if one.number > earlier.number and one.advances), None) or run.attempt
    if later.number <= earlier.number or not later.advances:
        return Sequel(later=None, resumed=False)
    began, again = earlier.first_progress, later.first_progress
    further = (again.step or 0) > (began.step or 0) or (again.epoch or 0) > (began.epoch or 0)
    return Sequel(later=later, resumed=further or "resumed" in later.markers)
