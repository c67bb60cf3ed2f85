"""The series of one attempt: which printed values are new readings, and which series is the loss."""

import math
from dataclasses import field
from typing import NamedTuple

from babysit.frozen import mutable, replace
from babysit.logs.attempts.series import SeriesBuilder
from babysit.logs.line.fields import (
    ONE_OF_SEVERAL,
    THE_LOSS,
    TOTAL_LOSS,
    describes_policy,
    is_whole_loss,
    loss_rank,
    words_of,
)
from babysit.logs.line.layout import Value
from babysit.model.log import Evidence, Series

_MOST_SERIES = 48
_ROOM_FOR_LOSSES = 16
_IN_PLACE_OF_A_LOSS = (("mse",), ("error",), ("err",), ("err", "g"))


class Moment(NamedTuple):
    """When a line was printed."""

    step: int | None
    epoch: float | None
    place: str  # all counters together: equal for two lines between which training did not move
    exact: bool  # the line itself names its step or batch
    on_bar: bool
    rank: str | None
    advances: int
    evidence: Evidence


@mutable
class Track:
    """One series, with what is needed to tell a new reading of it from a repeat."""

    builder: SeriesBuilder
    place: str = ""
    rank: str | None = None
    advances: int = 0  # when it was last printed
    repeats: int = 0  # frames for which a bar has moved on under the same value
    usual_repeats: int = 0


@mutable
class Readings:
    """The series of one attempt, by name."""

    tracks: dict[str, Track] = field(default_factory=dict)

    @property
    def has_reward(self) -> bool:
        return any(track.builder.role == "reward" for track in self.tracks.values())

    def take(self, value: Value, number: float, moment: Moment) -> bool:
        """Records a printed value, and returns whether it was a new reading."""
        track = self.tracks.get(value.name)
        if value.role == "train_loss" and number <= -1 and number.is_integer() and _is_placeholder(track, moment):
            return False
        if track is None and value.role == "train_loss" and not math.isfinite(number):
            track = self._ended_by(value)
        if track is None:
            essential = value.role not in ("other", "metric") and is_whole_loss(value.name)
            if len(self.tracks) >= _MOST_SERIES + (_ROOM_FOR_LOSSES if essential else 0):
                return False
            track = self.tracks[value.name] = Track(SeriesBuilder(value.name, value.role, value.rises))
        elif not _is_new(track, number, moment):
            track.place, track.advances = moment.place, moment.advances
            return False
        track.place, track.rank, track.advances = moment.place, moment.rank, moment.advances
        track.builder.add(number, moment.step, moment.epoch, moment.evidence)
        return True

    def _ended_by(self, value: Value) -> Track | None:
        """A loss that is first named when it is NaN is the loss so far, in the words of an error message."""
        loss = self.train_loss()
        if loss and loss.role == "train_loss" and is_whole_loss(value.name) and math.isfinite(loss.values[0]):
            return self.tracks[loss.name]
        return None

    def freeze(self) -> dict[str, Series]:
        """Returns every series so far, by name.

        Where the script prints each epoch's loss as well as each batch's, its own means are the better ones.
        """
        series = {name: track.builder.freeze() for name, track in self.tracks.items()}
        loss = self.train_loss()
        if loss and loss.many_per_epoch:
            for name, track in self.tracks.items():
                summary = (
                    track.builder.role == "train_loss" and is_whole_loss(name) and not track.builder.many_per_epoch
                )
                if summary and len(series[name].by_epoch) >= len(series[loss.name].by_epoch):
                    series[loss.name] = replace(series[loss.name], by_epoch=series[name].by_epoch)
        return series

    def train_loss(self) -> SeriesBuilder | None:
        """The series that best stands for the training loss, if any does."""
        builders = [track.builder for track in self.tracks.values() if track.builder.role == "train_loss"]
        # A name seen once, before another one that goes on, was a setting or a first test.
        since = max((builder.lines[-3] or 0 for builder in builders if builder.count > 2), default=0)
        current = [t for t in builders if t.count > 1 or is_whole_loss(t.name) or (t.lines[-1] or 0) >= since]
        errors = (track.builder for name, track in self.tracks.items() if words_of(name) in _IN_PLACE_OF_A_LOSS)
        loss = min(current, key=_precedence, default=None)
        if loss and loss_rank(loss.name) == ONE_OF_SEVERAL and loss.steps[-1] is not None:
            # The parts of one step may each have a line.
            broken = (one for one in current if one.steps[-1] == loss.steps[-1] and not math.isfinite(one.values[-1]))
            loss = next(broken, loss)
        return loss or next(errors, None)

    def eval_loss(self) -> SeriesBuilder | None:
        """The series that best stands for the evaluation loss, if any does."""
        builders = [track.builder for track in self.tracks.values() if track.builder.role == "eval_loss"]
        return min(
            builders,
            key=lambda builder: (not is_whole_loss(builder.name), "test" in words_of(builder.name), -builder.count),
            default=None,
        )


def _precedence(builder: SeriesBuilder) -> tuple[int, int, int, bool, bool]:
    rank = loss_rank(builder.name) or TOTAL_LOSS
    # Of several parts, one that is not finite speaks for the whole.
    return (
        max(rank, THE_LOSS) + describes_policy(builder.name),
        -(builder.lines[-1] or 0),
        rank,
        rank != ONE_OF_SEVERAL or math.isfinite(builder.values[-1]),
        not {"pg", "policy"}.intersection(words_of(builder.name)),
    )


def _is_placeholder(track: Track | None, moment: Moment) -> bool:
    """Pipeline stages that compute no loss print a negative whole number in its place."""
    return moment.rank is not None if track is None else track.builder.values[-1] > 0


def _is_new(track: Track, number: float, moment: Moment) -> bool:
    builder = track.builder
    last = builder.values[-1]
    same = number == last or (number != number and last != last)  # or both are NaN
    evaluated = builder.role in ("eval_loss", "metric")
    if moment.place != track.place:
        if not moment.on_bar or (moment.epoch != builder.epochs[-1] and moment.advances > track.advances + 1):
            return True
        if not same:
            track.usual_repeats, track.repeats = track.repeats, 0
            return True
        # A bar keeps showing a value until the script sets the next one.
        track.repeats += 1
        due = track.repeats % (track.usual_repeats + 1) == 0 or moment.epoch != builder.epochs[-1]
        return due and not evaluated
    if moment.on_bar and not same and track.repeats:
        track.usual_repeats, track.repeats = track.repeats, 0
        return True
    if moment.exact or moment.on_bar or moment.rank != track.rank or (evaluated and moment.place):
        # Of several ranks the first one speaks, unless another has no finite value.
        if moment.on_bar or not math.isfinite(number) or (moment.rank == track.rank and math.isfinite(last)):
            builder.amend(number, moment.evidence)
        return False
    return not (same and math.isfinite(number) and number != 0 and moment.place)
