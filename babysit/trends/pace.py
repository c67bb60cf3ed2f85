"""How fast a run goes, by the log's own clock where it has one and by babysit's where it has not."""

from itertools import pairwise
from typing import Literal

from babysit.frozen import frozen, replace
from babysit.model.snapshot import Run

Unit = Literal["step", "epoch", "trial"]
Samples = list[tuple[float, float]]  # seconds into the run, seconds per unit

_MOST_MARKS = 96
_RECENT_MARKS = 16
_ENOUGH_SAMPLES = 8


@frozen
class Marks:
    """When each position was reached. They are spread evenly, so that early and late ones are equally noisy."""

    unit: Unit = "step"
    times: tuple[float, ...] = ()
    positions: tuple[float, ...] = ()
    spacing_s: float = 1

    def reached(self, unit: Unit, position: float, time: float) -> "Marks":
        """Returns the marks with this position added if one is due. They start over if the count goes back."""
        if unit != self.unit or not self.times or position < self.positions[-1]:
            return Marks(unit=unit, times=(round(time, 2),), positions=(position,))
        if position == self.positions[-1] or time - self.times[-1] < self.spacing_s:
            return self
        return replace(self, times=(*self.times, round(time, 2)), positions=(*self.positions, position))

    def thinned(self) -> "Marks":
        """Returns every other mark, with a wider spacing, once there are too many."""
        if len(self.times) <= _MOST_MARKS:
            return self
        spacing_s = 1.8 * (self.times[-1] - self.times[0]) / _MOST_MARKS
        return replace(self, times=self.times[::2], positions=self.positions[::2], spacing_s=spacing_s)

    def latest(self) -> "Marks":
        """Returns only the recent marks."""
        return replace(self, times=self.times[-_RECENT_MARKS:], positions=self.positions[-_RECENT_MARKS:])

    def samples(self) -> Samples:
        """Returns (seconds since the first mark, seconds per unit) for each stretch between marks."""
        marks = zip(self.times, self.positions, strict=True)
        return [(end - self.times[0], (end - start) / (to - at)) for (start, at), (end, to) in pairwise(marks)]


@frozen
class Pace:
    """A run's speed as babysit timed it: over the attempt, of late, and by trial."""

    whole: Marks = Marks()  # of this attempt
    recent: Marks = Marks()
    trials: Marks = Marks()

    @property
    def steps_per_s(self) -> float | None:
        times, steps = self.recent.times, self.recent.positions
        if self.recent.unit != "step" or len(times) < 2:
            return None
        return (steps[-1] - steps[0]) / (times[-1] - times[0])


def record_pace(pace: Pace, run: Run, advanced_at: float, now: float) -> Pace:
    """Returns the pace with the run's present step or epoch, and its latest trial, marked."""
    if run.trials:
        pace = replace(pace, trials=pace.trials.reached("trial", max(t.number for t in run.trials), now).thinned())
    unit: Unit = "epoch" if run.counts_by_epoch else "step"
    position = run.progress.epoch if run.counts_by_epoch else run.progress.step
    if position is None:
        return pace
    whole, recent = (marks.reached(unit, position, advanced_at) for marks in (pace.whole, pace.recent))
    return replace(pace, whole=whole.thinned(), recent=recent.latest())


def training_samples(run: Run, pace: Pace) -> tuple[Unit, Samples]:
    """Returns the unit and samples of training's speed: the log's if it has enough, else babysit's own."""
    logged, own = [sample for sample in run.attempt.pace if sample[1] > 0], pace.whole.samples()
    use_log = len(logged) >= min(len(own), _ENOUGH_SAMPLES)
    return (run.attempt.pace_unit, logged) if use_log else (pace.whole.unit, own)


def trial_samples(run: Run, pace: Pace) -> Samples:
    """Returns the seconds that trials took, by the log's clock or else by babysit's.

    Of complete trials: one that failed or was pruned is short for a reason of its own.
    """
    durations = trial_durations(run)
    if not durations:
        return pace.trials.samples()
    return [(elapsed, seconds) for elapsed, seconds, outcome in durations if outcome == "complete" and seconds > 0]


def trial_durations(run: Run) -> list[tuple[float, float, str]]:
    """Seconds into the sweep, seconds taken and outcome, of each trial but the first."""
    timed = [(trial.ended, trial) for trial in run.trials if trial.ended is not None]
    return [
        (end - timed[0][0], (end - start) / max(trial.number - previous.number, 1), trial.outcome)
        for (start, previous), (end, trial) in pairwise(timed)
    ]


def units_left(run: Run, unit: Unit) -> float | None:
    """Returns the steps or epochs still to go; None if that is unknown, as it always is for trials."""
    progress = run.progress
    done, total = (progress.step, progress.max_steps) if unit == "step" else (progress.epoch, progress.max_epochs)
    if unit == "step" and not total:
        return _steps_left_by_epochs(run)
    return None if unit == "trial" or done is None or not total else max(total - done, 0)


def _steps_left_by_epochs(run: Run) -> float | None:
    """For a log that counts global steps, but gives its total in epochs."""
    now, first, loss = run.progress, run.attempt.first_progress, run.loss
    if not loss or not now.max_epochs or now.step is None or first.step is None or first.epoch is None:
        return None
    if now.epoch is None or now.epoch <= first.epoch or now.epoch not in loss.epochs:
        return None
    began = loss.steps[loss.epochs.index(now.epoch)]
    if began is None or began <= first.step:
        return None
    counts_from_one = first.epoch >= 1 and all(epoch == int(epoch) for epoch in (first.epoch, now.epoch))
    per_epoch = (began - first.step) / (now.epoch - first.epoch)
    return max((now.max_epochs - now.epoch + counts_from_one) * per_epoch - (now.step - began), 0)


def eta(run: Run, unit: Unit, samples: Samples) -> float | None:
    """Estimates the seconds until training ends.

    By the last third of the run, evaluations and saves included; by the log's own word until there is one.
    """
    left = units_left(run, unit)
    if left is None or len(samples) < 3:
        return run.progress.eta_s
    return left * seconds_per_unit(samples[-max(len(samples) // 3, 2) - 1 :])


def seconds_per_unit(samples: Samples) -> float:
    """Returns the mean time that a unit took.

    Over the stretch from the first sample to the last. The longest gap is left out, as it may be a night's sleep.
    """
    stretches = sorted((end - start, seconds) for (start, _), (end, seconds) in pairwise(samples) if end > start)
    if len(stretches) > 2 and stretches[-1][0] > 10 * stretches[-2][0]:
        stretches.pop()
    if not stretches:
        return samples[-1][1]
    return sum(span for span, _ in stretches) / sum(span / seconds for span, seconds in stretches)
