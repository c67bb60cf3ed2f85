"""Looks at a few small gradients before each step, as reading them all would cost several percent of the time.

NaN in a backward pass flows on to every parameter nearer the input. So it takes the first small parameter, and one
more for each branch of the model that does not lead there. A NaN input whose loss is masked may spoil only the weight
matrices, so it also takes a row of the matrix that belongs with each.
"""

from __future__ import annotations

import math
from typing import Any, Tuple

from . import agreement, graph
from .device_probe import DeviceProbe
from .tensors import is_on_host, readable, torch

_SMALL = 4096  # elements
_MOST_BRANCHES = 3  # besides the first
_FEWEST_OPERATIONS = 3  # of a branch
_MOST_TRIES = 32  # passes, to find one that reaches an optimizer's parameters

Place = Tuple[int, int]  # a parameter group, and a place in it


class GradientProbe:
    """All ranks look at the same gradients. It keeps no optimizer or parameter alive."""

    def __init__(self) -> None:
        self.on_host = True
        self.device = DeviceProbe()
        self._first: dict[int, Place] = {}  # all by the optimizer's id
        self._further: dict[int, list[Place]] = {}
        self._sought: dict[int, int] = {}  # the id of its first parameter, from its first step to its second
        self._graphs: dict[int, dict[int, int]] = {}  # as `graph.operations_after`
        self._tries = self._choices = 0

    @property
    def is_prompt(self) -> bool:
        """Whether the last answer was about the coming step, and not the one before."""
        return self.on_host or self.device.is_prompt

    @property
    def wants_graph(self) -> bool:
        return self._tries > 0 and len(self._graphs) < len(self._sought)

    def read_graph(self, loss: Any) -> None:
        self._tries -= 1
        after = graph.operations_after(loss)
        self._graphs.update({key: after for key, first in self._sought.items() if first in after})
        if not after:  # it is too large
            self._tries = 0

    def forget(self, optimizer_id: int) -> None:
        for table in (self._first, self._further, self._sought, self._graphs):
            table.pop(optimizer_id, None)

    def is_spoilt(self, optimizer: Any, loss_is_bad: bool) -> bool:
        """Whether the coming step looks set to spoil the weights."""
        gradients = list(map(_part_to_read, self._gradients(optimizer)))
        if not gradients:
            return loss_is_bad
        first = gradients[0]
        self.on_host = is_on_host(first)
        if len(gradients) > 1:
            first = torch.cat([each.detach().reshape(-1) for each in gradients if each.device == first.device])
        if self.on_host:
            return loss_is_bad or not math.isfinite(first.sum().item())
        return self.device.is_spoilt(id(optimizer), first)

    def parameters_on_host(self, optimizer: Any, *, rows: bool) -> list[tuple[Any, bool]]:
        """Those that it looks at, each with whether it is large. Without `rows`, only the first may be."""
        places = [self._first.get(id(optimizer)), *self._further.get(id(optimizer), ())]
        found = [_at(optimizer, place) for place in places]
        if not self.on_host or found[0] is None or id(optimizer) in self._sought or any(map(_is_sparse, found)):
            return []
        sized = [(each, each.numel() > _SMALL) for each in found if each is not None]
        return sized[:1] + [(each, is_large) for each, is_large in sized[1:] if rows or not is_large]

    def _gradients(self, optimizer: Any) -> list[Any]:
        key = id(optimizer)
        first = _at(optimizer, self._first.get(key))
        if first is None or not _is_usable(first.grad):
            candidates = _candidates(optimizer)
            if not candidates:
                return []
            self._first[key], first = min(candidates.items(), key=lambda item: not _is_small(item[1]))
        if key in self._sought:
            del self._sought[key]
            self._choices += 1
            chosen = _further_places(optimizer, first, self._graphs.pop(key, {}))
            self._further[key] = agreement.agree(f"probes/{self._choices}", chosen)
        elif key not in self._further:
            self._sought[key], self._tries = id(first), _MOST_TRIES
        further = (_at(optimizer, place) for place in self._further.get(key, ()))
        return [first.grad, *(each.grad for each in further if each is not None and _is_usable(each.grad))]


def _further_places(optimizer: Any, first: Any, after: dict[int, int]) -> list[Place]:
    if id(first) not in after:
        return []
    reached = [(place, each) for place, each in _candidates(optimizer).items() if id(each) in after]
    small = {place: after[id(each)] for place, each in reached if _is_small(each)}
    matrices = {after[id(each)]: place for place, each in reversed(reached) if place not in small and each is not first}
    places: list[Place] = []
    seen = after[id(first)]
    probed = [seen]
    while small and len(places) < _MOST_BRANCHES:
        new = {place: bin(operations & ~seen).count("1") for place, operations in small.items()}
        best = max(new, key=new.__getitem__)
        if new[best] < _FEWEST_OPERATIONS:
            break
        places.append(best)
        probed.append(small[best])
        seen |= small[best]
    return places + [matrices[operations] for operations in probed if operations in matrices]


def _candidates(optimizer: Any) -> dict[Place, Any]:
    return {
        (group, at): parameter
        for group, settings in enumerate(optimizer.param_groups)
        for at, parameter in enumerate(settings["params"])
        if parameter.is_leaf
        and _is_usable(parameter.grad)
        and (_is_sparse(parameter) or readable(parameter.grad) is not None)
    }


def _at(optimizer: Any, place: Place | None) -> Any:
    """None if the script has taken it away."""
    if place is None or place[0] >= len(optimizer.param_groups):
        return None
    parameters = optimizer.param_groups[place[0]]["params"]
    return parameters[place[1]] if place[1] < len(parameters) else None


def _part_to_read(gradient: Any) -> Any:
    if gradient.is_sparse:
        return gradient._values()
    return gradient if gradient.numel() <= _SMALL else gradient[-1:]


def _is_small(parameter: Any) -> bool:
    """A sparse gradient holds only the batch's rows."""
    return parameter.numel() <= _SMALL or _is_sparse(parameter)


def _is_sparse(parameter: Any) -> bool:
    return parameter is not None and parameter.grad is not None and bool(parameter.grad.is_sparse)


def _is_usable(gradient: Any) -> bool:
    return type(gradient) is torch.Tensor and gradient.is_floating_point()
