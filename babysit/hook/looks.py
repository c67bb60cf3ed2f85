"""Decides when a look at the weights is worth its cost, and which parameters it takes in.

Looks are spaced out, so a model may end between two of them. It gets a last one before it is freed or replaced.
"""

from __future__ import annotations

import math
import time
import weakref
from typing import Any

from . import graph
from .tensors import is_capturing, unobserved
from .trained_parameters import trained_by
from .weights import Weights

_LOOK_INTERVAL_S = 0.25
_SHARE_OF_TIME = 0.001  # for regular looks, and as much again for those that something suspect sets off
_SPARE_S = 0.02
_WORTH_A_LAST_LOOK = 50  # steps


class Looks:
    def __init__(self, training: Any) -> None:
        self._training, self.weights = training, Weights()
        self.due = self._due_if_suspect = 0.0
        self.loss_is_bad = False
        self._owed_after_pass = self._owed_after_step = False
        self._gradients_are_dropped = False  # along with their step
        self._active: set[int] = set()  # the ids of the optimizers that have stepped since the last look
        self._looked_at: set[int] = set()
        self._leaves: list[Any] = []  # weak references, for a loop with no optimizer that the hook knows
        self._steps_at_look = self._steps_at_model_end = 0

    @property
    def is_calm(self) -> bool:
        """Whether nothing calls for a look before the next regular one."""
        return not (self.loss_is_bad or self._owed_after_pass or self._owed_after_step)

    @property
    def _watched(self) -> set[int]:
        """The ids of the optimizers that have stepped of late."""
        return self._active or self._looked_at

    @property
    def _bad_loss_is_unexplained(self) -> bool:
        return self.loss_is_bad and not self.weights.bad

    def passed(self, loss: Any, value: float | None, now: float) -> None:
        """After a backward pass that is not routine. `value` is the latest loss that is known."""
        was_bad, has_optimizer = self.loss_is_bad, bool(self._training.optimizers)
        self.loss_is_bad = was_bad if value is None else not math.isfinite(value)
        if self.loss_is_bad != was_bad and now >= self._due_if_suspect:
            self._owed_after_pass = self._owed_after_step = True
        if self._owed_after_pass and not self._training.is_rescue_near():
            # Before the step spreads it, this shows where it began. The look after the step shows if it did.
            self._look(self.parameters(loss), gradients=not has_optimizer, suspect=True)
        elif now >= self.due and not has_optimizer:
            self._look(self.parameters(loss), gradients=True)

    def stepped(self, optimizer: Any, now: float) -> bool:
        """After a step that is not routine. Returns whether it looked."""
        self._active.add(id(optimizer))
        self._leaves = []
        dropped, self._gradients_are_dropped = self._gradients_are_dropped, False
        # A loss can overflow some steps before the weights do.
        is_owed = self._owed_after_step or (self._bad_loss_is_unexplained and now >= self._due_if_suspect)
        if not (is_owed or now >= self.due) or is_capturing():
            return False
        self._look(self.parameters(), gradients=not dropped, suspect=now < self.due)
        self._owed_after_step = False
        return True

    def took_routine_steps(self, optimizer_ids: set[int]) -> None:
        self._active |= optimizer_ids

    def put_right(self, parameters: list[Any]) -> None:
        """After good weights may have been put back."""
        self.loss_is_bad, self._gradients_are_dropped = False, True
        self._look(parameters, suspect=True)
        self.weights.forget_gradients()

    def model_may_end(self) -> None:
        """Takes a last look, unless that would be too many."""
        steps = self._training.steps
        is_unseen = steps > self._steps_at_look or self._bad_loss_is_unexplained
        if is_unseen and self._watched and self._is_worth_it(steps - self._steps_at_model_end):
            self._steps_at_model_end = steps
            self._look(self.parameters(), suspect=True)

    def optimizer_ends(self, optimizer: Any, steps_taken: int) -> bool:
        """Its weights may go with it, as when `main` returns. Returns whether it took a last look at them."""
        if id(optimizer) not in self._watched or not self._is_worth_it(steps_taken):
            return False
        self._look(trained_by([optimizer]), suspect=True)
        return True

    def _is_worth_it(self, steps: int) -> bool:
        return steps >= _WORTH_A_LAST_LOOK or self._bad_loss_is_unexplained or time.time() >= self._due_if_suspect

    def leave_model(self) -> None:
        """Nothing that was seen of one model may count for the next."""
        self.model_may_end()
        self.weights.collect(wait=True)
        self._pass_on()
        # A lone NaN parameter counts only if an earlier look found it finite.
        self._owed_after_step |= self.weights.bad or time.time() >= self._due_if_suspect
        self._active, self._looked_at = set(), set()
        self.weights.forget()

    def program_ends(self) -> None:
        self.weights.collect(wait=True)
        self._look(self.parameters())
        self.weights.collect(wait=True)

    def parameters(self, loss: Any = None) -> list[Any]:
        """Those being trained now: by the optimizers that have stepped of late, or else by the loss's graph."""
        known = self._training.optimizers
        keys = self._watched or list(known)
        optimizers = [optimizer for optimizer in map(known.get, keys) if optimizer is not None]
        if optimizers:
            return trained_by(optimizers)
        if loss is not None:
            self._leaves = [weakref.ref(leaf) for leaf in graph.leaves(loss)]
        return [leaf for leaf in (reference() for reference in self._leaves) if leaf is not None]

    def _look(self, parameters: list[Any], *, gradients: bool = False, suspect: bool = False) -> None:
        if is_capturing():
            return
        training, weights = self._training, self.weights
        was_bad, self._owed_after_pass, self._steps_at_look = weights.bad, False, training.steps
        began, spent = time.time(), time.thread_time() - weights.naming_s
        with unobserved():
            weights.collect(wait=suspect)
            step = training.steps or training.passes
            device_s = weights.look(parameters, step, loss_is_bad=self.loss_is_bad, gradients=gradients)
            weights.collect()
        self._looked_at, self._active = self._watched, set()
        rest_s = (time.thread_time() - weights.naming_s - spent + device_s) / _SHARE_OF_TIME
        if suspect:
            self._due_if_suspect = max(self._due_if_suspect, began - _SPARE_S / _SHARE_OF_TIME) + rest_s
        else:
            self.due = began + max(rest_s * (4 if training.is_quick else 1), _LOOK_INTERVAL_S)
        self._pass_on()
        if weights.bad and not was_bad:
            if not self.loss_is_bad:
                training.rescuer.regular.check_soon()
            training.record.write()  # before the script prints its NaN, which would else pass for a skipped step

    def _pass_on(self) -> None:
        self._training.tally.losses.weight_norm = self.weights.facts.get("weight_norm")
        self._training.models.weights_seen(self.weights.facts.get("went_bad_step"), self._training.steps)
