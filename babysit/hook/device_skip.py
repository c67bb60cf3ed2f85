"""Has a GPU skip a step whose gradient is bad, in the way that GradScaler does, so that the host need not wait for it.

Only torch's fused optimizers can. The host learns of it at the next step.
"""

from __future__ import annotations

import math
import time
from collections import deque
from typing import Any, NamedTuple

from . import script_loop
from .held_step import has_other_hooks
from .tensors import PendingValues, is_capturing, torch
from .trained_parameters import trained_by

_FUSED = tuple(getattr(torch.optim, name) for name in ("Adam", "AdamW", "SGD", "Adagrad"))  # a subclass may mend NaN


class BeforeStep(NamedTuple):
    """The steps that had been taken, the time, and the level of the loss."""

    step: int
    time: float
    loss: float


class DeviceSkip:
    """All ranks decide alike, as under DDP they have the same gradients."""

    def __init__(self) -> None:
        self._unread: deque[tuple[BeforeStep, PendingValues]] = deque()
        self._suitable: dict[int, bool] = {}  # by the optimizer's id

    def forget(self, optimizer_id: int) -> None:
        self._suitable.pop(optimizer_id, None)

    def is_possible(self, optimizer: Any, device: Any) -> bool:
        """A skipped first step would leave SGD's momentum unset, and a step hook may mend the gradients."""
        if type(optimizer) not in _FUSED or has_other_hooks(optimizer):
            return False
        if not all(group.get("fused") and _has_state(optimizer, group) for group in optimizer.param_groups):
            return False
        if id(optimizer) not in self._suitable:
            on_one_device = all(parameter.device == device for parameter in trained_by([optimizer]))
            self._suitable[id(optimizer)] = on_one_device and not script_loop.rolls_back_by_itself(script_loop.stack())
        return self._suitable[id(optimizer)]

    def skip_if_nan(self, optimizer: Any, value: Any, reading: PendingValues, done: int, loss: float) -> None:
        """For the coming step only, even if the hook is switched off meanwhile. `reading` will give that value."""
        self._unread.append((BeforeStep(done, time.time(), loss), reading))
        vars(optimizer).update(found_inf=value.isnan().float(), _optimizer_step_code=_Reset(optimizer))

    def skipped(self, steps: float = math.inf) -> list[BeforeStep]:
        """Those that the device has skipped among the first so many steps. Each is given once."""
        found = []
        while self._unread and self._unread[0][0].step < steps and not is_capturing():
            before, reading = self._unread.popleft()
            if math.isnan(reading.values()[0]):
                found.append(before)
        return found


def reset_after_error(optimizer: Any) -> None:
    """For a step that raised."""
    reset = vars(optimizer).get("_optimizer_step_code")
    if type(reset) is _Reset:
        reset()


class _Reset:
    """Torch calls it between the step and the post-hooks."""

    def __init__(self, optimizer: Any) -> None:
        self._attributes = vars(optimizer)

    def __call__(self) -> None:
        for name in ("found_inf", "_optimizer_step_code"):
            self._attributes.pop(name, None)


def _has_state(optimizer: Any, group: dict[str, Any]) -> bool:
    return not group.get("momentum") or any(parameter in optimizer.state for parameter in group["params"])
