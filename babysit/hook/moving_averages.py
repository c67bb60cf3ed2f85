"""Gives restored weights to a moving average or a target network that followed the bad ones."""

from __future__ import annotations

import gc
import math
from collections import OrderedDict
from itertools import compress
from typing import Any, Iterable

from .models import Models, all_modules, norm_of
from .tensors import Tensor, readable, torch

_SPOILT = 10  # times the norm of the weights
_BEYOND_USE = 1e12  # a norm that nothing reaches in a sound run
_SAMPLE = 1024  # elements
_CONTAINERS = {list, dict, OrderedDict}


class MovingAverages:
    """A module is known by its kind and shapes. A list or dict must also hold the weights as training begins.

    Much else has their shapes, such as Fisher information or a script's own momentum.
    """

    def __init__(self, models: Models) -> None:
        self._models = models
        found = self._in_their_shapes() if models.may_have_copy else []
        # By id, as a list takes no weak reference. The weights may shrink to far less than a copy of the first ones.
        self._first_norms = {key: norm_of(theirs) for key, theirs, ours in found if _is_near(theirs, ours)}

    def mend(self) -> tuple[int, int]:
        """Returns how many it mended, and how many other lists or dicts in the model's shapes it left spoilt."""
        holders = self._models.holders()
        own, kinds = set(map(id, holders)), set(map(type, holders))
        states = _unambiguous(((type(module), _shapes(_state(module))), _state(module)) for module in holders)
        others = (other for other in all_modules() if type(other) in kinds and id(other) not in own)
        pairs = [(_state(other), states.get((type(other), _shapes(_state(other))))) for other in others]
        found = self._in_their_shapes()
        mended, first = sum(_mend(theirs, ours, 0) for theirs, ours in pairs if ours), self._first_norms
        mended += sum(_mend(theirs, ours, first[key]) for key, theirs, ours in found if key in first)
        gradients = {id(value.grad) for module in holders for value in torch.nn.Module.parameters(module, False)}
        left = {tuple(map(id, theirs)) for _, theirs, _ in found if not norm_of(theirs) < _BEYOND_USE}
        return mended, sum(map(gradients.isdisjoint, left))

    def _in_their_shapes(self) -> list[tuple[int, list[Any], list[Any]]]:
        """The id of each such list or dict, its tensors, and the model's."""
        every_form = (form for module in self._models.holders() for form in _forms(module))
        forms = _unambiguous((_shapes(form), form) for form in every_form if len(form) > 1)
        found = _lists_of_tensors(set(map(len, forms)))
        return [(key, tensors, forms[_shapes(tensors)]) for key, tensors in found if _shapes(tensors) in forms]


def _is_near(theirs: list[Any], ours: list[Any]) -> bool:
    """By a part of the largest. An average that a script has resumed is not quite equal to the weights."""
    pair = max(zip(theirs, ours), key=lambda pair: pair[1].numel() * pair[1].requires_grad)
    if any(readable(tensor) is None or not tensor.is_contiguous() for tensor in pair):
        return False
    copy, weights = (tensor.detach().view(-1)[:_SAMPLE].cpu() for tensor in pair)
    return norm_of([copy - weights]) < norm_of([weights]) / 2


def _mend(theirs: list[Any], ours: list[Any], first_norm: float) -> bool:
    limit = _SPOILT * max(norm_of(ours), first_norm, 1)
    if not math.isfinite(limit) or norm_of(theirs) <= limit:
        return False
    for target, source in zip(theirs, ours):
        target.data.copy_(source)
    return True


def _unambiguous(pairs: Iterable[tuple[Any, list[Any]]]) -> dict[Any, list[Any]]:
    """Leaves out a key that fits different tensors, as that of a repeated block does."""
    found: dict[Any, list[Any]] = {}
    for key, tensors in pairs:
        if list(map(id, found.setdefault(key, tensors))) != list(map(id, tensors)):
            found[key] = []
    return {key: tensors for key, tensors in found.items() if tensors}


def _forms(module: Any) -> list[list[Any]]:
    """What scripts keep averages of: its parameters, those that are trained, and its `state_dict`."""
    parameters, saved = list(torch.nn.Module.parameters(module)), []
    for _, part in torch.nn.Module.named_modules(module, remove_duplicate=False):  # `state_dict` would call hooks
        buffers = (value for name, value in part._buffers.items() if name not in part._non_persistent_buffers_set)
        saved += [value for value in (*part._parameters.values(), *buffers) if value is not None]
    return [parameters, [value for value in parameters if value.requires_grad], saved]


def _lists_of_tensors(lengths: set[int]) -> list[tuple[int, list[Any]]]:
    objects = gc.get_objects()
    containers = compress(objects, map(_CONTAINERS.__contains__, map(type, objects)))
    fitting = (each for each in containers if len(each) in lengths)
    contents = ((id(each), list(each if type(each) is list else each.values())) for each in fitting)
    return [(key, values) for key, values in contents if all(map(_is_writable, values))]


def _is_writable(value: Any) -> bool:
    """A view is not, which leaves out the hook's own snapshots."""
    ordinary = type(value) is Tensor and value.layout is torch.strided and not value.is_nested
    return ordinary and value.is_leaf and value._base is None and not value.is_inference()


def _state(module: Any) -> list[Any]:
    return [*torch.nn.Module.parameters(module), *torch.nn.Module.buffers(module)]


def _shapes(tensors: list[Any]) -> tuple[Any, ...]:
    return tuple(tuple(tensor.shape) for tensor in tensors)
