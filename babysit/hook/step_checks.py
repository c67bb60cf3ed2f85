"""The checks that a rescue rests on. Under DDP they give the same answer on every rank."""

from __future__ import annotations

import math
from collections import deque
from typing import Any, Callable

from .tensors import PendingValues, has_events, read_norms, readable, torch, unobserved


class DeviceLoss:
    """Reads losses that are not on the host. Each may arrive a pass or two later."""

    def __init__(self) -> None:
        self._pending: deque[tuple[PendingValues, int]] = deque()

    def send(self, loss: Any, step: int) -> PendingValues | None:
        """Before its backward pass, so that it does not queue behind that."""
        return self._send_if(has_events, loss, step)

    def read(self, loss: Any, step: int, *, may_wait: bool) -> tuple[float | None, int]:
        """The latest loss that has arrived, and its step. Where it would have to be waited for, it is sampled."""
        self._send_if(lambda data: not has_events(data) and (data.is_cpu or may_wait), loss, step)
        arrived = None
        while self._pending and self._pending[0][0].is_ready():
            arrived, step = self._pending.popleft()
        return (arrived.values()[0] if arrived else None), step

    def _send_if(self, suits: Callable[[Any], bool], loss: Any, step: int) -> PendingValues | None:
        with unobserved():
            data = readable(loss)
            if data is None or data.numel() != 1 or not suits(data):
                return None
            self._pending.append((PendingValues([data.real]), step))
        return self._pending[-1][0]


class WeightCheck:
    """Finds the parameters that are worse than when it first saw them. A mask may hold inf from the start."""

    def __init__(self) -> None:
        self._first: dict[int, int] = {}

    def look(self, parameters: list[Any], *, loss_is_bad: bool) -> tuple[list[int], float]:
        """Returns their ids, and the norm of the finite ones. It waits for the device."""
        held = {id(parameter): data for parameter in parameters if (data := readable(parameter)) is not None}
        sizes = dict(zip(held, read_norms(list(held.values()))))
        # Half precision overflows in the norm long before it does in the weights.
        states = {key: _state(size, held[key]) for key, size in sizes.items()}
        worse = [key for key, state in states.items() if state > self._first.setdefault(key, state)]
        if all(map(math.isnan, sizes.values())):  # they came to this optimizer so
            worse = list(sizes)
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
    sizes = read_norms([data for _, data in held])
    return list({key: None for (key, data), size in zip(held, sizes) if _state(size, data)})


def _state(norm: float, tensor: Any) -> int:
    if math.isinf(norm) and tensor.dtype is torch.float16:
        return int(math.isinf(tensor.max().item() - tensor.min().item()))
    return 2 if math.isnan(norm) else int(math.isinf(norm))
