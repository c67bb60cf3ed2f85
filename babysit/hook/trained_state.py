"""The optimizers that a process trains with, and empty snapshots of what they train."""

from __future__ import annotations

import time
import weakref
from typing import Any

from . import agreement
from .models import Models
from .moving_averages import MovingAverages
from .snapshots import CannotCopy, WeightSnapshot
from .step_checks import WeightCheck
from .trained_parameters import trained_by


class TrainedState:
    """It keeps no optimizer alive."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """An earlier model is not to be copied, checked or put back, even if the script keeps it."""
        self.optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # all that have stepped
        self.active: set[int] = set()  # those that have stepped since the last regular snapshot
        self.check = WeightCheck()
        self._earlier: set[int] = set()  # and in the stretch before it
        self._models: Models | None = None
        self._averages: MovingAverages | None = None

    @property
    def in_use(self) -> list[Any]:
        return [optimizer for key, optimizer in self.optimizers.items() if key in self.active | self._earlier]

    @property
    def parameters(self) -> list[Any]:
        return trained_by(list(self.optimizers.values()))

    @property
    def has_models(self) -> bool:
        return self._models is not None

    @property
    def models(self) -> Models:
        """Finding them is slow, so it is done once after each new optimizer."""
        if self._models is None:
            self._models = Models(self.parameters)
            self._averages = MovingAverages(self._models)
        return self._models

    def mend_averages(self) -> tuple[int, int]:
        """As `MovingAverages.mend`."""
        return self._averages.mend() if self._averages else (0, 0)

    def meet(self, optimizer: Any, *, same_models: bool = False) -> None:
        self.active.add(id(optimizer))
        if id(optimizer) not in self.optimizers:
            self.optimizers[id(optimizer)] = optimizer
            if not (
                same_models and self._models and self._models.names.keys() >= set(map(id, trained_by([optimizer])))
            ):
                self._models = None

    def begin_stretch(self) -> None:
        self.active, self._earlier = set(), self.active

    def wraps_another(self, optimizer: Any) -> bool:
        return any(id(value) in self.optimizers and value is not optimizer for value in vars(optimizer).values())

    def spoilt(self) -> list[int]:
        """The ids of the parameters in use that have gone bad."""
        return self.check.look(trained_by(self.in_use), loss_is_bad=True)[0]

    def snapshot(self, step: int, optimizers: list[Any], loss: float, *, suspect: bool) -> WeightSnapshot | None:
        """An empty snapshot of the present state. None if the weights are bad."""
        if agreement.count() > 1 and not self.models.replicated:
            raise CannotCopy("its ranks may hold different weights, as it does not use DistributedDataParallel")
        if any("Zero" in type(optimizer).__name__ for optimizer in optimizers) and agreement.count() > 1:
            raise CannotCopy("its optimizer's state is sharded")
        bad, norm = self.check.look(trained_by(optimizers), loss_is_bad=suspect)
        if bad or (suspect and len(optimizers) < len(self.in_use) and self.spoilt()):  # another's may be the cause
            return None
        snapshot = WeightSnapshot(step, optimizers, self.models)
        snapshot.time, snapshot.weight_norm, snapshot.loss = time.time(), norm, loss
        return snapshot
