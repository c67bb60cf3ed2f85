"""Tells a sweep's trial from a fold, or from a model that stands alone.

A trial that blows up is a result, and with a lower rate it would be another experiment. A fold is only lost.
"""

from __future__ import annotations

import re
import time
from collections import deque
from typing import AbstractSet, Any

from . import script_loop
from .model_loops import COUNT, EPOCHS, FOLDS, ROUNDS, SETTINGS, kinds_of_loops, kinds_of_running_loops
from .tensors import Tensor, read_norms, readable, unobserved
from .trained_parameters import trained_by

_SWEEP = re.compile(r"-packages/(optuna|hyperopt|keras_tuner|ray/tune|wandb/agents|sklearn/model_selection)/")
_MOST_LOADS = 4


class Origin:
    """How an optimizer came about, after `steps` of the process's. `last` is that of the one made before it."""

    def __init__(self, steps: int, last: Origin | None) -> None:
        self.places, self.steps = script_loop.stack(), steps
        self.own: tuple[script_loop.Place, ...] = tuple(filter(script_loop.is_own, self.places))
        self.nth: int = last.nth + 1 if last and (last.steps, last.own) == (steps, self.own) else 0
        self.role = self.own, self.nth  # the same in each turn of a loop
        self.model = self.shapes = 0  # its number and a hash, from its first step on
        self.is_trial: bool | None = None


class TrialCheck:
    def __init__(self) -> None:
        self.settings_vary = False  # from one model to another
        self._first_with: dict[int, tuple[int, int]] = {}  # by shapes: a model, and its settings
        self._first_from: dict[object, int] = {}  # by the line that made its optimizer: a model
        self._setups: dict[object, tuple[int, int, int]] = {}  # by role: the first shapes and settings, the last model
        self._repeated: dict[object, bool] = {}  # whether all since have had the same
        self._loads: deque[tuple[list[script_loop.Place], frozenset[int]]] = deque(maxlen=_MOST_LOADS)
        self._first_weights: tuple[frozenset[int], list[float]] = frozenset(), []  # their ids and norms

    def note_early_load(self, parameters: list[Any]) -> None:
        """For one before any step. A sweep may keep its model, and only load the first weights again."""
        places, keys = script_loop.stack(), frozenset(map(id, parameters))
        self._loads.append((places, keys))
        if SETTINGS in kinds_of_running_loops(places, places):
            self._first_weights = keys, _sizes(parameters)

    def begins_next_trial(self, parameters: list[Any]) -> bool:
        """Whether these have just been given the weights again that a loop over settings began with."""
        keys, sizes = self._first_weights
        return (
            bool(keys) and keys == set(map(id, parameters)) and sizes == _sizes(parameters) and self._is_in_sweep(keys)
        )

    def _is_in_sweep(self, parameter_ids: AbstractSet[int]) -> bool:
        """Whether a loop over settings is still running that loaded any of these before the first step."""
        running = script_loop.stack()
        loads = (places for places, keys in self._loads if keys & parameter_ids)
        return any(SETTINGS in kinds_of_running_loops(places, running) for places in loads)

    def note_first_step(self, origin: Origin, optimizer: Any) -> None:
        origin.shapes = hash(tuple(parameter.shape for parameter in trained_by([optimizer])))
        groups = [{name: _plain(value) for name, value in group.items()} for group in optimizer.param_groups]
        settings = hash((type(optimizer).__name__, repr(groups)))
        self._first_from.setdefault(origin.own[:1], origin.model)
        model, first_settings = self._first_with.setdefault(origin.shapes, (origin.model, settings))
        shapes = origin.shapes
        if origin.role in self._setups:
            shapes, first_settings, model = self._setups[origin.role]
            same = (shapes, first_settings) == (origin.shapes, settings)
            self._repeated[origin.role] = same and self._repeated.get(origin.role, True)
            self._setups[origin.role] = shapes, first_settings, origin.model
        else:
            self._setups[origin.role] = shapes, settings, origin.model
        # Those that were made together may be the parts of one model.
        self.settings_vary |= model != origin.model and first_settings != settings and origin.steps > 0

    def may_be_trial(self, origin: Origin, optimizer: Any) -> bool:
        """False only for a model that stands alone, or is seen to repeat the others."""
        if origin.is_trial is None:
            origin.is_trial = (
                any(_SWEEP.search(file) for file, _ in origin.places)
                or self._is_in_sweep(set(map(id, trained_by([optimizer]))))
                or self._may_vary(origin, script_loop.stack())
            )
        return origin.is_trial

    def _may_vary(self, origin: Origin, running: list[script_loop.Place]) -> bool:
        kinds, same = kinds_of_loops(origin.places, running), self._repeated.get(origin.role)
        if not kinds:  # a library may be calling the same lines again, or the script spell its trials out
            first_alike = min(self._first_with[origin.shapes][0], self._first_from[origin.own[:1]])
            is_fold = kinds_of_loops(running, running)[-1:] == [FOLDS] and self._has_first_settings(origin)
            return first_alike < origin.model and not is_fold
        if SETTINGS in kinds or COUNT in kinds[1:]:  # equal settings speak only for the innermost loop
            return True
        return not same if kinds[0] == COUNT else same is False and kinds[0] not in (EPOCHS, ROUNDS)

    def _has_first_settings(self, origin: Origin) -> bool:
        return self._first_with[origin.shapes][1] == self._setups[origin.role][1]


def _sizes(parameters: list[Any]) -> list[float]:
    with unobserved():
        return read_norms([data for data in map(readable, parameters) if data is not None])


def _plain(value: object) -> object:
    """A setting in a form that can be compared. One on a device is not waited for, and equals no other."""
    if isinstance(value, Tensor):
        return value.tolist() if value.is_cpu and value.numel() == 1 else time.time()
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value if isinstance(value, (int, float, str)) else None
