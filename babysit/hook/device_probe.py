"""Learns of a bad batch on a GPU before its step, where the wait for that is measured to cost next to nothing.

The host runs ahead of the device. It can wait for the loss while the backward pass keeps the device busy, and only
after a bad loss for the gradient. A bad gradient that was not waited for is seen one step late.
"""

from __future__ import annotations

import math
from collections import deque
from threading import get_ident
from time import monotonic
from typing import Any

from . import agreement
from .loss_poll import LossPoll
from .tensors import PendingValues, has_events
from .wait_costs import MEASURED_STEPS, SHARE_OF_TIME, UNWAITED_STEPS, WaitCosts

_FIRST_MEASURED, _MEASURE_EVERY = 20, 5000  # steps
_STEPS_AFTER_SKIP = 16  # that wait, so that a blow-up or a run of bad batches is seen for what it is
_STEPS_A_READING = 16  # where any reading waits for all the device's work


class DeviceProbe:
    """`waits_for` is `gradient`, `loss` or `nothing`. All ranks wait for the same."""

    def __init__(self) -> None:
        self.waits_for = "nothing"
        self.is_prompt = False  # the last answer was about the coming step
        self.unwaited: Any = None  # NaN if the coming step's gradient is bad though its loss is not. On the device
        self._steps = self._unread = self._wary_until = 0
        self._has_passed = False  # since the last step. Optimizers that step with no pass between them share one
        self._waits = False  # for the gradients of this step
        self._earlier: dict[int, PendingValues] = {}  # by optimizer, a gradient that was not waited for
        self._losses: deque[PendingValues] = deque()
        self._saw_bad_loss = False
        self._poll, self._costs = LossPoll(), WaitCosts()
        self._thread = self._choose_again_at = 0

    def before_fetch(self) -> None:
        if get_ident() == self._thread:
            self._costs.host_went_on(to_load=True)

    def workers_gave_batch(self) -> None:
        if get_ident() == self._thread:
            self._costs.workers_gave_batch()

    def before_pass(self, loss: PendingValues | None) -> None:
        self._costs.host_went_on(to_load=False)
        self._has_passed = True
        if loss:
            self._read_losses(wait=False)
            self._losses.append(loss)

    def is_spoilt(self, optimizer_id: int, gradient: Any) -> bool:
        """Whether this step's gradient is bad, or the one before, if that was not known in time."""
        earlier, self.is_prompt = self._earlier.pop(optimizer_id, None), False
        can_ask, self._unread = has_events(gradient), self._unread + 1
        present = value = None
        if can_ask or self._wants_gradient or self._unread >= _STEPS_A_READING:
            value = (gradient.detach() * 0).sum()  # a sum of the numbers themselves could overflow
            present, self._unread = PendingValues([value]), 0
        was_spoilt = earlier is not None and _is_bad(earlier)
        if self._has_passed:
            self._begin_step(present)
        if present and not was_spoilt:
            # Ranks would differ in whether theirs has come.
            self.is_prompt = self._waits or (can_ask and agreement.count() == 1 and present.is_ready())
            if self.is_prompt:
                return _is_bad(present)
            self.unwaited = value if self.waits_for == "loss" else None
        if present:
            self._earlier[optimizer_id] = present
        return was_spoilt

    def hand_over(self, optimizer_id: int) -> PendingValues:
        """The reading of `unwaited`, for a step that the device will skip if need be."""
        return self._earlier.pop(optimizer_id)

    def device_skipped(self) -> None:
        self._wary_until = max(self._wary_until, self._steps + _STEPS_AFTER_SKIP)

    def forget(self) -> None:
        """Drops answers that are about weights which are gone."""
        self._earlier.clear()

    def came_too_late(self, steps_lost: int) -> None:
        """More may follow, so it waits for every gradient until that has cost as much as this did."""
        steps = int(steps_lost / max(self._costs.share("gradient"), SHARE_OF_TIME))
        self._wary_until = self._steps + agreement.agree(f"wary/{self._steps}", steps)

    @property
    def _wants_gradient(self) -> bool:
        return self._is_measuring or self.waits_for == "gradient" or self._steps < self._wary_until

    @property
    def _is_measuring(self) -> bool:
        return self._has_passed and (self._steps < _FIRST_MEASURED or self._steps % _MEASURE_EVERY < MEASURED_STEPS)

    def _begin_step(self, gradient: PendingValues | None) -> None:
        if self._choose_again_at and self._steps == self._choose_again_at:
            self._choose()
        self._waits, self._thread = self._wants_gradient, get_ident()
        if gradient and self._is_measuring:
            self._measure(gradient)
        elif gradient and self._steps < self._choose_again_at and not self._waits:
            self._costs.did_not_wait(gradient)
        elif gradient and self.waits_for == "loss" and not self._waits:
            self._waits = self._any_loss_is_bad(gradient)
        was_measuring, self._steps = self._is_measuring, self._steps + 1
        if was_measuring and not self._is_measuring:
            self._choose()
            self._choose_again_at = self._steps + UNWAITED_STEPS if self.waits_for == "nothing" else 0
        self._losses.clear()
        self._has_passed = self._saw_bad_loss = False

    def _choose(self) -> None:
        self.waits_for = agreement.agree(f"wait/{self._steps}", self._costs.affordable())

    def _measure(self, gradient: PendingValues) -> None:
        began, has_loss = monotonic(), bool(self._losses) and self._poll.is_possible
        if has_loss:
            self._any_loss_is_bad(gradient)
        loss_came = monotonic()
        gradient.values()
        self._costs.waited(began, loss_came if has_loss else None)

    def _any_loss_is_bad(self, gradient: PendingValues) -> bool:
        self._read_losses(wait=True)
        return self._poll.any_bad(self._steps, self._saw_bad_loss, gradient)

    def _read_losses(self, *, wait: bool) -> None:
        while self._losses and (wait or self._losses[0].is_ready()):
            self._saw_bad_loss |= _is_bad(self._losses.popleft())


def _is_bad(value: PendingValues) -> bool:
    return not math.isfinite(value.values()[0])
