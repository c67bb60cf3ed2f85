"""Puts good weights back when they go NaN, so that the script carries on with its next batch.

Before each step it looks at a few small gradients. If one is not finite, it copies the state, lets the step run, and
undoes it if weights or momentum were spoilt; a large model's step is held back instead. For trouble that built up, or
is seen late, it has regular snapshots.
"""

from __future__ import annotations

import math
import time
from contextlib import contextmanager
from functools import partial
from typing import Any, Iterable, Iterator

from . import agreement, script_loop
from .device_skip import DeviceSkip, reset_after_error
from .gradient_probe import GradientProbe
from .held_step import has_other_hooks
from .loss_level import LossLevel
from .rates import ScaledRate
from .regular_snapshots import RegularSnapshots
from .rescue_choice import RescueChooser
from .rescue_history import RescueHistory
from .snapshot_pace import MOST_STEPS
from .snapshot_store import SnapshotStore
from .snapshots import CannotCopy, WeightSnapshot, buffers_are_finite
from .spoilt_rows import RowsPutBack, put_rows_back
from .step_checks import WeightCheck
from .tensors import PendingValues, is_capturing, unobserved
from .trained_state import TrainedState
from .undoable_step import UndoableStep

_STEP_WORTH_A_ROW_S, _FIRST_STEPS = 0.1, 1000  # reading one more gradient takes 30 microseconds


