"""A series while it is being read, in bounded memory."""

import math
from dataclasses import dataclass, field

from babysit.model.log import Evidence, Role, Series

_MOST_POINTS = 600
_RECENT_POINTS = 200
_MOST_EPOCHS = 200


@dataclass
class Tally:
    name: str
    role: Role
    rises: bool | None
    values: list[float] = field(default_factory=list)
    steps: list[int | None] = field(default_factory=list)
    epochs: list[float | None] = field(default_factory=list)
    lines: list[int | None] = field(default_factory=list)
    epoch_means: list[float] = field(default_factory=list)
    in_epoch: int = 0  # readings behind the last mean
    many_per_epoch: bool = False
    count: int = 0
    best: float | None = None
    since_best: int = 0
    latest: Evidence | None = None
    went_nonfinite: Evidence | None = None

    def add(self, value: float, step: int | None, epoch: float | None, evidence: Evidence) -> None:
        if epoch is not None:
            self._add_to_epoch(value, epoch)
        self.values.append(value)
        self.steps.append(step)
        self.epochs.append(epoch)
        self.lines.append(evidence.line)
        self.count += 1
        self.latest = evidence
        self.since_best += 1
        if not math.isfinite(value):
            self.went_nonfinite = self.went_nonfinite or evidence
        else:
            self.went_nonfinite = None
            if self.best is None or (value > self.best if self.rises else value < self.best):
                self.best, self.since_best = value, 0
        if len(self.values) > _MOST_POINTS:
            for column in (self.values, self.steps, self.epochs, self.lines):
                del column[1:-_RECENT_POINTS:2]

    def _add_to_epoch(self, value: float, epoch: float) -> None:
        previous = self.epochs[-1] if self.epochs else None
        if previous is not None and int(previous) == int(epoch):
            self.in_epoch += 1
            self.many_per_epoch = True
            self.epoch_means[-1] += (value - self.epoch_means[-1]) / self.in_epoch
        else:
            self.in_epoch = 1
            self.epoch_means = [*self.epoch_means[-_MOST_EPOCHS:], value]

    def freeze(self) -> Series:
        return Series(
            name=self.name,
            role=self.role,
            rises=self.rises,
            values=tuple(self.values),
            steps=tuple(self.steps),
            epochs=tuple(self.epochs),
            lines=tuple(self.lines),
            by_epoch=tuple(self.epoch_means[:-1] if self.many_per_epoch else self.epoch_means),
            count=self.count,
            best=self.best,
            since_best=self.since_best,
            latest=self.latest,
            went_nonfinite=self.went_nonfinite,
        )
