"""Facts about a run's loss and weights that take more than a line to work out. Rules use them as filters."""

import math
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, Literal

from babysit.engine.matching import is_matching
from babysit.engine.series import finite, longest_earlier, median, smoothed, trailing
from babysit.frozen import frozen
from babysit.model.finding import Grade
from babysit.model.log import Hit, Series
from babysit.model.snapshot import Run

_BLOWN_UP_WEIGHTS = 1000  # times their first norm
_ZEROS_OF_A_DEAD_JOB = 5
_HUGE_LOSS = 10_000
_ADVANCES_AFTER_A_NOTICE = 20  # with as many and no further notice, the loss scale has held


def record_streak(series: Series | None, like: float | str) -> int:
    """The streak of that value at the end, if it is longer than any that the run has got over; else 0."""
    streak = trailing(series.values, like) if series else 0
    return streak if series and streak > longest_earlier(series.values, like) else 0


def nan_behind_zeros(run: Run, readings: int, patience: int) -> Literal["confirmed", "suspected"] | None:
    """Whether a loss of 0 stands for NaN, as some trainers print it. `patience` holds if it never had another."""
    zeros = record_streak(run.loss, 0)
    if run.loss is None or zeros < readings:
        return None
    before, norm = run.loss.values[:-zeros], next(iter(run.attempt.with_role("grad_norm")), None)
    no_gradient = not (norm and (norm.last or 0) > 0)
    # A loss of 0 is normal in GRPO, and so are a few NaN gradient norms while fp16 finds its scale.
    nan_norms = record_streak(norm, "nan") >= (
        readings if before else patience if run.job.live else _ZEROS_OF_A_DEAD_JOB
    )
    nan_evaluation = run.eval_loss and run.eval_loss.nonfinite_streak and no_gradient and before and before[-1] > 0.01
    blew_up = before and (not math.isfinite(before[-1]) or before[-1] > 100 * max(abs(before[0]), 1))
    if nan_norms or nan_evaluation or blew_up:
        return "confirmed"
    line = run.loss.latest.text if run.loss.latest else ""
    if before:
        level = min(before[-3:])
        fell_off = (zeros >= 5 and len(before) >= 3 and level > 0.1) or (zeros >= 4 and level > 2)
        return "suspected" if fell_off and "learning_rate" in line and no_gradient else None
    # A trainer that skips every step that overflows never starts its schedule.
    rates = run.attempt.with_role("lr")
    never_stepped = "learning_rate" in line and rates and not any(max(rate.values) for rate in rates)
    return "suspected" if zeros >= 5 and never_stepped and "reward" not in line else None


@frozen
class LoggedNan:
    """What the log says of a loss that is not finite."""

    printed: bool  # for long enough to count
    from_the_start: bool
    hidden: str | None  # behind zeros: confirmed or suspected
    doubtful: bool  # its lines may not be about the training loss at all


def nan_in_log(run: Run, params: Mapping[str, Any]) -> LoggedNan:
    """Reads the end of the training loss, by the `params` of the rule `loss-nan`."""
    loss, live = run.loss, run.job.live
    line = loss.latest.text if loss and loss.latest else ""
    skips = run.says_it_skips or is_matching(line, params["skipped"])
    printed = record_streak(loss, "nan") >= (params["patient_readings"] if skips else params["readings"] if live else 1)
    from_the_start = printed and loss is not None and not finite(loss.values)
    hidden = nan_behind_zeros(run, params["readings"], params["patient_readings"])
    not_begun = from_the_start and is_matching(line, params["placeholder"])
    other = printed and loss is not None and (loss.name == "unnamed loss" or is_matching(line, params["other_text"]))
    doubtful = not_begun or (live and (hidden == "suspected" or other))
    return LoggedNan(printed=printed, from_the_start=from_the_start, hidden=hidden, doubtful=doubtful)


@frozen
class WeightEvidence:
    finite: bool | None = None  # None where nothing but the log speaks of them
    grade: Grade = "read"
    saved_since: bool = False  # a sound checkpoint was


def weights_since(run: Run, time: float) -> WeightEvidence:
    """What is known of the weights, from the hook or else from a checkpoint. A sound one counts from `time` on."""
    hook, save = run.hook, run.last_save
    saved = bool(save and save.contents.health == "sound" and save.modified > time)
    if not run.job.live and (hook.weight_growth or 0) > _BLOWN_UP_WEIGHTS:  # a script may give up just short of NaN
        return WeightEvidence(finite=False, grade="witnessed", saved_since=saved)
    if hook.weights_finite is not None:
        return WeightEvidence(finite=hook.weights_finite, grade="witnessed", saved_since=saved)
    if saved or (save and save.contents.health == "nonfinite"):
        return WeightEvidence(finite=saved, grade="measured", saved_since=saved)
    return WeightEvidence()