class Rescuer:
    """One process's rescues. `settings` are the options of the playbook's `rescue_in_place` step."""

    def __init__(self, settings: dict[str, Any], training: Any) -> None:
        self.history = RescueHistory(settings, training.tally)
        self.loss: LossLevel = training.tally.level
        self._training = training
        self._snapshots = SnapshotStore(settings.get("memory_share", 0))
        self._probe, self._state = GradientProbe(), TrainedState()
        self.device, self._skip = self._probe.device, DeviceSkip()
        self.regular = RegularSnapshots(self._snapshots, self._state, self.history, self._probe, training)
        self._chooser, self._rate = RescueChooser(self.loss, self.history, self._probe), ScaledRate()
        self._on = self._on_for_next_model = bool(settings.get("most"))
        self._done = 0
        self._suspect = self._spoilt_on_purpose = False
        self._step = UndoableStep(self._snapshots, self._state)
        self._rows: RowsPutBack | None = None  # before the present step
        self._went_back_to: WeightSnapshot | None = None  # in the present step

    @property
    def has_snapshot(self) -> bool:
        return bool(self._snapshots.kept)

    def turn_to(self, optimizer: Any, *, is_new: bool) -> None:
        """Before the step of another model than the last. Each has its own rate, limits and usual loss."""
        models = self._training.models
        self.history.turn_to(models.present, models.began_at)
        self.loss.forget()
        self.device.forget()
        self._state.forget()
        self._snapshots.pass_on(None)
        self._went_back_to = self._rows = None
        if is_new and self._on_for_next_model:
            self._on, self.history.facts["no_rescue"] = True, None
        if self._on:
            self._state.meet(optimizer)
            self.regular.turn_to(self._training.steps, is_new=is_new)

    def optimizer_freed(self, key: int) -> None:
        self._state.active.discard(key)
        self._skip.forget(key)
        self._probe.forget(key)
        self._snapshots.forget(key, keep_weights=self.has_snapshot and self._training.models.is_for_one_epoch(key))

    def script_loaded(self, tensors: Iterable[Any]) -> None:
        """What the script loads wins: nothing from before is put back over it, and the rate is its own again."""
        loaded = set(map(id, tensors)) if self._state.optimizers or self.has_snapshot else set()
        if not loaded.isdisjoint(map(id, self._state.parameters)) or self._snapshots.outlive_optimizer_of(loaded):
            self.note_skipped_steps()
            self._training.end_routine()
            self._snapshots.kept, self.regular.due, self._spoilt_on_purpose = [], 0, False
            self._suspect, self._step.before = self._step.is_held, None  # a step hook may load
            self._went_back_to = None
            self.loss.forget()
            self.device.forget()
            self.history.script_loaded()

    def plan_routine(self, done: int) -> int:
        """How many steps may go by with no snapshot, and with no call of `after_step` unless they are suspect."""
        if self.history.is_following or self.history.lr_scale != 1 or self._probe.wants_graph:
            return 0
        self.regular.plan_routine()
        return self.regular.due - done if self._on else MOST_STEPS

    def routine_probes(self, step_s: float) -> dict[int, list[tuple[Any, bool]]]:
        """By optimizer, where a sum or two on the host tell whether `before_step` can be done without."""
        rows = step_s > _STEP_WORTH_A_ROW_S or self._training.steps < _FIRST_STEPS or agreement.count() > 1
        found = {key: self._probe.parameters_on_host(each, rows=rows) for key, each in self._state.optimizers.items()}
        return {key: parameters for key, parameters in found.items() if parameters}

    def saw_loss(self, loss: Any) -> None:
        """After a backward pass that is not routine."""
        if self._on and self._probe.wants_graph:
            self._probe.read_graph(loss)

    def took_routine_steps(self, optimizer_ids: set[int]) -> None:
        self._state.active.update(key for key in optimizer_ids if key in self._state.optimizers)

    def before_pass(self, loss: PendingValues | None) -> None:
        """For a loss on a device."""
        if self._on:
            self.device.before_pass(loss)

    def before_step(self, optimizer: Any, has_gradients: bool, in_closure: bool = False) -> None:
        """A step with a closure, as in Lightning, calls it twice: first without the gradients, then with them."""
        done, is_watching = self._training.steps_before(optimizer), self._on and not is_capturing()
        reset_after_error(optimizer)
        self.note_skipped_steps(done)
        if is_watching and id(optimizer) not in self._state.active:
            self._meet(optimizer, done)
        self._rate.begin_step(optimizer, self.history.lr_scale)
        self._step.abandon()
        if self._went_back_to and done < self._training.steps and id(optimizer) in self._went_back_to.keys:
            return  # its gradients are of the step that was dropped
        self._went_back_to = None
        if is_watching:
            self._done, self._suspect, self._step.before = done, False, None
            if has_gradients:
                self._prepare(optimizer, in_closure)

    def after_step(self, optimizer: Any) -> bool:
        """Returns whether the weights were put back."""
        self._rate.end_step()
        if self._went_back_to:
            self.go_back_again()
            return True
        suspect, self._suspect = self._suspect, False
        if suspect:
            with unobserved():
                bad = self._step.spoilt(optimizer)
                suspect = self._rescue(optimizer, self._rows.bad if self._rows else bad)
            self._step.end(undone=suspect)
            self._rows = None
        if not suspect:
            self.loss.was_high = self.loss.high
            if self.history.is_following:
                self.history.stepped(self._done + 1, self.loss.present)
        return suspect

    def note_skipped_steps(self, steps: float = math.inf) -> None:
        """Counts as rescues those among the first so many that the device has skipped."""
        for before in self._skip.skipped(steps):
            self._training.end_routine()
            self.device.device_skipped()
            self.history.streak(before.step + 1, late=False)
            self.history.add(before, before.step + 1, "batch", False, [], seconds=0)
            self.history.note_loss_reached(self.loss.reached)
            self._training.was_rescued(self._state.parameters)

    def go_back_again(self) -> None:
        """Undoes the rest of a step in which it went back: a further optimizer's part, or a wrapper's blending."""
        if self._went_back_to:
            with unobserved():
                self._went_back_to.put_back(self._state.in_use, self._state.models)

    def _meet(self, optimizer: Any, done: int) -> None:
        is_new = id(optimizer) not in self._state.optimizers
        goes_on = is_new and done > 0 and self._training.models.is_for_next_epoch(optimizer)
        self._state.meet(optimizer, same_models=goes_on)
        if is_new:
            self._snapshots.pass_on(optimizer if goes_on else None)
            if not (self._snapshots.kept or goes_on):  # a new model
                if done:
                    self.loss.forget()
                self._state.check = WeightCheck()
                self.history.new_model()
            if not goes_on:
                self.history.new_stage()
            self.regular.optimizer_met(done)

    def _prepare(self, optimizer: Any, in_closure: bool) -> None:
        """Takes the copies that this step may need."""
        if getattr(optimizer, "found_inf", None) is not None:  # GradScaler has told a fused optimizer what to skip
            spoilt = False
        else:
            spoilt = self._probe.is_spoilt(optimizer, self._training.looks.loss_is_bad and agreement.count() == 1)
            self._leave_to_device(optimizer)
        spoilt = spoilt or self._rows is not None
        if self.regular.must_plan_memory(self._done):
            with self._copying():
                self.regular.plan_memory(self._done)
        if not self._on or (not spoilt and self._done < self.regular.due):
            return
        self._training.end_routine()
        self._suspect = spoilt
        if self._done >= self.regular.due and not (spoilt and self._snapshots.kept):
            with self._copying():
                taken = self.regular.take(self._done, suspect=spoilt)
                self._suspect = spoilt or not taken or self.history.relapsed
                self._spoilt_on_purpose = self._spoilt_on_purpose and not taken
        if self._suspect and not (self._rows or has_other_hooks(optimizer)):  # one of those may mend the weights
            self._rows = self._put_rows_back()
        is_in_time = self._rows or (spoilt and self._probe.is_prompt and self._step.is_worth_trying)
        # Where one optimizer wraps another, it is the inner one's step that is undone.
        if is_in_time and not self._state.wraps_another(optimizer):
            prepare, judge = partial(self._make_undoable, optimizer), partial(self._training.end_step, optimizer)
            self._step.among_hooks(optimizer, prepare, judge, wait=not in_closure)

    def _put_rows_back(self) -> RowsPutBack | None:
        """The coming step has seen them, or may have, so it is then undone as a bad batch's would be."""
        calm = [snapshot for snapshot in self._snapshots.kept if snapshot.calm]
        if not calm or self.loss.was_high or self.history.why_not(lower=False) or self._training.is_searching_rate():
            return None
        with unobserved():
            bad = self._state.spoilt()
            if not bad or self._spoilt_on_purpose or script_loop.rolls_back_by_itself(script_loop.stack()):
                return None
            count = put_rows_back(calm[-1], self._state.in_use, bad)
        return RowsPutBack(bad, count, calm[-1].step) if count else None

    def _leave_to_device(self, optimizer: Any) -> None:
        value, self.device.unwaited = self.device.unwaited, None
        if value is None or self.history.why_not(lower=False) or self._training.is_searching_rate():
            return
        if self._skip.is_possible(optimizer, value.device):
            self._skip.skip_if_nan(optimizer, value, self.device.hand_over(id(optimizer)), self._done, self.loss.level)

    def _make_undoable(self, optimizer: Any) -> None:
        if self._suspect:
            with self._copying():
                self._step.prepare(optimizer, self._done, self.loss.level)

    @contextmanager
    def _copying(self) -> Iterator[None]:
        try:
            with unobserved():
                yield
        except (CannotCopy, OSError) as reason:
            self._on_for_next_model = False
            self._give_up(str(reason))

    def _rescue(self, optimizer: Any, bad: list[int]) -> bool:
        self.note_skipped_steps()
        began, history, step = time.monotonic(), self.history, self._done + 1
        optimizers = self._state.in_use
        relapsed, history.relapsed = history.relapsed, False
        # A rate finder may take further steps before it restores the weights that it has spoilt.
        self._spoilt_on_purpose = bool(bad) and (self._spoilt_on_purpose or self._training.is_searching_rate())
        if not (bad or relapsed) or not self._on:
            self._step.was_needless()
            return False
        if self._spoilt_on_purpose or self._training.is_searching_rate():
            return False
        if not history.count and script_loop.rolls_back_by_itself(script_loop.stack()):
            history.facts["rolls_back_itself"] = True
            return self._give_up("the script goes back to good weights by itself")
        kept = [snapshot for snapshot in self._snapshots.kept if id(optimizer) in snapshot.keys]
        target, lower, cause = self._chooser.choose(kept, self._step.before, step, relapsed=relapsed)
        topic = f"{history.count}/rescue/{step}/{list(self._state.optimizers).index(id(optimizer))}"
        is_trial = (lower or cause == "climb") and self._training.models.may_be_trial(optimizer)
        at, lower, cause, is_trial = agreement.agree(topic, (target and target.step, lower, cause, is_trial))
        exact = self._step.before if cause == "batch" and at == self._done else None
        target = exact or next((snapshot for snapshot in reversed(kept) if snapshot.step == at), None)
        if is_trial:
            return False  # another rate would be another experiment
        if why_not := history.why_not(lower):
            return self._give_up(why_not)
        if target is None:
            return self._give_up("it had no snapshot from before the trouble")
        if not target.put_back([optimizer] if exact else optimizers, self._state.models):
            return self._give_up("the memory of its snapshot had been taken back")
        if exact:
            exact.put_counts_back(optimizer)
        reached = self.loss.reached
        self._finish_going_back(target, kept, exact=exact is not None)
        if target.blocks:  # more trouble may follow, and the run is no longer one that must not be slowed
            self._snapshots.hurry()
        if cause != "climb" and not self._probe.is_prompt:
            self.device.came_too_late(step - target.step)
        names = [self._state.models.names[key] for key in bad if key in self._state.models.names]
        averages = self._state.mend_averages() if not exact or self._step.script_looks_first or self._rows else (0, 0)
        history.add(target, step, cause, lower, names, seconds=time.monotonic() - began)
        history.note_averages(*averages)
        if exact and self._rows:
            history.note_rows(self._rows.rows, self._rows.to_step)
        history.note_loss_reached(reached)
        history.note_loop(runs_to_its_end=script_loop.runs_to_its_end(script_loop.stack()))
        return True

    def _finish_going_back(self, target: WeightSnapshot, kept: list[WeightSnapshot], *, exact: bool) -> None:
        # A bad batch spoils running statistics in the forward pass, before anything shows.
        for older in reversed([snapshot for snapshot in kept if snapshot.step <= target.step]):
            if not buffers_are_finite(self._state.models):
                older.put_back([], self._state.models)
        self._state.models.reset_spoilt_statistics()
        self.device.forget()
        if not exact:
            self._went_back_to = target
            self._snapshots.kept = [snapshot for snapshot in self._snapshots.kept if snapshot.step <= target.step]
            self.loss.go_back_to(target.loss)

    def _give_up(self, reason: str) -> bool:
        self._on = self._suspect = False
        self._snapshots.clear()
        self.history.facts.update(no_rescue=reason, snapshot_bytes=0)
        return False
