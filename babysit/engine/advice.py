"""What advice must know of a run in order to fit it. Rules use these as filters."""

from babysit.config.frameworks import any_found, known
from babysit.engine.climb import is_climbing, last_normal_reading
from babysit.model.log import Series
from babysit.model.snapshot import Run


def has_trained(run: Run) -> bool:
    """Whether anything shows that the run ever took a step, so that there may be something to resume."""
    stepped = run.attempt.advances or any(attempt.advances for attempt in run.earlier) or run.hook.trains
    return bool(stepped or run.checkpoints or run.trials or "resumed" in run.attempt.markers)


def is_using(run: Run, name: str) -> bool:
    """Whether a run's flags, loss lines or tracebacks show the `signs` of a framework."""
    line = run.loss.latest.text if run.loss and run.loss.latest else ""
    files = {frame.file for traceback in run.attempt.tracebacks for frame in traceback.frames}
    return any(
        any(any_found(signs.flags, knob.flag) for knob in run.recipe.knobs.values())
        or any_found(signs.loss_lines, line)
        or any(any_found(signs.files, file) for file in files)
        for signs in known().signs
        if signs.name == name
    )


def rate_when_bad(run: Run) -> float | None:
    """The learning rate at the first bad reading of the loss. A schedule may since have moved far from it."""
    logged = next(iter(run.attempt.with_role("lr")), None)
    pairs = ((run.loss, logged), (run.loss, run.hook.rates), (run.hook.loss, run.hook.rates))
    found = (_rate_at(loss, rates) for loss, rates in pairs if loss and rates and is_climbing(loss))
    return next(filter(None, found), None)


def _rate_at(loss: Series, rates: Series) -> float | None:
    good = last_normal_reading(loss)
    bad = 0 if good is None else min(good + 1, len(loss.values) - 1)
    for own, theirs in ((loss.steps, rates.steps), (loss.lines, rates.lines)):
        if (place := own[bad]) is not None and None not in theirs:
            # The nearest, since a script may print its rate before or after its loss. Some log 0 for a skipped step.
            near = [
                (abs((at or 0) - place), at, rate) for at, rate in zip(theirs, rates.values, strict=True) if rate > 0
            ]
            return min(near)[2] if near else None
    return None
