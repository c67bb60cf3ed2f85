"""The filters that rules and playbooks may use, besides Jinja's own."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from babysit.model.units import format_duration, format_number, format_size, parse_size


def finite(values: Iterable[float]) -> list[float]:
    return [value for value in values if math.isfinite(value)]


def rises_in_a_row(values: Sequence[float]) -> int:
    """How many times the values went up, counted back from the last one."""
    count = 0
    for later, earlier in pairwise(reversed(values)):
        if not later > earlier:
            break
        count += 1
    return count


def falls_in_a_row(values: Sequence[float]) -> int:
    return rises_in_a_row([-value for value in values])


def median(values: Iterable[float]) -> float | None:
    ordered = sorted(finite(values))
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[~middle]) / 2 if ordered else None


def mean(values: Iterable[float]) -> float | None:
    usable = finite(values)
    return sum(usable) / len(usable) if usable else None


def power_of_two_below(value: float) -> int:
    return 1 << max(math.ceil(math.log2(value)) - 1, 0)


FILTERS: dict[str, Callable[..., Any]] = {
    "bytes": parse_size,
    "duration": format_duration,
    "falls_in_a_row": falls_in_a_row,
    "finite": finite,
    "mean": mean,
    "median": median,
    "number": format_number,
    "power_of_two_below": power_of_two_below,
    "rises_in_a_row": rises_in_a_row,
    "size": format_size,
}
TESTS: dict[str, Callable[..., bool]] = {"finite": math.isfinite}
