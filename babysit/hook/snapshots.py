"""Copies of weights, buffers and optimizer state in host memory."""

from __future__ import annotations

import math
import pickle
from contextlib import ExitStack, contextmanager
from typing import Any, Iterable, Iterator

from .block import Block
from .models import Models, norm_of
from .packed_state import Packed
from .tensors import torch
from .trained_parameters import trained_by

_ALIGNMENT = 64
_PLAIN_VALUES = (int, float, str, type(None))


class CannotCopy(Exception):
    """Says why this job's state is not copied."""


class WeightSnapshot:
    """What some optimizers trained, and their own state, after `step` steps."""

    def __init__(self, step: int, optimizers: list[Any], models: Models) -> None:
        self.step = step
        self.time = self.weight_norm = self.loss = 0.0
        self.calm = True  # the loss was at its usual level
        self.keys = set(map(id, optimizers))
        self.blocks: list[Block] = []  # until it is filled
        self._tensors = _tensors_of(optimizers, models)  # their copies, once it is filled
        packed: list[Any] = []
        self._values = {
            (id(optimizer), id(owner)): _without_tensors(state, packed)
            for optimizer in optimizers
            for owner, state in optimizer.state.items()
        }
        _require_plain(packed)
        self._tensors.update({(Packed, at): tensor for at, tensor in enumerate(packed)})
        self._packed_count = len(packed)
        self._numbers = {id(settings): _numbers_in(settings) for each in optimizers for settings in _settings_of(each)}
        self._devices = {key: tensor.device for key, tensor in self._tensors.items()}
        self.size = sum(map(_room_for, self._tensors.values()))

    def holds(self, parameter_id: int) -> bool:
        return parameter_id in self._tensors

    def forget(self, optimizer_id: int) -> None:
        """A later optimizer may get the same id, and must not get this one's state."""
        self.keys.discard(optimizer_id)
        self._values = {key: values for key, values in self._values.items() if key[0] != optimizer_id}

    def missing_bytes(self, blocks: list[Block]) -> int:
        """The size of the further block that it would need."""
        return sum(_room_for(self._tensors[key]) for key, at, _ in self._places(blocks) if at == len(blocks))

    def fill(self, blocks: list[Block]) -> None:
        """Makes the copies. From then on it holds no tensor of the job's."""
        rooms, self.blocks = [block.claim() for block in blocks], blocks
        for key, at, start in self._places(blocks):
            tensor = self._tensors[key]
            part = rooms[at][start : start + tensor.numel() * tensor.element_size()]
            self._tensors[key] = part.view(tensor.dtype).view(tensor.shape).copy_(tensor)

    def _places(self, blocks: list[Block]) -> list[tuple[object, int, int]]:
        """Each tensor's key, the first block that has room for it or else one past the last, and its start there."""
        used, places = [0] * (len(blocks) + 1), []
        for key, tensor in self._tensors.items():
            room = _room_for(tensor)
            at = next((at for at, block in enumerate(blocks) if used[at] + room <= block.size), len(blocks))
            places.append((key, at, used[at]))
            used[at] += room
        return places

    def put_back(self, optimizers: list[Any], models: Models) -> bool:
        """Restores the buffers, and what it has of these optimizers. False if its memory has been taken back."""
        if not self.blocks:  # it was never filled, as the step was held back
            return True
        with self._reading() as intact:
            if intact:
                self._copy_back([optimizer for optimizer in optimizers if id(optimizer) in self.keys], models)
        return intact

    def put_rows_back(self, parts: list[tuple[Any, Any, Any]]) -> bool:
        """Each part is a key, a tensor and its rows. State that it lacks is 0. False as for `put_back`."""
        with self._reading() as intact:
            for key, tensor, rows in parts if intact else ():
                copy = self._tensors.get(key)
                if copy is not None and copy.shape == tensor.shape:
                    tensor.data[rows] = copy[rows.cpu()].to(tensor)
                else:
                    tensor.data[rows] = 0
        return intact

    @contextmanager
    def _reading(self) -> Iterator[bool]:
        """Gives whether all of its memory is intact."""
        with ExitStack() as readings:
            yield all(readings.enter_context(block.reading()) for block in self.blocks)

    def put_counts_back(self, optimizer: Any) -> None:
        """Restores the numbers among its settings, where only its own step has run since. The rate may be scaled."""
        for settings in _settings_of(optimizer) if self.blocks else ():
            for name, before in self._numbers.get(id(settings), {}).items():
                value: Any = settings.get(name)
                if name != "lr" and _is_number(value):
                    is_tensor = type(value) is type(before) is torch.Tensor  # which a scheduler may hold too
                    settings[name] = value.copy_(before.reshape_as(value)) if is_tensor else before

    def _copy_back(self, own: list[Any], models: Models) -> None:
        packed = [self._on_its_device((Packed, at)) for at in range(self._packed_count if own else 0)]
        for optimizer in own:
            self._put_state_back(optimizer, packed)
        for key, tensor in _tensors_of(own, models).items():
            copy = self._tensors.get(key)
            if copy is not None and copy.shape == tensor.shape:
                tensor.data.copy_(copy)  # `data`, so that a graph that is still in use does not object

    def _on_its_device(self, key: object) -> Any:
        return self._tensors[key].to(self._devices[key], copy=True)

    def _put_state_back(self, optimizer: Any, packed: list[Any]) -> None:
        for owner, state in list(optimizer.state.items()):
            values = self._values.get((id(optimizer), id(owner)))
            if isinstance(values, Packed):
                optimizer.state[owner] = values.unpack(packed)
                continue
            if not values:
                del optimizer.state[owner]  # the optimizer makes it anew
                continue
            for name, value in values.items():
                key = id(optimizer), id(owner), name
                if key not in self._tensors:
                    state[name] = value.unpack(packed) if isinstance(value, Packed) else value
                elif getattr(state.get(name), "shape", None) != self._tensors[key].shape:
                    state[name] = self._on_its_device(key)
            for name in state.keys() - values.keys():
                del state[name]
        for group in () if optimizer.state else optimizer.param_groups:
            if "step" not in self._numbers.get(id(group), {"step": None}):  # else it would not begin its state anew
                group.pop("step", None)
        # Some optimizers keep running sums among their settings. The settings themselves are the script's.
        for settings in _settings_of(optimizer):
            for name, value in self._numbers.get(id(settings), {}).items():
                if _is_number(settings.get(name)) and not math.isfinite(settings[name]):
                    settings[name] = value.clone() if isinstance(value, torch.Tensor) else value


