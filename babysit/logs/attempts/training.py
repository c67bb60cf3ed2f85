"""Applies one line's counters, bar and values to an attempt."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from babysit.frozen import replace
from babysit.logs.attempts.attempt import AttemptState
from babysit.logs.attempts.progress import BarFrame, Count
from babysit.logs.attempts.readings import Moment
from babysit.logs.line.bars import duration_of
from babysit.logs.line.fields import UNNAMED_LOSS, is_whole_loss
from babysit.logs.line.layout import Layout, Value, as_evaluation, with_plain_signs
from babysit.logs.line.prefixes import Span, seconds_of
from babysit.model.log import Evidence

_MOST_KINDS = 8
_MOST_OPENINGS = 24
_MOST_DIGITS = 15


class ParsedLine(NamedTuple):
    """One message with its layout, and the numbers of its counters and bar."""

    text: str
    layout: Layout
    counts: list[Count]
    frame: BarFrame | None
    rank: str | None
    clock: str | None
    evidence: Evidence
    under_bar: bool  # rich wraps a bar's values onto the next line
    skipped: bool  # lines before this one were passed over


def counts_of(text: str, layout: Layout) -> list[Count]:
    """Reads the numbers of a line's counters, at the places that its layout gives."""
    counts = []
    for unit, name, _, at, total in layout.counters:
        printed = text[at[0] : at[1]]
        # A logger that prints every number as a float, as in `epoch:3.000`, still counts whole epochs.
        fraction = "." in printed and len(printed) < 30 and printed[-1] not in "kKM" and "+" not in printed
        number = float(printed) if fraction and not ("/" in name and printed.endswith(".000")) else integer_at(text, at)
        counts.append(Count(unit, name, number, integer_at(text, total) if total else None))
    return counts


def frame_of(text: str, layout: Layout) -> BarFrame | None:
    """Reads the numbers of a line's bar; None if it has no bar."""
    if (bar := layout.bar) is None:
        return None
    return BarFrame(
        bar.purpose,
        integer_at(text, bar.at),
        integer_at(text, bar.total) if bar.total else None,
        duration_of(text[bar.elapsed[0] : bar.elapsed[1]][:12]) if bar.elapsed else None,
        duration_of(text[bar.left[0] : bar.left[1]][:12]) if bar.left else None,
        bar.of_steps,
    )


def integer_at(text: str, span: Span) -> int:
    """Reads the whole number at `span`, which may have commas or an exponent, or end in k, K or M."""
    printed = text[span[0] : span[1]][:_MOST_DIGITS]
    if printed.isdigit():
        return int(printed)
    return round(
        float(printed.replace(",", "").rstrip("kKM")) * {"k": 1000, "K": 1000, "M": 1_000_000}.get(printed[-1], 1)
    )


def _number(printed: str) -> float:
    """A comma parts thousands where it can, and is a decimal mark where it cannot."""
    if not printed.isascii():
        printed = with_plain_signs(printed)
    if "," in printed:
        thousands = "." in printed or re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", printed)
        printed = printed.replace(",", "" if thousands else ".")
    return float(printed)


def is_training(attempt: AttemptState, line: ParsedLine) -> bool:
    """Whether a loss on this line is the training loss, given what came before it."""
    layout = line.layout
    if not layout.trains:
        return False
    if line.frame:
        return attempt.tracker.is_training_bar(line.frame, trains=True, wary=False)
    if attempt.under_heading and not (line.counts or layout.says_training):
        return False
    if attempt.under_heading and not layout.says_training and attempt.tracker.stands_at(line.counts, layout.kind):
        return False
    if _sums_up(attempt, line):
        return False
    if line.under_bar or not attempt.training_kinds or layout.kind in attempt.training_kinds:
        return True
    if attempt.just_said("finished"):
        return any(count.total or count.unit != "epoch" for count in line.counts)
    if layout.says_training or any(count.unit == "epoch" for count in line.counts):
        return True
    return not (attempt.just_said("evaluating") or (attempt.evaluated_at == attempt.advances and not line.counts))


def _sums_up(attempt: AttemptState, line: ParsedLine) -> bool:
    """Whether a loss without a counter follows an evaluation, in a run whose loop always prints one."""
    if line.counts or line.under_bar or line.layout.says_training or list(attempt.finite_losses) != [""]:
        return False
    return attempt.evaluated_at == attempt.advances


