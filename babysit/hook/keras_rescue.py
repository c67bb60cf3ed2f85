"""Gives Keras's optimizers the shape of torch's, so that `rescue` serves them too."""

from __future__ import annotations

import math
import weakref
from typing import Any

from . import guard, training
from .held_step import HeldStep, gradient_norms
from .supply import around


class _AsTorch:
    """A Keras optimizer. Its `lr` is the factor by which the real rate is multiplied."""

    def __init__(self) -> None:
        self.param_groups: list[dict[str, Any]] = [{"params": [], "lr": 1.0}]
        self.state: dict[str, dict[int, Any]] = {}
        self.call: tuple[Any, Any, Any, Any] | None = None  # the update that is under way, and its arguments
        self.is_held = False

    def hold_back(self) -> HeldStep | None:
        """Keras's own optimizers pass NaN on, even where they clip. A script's own might mend it."""
        assert self.call
        original, optimizer, grads, variables = self.call
        spoilt = [id(variable.value) for variable, size in zip(variables, gradient_norms(grads)) if math.isnan(size)]
        self.is_held = bool(spoilt) and type(optimizer).__module__.startswith("keras.")

        def take() -> None:
            self.is_held = False
            original(optimizer, grads, variables)

        return HeldStep(spoilt, take) if self.is_held else None

    def __del__(self) -> None:
        guard.call(lambda: training.current().rescuer.optimizer_freed(self))


_views: weakref.WeakKeyDictionary[Any, _AsTorch] = weakref.WeakKeyDictionary()


def adapt(base: Any) -> None:
    """Wraps the making of an optimizer, its update, and its reading of the rate."""
    guard.wrap(base, "__init__", _made)
    around(base, "_backend_apply_gradients", _apply)
    around(base, "_get_current_learning_rate", _rate)


def _made(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    training.current().rescuer.optimizer_made(_views.setdefault(args[0], _AsTorch()))


def _apply(original: Any, optimizer: Any, grads: Any, trainable_variables: Any) -> Any:
    view = None if guard.is_traced() else _views.get(optimizer)
    if view is None:
        return original(optimizer, grads, trainable_variables)
    view.call, view.is_held = (original, optimizer, grads, trainable_variables), False
    guard.call(_before, view, optimizer, trainable_variables)
    view.call = None
    result = None if view.is_held else original(optimizer, grads, trainable_variables)
    guard.call(_after, view, optimizer)
    return result


def _before(view: _AsTorch, optimizer: Any, variables: Any) -> None:
    if len(variables) != len(view.param_groups[0]["params"]):
        view.param_groups[0]["params"] = [variable.value for variable in variables]
        # The rate and the count of steps are the schedule's, and go on.
        own = (optimizer._learning_rate, optimizer._iterations)
        moments = (variable for variable in optimizer.variables if not any(variable is other for other in own))
        view.state = {"moments": {at: variable.value for at, variable in enumerate(moments)}}
    training.current().rescuer.before_step(view, has_gradients=True)


def _after(view: _AsTorch, optimizer: Any) -> None:
    training.current().end_step(view)
    if view.is_held and (int(optimizer._iterations.value) + 1) % (optimizer.gradient_accumulation_steps or 1) == 0:
        training.current().count_step(None)  # as an update that is undone does


def _rate(original: Any, optimizer: Any) -> Any:
    view = None if guard.is_traced() else _views.get(optimizer)
    factor = view.param_groups[0]["lr"] if view else 1
    return original(optimizer) if factor == 1 else original(optimizer) * factor
