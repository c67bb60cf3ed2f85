"""Makes one suspect step undoable: by a copy from just before it, or for a large model by holding it back."""

from __future__ import annotations

from typing import Any, Callable

from . import script_loop
from .held_step import HeldStep, call_own_post_hook_last, has_other_hooks, hold_back, inside_other_hooks, post_hooks_of
from .snapshot_store import SnapshotStore, is_large
from .snapshots import WeightSnapshot
from .step_checks import with_spoilt_momentum
from .trained_state import TrainedState

_NEEDLESS_COPIES = 3


class UndoableStep:
    """`before` is the state just before the present step. It holds no copies if the step is held back."""

    def __init__(self, store: SnapshotStore, state: TrainedState) -> None:
        self.before: WeightSnapshot | None = None
        self.script_looks_first = False  # a hook of its own may mend the weights after the step
        self._store, self._state = store, state
        self._held: HeldStep | None = None
        self._needless = 0

    @property
    def is_held(self) -> bool:
        return self._held is not None

    @property
    def is_worth_trying(self) -> bool:
        """Not if the optimizer has shown that it deals with bad gradients."""
        return self._needless < _NEEDLESS_COPIES

    def was_needless(self) -> None:
        self._needless += self.before is not None

    def among_hooks(
        self, optimizer: Any, prepare: Callable[[], None], judge: Callable[[], None], *, wait: bool
    ) -> None:
        """Has `prepare` called just before the step. Where other hooks follow the step, `judge` comes before them."""
        hooked = has_other_hooks(optimizer)
        self.script_looks_first = hooked and any(map(script_loop.looks_for_nan, post_hooks_of(optimizer)))
        if self.script_looks_first:  # so the step is taken, and judged after that
            call_own_post_hook_last()
        if hooked and not self.script_looks_first:
            inside_other_hooks(optimizer, prepare, judge, wait=wait)
        else:
            prepare()

    def prepare(self, optimizer: Any, done: int, loss: float) -> None:
        """`before` stays None if the weights are bad already, or there is no room."""
        copy = self._state.snapshot(done, [optimizer], loss, suspect=True)
        if copy:
            copy.calm = all(last.calm for last in self._store.kept[-1:])  # it may take that one's memory
            large = is_large(copy.size)
            self._held = hold_back(optimizer) if large and not self.script_looks_first else None
            if self._held or self._store.fill_for_one_step(copy, reuse=large):
                self.before = copy

    def spoilt(self, optimizer: Any) -> list[int]:
        """After the step, the ids of the parameters that it has spoilt, or would have."""
        if self._held:
            self._held.end()
        return (self._held.spoilt if self._held else self._state.spoilt()) or with_spoilt_momentum(optimizer)

    def end(self, *, undone: bool) -> None:
        held, self._held = self._held, None
        if held and not undone:
            held.take()
        self.before = None
        self._store.end_step()

    def abandon(self) -> None:
        """For a step that raised, or that has called its base class's."""
        if self._held:
            self._held.end()
        elif self.before:
            self._store.end_step()
        self._held = None
