"""Gives restored weights to a moving average or a target network that followed the bad ones."""

from __future__ import annotations

import gc
import math
from collections import OrderedDict
from itertools import compress
from typing import Any, Iterable

from .models import all_modules, norm_of
from .tensors import Tensor, torch

# Times the norm of the weights. Bare tensors in their shapes may be something else, such as Fisher information.
_SPOILT_MODULE, _SPOILT_TENSORS = 10, 1000
_FEWEST_TENSORS = 4  # fewer could match by chance, as a batch and its labels do a layer
_CONTAINERS = {list, dict, OrderedDict}


def mend(holders: list[Any]) -> None:
    """Mends the copies of these modules: other modules, and lists or dicts of tensors."""
    own, kinds = set(map(id, holders)), set(map(type, holders))
    states = _unambiguous(((type(module), _shapes(_state(module))), _state(module)) for module in holders)
    for other in all_modules():
        if type(other) in kinds and id(other) not in own:
            _mend(_state(other), states.get((type(other), _shapes(_state(other)))), _SPOILT_MODULE)
    every_form = (form for module in holders for form in _forms(module))
    forms = _unambiguous((_shapes(form), form) for form in every_form if len(form) >= _FEWEST_TENSORS)
    for tensors in _lists_of_tensors(set(map(len, forms))):
        _mend(tensors, forms.get(_shapes(tensors)), _SPOILT_TENSORS)


def _mend(theirs: list[Any], ours: list[Any] | None, factor: float) -> None:
    limit = factor * max(norm_of(ours), 1) if ours else math.inf
    if ours and math.isfinite(limit) and not norm_of(theirs) <= limit:
        for target, source in zip(theirs, ours):
            target.data.copy_(source)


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


def _lists_of_tensors(lengths: set[int]) -> list[list[Any]]:
    objects = gc.get_objects()
    containers = compress(objects, map(_CONTAINERS.__contains__, map(type, objects)))
    contents = (list(each if type(each) is list else each.values()) for each in containers if len(each) in lengths)
    return [values for values in contents if all(map(_is_writable, values))]


def _is_writable(value: Any) -> bool:
    ordinary = type(value) is Tensor and value.layout is torch.strided and not value.is_nested
    return ordinary and value.is_leaf and not value.is_inference() and 0 not in value.stride()


def _state(module: Any) -> list[Any]:
    return [*torch.nn.Module.parameters(module), *torch.nn.Module.buffers(module)]


def _shapes(tensors: list[Any]) -> tuple[Any, ...]:
    return tuple(tuple(tensor.shape) for tensor in tensors)
