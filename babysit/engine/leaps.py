"""Finds a finite loss that went up at once, and has stayed there. Rules use these as filters."""

from collections.abc import Sequence
from math import isfinite

from babysit.engine.series import finite, median, noise
from babysit.frozen import frozen
from babysit.model.hook import Hook
from babysit.model.log import Series

_GAP = 1.5  # times, from the highest reading before a leap to the lowest after it
_TIMES_NOISE = 3
_COMING_DOWN = 0.8  # of the level just before
_LATEST_PASSES = 16
_BLOW_UP = 3  # times the rate, or the norm of the weights
_AS_UNTRAINED = 0.9  # of the first loss


def _leap_in(values: Sequence[float], before: int, after: int) -> tuple[int, int] | None:
    """Where so many low readings end, and where the high ones begin. One between them may be of both levels."""
    lowest = min(values[-after:], default=0)
    for at in range(len(values) - after, before - 1, -1):
        lowest = min(lowest, values[at])
        end = at - (at > before and values[at - 1] * _GAP > lowest)
        if min(values[end - before : end]) > 0 and lowest >= _GAP * max(values[end - before : end]):
            return end, at
    return None


def _is_coming_down(values: Sequence[float]) -> bool:
    """Among scattered readings, a lower median is no fall."""
    part = max(len(values) // 3, 1)
    latest, earlier = values[-part:], values[-2 * part : -part]
    return (
        bool(earlier) and (median(latest) or 0) < _COMING_DOWN * (median(earlier) or 0) and max(latest) < min(earlier)
    )


def has_lasting_leap(series: Series, readings: int) -> bool:
    """Whether at least so many readings at the end lie clearly above as many before them, and are not coming down."""
    values = finite(series.values)
    leap = _leap_in(values, int(readings), int(readings))
    if leap is None:
        return False
    before, after = values[: leap[0]], values[leap[1] :]
    return min(after) - max(before[-int(readings) :]) >= _TIMES_NOISE * noise(before) and not _is_coming_down(after)


@frozen
class Regression:
    step: int  # the last at which the loss was seen to be low
    steps_since: int
    times: float  # its level before
    rate_rose: bool
    weights_grew: bool


def regression(hook: Hook, times: float, steps: int) -> Regression | None:
    """The leap after which the loss has stayed `times` higher, at least halfway back to its start, for so many steps.

    Harder data does that too. So the rate or the weights must have leapt with it, or it must be as high as it began.
    Where optimizers take turns with several losses, as in a GAN, one may well rise as another falls.
    """
    if hook.newest_optimizer_at is None or hook.losses_in_turn > 1:
        return None
    points = [point for point in hook.history if point.step > hook.newest_optimizer_at and isfinite(point.loss)]
    values = [point.loss for point in points]
    leap = _leap_in(values, 1, _LATEST_PASSES)
    if leap is None:
        return None
    low, high = points[leap[0] - 1], points[leap[1] :]
    level, start = median(values[-_LATEST_PASSES:]) or 0, hook.history[0].loss
    if level < max(times * low.loss, start / 2) or high[-1].step - high[0].step < steps:
        return None
    rate_rose = _has_leapt(low.lr, max(point.lr or 0 for point in high))
    weights_grew = _has_leapt(low.weight_norm, hook.weight_norm)
    as_untrained = level >= _AS_UNTRAINED * start and _is_stuck(values[: leap[0]], values[leap[1] :], start)
    if not (rate_rose or weights_grew or as_untrained):
        return None
    return Regression(
        step=hook.steps_before + low.step,
        steps_since=high[-1].step - low.step,
        times=level / low.loss,
        rate_rose=rate_rose,
        weights_grew=weights_grew,
    )


def _has_leapt(before: float | None, after: float | None) -> bool:
    return bool(before and after and after >= _BLOW_UP * before)


def _is_stuck(before: Sequence[float], after: Sequence[float], start: float) -> bool:
    """Whether it had learned, for more than a lucky batch, lost most of that at once, and has hardly moved since."""
    early, latest = median(after[1:4]) or 0, median(after[-_LATEST_PASSES:]) or 0
    had_learned = len(before) >= 3 and max(before[-3:]) <= start / 3
    at_once = min(after) >= (before[-1] + latest) / 2
    return had_learned and at_once and min(early, latest) >= _COMING_DOWN * max(early, latest)