def without_side_number(attempt: AttemptState, line: ParsedLine) -> ParsedLine:
    """Returns the line without its unnamed number, if the attempt has a named loss.

    Beside a named loss, the number of `Step 3: 0.5` is something else, unless it is a NaN at a later step.
    """
    value = line.layout.values[0]
    loss = attempt.readings.train_loss()
    if loss is None or loss.name == UNNAMED_LOSS:
        return line
    reached = {"epoch": loss.epochs[-1], "step": loss.steps[-1]}
    later = any((at := reached.get(count.unit)) is not None and count.at > at for count in line.counts)
    if later and not math.isfinite(_number(line.text[value.at[0] : value.at[1]])):
        return line._replace(layout=replace(line.layout, values=(value._replace(name=loss.name),)))
    return line._replace(layout=replace(line.layout, values=(), trains=False, evaluates=True))


def is_stray_nan(attempt: AttemptState, line: ParsedLine) -> bool:
    """Whether a NaN stands on a line with no counter that the training loop does not print, as in `cat: loss nan`."""
    at = next(value.at for value in line.layout.values if value.role == "train_loss")
    placed, seen = line.counts or line.frame or line.under_bar, attempt.finite_losses
    opening = "" if placed else ":" + re.split(r"\d", line.text[line.layout.prefix.starts[-1] : at[0]])[0].strip()[:40]
    if math.isfinite(_number(line.text[at[0] : at[1]])):
        if placed or opening in seen or len(seen) < _MOST_OPENINGS:
            seen[opening] = seen.get(opening, 0) + 1
        return False
    return not placed and bool(seen) and seen.get(opening, 0) < max(seen.get("", 0), 1)


def take_line(attempt: AttemptState, line: ParsedLine, trains: bool) -> None:
    """Updates an attempt's progress, series and pace from one line. `trains` says that it holds the training loss."""
    layout, tracker, frame = line.layout, attempt.tracker, line.frame
    values: Sequence[Value] = layout.values
    if layout.trains and not trains:
        # After the end it is the whole run's mean; otherwise it belongs to the evaluation under way.
        summary = not frame and attempt.just_said("finished")
        values = [as_evaluation(value) for value in values if not (summary and value.role == "train_loss")]
    evaluates = layout.evaluates or (layout.trains and not trains)
    moved = _take_counts(attempt, line, trains, evaluates)
    if frame is not None and _take_frame(attempt, line, frame, trains):
        moved = True
    # The losses that an error's message lists are not printed the way the loop prints them.
    in_message = attempt.failed and not (frame or line.counts or layout.kind in attempt.training_kinds)
    if trains:
        tracker.loss_was_printed()
        if layout.kind not in attempt.training_kinds:
            attempt.training_kinds = [*attempt.training_kinds[-_MOST_KINDS:], layout.kind]
    if not (trains or moved or attempt.advances):
        values = [value for value in values if value.role in ("eval_loss", "metric", "reward")]  # the rest are settings
    fresh = _take_values(attempt, line, values, trains) if values else False
    if moved or (fresh and not (frame or line.under_bar or in_message)):
        attempt.advance(line.evidence, frame is not None)
        _take_clock(attempt, line)
    elif evaluates and not frame:
        attempt.activity += 1
    if evaluates:
        attempt.evaluated_at = attempt.advances
    if attempt.under_heading and (moved or any(value.role in ("train_loss", "eval_loss") for value in values)):
        attempt.under_heading = 0
    if attempt.first_progress is None and (trains or (moved and attempt.advances == 1)):
        attempt.first_move = attempt.progress()
        attempt.first_progress = attempt.first_move if trains else None
    if frame and frame.purpose == "evaluation":
        attempt.take_hit("evaluating", {}, line.evidence)


