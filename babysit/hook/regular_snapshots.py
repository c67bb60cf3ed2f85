"""Takes snapshots every so many steps, for trouble that builds up or is seen late."""

from __future__ import annotations

import time
from typing import Any

from . import agreement
from .gradient_probe import GradientProbe
from .loss_level import LossLevel
from .rescue_history import RescueHistory
from .snapshot_pace import QUICK_SHARE_OF_TIME, SHARE_OF_TIME, SnapshotPace
from .snapshot_store import SnapshotStore
from .snapshots import WeightSnapshot
from .trained_state import TrainedState

BLOWN_UP = 10  # times the norm of the weights
_STEPS_BETWEEN_TRIES = 8  # while there is no room
_MOST_QUICK_GAP = 0.2  # of the steps before the last snapshot
_FREE_STARTS = 10  # models whose first snapshots are a cost of starting. A job may train thousands of tiny ones


class RegularSnapshots:
    """In each method, `done` is the steps so far. All ranks take theirs at the same steps."""

    def __init__(
        self, store: SnapshotStore, state: TrainedState, history: RescueHistory, probe: GradientProbe, training: Any
    ) -> None:
        self.due = 0
        self._store, self._state, self._history, self._probe, self._training = store, state, history, probe, training
        self._loss: LossLevel = training.tally.level
        self._pace = SnapshotPace()
        self._plan_memory_at: int | None = None  # the step after an optimizer's first
        self._first_norm: float | None = None
        self._start = self._starts = 0  # the step of the latest free start, and how many came before it

    def turn_to(self, done: int, *, is_new: bool) -> None:
        """For another model, of which no snapshot is recent."""
        self._first_norm = None
        if is_new and self._starts + 1 < _FREE_STARTS:
            self._start, self._starts, self._pace = done, self._starts + 1, SnapshotPace(done)
        self.optimizer_met(done)

    def optimizer_met(self, done: int) -> None:
        self._plan_memory_at = done + 1
        if not self._store.kept:  # a new model
            self._first_norm = None
        if agreement.count() > 1 or self._pace.can_afford_one(self._share) or done == self._start:
            self.due = done

    def plan_routine(self) -> None:
        """Quick steps leave snapshots little time, but a blow-up must cost few steps beside those before it."""
        if self._store.kept and self._is_quick:
            own_steps = max(self._store.kept[-1].step - self._start, 0)
            self.due = min(self.due, self._store.kept[-1].step + int(own_steps * _MOST_QUICK_GAP))

    def check_soon(self) -> None:
        """For bad weights that the loss does not show yet. Ranks look at different steps, so they have to wait."""
        if agreement.count() == 1:
            self.due = 0

    def must_plan_memory(self, done: int) -> bool:
        return bool(self._plan_memory_at and done >= self._plan_memory_at and self._store.kept)

    def plan_memory(self, done: int) -> None:
        """Only a step shows how large the optimizer's state is."""
        self._plan_memory_at, self._store.budget.trains_on_host = None, self._probe.on_host
        self._store.prepare_for(WeightSnapshot(done, self._state.in_use, self._state.models))

    def take(self, done: int, *, suspect: bool) -> bool:
        """Returns False if the weights are bad. It takes none then, nor while there is no room for a whole one."""
        history, loss, store = self._history, self._loss, self._store
        store.work_on_next()
        lacks_room = not self._is_quick and store.lacks_room_for(set(map(id, self._state.in_use)))
        if agreement.agree(f"{history.count}/room/{done}", lacks_room) and store.kept:
            self.due = done + _STEPS_BETWEEN_TRIES
            return True
        began, is_first = self._clock(), done == self._start and not self._state.has_models
        snapshot = self._state.snapshot(done, self._state.in_use, loss.level, suspect=suspect)
        if snapshot is None:
            return False
        self._first_norm = self._first_norm or max(snapshot.weight_norm, 1)
        grown = snapshot.weight_norm > BLOWN_UP * self._first_norm and loss.is_far_above(0)
        calm = not store.kept or (loss.is_calm() and not grown)
        # After a rescue, a rate that is still too high need not lead to NaN again.
        relapse = history.has_gone_back and loss.is_far_above(history.level)
        waits = not self._is_quick and store.is_preparing_for(snapshot)
        snapshot.calm, relapse, waits = agreement.agree(f"{history.count}/state/{done}", (calm, relapse, waits))
        began = self._clock() if is_first else began  # finding the models is a cost of starting, like an import
        due = self._keep(snapshot, began, waits=waits and bool(store.kept))
        if not self._plan_memory_at:
            store.prepare_for(snapshot)
        self.due = agreement.agree(f"{history.count}/next/{done}", due)
        history.relapsed, history.facts["snapshot_bytes"] = relapse, store.size
        self._state.begin_stretch()
        return True

    def _keep(self, snapshot: WeightSnapshot, began: float, *, waits: bool) -> int:
        """Returns the step at which the next is due. While it `waits` for new memory, the newest is written over."""
        store, done = self._store, snapshot.step
        if not waits:
            store.add(snapshot)
        # On a device, a leap in the weights shows before one in the loss does.
        elif snapshot.calm and snapshot.weight_norm <= BLOWN_UP * max(store.kept[-1].weight_norm, 1):
            store.renew(snapshot)
        cost_s = self._clock() - began
        if not waits:
            return done + self._pace.steps_to_next(cost_s, done, self._share)
        store.budget.spend(cost_s)
        return done + self._pace.steps_to_renewal(cost_s, done, self._share)

    @property
    def _is_quick(self) -> bool:
        """Ranks would differ in it, and on a device the hook's time for each step costs the job nothing."""
        return bool(self._training.is_quick and self._probe.on_host and agreement.count() == 1)

    @property
    def _share(self) -> float:
        return QUICK_SHARE_OF_TIME if self._is_quick else SHARE_OF_TIME

    def _clock(self) -> float:
        """For what a snapshot costs. On a busy host, time that went to other processes is no part of that."""
        return time.thread_time() if self._probe.on_host else time.monotonic()
