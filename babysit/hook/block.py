"""What the kinds of memory for snapshots have in common."""

from __future__ import annotations

import ctypes
import mmap
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any

from .tensors import torch


class Block(ABC):
    """Memory that is written between `claim` and `seal`, and read within `reading`."""

    _map: mmap.mmap

    def __init__(self, size: int) -> None:
        self.size = (size // mmap.PAGESIZE + 1) * mmap.PAGESIZE

    @abstractmethod
    def is_reusable(self, free: int) -> bool:
        """Whether it may hold another snapshot, where `free` bytes are free."""

    @abstractmethod
    def claim(self) -> Any:
        """Returns its bytes as a tensor."""

    @abstractmethod
    def seal(self) -> None:
        """From then on it gives way to the job."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[bool]:
        """Yields whether it still holds what it did. If so, it does until the end."""

    @abstractmethod
    def warm(self, start: int, size: int, *, in_background: bool) -> None:
        """Has the kernel supply a part of a new one, which gives way to the job as a sealed one does."""

    def _zero(self, start: int, size: int, *, in_background: bool) -> None:
        """In the background, Python's lock is free meanwhile, and torch's threads are left alone."""
        if in_background:
            ctypes.memset(ctypes.addressof(ctypes.c_char.from_buffer(self._map, start)), 0, size)
        else:
            self._bytes()[start : start + size].fill_(0)

    def _bytes(self) -> Any:
        """Not kept: a thread that frees a tensor as Python exits can abort the process."""
        return torch.frombuffer(self._map, dtype=torch.uint8)