def _take_counts(attempt: AttemptState, line: ParsedLine, trains: bool, evaluates: bool) -> bool:
    """Whether they show training moving."""
    tracker, layout, moved = attempt.tracker, line.layout, False
    if line.frame and line.frame.purpose == "chore" and not trains:
        return False
    for count in line.counts:
        if count.unit == "epoch":
            if tracker.epoch is not None and count.at < tracker.epoch and not evaluates:
                # Only a heading that starts the epochs over, or follows a resumption, announces a restart.
                if count.total or count.at <= (tracker.first_epoch or 0) or attempt.just_said("resumed"):
                    tracker.announced = count.at
            else:
                moved = tracker.take_epoch(count, trains, isinstance(count.at, float), layout.may_be_setting)
    if evaluates and attempt.training_kinds:
        return False  # its steps may be its own, and its epoch says no more than that the script is running
    for count in line.counts:
        if count.unit != "epoch" and not (evaluates and count.unit == "batch"):
            moved = tracker.take_step(count, layout.kind if trains else None, layout.may_be_setting) or moved
    return moved


def _take_frame(attempt: AttemptState, line: ParsedLine, frame: BarFrame, trains: bool) -> bool:
    """Whether it shows training moving."""
    tracker = attempt.tracker
    if frame.purpose == "inner":
        activity = attempt.activity
        attempt.take_other_frame(frame)
        return attempt.activity > activity and frame.at > 0
    if frame.purpose == "epochs":
        if tracker.epoch is None or tracker.epoch_bar:
            tracker.epoch_bar = True
            count = Count("epoch", "", frame.at, frame.total)
            return tracker.take_epoch(count, trains=False, fractional=False, tentative=False) and frame.at > 0
        tracker.max_epochs = tracker.max_epochs or frame.total
    else:
        wary = attempt.advances > 0 and (attempt.failed or attempt.just_said("finished"))
        wary = wary or (frame.purpose == "unnamed" and attempt.just_said("evaluating"))
        if trains or (not line.layout.trains and tracker.is_training_bar(frame, trains=False, wary=wary)):
            if tracker.bar and tracker.bar.total != frame.total:
                attempt.paces.pop("bar", None)  # another bar counts in other units
            if frame.elapsed is not None:
                attempt.take_time("bar", frame.elapsed, frame.at, line.skipped)
                attempt.bar_times = None if frame.left is None else (frame.elapsed, frame.left)
            return tracker.take_frame(frame, trains)
    attempt.take_other_frame(frame)
    if frame.purpose == "unnamed" and frame.elapsed is None and tracker.bar and tracker.bar.at == tracker.bar.total:
        attempt.evaluated_at = attempt.advances  # Keras gives `evaluate` and `predict` no label
    return False


def _take_values(attempt: AttemptState, line: ParsedLine, values: Sequence[Value], trains: bool) -> bool:
    """Whether there was a new reading of the training loss."""
    tracker, text = attempt.tracker, line.text
    counter_state, epoch, exact = tracker.stepper(), tracker.epoch, False
    step = counter_state.at if counter_state else None
    for count in line.counts:
        if count.unit == "epoch":
            epoch = count.at
        else:
            exact = True
    own = [count.at for count in line.counts] if trains or not attempt.training_kinds else None
    if own is None:
        place = f"{epoch} {attempt.advances}"
    elif own or tracker.bar or counter_state or epoch is not None:
        place = f"{epoch} {step} {own} {tracker.bar and tracker.bar.at}"
    else:
        place = ""
    if line.frame and line.frame.purpose == "inner":
        place = f"{place} {line.frame.at}"
    on_bar = line.under_bar or (line.frame is not None and (trains or line.frame.purpose in ("training", "inner")))
    moment = Moment(step, epoch, place, exact, on_bar, line.rank, attempt.advances, line.evidence)
    fresh = False
    for value in values:
        number = _number(text[value.at[0] : value.at[1]])
        if attempt.readings.take(value, number, moment) and value.role == "train_loss":
            fresh = True
    if fresh and line.layout.may_be_setting and not is_whole_loss(values[0].name):
        # A lone `aux_loss: 0.4` may be a setting, until it is printed again.
        return attempt.readings.tracks[values[0].name].builder.count > 1
    return fresh


def _take_clock(attempt: AttemptState, line: ParsedLine) -> None:
    if line.clock is None:
        return
    clock, tracker = seconds_of(line.clock), attempt.tracker
    attempt.take_time("any", clock, 0, line.skipped)
    if counter_state := tracker.stepper():
        attempt.take_time("step", clock, counter_state.at, line.skipped)
    timed = attempt.paces.get("epoch")
    if tracker.epoch is not None and (timed is None or timed.count != tracker.epoch):
        attempt.take_time("epoch", clock, tracker.epoch, line.skipped)
