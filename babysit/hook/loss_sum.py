"""Follows the sum of the losses where optimizers take turns, as an actor's and a critic's do.

One after another, a large loss and a small one would look like a leap at every step.
"""

from __future__ import annotations

import math

from .loss_level import LossLevel

_LONGEST_REST = 200  # turns of the others, after which an optimizer's loss no longer counts


class LossSum(LossLevel):
    """Only the step shows whose a loss was, so among several it is added then."""

    def forget(self) -> None:
        super().forget()
        self._latest: dict[int, tuple[float, int]] = {}  # by optimizer id: the size of its loss, and the turn
        self._unclaimed: float | None = None
        self._turn, self._last_key, self.parts = 0, 0, 1

    def add(self, loss: float) -> None:
        self._unclaimed = abs(loss) if math.isfinite(loss) else self._unclaimed
        if self.parts == 1:
            super().add(loss)

    def stepped(self, key: int) -> None:
        size, self._unclaimed = self._unclaimed, None
        if size is None:
            return
        is_back, self._last_key, self._turn = key in self._latest and key != self._last_key, key, self._turn + 1
        self._latest[key] = size, self._turn
        if len(self._latest) == 1 == self.parts:
            return
        self._latest = {each: part for each, part in self._latest.items() if self._turn - part[1] < _LONGEST_REST}
        if is_back and len(self._latest) > self.parts:
            super().forget()
            self.parts = len(self._latest)
        if self.parts > 1:
            super().add(sum(size for size, _ in self._latest.values()))
            self.was_high, self.parts = self.high, min(self.parts, len(self._latest))

    def optimizer_freed(self, key: int) -> None:
        self._latest.pop(key, None)

    def go_back_to(self, level: float) -> None:
        super().go_back_to(level)
        self._latest = {key: (self.level / self.parts, turn) for key, (_, turn) in self._latest.items()}
        self._unclaimed = None
