"""The filters and tests that rules and playbooks may use, besides Jinja's own. docs/writing-rules.md lists them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from babysit.engine import advice, exceptions, gpu_memory, leaps, learning, matching, numerics, rewards, series
from babysit.model.units import format_duration, format_number, format_size, parse_size


def power_of_two_below(value: float) -> int:
    """The largest power of two that is less than the value."""
    return 1 << max(math.ceil(math.log2(value)) - 1, 0)


FILTERS: dict[str, Callable[..., Any]] = {
    "against_training": learning.against_training,
    "begun_after": exceptions.begun_after,
    "blame": exceptions.blame,
    "bytes": parse_size,
    "capture": matching.capture,
    "divergence": numerics.divergence,
    "duration": format_duration,
    "ends_in_bare_error": exceptions.ends_in_bare_error,
    "falls_in_a_row": series.falls_in_a_row,
    "finite": series.finite,
    "frozen_weights": learning.frozen_weights,
    "gpu_memory": gpu_memory.gpu_memory,
    "has_lasting_leap": leaps.has_lasting_leap,
    "has_trained": advice.has_trained,
    "lacks_traceback_after": exceptions.lacks_traceback_after,
    "lasting_fall": rewards.lasting_fall,
    "levels": numerics.levels,
    "lines_after": matching.lines_after,
    "longest_earlier": series.longest_earlier,
    "loss_scale": numerics.loss_scale,
    "mean": series.mean,
    "median": series.median,
    "memory_phase": gpu_memory.memory_phase,
    "nan_behind_zeros": numerics.nan_behind_zeros,
    "nan_in_log": numerics.nan_in_log,
    "next_training": learning.next_training,
    "noise": series.noise,
    "number": format_number,
    "outcomes": exceptions.outcomes,
    "plus_percent": series.plus_percent,
    "power_of_two_below": power_of_two_below,
    "rate_when_bad": advice.rate_when_bad,
    "record_streak": numerics.record_streak,
    "regression": leaps.regression,
    "rise_over_lowest": series.rise_over_lowest,
    "rises_in_a_row": series.rises_in_a_row,
    "shift_of": rewards.shift_of,
    "shifts_since": rewards.shifts_since,
    "size": format_size,
    "size_in": matching.size_in,
    "sizes_in": matching.sizes_in,
    "smoothed": series.smoothed,
    "trailing": series.trailing,
    "unanswered_question": exceptions.unanswered_question,
    "uses_transformers": partial(advice.is_using, name="transformers"),  # in copies of earlier rules
    "weights_since": numerics.weights_since,
    "without_progress": numerics.without_progress,
}
TESTS: dict[str, Callable[..., bool]] = {
    "after": matching.is_after,
    "before": matching.is_before,
    "entered_by": exceptions.is_entered_by,
    "final": matching.is_final,
    "finite": math.isfinite,
    "matching": matching.is_matching,
    "raised_by": exceptions.is_raised_by,
    "running_away": numerics.is_running_away,
    "running_total": series.is_running_total,
    "using": advice.is_using,
}
