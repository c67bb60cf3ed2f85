"""A command line: which word is the script, and reading and setting its flags."""

from collections.abc import Sequence
from pathlib import Path


def script_index(argv: Sequence[str]) -> int:
    """Flags after this word are the script's own."""
    for at, word in enumerate(argv):
        if word.endswith(".py") or (at > 0 and argv[at - 1] == "-m"):
            return at
    return 0


def default_name(argv: Sequence[str]) -> str:
    return Path(argv[script_index(argv)]).name.removesuffix(".py")


def given_flags(argv: Sequence[str]) -> dict[str, str | None]:
    """The script's flags with their values, None for a switch. The last one wins."""
    flags: dict[str, str | None] = {}
    words = argv[script_index(argv) + 1 :]
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        name, equals, value = word.partition("=")
        if equals:
            flags[name] = value
        elif word.startswith("--"):
            flags[word] = None if following.startswith("--") else following
    return flags


def set_flag(argv: Sequence[str], flag: str, value: str | None) -> tuple[str, ...]:
    """Changes the flag where it stands, in the style that it has, or adds it."""
    words = list(argv)
    for at in range(len(words) - 1, script_index(words), -1):
        if words[at].startswith(f"{flag}="):
            words[at] = f"{flag}={value}"
            return tuple(words)
        if words[at] == flag:
            has_value = at + 1 < len(words) and not words[at + 1].startswith("--")
            words[at + 1 : at + 1 + has_value] = [] if value is None else [value]
            return tuple(words)
    if value is None:
        return (*words, flag)
    return (*words, flag, value) if flag.startswith("-") else (*words, f"{flag}={value}")
