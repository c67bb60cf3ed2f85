"""The checks that a rescue rests on. Under DDP they give the same answer on every rank."""

from __future__ import annotations

import math
from typing import Any

from .tensors import PendingValues, norms, readable, torch, unobserved

_SMALL = 4096  # elements
_STEPS_A_READING = 16  # on a device that has to be waited for


class DeviceLoss:
    """Reads losses that are not on the host. Each arrives a pass or two later."""

    def __init__(self) -> None:
        self._pending: tuple[PendingValues, int] | None = None

    def read(self, loss: Any, step: int, *, may_wait: bool) -> tuple[float | None, int]:
        """A loss that has arrived, and its step. Where it would have to be waited for, it is sampled."""
        with unobserved():
            data = readable(loss) if self._pending is None else None
            if data is not None and data.numel() == 1 and (data.is_cuda or data.is_cpu or may_wait):
                self._pending = PendingValues([data.real]), step
            if not (self._pending and self._pending[0].is_ready()):
                return None, step
            (reading, step), self._pending = self._pending, None
            return reading.values()[0], step


class GradientProbe:
    """Looks at one small gradient near the model's input, which NaN from anywhere later flows into."""

    def __init__(self) -> None:
        self.is_prompt = True  # False on a device, where the answer is that of the step before
        self._pending: PendingValues | None = None
        self._places: dict[int, tuple[int, int]] = {}  # by optimizer: a group, and a place in it
        self._steps = 0

    def is_spoilt(self, optimizer: Any, loss_is_bad: bool) -> bool:
        """Whether the coming step looks set to spoil the weights."""
        gradient = self._gradient(optimizer)
        if gradient is None:
            return loss_is_bad
        if gradient.numel() > _SMALL:
            gradient = gradient[-1:]
        self.is_prompt = is_on_host(gradient)
        if self.is_prompt:
            return loss_is_bad or not math.isfinite(gradient.sum().item())
        earlier, self._pending, self._steps = self._pending, None, self._steps + 1
        if gradient.device.type not in ("mps", "xpu") or self._steps % _STEPS_A_READING == 0:
            self._pending = PendingValues([gradient.detach().sum()])
        return earlier is not None and not math.isfinite(earlier.values()[0])

    def forget(self) -> None:
        """Drops an answer that is about weights which are gone."""
        self._pending = None

    def _gradient(self, optimizer: Any) -> Any:
        group, at = self._places.get(id(optimizer), (0, -1))
        parameters = optimizer.param_groups[group]["params"] if group < len(optimizer.param_groups) else ()
        if 0 <= at < len(parameters) and _is_usable(parameters[at].grad):
            return parameters[at].grad
        places = [
            (parameter.numel() > _SMALL, group, at)
            for group, settings in enumerate(optimizer.param_groups)
            for at, parameter in enumerate(settings["params"])
            if parameter.is_leaf and _is_usable(parameter.grad) and readable(parameter.grad) is not None
        ]
        if not places:
            return None
        _, group, at = min(places)
        self._places[id(optimizer)] = group, at
        return optimizer.param_groups[group]["params"][at].grad


def is_on_host(tensor: Any) -> bool:
    """Whether it can be read without waiting for a device."""
    return bool(tensor.is_cpu)


def _is_usable(gradient: Any) -> bool:
    return type(gradient) is torch.Tensor and gradient.is_floating_point() and not gradient.is_sparse


class WeightCheck:
    """Finds the parameters that are worse than when it first saw them. A mask may hold inf from the start."""

    def __init__(self) -> None:
        self._first: dict[int, int] = {}

    def look(self, parameters: list[Any], *, loss_is_bad: bool) -> tuple[list[int], float]:
        """Returns their ids, and the norm of the finite ones. It waits for the device."""
        held = {id(parameter): data for parameter in parameters if (data := readable(parameter)) is not None}
        sizes = dict(zip(held, PendingValues(norms(list(held.values()))).values()))
        # Half precision overflows in the norm long before it does in the weights.
        states = {key: _state(size, held[key]) for key, size in sizes.items()}
        worse = [key for key, state in states.items() if state > self._first.setdefault(key, state)]
        norm = math.hypot(*(size if math.isfinite(size) else 1e38 * (key in worse) for key, size in sizes.items()))
        return [key for key in worse if loss_is_bad or math.isnan(sizes[key])], norm


def with_spoilt_momentum(optimizer: Any) -> list[int]:
    """The ids of the owners of state that is not finite. A step by its sign, as Lion's, keeps the weights finite."""
    held = [
        (id(owner), data)
        for owner, state in optimizer.state.items()
        if isinstance(state, dict)
        for data in map(readable, state.values())
        if data is not None and data.dim()  # a lone number may be a mere statistic
    ]
    sizes = PendingValues(norms([data for _, data in held])).values()
    return list({key: None for (key, data), size in zip(held, sizes) if _state(size, data)})


def _state(norm: float, tensor: Any) -> int:
    if math.isinf(norm) and tensor.dtype is torch.float16:
        return int(math.isinf(tensor.max().item() - tensor.min().item()))
    return 2 if math.isnan(norm) else int(math.isinf(norm))