def buffers_are_finite(models: Models) -> bool:
    """Whether no buffer holds NaN. A mask may hold inf."""
    buffers = [(key[1], buffer) for key, buffer in models.buffers()]
    statistics = [buffer for name, buffer in buffers if "var" in name]
    return math.isfinite(norm_of(statistics)) and not math.isnan(norm_of([buffer for _, buffer in buffers]))


def _tensors_of(optimizers: list[Any], models: Models) -> dict[object, Any]:
    tensors: dict[object, Any] = {id(parameter): parameter for parameter in trained_by(optimizers)}
    for optimizer in optimizers:
        for owner, state in optimizer.state.items():
            if isinstance(state, dict):
                held = {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}
                tensors.update({(id(optimizer), id(owner), name): value for name, value in held.items()})
    _require_plain(tensors.values())
    known = set(map(id, tensors.values()))  # a wrapper may share its optimizer's state
    for optimizer in optimizers:
        tensors.update({key: own for key, own in models.held_by_wrappers(optimizer).items() if id(own) not in known})
    tensors.update(models.buffers())
    return tensors


def _require_plain(tensors: Iterable[Any]) -> None:
    if not all(map(_is_plain, tensors)):
        raise CannotCopy("its weights or its optimizer's state are sharded, or are not plain tensors")


def _is_plain(tensor: Any) -> bool:
    ordinary = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    return ordinary and tensor.device.type in ("cpu", "cuda", "mps", "xpu")


def _without_tensors(state: object, packed: list[Any]) -> Any:
    """One entry of an optimizer's state. The tensors of a dict are put back in place; deeper ones go to `packed`."""
    try:
        if not isinstance(state, dict):
            return Packed(state, packed)
        rest = {name: None if isinstance(value, torch.Tensor) else value for name, value in state.items()}
        return {name: each if isinstance(each, _PLAIN_VALUES) else Packed(each, packed) for name, each in rest.items()}
    except (pickle.PicklingError, TypeError, ValueError, AttributeError, RuntimeError):
        raise CannotCopy("its optimizer keeps its state in a form of its own") from None


def _settings_of(optimizer: Any) -> list[dict[str, Any]]:
    return [vars(optimizer), *optimizer.param_groups]


def _numbers_in(settings: dict[str, Any]) -> dict[str, Any]:
    numbers = ((name, value) for name, value in settings.items() if _is_number(value))
    return {name: value.clone() if isinstance(value, torch.Tensor) else value for name, value in numbers}


def _is_number(value: Any) -> bool:
    if type(value) is torch.Tensor:
        return bool(_is_plain(value) and value.numel() == 1 and not value.is_complex())
    return isinstance(value, (int, float))


def _room_for(tensor: Any) -> int:
    return int(-(-tensor.numel() * tensor.element_size() // _ALIGNMENT) * _ALIGNMENT)
