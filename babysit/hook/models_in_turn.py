"""Numbers the models that a process trains one after another, and notes those that ended with bad weights."""

from __future__ import annotations

from typing import Any, Iterable

from . import agreement
from .model_loops import EPOCHS, FOLDS, kinds_of_loops
from .trained_parameters import trained_by
from .trial_check import Origin, TrialCheck

_UNTRAINED_VERSION = 5  # in-place writes to a parameter; initialising and loading it take a few
_FEWEST_STEPS = 5  # of a model that was trained in earnest
_MOST_LISTED = 8


class ModelsInTurn:
    """In each method, `steps` is the process's so far. It keeps no optimizer alive."""

    def __init__(self) -> None:
        self.trial_check = TrialCheck()
        self.present = self._highest = 1
        self.began_at = 0  # the steps before the present one's first
        self._made, self._made_at = 1, 0  # a model may fail before its first step
        self._origins: dict[int, Origin] = {}
        self._latest: Origin | None = None
        self._first_role: object = None  # of the newest model
        self._innermost_loops: dict[object, list[str]] = {}
        self._reloaded: set[int] = set()  # the parameters that were given their first weights again, for a trial
        self._trial: int | None = None  # the latest model that was taken for one
        self._bad_step: int | None = None
        self._good_at: int | None = None  # the steps when its weights were first seen to be good again
        self._ended_bad: list[dict[str, int]] = []
        self._ended_bad_count = 0

    def facts(self) -> dict[str, Any]:
        """Called by the writing thread."""
        return {
            "models": max(self._made, self._highest),
            "bad_models": list(self._ended_bad),
            "bad_model_count": self._ended_bad_count,
            "settings_vary": self.trial_check.settings_vary,
            "left_as_trial": self._trial == self.present,
        }

    def optimizer_made(self, optimizer: Any, steps: int, *, after_rate_search: bool) -> None:
        self._origins[id(optimizer)] = self._latest = Origin(steps, self._latest)
        if steps > max(self._made_at, _FEWEST_STEPS) and not after_rate_search and _is_untrained(optimizer):
            self._made, self._made_at = self._made + 1, steps

    def optimizer_freed(self, key: int) -> None:
        self._origins.pop(key, None)

    def script_loaded(self, parameters: list[Any], optimizers: Iterable[Any], steps: int) -> bool:
        """Returns whether that begins the next trial of a sweep that keeps its model, and maybe its optimizer."""
        if not steps:
            self.trial_check.note_early_load(parameters)
        if not (steps and self.trial_check.begins_next_trial(parameters)):
            return False
        self._reloaded = set(map(id, parameters))
        for optimizer in list(optimizers):
            if (origin := self._origins.get(id(optimizer))) and self._trains_reloaded(optimizer):
                origin.model, origin.steps = 0, steps
        return True

    def _trains_reloaded(self, optimizer: Any) -> bool:
        return not self._reloaded.isdisjoint(map(id, trained_by([optimizer])))

    def is_for_one_epoch(self, key: int) -> bool:
        """Whether the script makes this optimizer anew in each."""
        return key in self._origins and self._innermost_loops.get(self._origins[key].own) == [EPOCHS]

    def is_for_next_epoch(self, optimizer: Any) -> bool:
        return self.is_for_one_epoch(id(optimizer)) and not _is_untrained(optimizer)

    def is_other_model(self, optimizer: Any, steps: int, *, after_rate_search: bool) -> bool:
        """Called before a step. At an optimizer's first, it is given its model."""
        origin = self._origins.get(id(optimizer))
        if origin is not None and not origin.model:
            origin.model = self.present
            if origin.own not in self._innermost_loops:  # now, since parsing in a finalizer can break another parse
                self._innermost_loops[origin.own] = kinds_of_loops(origin.places, origin.places)[:1]
            if not after_rate_search and self._begins_a_model(origin, optimizer, steps):
                origin.model = self._highest = self._highest + 1
                self._first_role = None
            self._first_role = self._first_role or origin.role
            self.trial_check.note_first_step(origin, optimizer)
        return origin is not None and origin.model != self.present

    def _begins_a_model(self, origin: Origin, optimizer: Any, steps: int) -> bool:
        if origin.steps <= max(self.began_at, _FEWEST_STEPS) and steps <= self.began_at + _FEWEST_STEPS:
            return False
        comes_round_again = origin.role == self._first_role and self._innermost_loops[origin.own] == [FOLDS]
        is_afresh = comes_round_again or self._trains_reloaded(optimizer) or _is_untrained(optimizer)
        self._reloaded = set()
        # Each model has its own rate, and one rank may have written to its weights more often than another.
        return bool(agreement.agree(f"model/{steps}", is_afresh))

    def turn_to(self, optimizer: Any, steps: int) -> bool:
        """Returns whether its model is a new one."""
        origin = self._origins[id(optimizer)]
        is_new = origin.model > self.present
        if not is_new:
            self._go_back_to(origin)
        elif self._bad_step is not None and self._good_at in (None, steps):
            self._ended_bad_count += 1
            entry = {"number": self.present, "step": self._bad_step - self.began_at}
            self._ended_bad = [*self._ended_bad, entry][:_MOST_LISTED]
        self.present, self.began_at, self._bad_step = origin.model, steps if is_new else origin.steps, None
        return is_new

    def _go_back_to(self, earlier: Origin) -> None:
        """It had not ended, so those since are parts of it: a critic that was made with it, or a probe."""
        parts = [origin for origin in list(self._origins.values()) if origin.model > earlier.model]
        self._highest -= len({origin.model for origin in parts if origin.steps == earlier.steps})
        for origin in parts:
            origin.model = earlier.model
        going_on = [entry for entry in self._ended_bad if entry["number"] == earlier.model]
        self._ended_bad = [entry for entry in self._ended_bad if entry not in going_on]
        self._ended_bad_count -= len(going_on)
        self._first_role = earlier.role

    def weights_seen(self, bad_step: int | None, steps: int) -> None:
        """With no step since, good weights are no recovery: they may already be the next model's."""
        if bad_step is not None:
            self._bad_step, self._good_at = bad_step, None
        elif self._good_at is None:
            self._good_at = steps

    def may_be_trial(self, optimizer: Any) -> bool:
        origin = self._origins.get(id(optimizer))  # there is none if it was copied or unpickled
        is_trial = self.trial_check.may_be_trial(origin, optimizer) if origin and origin.model else self.present > 1
        self._trial = self.present if is_trial else self._trial
        return is_trial


def _is_untrained(optimizer: Any) -> bool:
    """Keras's does not show what it trains before its first update."""
    parameters = trained_by([optimizer])
    return bool(parameters) and all(parameter._version < _UNTRAINED_VERSION for parameter in parameters)
