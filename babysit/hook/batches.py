"""The size of the batches that a process trains on."""

from __future__ import annotations

from collections import deque
from typing import Any

from . import graph

RECENT = 9
_PASSES_A_GUESS = 128
_MOST_LOADERS = 8


class Batches:
    def __init__(self) -> None:
        self._sizes: deque[int] = deque(maxlen=RECENT)
        self._loader_sizes: list[int] = []
        self._fetched: tuple[int | None, int, int] | None = None  # the latest batch: its size, workers and step
        self._workers: int | None = None
        self._from_loader = False
        self._guess_due = 0

    def facts(self) -> dict[str, Any]:
        size = usual(self._sizes) or (self._fetched and self._fetched[0])
        return {"batch_size": size, "workers": self._workers, "loader_batch_sizes": self._loader_sizes}

    def fetched(self, size: int | None, workers: int, step: int) -> None:
        if size and size not in self._loader_sizes:
            self._loader_sizes = [*self._loader_sizes[1 - _MOST_LOADERS :], size]
        self._fetched = size, workers, step

    def trained_on(self, step: int) -> None:
        """The latest batch, unless that is from steps ago and so an evaluation's."""
        size = None
        if self._fetched and step <= self._fetched[2] + 1:
            size, self._workers, _ = self._fetched
        self._from_loader = bool(size)
        if size:
            self._sizes.append(size)

    def guess(self, loss: Any, passes: int) -> None:
        """Where no loader gave the batch, the graph may tell."""
        if not self._from_loader and (passes <= RECENT or passes >= self._guess_due):
            self._guess_due = passes + _PASSES_A_GUESS
            if size := graph.batch_size(loss):
                self._sizes.append(size)


def pieces(rows: int, size: int) -> list[slice]:
    """The fewest parts of a batch that hold at most `size` rows each, as even as can be."""
    count = -(-rows // size)
    return [slice(rows * at // count, rows * (at + 1) // count) for at in range(count)]


def usual(recent: deque[int]) -> int | None:
    """The usual one of the latest values. The median: an epoch's last batch or step may be short."""
    ordered = sorted(recent.copy())
    return ordered[len(ordered) // 2] if ordered else None
