"""Tells every rank whether any has a bad loss, while their devices are busy with the backward pass."""

from __future__ import annotations

import math
from collections import deque
from time import monotonic, sleep

from . import agreement
from .tensors import PendingValues, torch

_BAD = 1 << 32  # that a rank adds to the count of answers
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.0001, 0.002
_LONGEST_WAIT_S = 10  # for a rank whose backward pass is over
_KEPT_KEYS = 8


class LossPoll:
    """It waits no longer than for a sound gradient, so a rank whose hook is off hangs nobody."""

    def __init__(self) -> None:
        self._keys: deque[str] = deque()

    @property
    def is_possible(self) -> bool:
        """A store in a file would grow with every step."""
        if agreement.count() == 1:
            return True
        store = agreement.store()
        while hasattr(store, "underlying_store"):
            store = store.underlying_store
        return isinstance(store, torch.distributed.TCPStore)

    def any_bad(self, step: int, is_bad: bool, gradient: PendingValues) -> bool:
        """Where the gradient is bad, all ranks get the same answer."""
        ranks = agreement.count()
        if ranks == 1:
            return is_bad
        store, key = agreement.store(), agreement.key(f"loss/{step}")
        answers = store.add(key, _BAD if is_bad else 1)
        if agreement.is_first():
            self._keys.append(key)
            if len(self._keys) > _KEPT_KEYS:
                store.delete_key(self._keys.popleft())
        pause_s, deadline = _FIRST_PAUSE_S, math.inf
        while answers < ranks and monotonic() < deadline:
            if deadline == math.inf and gradient.is_ready():
                if math.isfinite(gradient.values()[0]):
                    return False
                deadline = monotonic() + _LONGEST_WAIT_S
            sleep(pause_s)
            answers, pause_s = store.add(key, 0), min(2 * pause_s, _LONGEST_PAUSE_S)
        return bool(answers >= _BAD)
