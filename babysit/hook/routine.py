"""Notes the batches, passes and steps that call for nothing else, and hands the rest to `training`.

While known optimizers step on finite losses and nothing is due, the steps are *routine*. This code runs with the
processor's caches cold, where each operation costs a tenth of a microsecond, so it is kept to the fewest.
"""

from __future__ import annotations

import os
from math import isfinite
from time import time
from typing import Any, Callable

from .movement import OptimizerMovement
from .tally import Tally
from .tensors import Tensor

_PASSED, _FETCHED = Tally.took_routine_pass, Tally.fetched_again
_STEPPED, _JOINED = Tally.took_routine_step, Tally.joined_routine_step


class Routine:
    """A process has one. `Training` begins and ends it."""

    __slots__ = (
        *("_current", "_last_step", "_loader", "_note", "_probes", "_training"),
        *("compiled_step", "on_device", "optimizers", "stepping", "until"),
    )

    def __init__(self, current: Callable[[], Any]) -> None:
        self._current = current  # gives this process's `Training`
        self.stepping = False  # between an optimizer's two hooks
        self.compiled_step = False  # compiled code cannot count or read a clock without being compiled again
        self.on_device = True  # until a loss is seen on the host
        self.end()
        os.register_at_fork(after_in_child=self.end)

    def begin(
        self, optimizers: dict[int, OptimizerMovement], probes: dict[int, Any], last_step: int, until: float
    ) -> None:
        """Both are by optimizer id. The probes are as `GradientProbe.parameters_on_host` gives them."""
        self._training = self._current()
        self._note, self._last_step = self._training.tally.notes.append, last_step
        self.optimizers, self.until = optimizers, until
        self._probes = {key: probe for key, probe in probes.items() if key in optimizers}

    def end(self) -> None:
        self.optimizers, self._probes, self._loader, self.until = {}, {}, 0, 0.0

    def begin_fetch(self) -> None:
        """Before a DataLoader's iterator gives a batch, if `on_device`."""
        self._current().rescuer.device.before_fetch()

    def fetched(self, iterator: Any, began: float) -> None:
        """After a DataLoader's iterator has given a batch."""
        now = time()
        if self.on_device and iterator._num_workers > 0 and iterator._num_yielded > 1:
            self._current().rescuer.device.workers_gave_batch()
        if id(iterator) == self._loader and now < self.until and iterator._num_yielded > 1:
            self._note((_FETCHED, now, now - began))
            return
        sampler = getattr(iterator, "_index_sampler", None)
        inner = getattr(sampler, "batch_sampler", None)
        size = getattr(sampler, "batch_size", None) or getattr(inner, "batch_size", None)
        place, workers = getattr(iterator, "_num_yielded", 0), getattr(iterator, "_num_workers", 0)
        self._current().fetched(size, workers, now - began, place)
        self._loader = id(iterator) if place else 0

    def begin_pass(self, loss: Any) -> None:
        """Before a backward pass, if `on_device`."""
        self._current().before_pass(_first(loss))

    def passed(self, loss: Any, gradient: Any) -> None:
        """After a backward pass. With no gradient given, autograd has made sure that the loss is one real number."""
        now = time()
        if now < self.until and gradient is None and type(loss) is Tensor and loss.is_cpu and not self.compiled_step:
            value = loss.item()
            if value - value == 0:  # it is finite
                self._training.passes += 1
                self._note((_PASSED, now, value))
                return
        loss = _first(loss)
        if isinstance(loss, Tensor):
            self._current().backward(loss)

    def begin_step(self, optimizer: Any, has_gradients: bool, in_closure: bool = False) -> None:
        """Before a step, and again once its closure has returned."""
        probes = self._probes.get(id(optimizer))
        if probes is not None:
            if not has_gradients:
                return
            for parameter, is_large in probes:
                gradient = parameter.grad
                if type(gradient) is not Tensor or not gradient.is_cpu:
                    break
                if not isfinite((gradient[-1] if is_large else gradient).sum().item()):
                    break
            else:
                return
        self._current().begin_step(optimizer, has_gradients, in_closure)

    def stepped(self, optimizer: Any) -> None:
        """After a step. An optimizer that calls its base class's `step`, or wraps another, fires each hook twice."""
        if not self.stepping:
            if not self.optimizers:
                self._current().rescuer.go_back_again()
            return
        self.stepping, key = False, id(optimizer)
        if key not in self.optimizers:
            training = self._current()
            if not self.optimizers:
                training.end_step(optimizer)
            training.stepped(optimizer)
            return
        training, own, now = self._training, self.optimizers[key], time()
        own.steps += 1
        own.last_pass = training.passes
        if key in training.sharing.present:
            training.steps += 1
            training.sharing.present = {key}
            self._note((_STEPPED, now, key, optimizer.param_groups and optimizer.param_groups[0].get("lr")))
        else:
            training.sharing.present.add(key)
            self._note((_JOINED, key))
        if now >= self.until or training.steps >= self._last_step or own.steps + 1 >= own.due:
            training.end_routine()
            training.changed()


def _first(losses: Any) -> Any:
    return next(iter(losses), None) if isinstance(losses, (list, tuple)) else losses
