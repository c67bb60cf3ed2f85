"""Where a loss began to climb."""

import math

from babysit.model.log import Series

_RECENT = 200


def _lower_median(values: list[float]) -> float:
    return sorted(values)[(len(values) - 1) // 2]


def _smoothed(loss: Series) -> list[float]:
    values = [value if math.isfinite(value) else math.inf for value in loss.values]
    # Transformers prints 0 in place of NaN.
    for at in range(len(values) - 1, 0, -1):
        if values[at] not in (0, math.inf):
            break
        values[at] = math.inf
    if len(values) < 20:
        return values
    return [
        value if value == math.inf else _lower_median(values[max(at - 1, 0) : at + 2])
        for at, value in enumerate(values)
    ]


def _ceiling(values: list[float]) -> float:
    """The highest loss that still counts as the run's normal level."""
    recent = min(values[-_RECENT:])
    low = recent if recent <= values[0] else min(values)
    return low + max(0.5 * abs(low), 0.1 * (values[0] - low)) if math.isfinite(values[0]) else low


def is_climbing(loss: Series | None) -> bool:
    """Whether the latest loss, smoothed, is above the run's normal level or is not finite."""
    if not loss or not loss.values:
        return False
    values = _smoothed(loss)
    return values[-1] == math.inf or values[-1] > _ceiling(values)


def last_normal_reading(loss: Series) -> int | None:
    """The index of the last reading at the run's normal level; None if it was never finite."""
    return _last_normal(_smoothed(loss))


def _last_normal(values: list[float]) -> int | None:
    ceiling = _ceiling(values)
    return next((at for at in reversed(range(len(values))) if values[at] <= ceiling and values[at] < math.inf), None)


def last_good_reading(loss: Series) -> int | None:
    """The index of the reading from which the loss climbed to where it is now. Noise may put it early."""
    values = _smoothed(loss)
    at = _last_normal(values)
    if at is not None and at + 1 < len(values) and values[at + 1] < math.inf:
        while at > 0 and values[at - 1] < values[at]:
            at -= 1
    return at
