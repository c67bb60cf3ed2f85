"""Puts back only the rows that are bad, where those are few.

One example can spoil one row of an embedding table. That shows only when the row is next looked up, and all that was
learned meanwhile is sound.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from .snapshots import WeightSnapshot
from .step_checks import with_spoilt_momentum
from .tensors import Tensor, torch
from .trained_parameters import trained_by

_MOST_ROWS = 0.25  # of a parameter's


class RowsPutBack(NamedTuple):
    bad: list[int]  # the ids of their parameters
    rows: int
    to_step: int


def put_rows_back(snapshot: WeightSnapshot, optimizers: list[Any], bad: list[int]) -> int:
    """Returns how many. It changes nothing, and returns 0, unless that leaves weights and state finite."""
    parameters = [each for each in trained_by(optimizers) if id(each) in bad]
    if not all(each.dim() and snapshot.holds(id(each)) for each in parameters):
        return 0
    parts, count = [], 0
    for parameter in parameters:
        rows = _bad_rows(parameter)
        if not 0 < len(rows) <= _MOST_ROWS * len(parameter):
            return 0
        count += len(rows)
        parts.append((id(parameter), parameter, rows))
        for key, state in _state_of(parameter, optimizers).items():
            has_rows = state.shape == parameter.shape
            if not (torch.isin(_bad_rows(state), rows).all() if has_rows else state.isfinite().all()):
                return 0
            if has_rows:
                parts.append((key, state, rows))
    if any(key not in bad for optimizer in optimizers for key in with_spoilt_momentum(optimizer)):
        return 0
    return count if snapshot.put_rows_back(parts) else 0


def _bad_rows(tensor: Any) -> Any:
    """By their sums, which take next to no memory."""
    sums = tensor.sum(list(range(1, tensor.dim()))) if tensor.dim() > 1 else tensor
    return sums.isfinite().logical_not().nonzero().view(-1)


def _state_of(parameter: Any, optimizers: list[Any]) -> dict[Any, Any]:
    """Its tensors, by their keys in a snapshot."""
    states = {id(optimizer): optimizer.state.get(parameter) for optimizer in optimizers}
    return {
        (key, id(parameter), name): value
        for key, state in states.items()
        if isinstance(state, dict)
        for name, value in state.items()
        if type(value) is Tensor
    }
