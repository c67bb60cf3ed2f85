"""Looks at weights and gradients: whether they are finite, their norms, and which went bad first."""

from __future__ import annotations

import math
import time
from typing import Any

from .models import parameter_names
from .record import number
from .tensors import PendingValues, norms, readable

_MOST_NAMES = 8
_DEVICE_BYTES_PER_S = 2e11  # a slow GPU's memory; the host's clock does not see what a look costs there
_NO_SPELL: dict[str, Any] = {"went_bad_at": None, "went_bad_step": None, "bad_parameters": [], "bad_count": 0}


class Weights:
    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self.bad = False
        self.naming_s = 0.0  # of this thread's time; it is no part of what a look costs
        self._pending: tuple[PendingValues, list[int], int, float, bool] | None = None
        self._never_finite: dict[int, bool] = {}  # by the id of each parameter of the last look
        self._bad_since: float | None = None
        self._names: dict[int, str] = {}

    def look(self, parameters: list[Any], step: int, *, loss_is_bad: bool, gradients: bool) -> float:
        """Begins a look, which `collect` ends. Returns the seconds that it will keep a device busy."""
        held = [(id(parameter), data) for parameter in parameters if (data := readable(parameter)) is not None]
        if not held:
            return 0
        tensors = [data for _, data in held]
        grads = (readable(parameter.grad) for parameter in parameters if gradients and parameter.is_leaf)
        tensors += [grad for grad in grads if grad is not None]
        self._pending = PendingValues(norms(tensors)), [key for key, _ in held], step, time.time(), loss_is_bad
        return float(sum(t.numel() * t.element_size() for t in tensors if t.is_cuda) / _DEVICE_BYTES_PER_S)

    def collect(self, *, wait: bool = False) -> None:
        """Turns the look under way into facts, once its numbers have arrived."""
        if self._pending is None or not (wait or self._pending[0].is_ready()):
            return
        (reading, keys, step, at, loss_is_bad), self._pending = self._pending, None
        values = reading.values()
        of_weights, of_gradients = dict(zip(keys, values)), values[len(keys) :]
        # A mask may hold inf, and a parameter that is never used anything at all. Neither spoils the loss.
        self._never_finite = {
            key: self._never_finite.get(key, True) and not math.isfinite(norm) for key, norm in of_weights.items()
        }
        bad = [key for key, norm in of_weights.items() if not math.isfinite(norm) and not self._never_finite[key]]
        bad = [key for key in bad if loss_is_bad or math.isnan(of_weights[key])]
        nans = sum(map(math.isnan, of_weights.values()))
        if not bad and (nans == len(keys) or ((loss_is_bad or self.bad) and nans * 2 >= len(keys))):
            bad = [key for key, norm in of_weights.items() if math.isnan(norm)]  # bad from the first step on
        facts = {**self.facts, "weights_finite": not bad, "weights_seen_at": at, **self._spell(bad, step, at)}
        if not bad:
            norm = math.hypot(*filter(math.isfinite, of_weights.values()))
            facts.update(weight_norm=number(norm), first_weight_norm=facts.get("first_weight_norm", number(norm)))
        if of_gradients:
            norm = math.hypot(*of_gradients) if all(map(math.isfinite, of_gradients)) else math.nan
            facts.update(grad_norm=number(norm), gradients_finite=math.isfinite(norm))
        self.facts, self.bad = facts, bool(bad)

    def forget_gradients(self) -> None:
        """They were those of a step that has been undone."""
        self.facts = {**self.facts, "grad_norm": None, "gradients_finite": None}

    def forget(self) -> None:
        """For another model, whose good weights are no recovery. Its parameters may have the ids of the last one's."""
        self._never_finite, self._names = {}, {}
        if self.bad:
            self.facts, self.bad, self._bad_since = {**self.facts, **_NO_SPELL, "weights_finite": None}, False, None

    def _spell(self, bad: list[int], step: int, at: float) -> dict[str, Any]:
        """The facts about a spell of bad weights that begins or ends with this look."""
        since = self._bad_since
        if bad and since is None:
            self._bad_since = at
            return {"went_bad_at": at, "went_bad_step": step, "bad_parameters": self._named(bad), "bad_count": len(bad)}
        if since is not None and not bad:
            self._bad_since = None
            longest = max(self.facts.get("longest_recovery_s", 0), at - since)
            return {**_NO_SPELL, "longest_recovery_s": longest}
        return {}

    def _named(self, keys: list[int]) -> list[str]:
        """Parameters do not know their names, so the modules are searched for: slow, but only after a fault."""
        if keys[0] not in self._names:
            self.naming_s -= time.thread_time()
            self._names = {**dict.fromkeys(keys, ""), **parameter_names(set(self._never_finite))}
            self.naming_s += time.thread_time()
        return [name for name in map(self._names.get, keys) if name][:_MOST_NAMES]
