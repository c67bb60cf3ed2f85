"""Works out what it would cost a job to wait before each step for its device's loss, or for a gradient."""

from __future__ import annotations

import math
from collections import deque
from time import monotonic, thread_time

from .tensors import PendingValues

SHARE_OF_TIME = 0.003
MEASURED_STEPS = 10  # that wait for everything
UNWAITED_STEPS = 3  # that show whether the script waits for the device by itself


class WaitCosts:
    """An upper bound, from steps that wait for everything.

    A wait delays the job by no more than its own length, nor by more than the device would then stand idle. That is the
    host's time until its next backward pass, less the work that was still queued. Where the device is idle anyway as
    the next batch is loaded, as after `loss.item()`, only the time until then counts. Nor does time in which the host
    waits for a loader's workers, which load on meanwhile.
    """

    def __init__(self) -> None:
        self._until_pass: deque[dict[str, float]] = deque(maxlen=MEASURED_STEPS - 1)
        self._until_load: deque[dict[str, float]] = deque(maxlen=MEASURED_STEPS - 1)
        self._lengths: deque[float] = deque(maxlen=MEASURED_STEPS - 1)
        self._open: tuple[float, float | None, float] | None = None
        self._ended = self._for_workers_s = 0.0
        self._idle_at_load = 0.0
        self._has_loaded = False  # since the last wait
        self._unwaited: PendingValues | None = None
        self._idle_loads = 0

    def waited(self, began: float, loss_came: float | None) -> None:
        """The gradient has just come."""
        now = monotonic()
        self._lengths.append(now - self._ended)
        self._open, self._ended = (began, loss_came, now), now
        self._has_loaded, self._idle_loads, self._for_workers_s = False, 0, 0.0

    def did_not_wait(self, gradient: PendingValues) -> None:
        self._unwaited = gradient

    def host_went_on(self, *, to_load: bool) -> None:
        """To load a batch, or else to a backward pass."""
        unwaited, self._unwaited = self._unwaited, None
        self._idle_loads += bool(to_load and unwaited and unwaited.is_ready())
        if not self._open:
            return
        costs, self._idle_at_load = _costs(*self._open, monotonic() - self._for_workers_s), _idle_s()
        if not self._has_loaded:
            self._until_load.append(costs)
        self._has_loaded = True
        if not to_load:
            self._until_pass.append(costs)
            self._open = None

    def workers_gave_batch(self) -> None:
        if self._open and self._has_loaded:
            self._for_workers_s += max(_idle_s() - self._idle_at_load, 0)

    def share(self, kind: str) -> float:
        """Of the job's time. The dearest step is left out, as it may have saved a checkpoint."""
        steps = self._until_load if self._idle_loads >= UNWAITED_STEPS else self._until_pass
        costs = sorted(step[kind] for step in steps)[:-1]
        return sum(costs) / len(costs) / max(min(self._lengths), 1e-6) if costs else math.inf

    def affordable(self) -> str:
        """The most that can be waited for."""
        return next((kind for kind in ("gradient", "loss") if self.share(kind) < SHARE_OF_TIME), "nothing")


def _idle_s() -> float:
    """A clock that runs while this thread does not."""
    return monotonic() - thread_time()


def _costs(began: float, loss_came: float | None, ended: float, went_on: float) -> dict[str, float]:
    host_s = went_on - ended
    loss_s = math.inf if loss_came is None else min(loss_came - began, max(host_s - (ended - loss_came), 0))
    return {"gradient": min(ended - began, host_s), "loss": loss_s}
