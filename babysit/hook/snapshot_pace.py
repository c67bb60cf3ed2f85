"""Spaces snapshots so that they keep to a share of the job's time."""

from __future__ import annotations

import time

SHARE_OF_TIME, QUICK_SHARE_OF_TIME = 0.0025, 0.0005
FEWEST_STEPS, MOST_STEPS = 4, 5000  # between snapshots
_STEPS_TO_SECOND = 62  # after a first snapshot that was dear
_SPARE_S = 0.03  # that snapshots may take beyond their share, which covers the start of a small job


class SnapshotPace:
    """In each method, `done` is the steps so far, and `share` that of the time."""

    def __init__(self, done: int = 0) -> None:
        self._began = self._paced_at = time.monotonic()
        self._first_step = self._paced_step = done
        self._spent_s = 0.0

    def can_afford_one(self, share: float) -> bool:
        return self._credit_s(share) > -_SPARE_S

    def steps_to_next(self, cost_s: float, done: int, share: float) -> int:
        """Called once for each snapshot that is added."""
        now = time.monotonic()
        steps, step_s = done - self._paced_step, now - cost_s - self._paced_at
        self._spent_s += cost_s
        self._paced_step, self._paced_at = done, now
        if steps <= 0:  # nothing is known of the pace, but a step takes at least as long as a copy
            return FEWEST_STEPS if self._credit_s(share) > _SPARE_S / 2 else _STEPS_TO_SECOND
        owed_s = max(cost_s - self._credit_s(share), 0)
        needed = min(owed_s, 2 * cost_s) / share / max(step_s / steps, 1e-6)
        return int(min(max(needed, FEWEST_STEPS, min((done - self._first_step) // 16, 50)), MOST_STEPS))

    def steps_to_renewal(self, cost_s: float, done: int, share: float) -> int:
        """While new memory is being got ready, the newest is written over. That has half a share of its own."""
        steps_per_s = (done - self._paced_step) / (time.monotonic() - self._paced_at)
        return int(min(max(cost_s / (share / 2) * steps_per_s, FEWEST_STEPS), MOST_STEPS))

    def _credit_s(self, share: float) -> float:
        return _SPARE_S + (time.monotonic() - self._began) * share - self._spent_s
