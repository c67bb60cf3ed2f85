"""Gives Keras's optimizers the shape of torch's, so that `rescue` serves them too."""

from __future__ import annotations

import math
import time
import weakref
from typing import Any

from . import guard, training
from .held_step import HeldStep, as_trial, gradient_norms
from .pytorch import optimizer_freed
from .supply import around


class _AsTorch:
    """A Keras optimizer. Its `lr` is the factor by which the real rate is multiplied."""

    def __init__(self) -> None:
        self.param_groups: list[dict[str, Any]] = [{"params": [], "lr": 1.0}]
        self.state: dict[str, dict[int, Any]] = {}
        self.call: tuple[Any, Any, Any, Any] | None = None  # the update that is under way, and its arguments
        self.is_held = False

    def hold_back(self) -> HeldStep | None:
        """Keras's own optimizers pass NaN on, even where they clip. A script's own might mend it, so it is tried."""
        assert self.call
        original, optimizer, grads, variables = self.call
        spoilt = [pair for pair, size in zip(zip(grads, variables), gradient_norms(grads)) if math.isnan(size)]
        self.is_held = bool(spoilt) and (
            type(optimizer).__module__.startswith("keras.")
            or _is_sure_to_spoil(original, optimizer, *min(spoilt, key=lambda pair: pair[0].numel()))
        )

        def take() -> None:
            self.is_held = False
            original(optimizer, grads, variables)

        return HeldStep([id(variable.value) for _, variable in spoilt], take) if self.is_held else None

    __del__ = optimizer_freed


_views: weakref.WeakKeyDictionary[Any, _AsTorch] = weakref.WeakKeyDictionary()
_trials: weakref.WeakSet[Any] = weakref.WeakSet()


def adapt(base: Any) -> None:
    """Wraps the making of an optimizer, its update, and its reading of the rate."""
    guard.wrap(base, "__init__", _made)
    around(base, "_backend_apply_gradients", _apply)
    around(base, "_get_current_learning_rate", _rate)


def is_trial(optimizer: Any) -> bool:
    """Whether it is the hook's own, whose steps are not the job's."""
    return optimizer in _trials


def _is_sure_to_spoil(update: Any, optimizer: Any, gradient: Any, variable: Any) -> bool:
    """Whether a new optimizer with the same settings passes the NaN on to a copy of this variable, or to its state."""
    try:
        with as_trial():
            trial = type(optimizer).from_config(optimizer.get_config())
            _views.pop(trial, None)
            _trials.add(trial)
            # A script's `get_config` often leaves its own settings out.
            settings = {name: value for name, value in vars(optimizer).items() if isinstance(value, (int, float, str))}
            vars(trial).update(settings, built=False)
            twin = type(variable)(variable.value.clone(), name=variable.name)
            trial.build([twin])
            update(trial, [gradient.clone()], [twin])
    except Exception:  # it needs more than was copied
        return False
    return any(each.value.isnan().any() for each in (twin, *trial.variables))


def _made(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    current = training.current()
    current.make_way_for_optimizer()
    current.models.optimizer_made(_views.setdefault(args[0], _AsTorch()), current.steps, after_rate_search=False)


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
        view.param_groups[0].setdefault("config", _settings_of(optimizer))
        # The rate and the count of steps are the schedule's, and go on.
        own = (optimizer._learning_rate, optimizer._iterations)
        moments = (variable for variable in optimizer.variables if not any(variable is other for other in own))
        view.state = {"moments": {at: variable.value for at, variable in enumerate(moments)}}
    training.current().begin_step(view, has_gradients=True, in_closure=False)


def _settings_of(optimizer: Any) -> str:
    try:
        return repr([type(optimizer).__name__, {**optimizer.get_config(), "name": None}])
    except Exception:  # a script's own optimizer or schedule need not have a config, and then equals no other
        return str(time.time())


def _after(view: _AsTorch, optimizer: Any) -> None:
    training.current().end_step(view)
    if view.is_held and (int(optimizer._iterations.value) + 1) % (optimizer.gradient_accumulation_steps or 1) == 0:
        training.current().count_step(None)  # as an update that is undone does
    training.current().keras_stepped(view)


def _rate(original: Any, optimizer: Any) -> Any:
    view = None if guard.is_traced() else _views.get(optimizer)
    factor = view.param_groups[0]["lr"] if view else 1
    return original(optimizer) if factor == 1 else original(optimizer) * factor
