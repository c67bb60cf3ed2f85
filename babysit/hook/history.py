"""The course of the loss and of the learning rate, in bounded memory."""

from __future__ import annotations

import math
from collections import deque
from typing import Any, Optional, Tuple

from .record import number

_POINTS = 32
_SEARCH_RISES = 3

_Point = Tuple[int, float, float, Optional[float], object]  # step, time, loss, rate and the norm of the weights


class LossHistory:
    """The latest readings, and evenly spaced ones from the whole run."""

    def __init__(self) -> None:
        self.weight_norm: object = None  # the latest that was seen
        self._recent: deque[_Point] = deque(maxlen=_POINTS)
        self._whole: list[_Point] = []
        self._count = 0
        self._stride = 1

    def add(self, step: int, at: float, loss: float, rate: float | None) -> None:
        point = step, at, loss, rate, self.weight_norm
        self._recent.append(point)
        if self._count % self._stride == 0:
            self._whole.append(point)
            if len(self._whole) > _POINTS:
                self._whole, self._stride = self._whole[::2], self._stride * 2
        self._count += 1

    def lead_up(self) -> list[list[Any]]:
        """The latest steps, each with the loss of its last pass, or of the first that was not finite."""
        losses: dict[int, float] = {}
        for step, _, loss, _, _ in list(self._recent):
            if math.isfinite(losses.get(step, 0)):
                losses[step] = loss
        return [[step, number(float(f"{loss:.4g}"))] for step, loss in losses.items()]

    def points(self) -> list[dict[str, Any]]:
        recent = list(self._recent)
        earlier = [point for point in self._whole if point[1] < recent[0][1]]
        return [
            {"step": step, "time": round(at, 3), "loss": number(loss), "lr": number(rate), "weight_norm": norm}
            for step, at, loss, rate, norm in (*earlier, *recent)
        ]


class RateSearch:
    """A rate finder multiplies the rate by one factor again and again, which a linear warm-up does not."""

    def __init__(self) -> None:
        self.rate: float | None = None
        self._factor = 0.0
        self._rises = 0
        self._rose_at = self._stretch = 0  # in steps

    def note(self, rate: float, step: int) -> None:
        if self.rate and rate != self.rate:
            factor = rate / self.rate
            same = factor > 1 and math.isclose(factor - 1, self._factor - 1, rel_tol=1e-6)
            self._factor, self._rises = factor, self._rises + 1 if same else int(factor > 1)
            self._rose_at, self._stretch = step, step - self._rose_at
        self.rate = rate

    def is_under_way(self, step: int) -> bool:
        return self._rises >= _SEARCH_RISES and step - self._rose_at <= 2 * self._stretch
