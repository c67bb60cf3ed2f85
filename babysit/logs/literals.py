"""The letters that every match of a regular expression must hold.

Python's own parser takes ten times as long, on every start. What this one does not understand it leaves out,
which can only make a pattern be tried more often.
"""

import re
from collections.abc import Iterator

Clause = list[str]  # at least one of these occurs

_SHORTEST = 3
_TOKEN = (
    r"(?P<text>(?:[^\\\[(){|*+?.^$]|\\[^A-Za-z0-9])+)"
    r"|(?P<open>\((?:\?(?:P<\w+>|[-a-zA-Z]*:|<?[=!]|>))?(?![?]))"
    r"|(?P<flags>\(\?[a-zA-Z]+\))"
    r"|(?P<odd>\(\?|\\[xuUN0-9])"
    r"|(?P<gap>\\[bsdWAZ][*+?]?|[\^$])"
    r"|(?P<optional>[*?]|\{0?(?:,\d*)?\})"
    r"|\[\^?\]?(?:[^\]\\]|\\.)*\]|\{[\d,]*\}|\\.|(?s:.)"
)
LETTERS = bytes([*range(ord("A"), ord("Z") + 1), *range(ord("a"), ord("z") + 1)])
_NOT_LETTERS = bytes(range(256)).translate(None, LETTERS)
_LOWER = bytes(range(256)).lower()


def letters_of(text: str) -> bytes:
    return text.encode(errors="replace").translate(_LOWER, _NOT_LETTERS)


def required_letters(pattern: str) -> list[Clause]:
    """Clauses that all hold for the letters of any line that matches, the most telling first."""
    tokens = [(token.lastgroup, token[0]) for token in re.finditer(_TOKEN, pattern)]
    if any(kind == "odd" or (kind in ("flags", "open") and re.match(r"\(\?[a-z]*x", text)) for kind, text in tokens):
        return []
    return sorted(_group(iter(tokens)), key=_strength, reverse=True)


def _strength(clause: Clause) -> int:
    return min(map(len, clause))


def _group(tokens: Iterator[tuple[str | None, str]]) -> list[Clause]:
    branches: list[list[Clause]] = [[]]
    run = ""  # literal text, up to here
    last: list[Clause] = []  # of the group that has just closed
    for kind, text in tokens:
        if kind == "optional":
            run, last = run[:-1], []
        branches[-1] += last
        last = []
        if kind == "text":
            run += text
            continue
        if kind in ("gap", "flags"):
            run += " "  # it matches no letter, so the letters on either side stay together
            continue
        branches[-1] += _clause(run)
        run = ""
        if text == ")":
            break
        if text == "|":
            branches.append([])
        elif kind == "open":
            inner = _group(tokens)
            last = [] if text.endswith("!") else inner
    branches[-1] += last + _clause(run)
    if len(branches) == 1:
        return branches[0]
    return [[word for branch in branches for word in max(branch, key=_strength)]] if all(branches) else []


def _clause(run: str) -> list[Clause]:
    letters = letters_of(run).decode() if len(run) >= _SHORTEST else ""
    return [[letters]] if len(letters) >= _SHORTEST else []