def without_progress(run: Run, seconds: float, now: float) -> float:
    """How many of the last `seconds` the job lived through without a witnessed step on finite weights."""
    since_step = now - (run.hook.stepped_at or 0) if run.hook.weights_finite else seconds
    return min(seconds, since_step) - (0 if run.job.live else run.log_age_s or 0)


@frozen
class Levels:
    """A loss's latest readings against its earlier ones. Levels below 1 count as 1 at the start."""

    recent: tuple[float, ...]  # the finite ones
    start: float
    best: float
    known: bool  # there are both recent and earlier readings


def levels(series: Series, readings: int) -> Levels:
    """The levels against which a loss is judged to have diverged.

    Many losses begin near 0 and grow, and one reading may be wild, so these are medians with a floor.
    """
    recent, earlier = (
        [v for v in part if math.isfinite(v)] for part in (series.values[-readings:], series.values[:-readings])
    )
    start = max(abs(median(earlier[:1] + earlier[:3]) or 0), 1)
    best = max(abs(min(smoothed(earlier, 5), default=start)), start / 100)
    return Levels(recent=tuple(recent), start=start, best=best, known=bool(recent and earlier))


def is_running_away(series: Series) -> bool:
    """Whether a loss has plainly blown up.

    A millionfold above its first reading and still rising, so that there is no need to wait for more.
    """
    values = series.values
    if len(values) < 3 or not (math.isfinite(values[-1]) and values[0] > 0.01):
        return False
    first = max(values[0], 1)
    return values[-1] > max(first * 1e6, 10 * values[1]) and values[-2] > first * 1e4


@frozen
class Divergence:
    """A finite loss against its earlier levels."""

    climbed: bool
    still_up: bool  # it climbed earlier, and has not been near its start since
    start: float  # its first reading, or the hook's where it blew up before that
    from_the_start: bool  # it blew up before its first reading, which its learning rate gives away
    settling: bool  # it has come down since it first rose, as the loss of a new stage does
    lr: float  # the highest that was logged


def _start_far_below(run: Run, logged: tuple[float, ...], readings: int, times: float) -> float | None:
    """The first loss that the hook saw, if its latest and the log's are all so many times that."""
    seen = finite(run.hook.loss.values) if run.hook.loss and run.hook.models == 1 else []
    if len(seen) <= readings or not logged or min(*seen[-readings:], *logged) < max(abs(seen[0]), 1) * times:
        return None
    return seen[0]


def _is_still_up(series: Series, readings: int, high: float, highest: float) -> bool:
    """Whether the readings at the end that are all `high` include so many in a row that were `highest`."""
    up = list(takewhile(lambda value: value >= high, reversed(finite(series.values))))
    return any(min(up[at - readings : at]) >= highest for at in range(readings, len(up) + 1))


def divergence(run: Run, readings: float, times_start: float, times_best: float) -> Divergence:
    """Whether the last `readings` of the training loss are all so many times its first level, and its best."""
    series = run.loss or Series(name="loss")
    loss = levels(series, int(readings))
    recent, high = median(loss.recent) or 0, loss.start * times_start
    lr = max((rate for rates in run.attempt.with_role("lr") for rate in finite(rates.values)), default=0)
    from_the_start = loss.known and lr > 1 and min(recent, loss.start) > _HUGE_LOSS
    first_high = next((value for value in finite(series.values) if value >= high), 0)
    climbed = is_running_away(series) or (loss.known and min(loss.recent) >= max(high, loss.best * times_best))
    unlogged = None if climbed else _start_far_below(run, loss.recent, int(readings), times_start * times_best)
    return Divergence(
        climbed=climbed or unlogged is not None,
        still_up=_is_still_up(series, int(readings), high, loss.best * times_best),
        start=next(iter(series.values), 0) if unlogged is None else unlogged,
        from_the_start=from_the_start,
        settling=bool(loss.recent) and not from_the_start and recent < first_high,
        lr=lr,
    )


@frozen
class LossScale:
    """The loss scale under fp16, from its series or from the trainer's notices of overflows."""

    series: Series | None
    by_notice: bool  # a notice is the latest word on it
    scale: float | None
    fell: bool


def loss_scale(run: Run, notice: Hit | None, overflows: float) -> LossScale:
    """The latest loss scale, and whether so many `overflows` have lowered it. `notice` has a group `scale`."""
    series = max(reversed(run.attempt.with_role("loss_scale")), key=lambda one: one.count, default=None)
    by_notice = notice is not None and (not series or (notice.evidence.line or 0) >= (series.lines[-1] or 0))
    scale = _number(notice.groups.get("scale")) if notice and by_notice else series.last if series else None
    told = notice and notice.count >= overflows and (not by_notice or notice.advances_after < _ADVANCES_AFTER_A_NOTICE)
    highest = max(series.values) if series and series.count > 1 else 0
    halved = highest > 0 and scale is not None and highest >= scale * 2**overflows
    return LossScale(series=series, by_notice=by_notice, scale=scale, fell=bool(told or halved))


def _number(text: str | None) -> float:
    try:
        return float(text or 0)
    except ValueError:
        return 0
