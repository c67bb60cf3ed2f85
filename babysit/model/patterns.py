"""Regular expressions. The user's own run under a time limit, since one that backtracks would hang babysit."""

import re
from functools import cache
from typing import Any, Protocol

MOST_S = 1
# Stands in a hit's groups where the pattern gave up, so that its rule is skipped and not taken for quiet.
TOO_SLOW = "too slow"

_limited: set[str] = set()


class Pattern(Protocol):
    def search(self, string: str, /) -> re.Match[str] | None: ...


class _Limited:
    def __init__(self, source: str) -> None:
        import regex  # unlike `re`, it can be interrupted in any thread

        self._compiled: Any = regex.compile(source)

    def search(self, string: str, /) -> re.Match[str] | None:
        """Raises TimeoutError, from then on at once."""
        try:
            if self._compiled:
                found: re.Match[str] | None = self._compiled.search(string, timeout=MOST_S)
                return found
        except TimeoutError:
            self._compiled = None
        raise too_slow()


def too_slow() -> TimeoutError:
    return TimeoutError(f"a regular expression took more than {MOST_S} s on one line; it probably backtracks")


def limit_time_of(source: str) -> None:
    _limited.add(source)


def compiled(source: str) -> Pattern:
    return _limited_pattern(source) if source in _limited else re.compile(source)


@cache
def _limited_pattern(source: str) -> Pattern:
    return _Limited(source)
