"""Tells whether an optimizer's step is a new step of the job, or a further part of one. A GAN's has two parts."""

from __future__ import annotations


class StepSharing:
    """Optimizers are given by id, and `steps` is the job's so far."""

    def __init__(self) -> None:
        self.present: set[int] = set()  # those that have had a part in the latest step
        self.first_steps: dict[int, int] = {}  # of each living one that has stepped
        self.regular: set[int] = set()  # those of the present model that have stepped twice

    def joins(self, key: int, steps: int) -> bool:
        """One that comes late to those of the present step takes over from them, as in a new stage."""
        if key in self.present or not self.present:
            return False
        return key in self.first_steps or all(steps <= self.first_steps.get(at, 0) + 1 for at in self.present)

    def take_part(self, key: int, steps: int) -> bool:
        """Returns whether that begins a new step."""
        joins = self.joins(key, steps)
        if key in self.first_steps:
            self.regular.add(key)
        self.present = {*self.present, key} if joins else {key}
        return not joins

    def forget(self, key: int) -> None:
        self.first_steps.pop(key, None)
        self.present.discard(key)
        self.regular.discard(key)
