"""Which snapshots to keep, and in what memory."""

from __future__ import annotations

from typing import Any

from . import agreement, free_memory
from .block import Block
from .next_memory import NextMemory, TimeForMemory
from .snapshots import CannotCopy, WeightSnapshot
from .spare_memory import PrivateBlock, SpareMemory
from .trained_parameters import trained_by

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
        self.budget = TimeForMemory()
        self._memory = SpareMemory()
        self._share = memory_share / agreement.on_this_host()
        self._next: NextMemory | None = None
        self._for_one_step: list[Block] = []

    @property
    def size(self) -> int:
        return sum(snapshot.size for snapshot in self.kept)

    @property
    def _extension(self) -> NextMemory | None:
        return self._next if self._next and self._next.is_extension else None

    def clear(self) -> None:
        self.kept, self._next, self._for_one_step = [], None, []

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

    def prepare_for(self, snapshot: WeightSnapshot) -> None:
        """Begins to get new memory ready, if snapshots like this one will need any.

        The first was taken before the optimizer had any state. Adding to its memory is the quickest way to a second.
        """
        if not is_large(snapshot.size):
            return
        free = free_memory.free_bytes()
        fitting = sum(not snapshot.missing_bytes(kept.blocks) for kept in self.kept)
        extends = not fitting and self._newest_can_stand_in(snapshot.keys, free) and len(self.kept[-1].blocks) == 1
        base, waiting = self.kept[-1].blocks if extends else [], self._next
        if waiting and not (waiting.is_extension == extends and _suits(base + waiting.blocks, snapshot, free)):
            self._next = None
        del waiting  # else it would count as held
        size = snapshot.missing_bytes(base)
        if fitting >= self._most(snapshot.size, free):
            self._next = None
        elif not self._next and self.size + size <= self._room(free):
            self._next = NextMemory([self._memory.new_block(size, free)], self.budget, is_extension=extends)

    def hurry(self) -> None:
        """From now on, memory is got ready even where that slows the job."""
        self.budget.hurry.set()

    def work_on_next(self) -> None:
        if self._next:
            self._next.work_within_budget()

    def lacks_room_for(self, keys: set[int]) -> bool:
        """Whether the newest is of these optimizers, and the room for their state is still being got ready."""
        if not self._extension or self._extension.is_ready or self.budget.hurry.is_set():
            return False
        return bool(self.kept) and self.kept[-1].keys == keys

    def is_preparing_for(self, snapshot: WeightSnapshot) -> bool:
        """Whether memory of its own is not ready yet, and the newest one's can stand in meanwhile."""
        if not self._next or (self._next.is_ready and not self._extension):
            return False
        free, extension = free_memory.free_bytes(), self._extension.blocks if self._extension else []
        return self._newest_can_stand_in(snapshot.keys, free) and _are_reusable(extension, free)

    def add(self, snapshot: WeightSnapshot) -> None:
        """Fills and keeps it, in place of those that are least missed. Raises CannotCopy if it is too large."""
        free = free_memory.free_bytes()
        most, blocks = self._most_or_raise(snapshot.size, free), []
        while len(self.kept) >= most:
            blocks = self.kept.pop(self._least_missed(snapshot)).blocks
        if not _suits(blocks, snapshot, free):
            del blocks  # else they would count as held
            blocks = self._take_next(snapshot, free) or [self._memory.new_block(snapshot.size, free)]
        self._keep(snapshot, blocks)

    def renew(self, snapshot: WeightSnapshot) -> None:
        """Writes it over the newest, if it fits there. Raises CannotCopy if it is too large."""
        extension = self._extension
        blocks = self.kept[-1].blocks + (extension.blocks if extension else [])
        if snapshot.missing_bytes(blocks):
            return
        if extension:
            self._most_or_raise(snapshot.size, free_memory.free_bytes())
            extension.take()
            self._next = None
        self.kept.pop()
        self._keep(snapshot, blocks)

    def fill_for_one_step(self, snapshot: WeightSnapshot, *, reuse: bool) -> bool:
        """Its memory is not lent out before `end_step`. With `reuse`, that may be a kept one's. False if none fits."""
        free, size = free_memory.free_bytes(), snapshot.size
        if reuse:
            self.end_step()
            spare = [] if self._extension else self._take_next(snapshot, free)
            self._for_one_step = spare or self._take_least_missed(snapshot, free)
            if self._for_one_step:
                snapshot.fill(self._for_one_step)
                return True
        fits = size + self.size <= self._room(free)
        if fits:
            snapshot.fill([PrivateBlock(size, self._memory)])
        return fits

    def end_step(self) -> None:
        blocks, self._for_one_step = self._for_one_step, []
        for block in blocks:
            block.seal()
        if blocks:
            self._next = NextMemory(blocks, self.budget, is_warm=True)

    def _keep(self, snapshot: WeightSnapshot, blocks: list[Block]) -> None:
        snapshot.fill(blocks)
        for block in blocks:
            block.seal()
        self.kept.append(snapshot)

    def _newest_can_stand_in(self, keys: set[int], free: int) -> bool:
        return any(newest.keys == keys and _are_reusable(newest.blocks, free) for newest in self.kept[-1:])

    def _take_next(self, snapshot: WeightSnapshot, free: int) -> list[Block]:
        waiting, self._next = self._next, None
        return waiting.take() if waiting and _suits(waiting.blocks, snapshot, free) else []

    def _take_least_missed(self, new: WeightSnapshot, free: int) -> list[Block]:
        if len(self.kept) < _FEWEST or any(snapshot.keys != self.kept[0].keys for snapshot in self.kept):
            return []
        at = self._least_missed(new)
        return self.kept.pop(at).blocks if _suits(self.kept[at].blocks, new, free) else []

    def _most_or_raise(self, size: int, free: int) -> int:
        most = self._most(size, free)
        if most < _FEWEST:
            raise CannotCopy(f"two copies of {size >> 20} MiB do not fit in the {self._room(free) >> 20} MiB allowed")
        return most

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


def _suits(blocks: list[Block], snapshot: WeightSnapshot, free: int) -> bool:
    return bool(blocks) and not snapshot.missing_bytes(blocks) and _are_reusable(blocks, free)


def _are_reusable(blocks: list[Block], free: int) -> bool:
    return all(block.is_reusable(free) for block in blocks)
