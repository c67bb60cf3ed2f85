"""Tells a loss that is blowing up from one that is only noisy."""

from __future__ import annotations

import math
from collections import deque

_RECENT = 5
_FOLLOWING = 0.05  # the share by which the level moves to each reading, and the most that it may grow
_CALM, _HIGH, _SUDDEN = 3, 4, 1e4  # times the level
_FAR_ABOVE_START = 100


class LossLevel:
    """The size of the latest finite losses, against a level that follows them too slowly to follow a blow-up."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.level = 0.0
        self.reached = 0.0  # the level at the last reading that was not above it
        self.high = False
        self.sudden = False  # it became high in one leap, as after an outlier in the data
        self.was_high = False  # before the present step, whose batch may be a bad one
        self._start: float | None = None
        self._recent: deque[float] = deque(maxlen=_RECENT)

    def add(self, loss: float) -> None:
        size = abs(loss)
        if not math.isfinite(size):
            return
        if self._start is None:
            self._start = self.level = size
        # Many losses begin near 0, and a jump within a loss that is all but gone means nothing.
        high = size > _HIGH * self.level and size > self._start / 2 and size > 1
        # With small batches, a lone loss may well be a few times the start.
        high = high and (size > _HIGH * self._start or (bool(self._recent) and self._recent[-1] > _CALM * self.level))
        if high and not self.high:
            self.sudden = len(self._recent) == _RECENT and size > _SUDDEN * self.level and self.is_calm()
        self.high = high
        self._recent.append(size)
        self.reached = self.level if size <= self.level else self.reached
        self.level += (min(size, 2 * self.level + 0.1) - self.level) * _FOLLOWING

    @property
    def recent(self) -> float:
        return sorted(self._recent)[len(self._recent) // 2] if self._recent else self.level

    @property
    def present(self) -> float:
        """As `recent`, but a leap beyond any noise shows at once."""
        leapt = self._recent and self._recent[-1] > _FAR_ABOVE_START * max(self.recent, self._start or 0, 1)
        return self._recent[-1] if leapt else self.recent

    @property
    def most_usual(self) -> float:
        """The highest that passes for noise."""
        return self.most_usual_at(self.level)

    def most_usual_at(self, level: float) -> float:
        return max(_CALM * level, (self._start or 0) / 10)

    def is_calm(self) -> bool:
        return not self._recent or max(self._recent[-1], self.recent) <= self.most_usual

    def is_far_above(self, level: float) -> bool:
        """Whether it has left a level, and its start, behind by orders of magnitude."""
        return self.recent > _FAR_ABOVE_START * max(level, self._start or 0, 1)

    def go_back_to(self, level: float) -> None:
        self.level = self.reached = level or self._start or 0
        self.high = self.was_high = self.sudden = False
        self._recent.clear()
