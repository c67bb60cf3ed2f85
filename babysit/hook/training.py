"""Counts a process's steps and backward passes, and tells the hook's other parts of them."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

from . import graph, guard, record, settings, trained_parameters
from .looks import Looks
from .models_in_turn import ModelsInTurn
from .movement import Movement
from .rates import rate_facts
from .rescue import Rescuer
from .resume import ResumeCheck, path_of
from .routine import Routine
from .step_checks import DeviceLoss
from .step_sharing import StepSharing
from .tally import Tally
from .tensors import Tensor, is_capturing, torch, unobserved
from .trained_parameters import trained_by

_LONGEST_ROUTINE_S = 5.0
_QUICK_STEP_S, _QUICK_STEPS = 0.04, 1000  # the time is for each optimizer
_MOST_SAVES = 32


class Training:
    def __init__(self, owner: record.Record) -> None:
        self.record = owner
        self.resume = ResumeCheck()
        self.looks, self.tally = Looks(self), Tally()
        self._weights = self.looks.weights
        self._note = self.tally.notes.append
        self.steps = self.passes = 0
        self._before_routine: dict[int, int] = {}  # by id, the steps that each optimizer in the routine had taken
        self._began = time.monotonic()
        self._thread = threading.main_thread()
        self.optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.sharing = StepSharing()
        self._freed: list[int] = []  # and not yet forgotten
        self.models = ModelsInTurn()
        self._movement, self._device_loss = Movement(), DeviceLoss()
        self._saves: deque[dict[str, object]] = deque(maxlen=_MOST_SAVES)
        self._facts: dict[str, Any] = {}
        self.rescuer = Rescuer(settings.section("rescue"), self)

    def facts(self) -> dict[str, Any]:
        """Called by the writing thread, so it touches no tensor."""
        tally = self.tally
        if tally.catch_up() or time.time() < routine.until:
            self.record.changed()  # routine steps do not ask for a write
        return {
            **self._facts,
            **self.resume.facts,
            **self._weights.facts,
            **self.rescuer.history.all_facts(),
            **tally.facts(),
            **self._movement.facts,
            **self.models.facts(),
            "steps": self.steps or (0 if self.optimizers else self.passes),
            "passes": self.passes,
            "stepped_at": tally.stepped_at if self.steps or self.optimizers else tally.trained_at,
            "searching_rate": tally.search.is_under_way(self._weights.facts.get("went_bad_step") or self.steps),
            "trains_in_thread": self._thread is not threading.main_thread() and self._thread.is_alive(),
            "history": [] if self._facts.get("rank") else tally.losses.points(),
            "saved": list(self._saves.copy()),
        }

    @property
    def is_quick(self) -> bool:
        """Whether it has taken many steps so short that counting them uses up much of the hook's share of the time."""
        optimizer_steps = self.steps * max(len(self.sharing.regular), 1)
        return self.steps >= _QUICK_STEPS and time.monotonic() - self._began < optimizer_steps * _QUICK_STEP_S

    def steps_before(self, optimizer: Any) -> int:
        """The first optimizer of a step counts it, so for the others that one is under way."""
        return self.steps - self.sharing.joins(id(optimizer), self.steps)

    def is_searching_rate(self) -> bool:
        return self.tally.search.is_under_way(self.steps)

    def end_routine(self) -> None:
        """Brings everything up to date. Steps are attended to one by one, until one of them begins a routine again."""
        optimizers = routine.optimizers
        routine.end()
        self.tally.catch_up()
        if optimizers:
            stepped = {key for key, own in optimizers.items() if own.steps > self._before_routine[key]}
            self.looks.took_routine_steps(stepped)
            self.rescuer.took_routine_steps(stepped)

    def _begin_routine(self, now: float) -> None:
        optimizers, steps = self._movement.not_due(self.sharing.regular), self.rescuer.plan_routine(self.steps)
        if optimizers and steps > 0 and self.resume.settled and self.looks.is_calm:
            self._before_routine = {key: own.steps for key, own in optimizers.items()}
            until = min(self.looks.due, now + _LONGEST_ROUTINE_S)
            probes = self.rescuer.routine_probes((time.monotonic() - self._began) / self.steps)
            routine.begin(optimizers, probes, self.steps + steps, until)

    def begin_step(self, optimizer: Any, has_gradients: bool, in_closure: bool) -> None:
        """Lets the rescuer take the copies that this step may need."""
        self.forget_freed()
        if id(optimizer) not in routine.optimizers:
            self.end_routine()
            trained_parameters.note_step(optimizer)
            is_other = self.models.is_other_model(optimizer, self.steps, after_rate_search=self.is_searching_rate())
            if is_other and not is_capturing():
                self._turn_to(optimizer)
        self.rescuer.before_step(optimizer, has_gradients, in_closure)

    def _turn_to(self, optimizer: Any) -> None:
        self.sharing.regular.clear()
        self.rescuer.note_skipped_steps()
        self.looks.leave_model()
        self.rescuer.turn_to(optimizer, is_new=self.models.turn_to(optimizer, self.steps))

    def end_step(self, optimizer: Any) -> None:
        """Lets the step be undone, before anything looks at its result."""
        if self.rescuer.after_step(optimizer):
            self.was_rescued(trained_by([optimizer]))

    def was_rescued(self, parameters: list[Any]) -> None:
        self._put_right(parameters)
        self.record.write()  # before the script prints its NaN

    def _put_right(self, parameters: list[Any]) -> None:
        self.tally.put_right()
        self.looks.put_right(parameters)

    def changed(self) -> None:
        """Has the record written soon."""
        if self.record.training is None:
            self.record.training, self.record.last_look = self.facts, self.last_look
        if not self.record.stale:
            self.record.changed()

    def optimizer_made(self, optimizer: Any) -> None:
        """For one of torch's."""
        self.make_way_for_optimizer()
        self.models.optimizer_made(optimizer, self.steps, after_rate_search=self.is_searching_rate())
        self.optimizers[id(optimizer)] = optimizer
        self.changed()

    def make_way_for_optimizer(self) -> None:
        """A new one may be the next model's."""
        self.forget_freed()
        self.end_routine()
        self.looks.model_may_end()

    def optimizer_freed(self, optimizer: Any) -> None:
        """The collector may call this amid the hook's own work, or on another thread. It then has to wait."""
        key = id(optimizer)
        if guard.is_nested() or (self._thread.ident != threading.get_ident() and self._thread.is_alive()):
            self._freed.append(key)
            return
        if routine.compiled_step and key in self.sharing.first_steps:
            routine.compiled_step = False
            self.stepped(optimizer)
        self.end_routine()
        if self.looks.optimizer_ends(optimizer, self.steps - self.sharing.first_steps.get(key, self.steps)):
            self.changed()
        self._freed.append(key)
        self.forget_freed()

    def forget_freed(self) -> None:
        """Before a new optimizer is met, which may have the id of one of them."""
        while self._freed:
            key = self._freed.pop()
            self.end_routine()
            self.sharing.forget(key)
            self.tally.level.optimizer_freed(key)
            trained_parameters.forget(key)
            self.rescuer.optimizer_freed(key)
            self.models.optimizer_freed(key)
            self._movement.forget(key)

    def fetched(self, size: object, workers: int, waited_s: float | None = None, place: int = 0) -> None:
        """Notes a batch, and the wait for it where a loader gave it."""
        now = time.time()
        self._note((Tally.fetched, now, threading.get_ident(), waited_s, place, size, workers))
        if now >= routine.until:
            self._show_work()

    def split_batch(self, size: int, pieces: int) -> None:
        """Notes a batch whose backward pass goes through it in pieces, each of which then counts as a pass."""
        self.tally.pieces = max(self.tally.pieces, pieces)  # the last batch of a round may be short
        self.fetched(size, 0)

    def worked(self) -> None:
        """Something other than training shows that the job is getting on, as an evaluation does."""
        self._note((Tally.worked, time.time()))
        self._show_work()

    def _show_work(self) -> None:
        self.tally.catch_up()
        if self.record.training:
            self.record.changed()

    def before_pass(self, loss: Any) -> None:
        """Sends for a loss that is on a device."""
        if not is_capturing():
            self.rescuer.before_pass(self._device_loss.send(loss, self._step_of(self.passes + 1)))

    def _step_of(self, pass_number: int) -> int:
        return self.steps + 1 if self.steps or self.optimizers else pass_number

    def backward(self, loss: Any) -> None:
        """Counts a backward pass and reads its loss."""
        if routine.compiled_step:
            self._count_compiled_step()
        now = time.time()
        self.passes += 1
        value, step = None, self._step_of(self.passes)
        on_host = type(loss) is Tensor and loss.is_cpu
        routine.on_device = not on_host
        if on_host:
            value = loss.item() if loss.numel() == 1 and loss.is_floating_point() else None
        elif not is_capturing():
            self._weights.collect()
            value, step = self._device_loss.read(loss, step, may_wait=now >= self.looks.due)
        self._note((Tally.passed, now, value, step))
        if now >= routine.until or (value is not None and value - value != 0):
            self._attend_to_pass(loss, value, now, may_look=on_host or not is_capturing())

    def _attend_to_pass(self, loss: Any, value: float | None, now: float, *, may_look: bool) -> None:
        self.end_routine()
        self.tally.batches.guess(loss, self.passes)
        self.rescuer.saw_loss(loss)
        if self._movement.wants_loss:
            self._movement.backward(loss)
        if threading.get_ident() != self.tally.thread_id:
            self._thread, self.tally.thread_id = threading.current_thread(), threading.get_ident()
        if may_look:
            if not self.resume.settled:
                self._begin(loss)
            self.looks.passed(loss, value, now)
        self.changed()

    def is_rescue_near(self) -> bool:
        """Weights that the coming step will put right are no reason to raise an alarm."""
        passes = self.passes - self.tally.passes_at_step
        return self.looks.loss_is_bad and self.rescuer.has_snapshot and passes <= (self.tally.passes_per_step or 0)

    def stepped(self, optimizer: Any) -> None:
        """Attends to a step of one of torch's optimizers."""
        now, key = time.time(), id(optimizer)
        self.end_routine()
        if self._movement.stepped(optimizer, self.passes):
            self.changed()
        if not self.passes and not any(parameter.grad is not None for parameter in trained_by([optimizer])):
            return  # FSDP takes a step in order to load the optimizer's state
        is_new_step = self.sharing.take_part(key, self.steps)
        self._meet(optimizer)
        if is_new_step:
            self.count_step(optimizer.param_groups[0].get("lr") if optimizer.param_groups else None)
        if not (is_new_step and key in self.sharing.regular):  # it joins the others, or takes over from them
            self.tally.has_one_rate = is_new_step
        self.tally.level.stepped(key)
        self.tally.trained_at = time.time()
        if self.looks.stepped(optimizer, now):
            self._note_rates(optimizer)
        if key in self.sharing.regular:
            self._begin_routine(now)
        self.changed()

    def keras_stepped(self, optimizer: Any) -> None:
        """Attends to a step of one of Keras's optimizers, which is counted apart."""
        self._meet(optimizer)
        self.looks.stepped(optimizer, time.time())

    def _meet(self, optimizer: Any) -> None:
        if id(optimizer) not in self.sharing.first_steps:
            self.optimizers[id(optimizer)] = optimizer  # one that was unpickled was never seen to be made
            self.sharing.first_steps[id(optimizer)] = self._facts["newest_optimizer_at"] = self.steps

    def count_step(self, rate: object) -> None:
        """Counts a step that is not routine."""
        self.end_routine()
        self.steps += 1
        self.tally.stepped(time.time(), rate)

    def _count_compiled_step(self) -> None:
        routine.compiled_step = False
        for optimizer in list(self.optimizers.values()):
            self.stepped(optimizer)

    def model_filled(self, module: Any, state: Any, missing: list[str]) -> None:
        """Notes that the script has loaded weights."""
        self.resume.model_filled(module, state, missing)
        parameters = list(module.parameters())
        self.rescuer.script_loaded(parameters)
        if self.models.script_loaded(parameters, self.optimizers.values(), self.steps):
            self.end_routine()
            self.sharing.regular.clear()
        if self._weights.bad:  # the script may be putting things right by itself
            self._put_right(self.looks.parameters() or parameters)
            self.changed()

    def saved(self, target: object) -> None:
        """Notes a file that the script has saved."""
        path = path_of(target)
        if path:
            save = {"path": path, "time": round(time.time(), 3), "step": self.steps or self.passes}
            with suppress(OSError):
                save["modified"] = round(os.path.getmtime(path), 3)
            self._saves.append(save)
            self.worked()
            if self.record.training:  # a relaunch needs to know whose save it is, and of which step
                self.record.write_promptly("save")

    def last_look(self) -> None:
        """Looks at the weights as the program ends."""
        if routine.compiled_step:
            self._count_compiled_step()
        self.end_routine()
        with suppress(RuntimeError):  # the device has failed, which is how the job ended and no fault of the hook's
            self.rescuer.note_skipped_steps()
            self.looks.program_ends()

    def _begin(self, loss: Any) -> None:
        with unobserved():
            self.resume.settle(self.looks.parameters(loss), list(self.optimizers.values()))
        self._facts["uses_fp16"] = graph.uses_fp16(loss)
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        rank = torch.distributed.get_rank() if distributed else os.environ.get("RANK", "")
        self._facts["rank"] = int(rank) if str(rank).isdigit() else None

    def _note_rates(self, optimizer: Any) -> None:
        self._facts.update(rate_facts(optimizer))
        if self._facts["lrs"] and not isinstance(optimizer.param_groups[0].get("lr"), (float, int)):
            self.tally.search.note(float(self._facts["lrs"][0]), self.steps)


_current: Training | None = None


def current() -> Training:
    """This process's `Training`. A forked process has a record of its own, and so starts afresh."""
    global _current
    if _current is None or _current.record is not record.current:
        _current = Training(record.current)
    return _current


routine = Routine(current)
