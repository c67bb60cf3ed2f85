"""Tells a bad batch from a blow-up, and so which snapshot a rescue goes back to."""

from __future__ import annotations

from typing import NamedTuple

from .gradient_probe import GradientProbe
from .loss_level import LossLevel
from .regular_snapshots import BLOWN_UP
from .rescue_history import RescueHistory
from .snapshot_pace import FEWEST_STEPS
from .snapshots import WeightSnapshot

_STREAK = 8  # of bad batches, after which the weights are suspected too


class Choice(NamedTuple):
    target: WeightSnapshot | None
    lowers_rate: bool
    cause: str  # batch, climb or repeat


class RescueChooser:
    def __init__(self, loss: LossLevel, history: RescueHistory, probe: GradientProbe) -> None:
        self._loss, self._history, self._probe = loss, history, probe

    def choose(self, kept: list[WeightSnapshot], before: WeightSnapshot | None, step: int, *, relapsed: bool) -> Choice:
        """`kept` are the regular snapshots, and `before` is the one from just before this step."""
        history = self._history
        calm = [snapshot for snapshot in kept if snapshot.calm]
        last = calm[-1] if calm else None
        grown = before and last and before.weight_norm > BLOWN_UP**2 * max(last.weight_norm, 1)
        if relapsed or grown or self._has_climbed(before or (kept[-1] if kept else None)):
            # What led to the climb is already in the weights a little before it shows.
            early = [snapshot for snapshot in calm if snapshot.step <= step - 2 * FEWEST_STEPS] or calm[:1]
            return Choice(early[-1] if early else None, history.has_gone_back or not self._loss.sudden, "climb")
        streak = history.streak(step, late=not self._probe.is_prompt)
        if before and (streak != _STREAK or last is None):
            return Choice(before, False, "batch")
        repeats = bool(last and not (streak and not before) and history.undoes_all_since_going_back(last.step))
        return Choice(last, repeats, "repeat" if repeats or before else "batch")

    def _has_climbed(self, newest: WeightSnapshot | None) -> bool:
        loss = self._loss
        was_high = loss.was_high or (loss.high and not self._probe.on_host)  # a device's losses come late
        return was_high or bool(newest and not newest.calm and loss.is_far_above(0))
