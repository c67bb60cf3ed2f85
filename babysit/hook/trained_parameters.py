"""The parameters that optimizers change. Frozen ones need no copy, unless they are only frozen between their steps."""

from __future__ import annotations

from typing import Any

_trained: dict[int, set[int]] = {}  # by the id of each living optimizer, the ids of those that a step has trained


def trained_by(optimizers: list[Any]) -> list[Any]:
    """A GAN often freezes one network while the other steps."""
    found = {}
    for optimizer in optimizers:
        known = _trained.get(id(optimizer), ())
        for group in getattr(optimizer, "param_groups", ()):
            found.update({id(value): value for value in group["params"] if value.requires_grad or id(value) in known})
    return list(found.values())


def note_step(optimizer: Any) -> None:
    """Remembers which of its parameters are not frozen as it steps."""
    _trained[id(optimizer)] = set(map(id, trained_by([optimizer])))


def forget(optimizer_id: int) -> None:
    """For one that has been freed."""
    _trained.pop(optimizer_id, None)
