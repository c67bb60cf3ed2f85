"""Numbers the models that a process trains one after another, and tells a fold from a sweep's trial.

A trial that blows up is a result, and with a lower rate it would be another experiment. A fold is only lost.
"""

from __future__ import annotations

import re
import time
from typing import Any, Tuple

from . import script_loop
from .model_loops import COUNT, FOLDS, SETTINGS, kinds_of_loops
from .snapshots import trained_by
from .tensors import Tensor

_SWEEP = re.compile(r"-packages/(optuna|hyperopt|keras_tuner|ray/tune|wandb/agents|sklearn/model_selection)/")
_UNTRAINED_VERSION = 5  # in-place writes to a parameter; initialising and loading it take a few
_FEWEST_STEPS = 5  # of a model that was trained in earnest
_MOST_LISTED = 8

# The script's frames, and how many optimizers they had made since the last step. It is the same in each turn of a loop.
Role = Tuple[Tuple[script_loop.Place, ...], int]


class _Origin:
    """How an optimizer came about."""

    def __init__(self, places: list[script_loop.Place], role: Role, steps: int, model: int) -> None:
        self.places, self.role, self.steps, self.model = places, role, steps, model
        self.shapes: int | None = None  # a hash, from its first step on
        self.is_trial: bool | None = None


class ModelsInTurn:
    """In each method, `steps` is the process's so far. It keeps no optimizer alive."""

    def __init__(self) -> None:
        self.count = self.present = 1
        self.began_at = 0  # the steps before the present one's first
        self._origins: dict[int, _Origin] = {}
        self._latest: _Origin | None = None
        self._first_role: Role | None = None  # of the newest model
        self._counted_at = 0
        self._first_with: dict[int, tuple[int, int]] = {}  # by shapes: a model, and its settings
        self._setups: dict[Role, tuple[int, int]] = {}  # the first shapes and settings
        self._repeated: dict[Role, bool] = {}  # whether all since have had the same
        self._settings_vary = False
        self._trial: int | None = None  # the latest model that was taken for one
        self._bad_step: int | None = None
        self._good_at: int | None = None  # the steps when its weights were first seen to be good again
        self._ended_bad: list[dict[str, int]] = []
        self._ended_bad_count = 0

    def facts(self) -> dict[str, Any]:
        """Called by the writing thread."""
        return {
            "models": self.count,
            "bad_models": list(self._ended_bad),
            "bad_model_count": self._ended_bad_count,
            "settings_vary": self._settings_vary,
            "left_as_trial": self._trial == self.present,
        }

    def optimizer_made(self, optimizer: Any, steps: int) -> None:
        places, last = script_loop.stack(), self._latest
        own = tuple(filter(script_loop.is_own, places))
        nth = last.role[1] + 1 if last and (last.steps, last.role[0]) == (steps, own) else 0
        self._origins[id(optimizer)] = self._latest = _Origin(places, (own, nth), steps, self.present)

    def optimizer_freed(self, key: int) -> None:
        self._origins.pop(key, None)

    def number(self, optimizer: Any, *, after_rate_search: bool) -> None:
        """Gives it a further model if its weights are untrained, or a loop over folds has come round to it again."""
        origin = self._origins[id(optimizer)]
        if all(parameter._version < _UNTRAINED_VERSION for parameter in trained_by([optimizer])) or (
            origin.role == self._first_role and kinds_of_loops(origin.places, origin.places)[:1] == [FOLDS]
        ):
            if origin.steps > max(self._counted_at, _FEWEST_STEPS) and not after_rate_search:
                self.count, self._counted_at, self._first_role = self.count + 1, origin.steps, None
            origin.model = self.count
        elif origin.steps == self._counted_at:
            origin.model = self.count
        self._first_role = self._first_role or origin.role

    def is_other_model(self, optimizer: Any) -> bool:
        """Called before a step. At an optimizer's first, it notes its settings."""
        origin = self._origins.get(id(optimizer))
        if origin is not None and origin.shapes is None:
            self._note_setup(origin, optimizer)
        return origin is not None and origin.model != self.present

    def turn_to(self, optimizer: Any, steps: int) -> bool:
        """Returns whether its model is a new one. An old one had not ended, and the present one is a part of it."""
        model = self._origins[id(optimizer)].model
        is_new = model > self.present
        if not is_new:
            for origin in list(self._origins.values()):
                origin.model = model if model < origin.model <= self.present else origin.model
            going_on = [entry for entry in self._ended_bad if entry["number"] == model]
            self._ended_bad = [entry for entry in self._ended_bad if entry not in going_on]
            self._ended_bad_count -= len(going_on)
        elif self._bad_step is not None and self._good_at in (None, steps):
            self._ended_bad_count += 1
            entry = {"number": self.present, "step": self._bad_step - self.began_at}
            self._ended_bad = [*self._ended_bad, entry][:_MOST_LISTED]
        self.present, self._bad_step = model, None
        self.began_at = steps if is_new else min(o.steps for o in list(self._origins.values()) if o.model == model)
        return is_new

    def weights_seen(self, bad_step: int | None, steps: int) -> None:
        """With no step since, good weights are no recovery: they may already be the next model's."""
        if bad_step is not None:
            self._bad_step, self._good_at = bad_step, None
        elif self._good_at is None:
            self._good_at = steps

    def may_be_trial(self, optimizer: Any) -> bool:
        """False only for a model that stands alone, or is seen to repeat the others."""
        origin = self._origins.get(id(optimizer))
        if origin is None:  # it was copied or unpickled
            return self.count > 1
        if origin.is_trial is None:
            origin.is_trial = any(_SWEEP.search(file) for file, _ in origin.places) or self._may_vary(origin)
        self._trial = self.present if origin.is_trial else self._trial
        return origin.is_trial

    def _may_vary(self, origin: _Origin) -> bool:
        kinds, same = kinds_of_loops(origin.places, script_loop.stack()), self._repeated.get(origin.role)
        if not kinds:  # a library may be calling the same lines again, or the script spell its trials out
            is_variant = self._first_with[origin.shapes or 0][0] != origin.model
            return origin.model > 1 and (same is not None or is_variant)
        # Equal settings speak only for the innermost loop.
        return SETTINGS in kinds or COUNT in kinds[1:] or same is False or (kinds[0] == COUNT and not same)

    def _note_setup(self, origin: _Origin, optimizer: Any) -> None:
        origin.shapes = hash(tuple(parameter.shape for parameter in trained_by([optimizer])))
        groups = [{name: _plain(value) for name, value in group.items()} for group in optimizer.param_groups]
        settings = hash((type(optimizer).__name__, repr(groups)))
        model, first_settings = self._first_with.setdefault(origin.shapes, (origin.model, settings))
        if origin.role in self._setups:
            same = self._setups[origin.role] == (origin.shapes, settings)
            self._repeated[origin.role] = same and self._repeated.get(origin.role, True)
            self._settings_vary |= self._setups[origin.role][1] != settings
        else:
            self._setups[origin.role] = origin.shapes, settings
            self._settings_vary |= model != origin.model and first_settings != settings


def _plain(value: object) -> object:
    """A setting in a form that can be compared. One on a device is not waited for, and equals no other."""
    if isinstance(value, Tensor):
        return value.tolist() if value.is_cpu and value.numel() == 1 else time.time()
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value if isinstance(value, (int, float, str)) else None
