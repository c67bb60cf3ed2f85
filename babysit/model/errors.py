"""Errors that are the user's to fix."""

from collections.abc import Iterable


class BabysitError(Exception):
    """Shown as one message, with exit status 3 and no traceback."""


class NoRunError(BabysitError):
    """Nothing to watch was found. The message says what was looked for."""


class Refusal(BabysitError):
    """A repair is not possible or not allowed. The message says why, and what would make it so."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The tail of an "unknown name" message: the nearest known name, or a short list of them."""
    import difflib

    names = sorted(known)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"; did you mean '{close[0]}'?"
    return f"; known: {', '.join(names)}" if 0 < len(names) <= 20 else ""
