"""Finds the modules around an optimizer's parameters: their names, their buffers and their wrappers."""

from __future__ import annotations

import gc
import math
import sys
import weakref
from itertools import compress
from typing import Any, Iterator

from .tensors import read_norms, readable, torch

_SETTINGS = ("param_groups", "defaults")  # of an optimizer. They are the script's
_DEEPEST = 3  # as in `state[parameter]["slow"]`


def _search(*bases: type) -> list[Any]:
    """Parameters do not know what holds them, so all objects are searched. That takes some tens of milliseconds."""
    kinds = list(bases)
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    objects = gc.get_objects()
    return list(compress(objects, map(set(kinds).__contains__, map(type, objects))))


def _modules_among(objects: list[Any]) -> list[Any]:
    return [module for module in objects if isinstance(module, torch.nn.Module) and "_modules" in vars(module)]


def all_modules() -> list[Any]:
    """Every module in the process."""
    return _modules_among(_search(torch.nn.Module))


def parameter_names(keys: set[int]) -> dict[int, str]:
    """By the ids of some parameters, and of those in the same modules."""
    return _names_in(_holders_of(keys, all_modules())[1])


def _holders_of(keys: set[int], modules: list[Any]) -> tuple[list[Any], list[Any]]:
    """The modules that hold any of these parameters, and the outermost among them."""
    holders: dict[int, Any] = {}
    found = [module for module in modules if not keys.isdisjoint(map(id, module._parameters.values()))]
    while found:
        holders.update((id(module), module) for module in found)
        outside = (module for module in modules if id(module) not in holders)
        found = [module for module in outside if not holders.keys().isdisjoint(map(id, module._modules.values()))]
    inner = {id(child) for module in holders.values() for child in module._modules.values()}
    return list(holders.values()), [module for key, module in holders.items() if key not in inner]


def _names_in(networks: list[Any]) -> dict[int, str]:
    """Among networks that share no parameter, a name begins with the script's variable for its own, or its class."""
    own = [{id(value): name for name, value in torch.nn.Module.named_parameters(each)} for each in networks]
    if len(own) == 1 or sum(map(len, own)) > len({key for names in own for key in names}):
        return {key: name for names in sorted(own, key=len) for key, name in names.items()}
    variables = {id(value): name for name, value in reversed(list(vars(sys.modules["__main__"]).items()))}
    prefixes = [variables.get(id(each), type(each).__name__) for each in networks]
    return {key: f"{prefix}.{name}" for prefix, names in zip(prefixes, own) for key, name in names.items()}


class Models:
    """The modules that hold any of some parameters. It keeps none of them alive."""

    def __init__(self, parameters: list[Any]) -> None:
        objects = _search(torch.nn.Module, torch.optim.Optimizer, torch.Tensor)
        self._optimizers = [weakref.ref(other) for other in objects if isinstance(other, torch.optim.Optimizer)]
        holders, outermost = _holders_of(set(map(id, parameters)), _modules_among(objects))
        self._holders = [weakref.ref(module) for module in holders]
        self.names = _names_in(outermost)
        parts = {id(part): part for module in outermost for part in torch.nn.Module.modules(module)}
        self._with_buffers = [weakref.ref(part) for part in parts.values() if _buffers_of(part)]
        self.replicated = any(map(_is_replicated, holders))
        self.may_have_copy = _has_shape_of_largest(objects, parameters)  # which spares most jobs a search of lists

    def buffers(self) -> list[tuple[tuple[int, str], Any]]:
        """Each buffer, such as BatchNorm's statistics, under a key that outlives its replacement."""
        parts = _alive(self._with_buffers)
        return [((id(part), name), buffer) for part in parts for name, buffer in _buffers_of(part).items()]

    def held_by_wrappers(self, optimizer: Any) -> dict[object, Any]:
        """The tensors of optimizers that wrap this one, such as Lookahead's slow weights, each under its place."""
        found: dict[object, Any] = {}
        for wrapper in _alive(self._optimizers):
            if any(value is optimizer for value in vars(wrapper).values()):
                own = {name: value for name, value in vars(wrapper).items() if name not in _SETTINGS}
                found.update(_tensors_in(own, (id(wrapper),)))
        return found

    def reset_spoilt_statistics(self) -> None:
        """For a first batch that was bad, before which nothing had been copied."""
        for part in _alive(self._with_buffers):
            if hasattr(part, "reset_running_stats") and not math.isfinite(norm_of(list(_buffers_of(part).values()))):
                part.reset_running_stats()

    def holders(self) -> list[Any]:
        return _alive(self._holders)


def norm_of(tensors: list[Any]) -> float:
    """The norm of all the tensors together. It waits for their device."""
    plain = [data for data in map(readable, tensors) if data is not None]
    return math.sqrt(sum(value * value for value in read_norms(plain)))


def _has_shape_of_largest(objects: list[Any], parameters: list[Any]) -> bool:
    largest = max(parameters, key=torch.numel, default=None)
    gradients = {id(parameter.grad) for parameter in parameters if parameter.is_leaf}
    plain = (each for each in objects if type(each) is torch.Tensor and id(each) not in gradients)
    return largest is not None and any(not each.is_nested and each.shape == largest.shape for each in plain)


def _tensors_in(value: Any, place: tuple[object, ...]) -> Iterator[tuple[object, Any]]:
    if type(value) is torch.Tensor and readable(value) is not None and value.is_contiguous():
        yield place, value
    elif isinstance(value, (dict, list, tuple)) and len(place) <= _DEEPEST:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors_in(item, (*place, key if isinstance(key, (str, int)) else id(key)))


def _alive(references: list[Any]) -> list[Any]:
    return [module for module in (reference() for reference in references) if module is not None]


def _buffers_of(module: Any) -> dict[str, Any]:
    # Keras keeps its statistics as vectors that are not trained.
    fixed = {
        name: value
        for name, value in module._parameters.items()
        if type(module) is torch.nn.ParameterDict and not value.requires_grad and value.dim() == 1
    }
    return {name: value for name, value in {**module._buffers, **fixed}.items() if readable(value) is not None}


def _is_replicated(module: Any) -> bool:
    if not isinstance(module, torch.nn.parallel.DistributedDataParallel):
        return False
    return bool(torch.distributed.get_world_size(module.process_group) == torch.distributed.get_world_size())
