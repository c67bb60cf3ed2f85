"""Which snapshots to keep, and in what memory."""

from __future__ import annotations

import threading
from typing import Any

from . import agreement, free_memory
from .block import Block
from .next_block import NextBlock
from .snapshots import CannotCopy, WeightSnapshot, trained_by
from .spare_memory import PrivateBlock, SpareMemory

_SMALL_BYTES = 64 << 20  # that copies may take together before their number is held to the least
_FEWEST, _MOST = 2, 8
_LARGE_BYTES = 16 << 20


def is_large(size: int) -> bool:
    """Whether new memory for a copy of this size is worth avoiding."""
    return size > _LARGE_BYTES


class SnapshotStore:
    """A few snapshots, oldest first, within a share of the free memory."""

    def __init__(self, memory_share: float) -> None:
        self.kept: list[WeightSnapshot] = []
        self._memory = SpareMemory()
        self._share = memory_share / agreement.on_this_host()
        self._next: NextBlock | None = None
        self._for_one_step: Block | None = None
        self._hurry = threading.Event()

    @property
    def size(self) -> int:
        return sum(snapshot.size for snapshot in self.kept)

    def clear(self) -> None:
        self.kept, self._next, self._for_one_step = [], None, None

    def forget(self, optimizer_id: int, *, keep_weights: bool) -> None:
        """Drops the snapshots that are of no other optimizer, unless their weights are to be passed on."""
        for snapshot in self.kept:
            snapshot.forget(optimizer_id)
        if not keep_weights:
            self.pass_on(None)

    def outlive_optimizer_of(self, parameter_ids: set[int]) -> bool:
        """Whether any is kept for the next epoch's optimizer of these."""
        return any(not snapshot.keys and any(map(snapshot.holds, parameter_ids)) for snapshot in self.kept)

    def pass_on(self, optimizer: Any) -> None:
        """Lets this one, if any, go back to the weights that earlier ones trained. Drops what is then of none."""
        trained = [id(parameter) for parameter in trained_by([optimizer])] if optimizer is not None else []
        for snapshot in self.kept:
            if trained and all(map(snapshot.holds, trained)):
                snapshot.keys.add(id(optimizer))
        self.kept = [snapshot for snapshot in self.kept if snapshot.keys]
        if not self.kept:
            self._next = None

    def prepare_for(self, size: int) -> None:
        """Begins to get new memory ready, if snapshots of this size will need any."""
        if not is_large(size):
            return
        free = free_memory.free_bytes()
        if not (self._next and _suits(self._next.block, size, free)):
            self._next = None
        fitting = [snapshot for snapshot in self.kept if snapshot.block and snapshot.block.size >= size]
        if len(fitting) >= self._most(size, free):
            self._next = None
        elif not self._next and self.size + size <= self._room(free):
            self._next = NextBlock(self._memory.new_block(size, free), self._hurry)

    def hurry(self) -> None:
        """From now on, memory is got ready even where that slows the job."""
        self._hurry.set()

    def is_preparing_for(self, snapshot: WeightSnapshot) -> bool:
        """Whether its memory is not ready yet, and the newest one can stand in meanwhile."""
        if not (self._next and self.kept) or self._next.is_ready:
            return False
        newest = self.kept[-1]
        free = free_memory.free_bytes()
        return bool(newest.keys == snapshot.keys and newest.block and newest.block.is_reusable(free))

    def add(self, snapshot: WeightSnapshot) -> None:
        """Fills and keeps it, in place of those that are least missed. Raises CannotCopy if it is too large."""
        free, size = free_memory.free_bytes(), snapshot.size
        most = self._most(size, free)
        if most < _FEWEST:
            raise CannotCopy(f"two copies of {size >> 20} MiB do not fit in the {self._room(free) >> 20} MiB allowed")
        block = None
        while len(self.kept) >= most:
            block = self.kept.pop(self._least_missed(snapshot)).block
        if not (block and _suits(block, size, free)):
            del block  # else it would count as held
            block = self._take_next(size, free) or self._memory.new_block(size, free)
        self._keep(snapshot, block)

    def renew(self, snapshot: WeightSnapshot) -> None:
        """Writes it over the newest if it fits, if need be without its optimizers' state."""
        old = self.kept[-1]
        assert old.block
        if snapshot.size > old.size and not old.has_state:  # which shows that they can do without
            snapshot.leave_state_out()
        if snapshot.size <= old.size:
            self.kept.pop()
            self._keep(snapshot, old.block)

    def fill_for_one_step(self, snapshot: WeightSnapshot, *, reuse: bool) -> bool:
        """Its memory is not lent out before `end_step`. With `reuse`, that may be a kept one's. False if none fits."""
        free, size = free_memory.free_bytes(), snapshot.size
        if reuse:
            self.end_step()
            self._for_one_step = self._take_next(size, free) or self._take_least_missed(snapshot, free)
            if self._for_one_step:
                snapshot.fill(self._for_one_step)
                return True
        fits = size + self.size <= self._room(free)
        if fits:
            snapshot.fill(PrivateBlock(size, self._memory))
        return fits

    def end_step(self) -> None:
        block, self._for_one_step = self._for_one_step, None
        if block:
            block.seal()
            self._next = NextBlock(block, self._hurry, is_warm=True)

    def _keep(self, snapshot: WeightSnapshot, block: Block) -> None:
        snapshot.fill(block)
        block.seal()
        self.kept.append(snapshot)

    def _take_next(self, size: int, free: int) -> Block | None:
        waiting, self._next = self._next, None
        return waiting.take() if waiting and _suits(waiting.block, size, free) else None

    def _take_least_missed(self, new: WeightSnapshot, free: int) -> Block | None:
        if len(self.kept) < _FEWEST or any(snapshot.keys != self.kept[0].keys for snapshot in self.kept):
            return None
        at = self._least_missed(new)
        block = self.kept[at].block
        return self.kept.pop(at).block if block and _suits(block, new.size, free) else None

    def _most(self, size: int, free: int) -> int:
        return min(max(_SMALL_BYTES // (size + 1), _FEWEST), _MOST, self._room(free) // (size + 1))

    def _room(self, free: int) -> int:
        return int((free + self._memory.watched_bytes * agreement.on_this_host()) * self._share)

    def _least_missed(self, new: WeightSnapshot) -> int:
        """Never the last calm one. Else the gaps are made to grow with age."""
        everything = [*self.kept, new]
        last_calm = next((snapshot for snapshot in reversed(self.kept) if snapshot.calm), None)

        def loss_if_dropped(at: int) -> tuple[bool, bool, float]:
            before = everything[at - 1].step if at else -everything[at + 1].step
            gap = (everything[at + 1].step - before) / (new.step - everything[at].step + 1)
            return everything[at] is last_calm, everything[at].calm, gap

        return min(range(len(self.kept)), key=loss_if_dropped)


def _suits(block: Block, size: int, free: int) -> bool:
    return block.size >= size and block.is_reusable(free)
