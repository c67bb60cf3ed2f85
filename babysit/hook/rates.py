"""Reads an optimizer's learning rates, and scales them for the length of a step."""

from __future__ import annotations

from typing import Any

from .record import number

_MOST_GROUPS = 8


def readable_rates(rates: list[Any]) -> list[float]:
    """One that is kept on a device could only be read by waiting for it."""
    return [float(rate) for rate in rates if isinstance(rate, (float, int)) or getattr(rate, "is_cpu", False)]


def rate_facts(optimizer: Any) -> dict[str, list[Any]]:
    """Each group's rate, and what its schedule multiplies."""
    groups = optimizer.param_groups[:_MOST_GROUPS]
    keys = {"lrs": "lr", "base_lrs": "initial_lr"}
    return {name: list(map(number, readable_rates([each.get(key) for each in groups]))) for name, key in keys.items()}


class ScaledRate:
    """Outside the step, the script and its scheduler see only their own rate."""

    def __init__(self) -> None:
        self._groups: list[tuple[Any, Any, Any]] = []  # each with its own rate and the scaled one

    def begin_step(self, optimizer: Any, scale: float) -> None:
        """A second call within one step changes nothing."""
        if scale != 1 and not self._groups:
            rated = (group for group in optimizer.param_groups if group.get("lr") is not None)
            self._groups = [(group, group["lr"], group["lr"] * scale) for group in rated]
            for group, _, scaled in self._groups:
                group["lr"] = scaled

    def end_step(self) -> None:
        for group, own, scaled in self._groups:
            if group["lr"] is scaled:
                group["lr"] = own
        self._groups = []
