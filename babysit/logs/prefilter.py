"""Finds which patterns match a line, running a regex only where one of its literals occurs."""

import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ahocorasick_rs import AhoCorasick

if sys.version_info >= (3, 11):
    from re import _parser as regex_parser  # type: ignore[attr-defined]
else:
    import sre_parse as regex_parser

_SHORTEST_LITERAL = 3


class Patterns:
    def __init__(self, patterns: Mapping[str, tuple[str, ...]]) -> None:
        self._entries = [(key, pattern) for key, group in patterns.items() for pattern in group]
        self.fingerprint = hashlib.sha256(repr(self._entries).encode()).hexdigest()[:16]
        self._always: set[int] = set()
        owners: dict[str, set[int]] = {}
        for at, (_, pattern) in enumerate(self._entries):
            literals = _required_literals(regex_parser.parse(pattern))
            if not literals:
                self._always.add(at)
            for literal in literals:
                owners.setdefault(literal.lower(), set()).add(at)
        self._owners = list(owners.values())
        self._automaton = AhoCorasick(list(owners))

    def matches(self, line: str) -> Iterator[tuple[str, dict[str, str | None]]]:
        """Each key at most once, with the groups of its first pattern that matches."""
        found = self._automaton.find_matches_as_indexes(line.lower(), overlapping=True)
        matched = set()
        for at in sorted(self._always.union(*(self._owners[literal] for literal, _, _ in found))):
            key, pattern = self._entries[at]
            if key not in matched and (match := re.search(pattern, line)):
                matched.add(key)
                yield key, match.groupdict()


def _required_literals(parsed: Any) -> list[str]:
    """Strings of which every match holds at least one; empty if there are none worth searching for."""
    options: list[list[str]] = []
    run = ""
    for operator, argument in [*parsed, (None, parsed)]:
        if operator is regex_parser.LITERAL:
            run += chr(argument)
            continue
        options.append([run])
        run = ""
        if operator is regex_parser.SUBPATTERN:
            options.append(_required_literals(argument[3]))
        elif operator is regex_parser.BRANCH:
            branches = [_required_literals(branch) for branch in argument[1]]
            if all(branches):
                options.append([literal for branch in branches for literal in branch])
    best = max(options, key=lambda option: min(map(len, option), default=0))
    return best if min(map(len, best), default=0) >= _SHORTEST_LITERAL else []
