"""Makes text safe to show: no secrets, and no terminal escapes."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from babysit.files import open_regular
from babysit.report.secret_names import is_secret
from babysit.report.secret_shapes import Span, find_secrets

HIDDEN = "[redacted]"

_ESCAPE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\)"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_SHORTEST_SECRET = 6
_MOST_SOURCE_BYTES = 1 << 18
_TELLING_START = 12  # of a long secret that was cut off along with its line

# Values learned from commands, environments and source, which a log may print with nothing to mark them as secret.
_known: set[str] = set()


def known_secrets() -> set[str]:
    """The set of all that this process hides, to which it must add what a worker of its own has learnt."""
    return _known


def remember_secrets(argv: Sequence[str], env: Mapping[str, str]) -> None:
    """Learns the secrets in a command and its environment, so that they are hidden wherever they appear."""
    flags = [(flag, value) for flag, value in pairwise(argv) if _is_flag(flag) and not value.startswith("--")]
    assigned = [(name, value) for name, _, value in (word.partition("=") for word in argv) if is_secret(name, value)]
    pairs = [*env.items(), *flags, *assigned, *(("", text) for text in (*argv, " ".join(argv)))]
    _remember(secret for name, value in pairs for secret in _secrets_of(name, value))


@lru_cache(maxsize=2048)  # the runs of a project share most of their environment
def _secrets_of(name: str, value: str) -> list[str]:
    return [value] * is_secret(name, value) + [value[start:end] for start, end in find_secrets(value)]


def remember_secrets_in(files: Iterable[str]) -> None:
    """Learns the keys that are written out in a job's scripts, settings or `.env`. Each file is read once."""
    for file in files:
        with suppress(OSError):
            _remember_file(file, os.stat(file).st_mtime_ns)


@cache
def _remember_file(file: str, _written: int) -> None:
    with open_regular(file) as opened:
        text = opened.read(_MOST_SOURCE_BYTES).decode(errors="replace")
    found = (text[start:end] for start, end in find_secrets(text))
    # After `password =`, source may have a variable's name, which is not to be hidden everywhere.
    _remember(secret for secret in found if not re.fullmatch(r"[a-z_.]+\d?|[A-Z_]+", secret))


def _remember(secrets: Iterable[str]) -> None:
    for secret in secrets:
        forms = {secret, *(line.strip() for line in secret.splitlines() if not line.startswith("-----"))}
        if not secret.isalnum():
            from urllib.parse import quote, unquote

            forms |= {unquote(secret), quote(secret, safe="", errors="replace"), repr(secret)[1:-1]}
        _known.update(form for form in forms if len(form) >= _SHORTEST_SECRET)


@cache
def _remember_own_secrets() -> None:
    """A job that babysit never saw alive may well have had this environment."""
    remember_secrets((), os.environ)


def clean(text: str) -> str:
    """The text without secrets or terminal escapes."""
    if not text.isprintable():
        text = re.sub(_CONTROL, "", re.sub(_ESCAPE, "", text))
    if len(text) < _SHORTEST_SECRET:
        return text
    _remember_own_secrets()
    pieces, done = [], 0
    for start, end in sorted([*_known_in(text), *find_secrets(text)]):
        if start >= done and not text.startswith(HIDDEN[:-1], start):
            pieces += [text[done:start], HIDDEN]
            done = end
        elif start < done:
            done = max(done, end)
    return "".join([*pieces, text[done:]])


def _known_in(text: str) -> Iterable[Span]:
    for secret in tuple(_known):  # another thread may be adding to it
        # A path or a URL shares its beginning with harmless ones.
        opening = secret if secret.startswith("/") or "://" in secret else secret[:_TELLING_START]
        at = text.find(opening)
        while at >= 0:
            end = at + len(os.path.commonprefix([text[at : at + len(secret)], secret]))  # noqa: RUF071
            goes_on = text[end : end + 1].isalnum()
            if end - at < len(secret):
                found = not goes_on
            elif secret.isdigit() or (secret.isalpha() and len(secret) < _TELLING_START):
                found = not goes_on and not re.search(r"(?:[^\W_]|\d\.)$", text[max(at - 2, 0) : at])  # 0.123456
            else:
                found = True
            if found:
                yield at, end
            at = text.find(opening, end)


def clean_output(text: str) -> str:
    """A job's live output: like `clean`, but progress bars keep their carriage returns."""
    return "\r".join(map(clean, text.split("\r")))


def clean_data(data: Any) -> Any:
    """`clean` over every string of JSON data. What stands under a secret's key, or after its flag, is hidden whole."""

    @cache  # a report of many runs repeats its keys and most of its words
    def text(name: str | None, value: str) -> str:
        return HIDDEN if name is not None and is_secret(name, value) else clean(value)

    def cleaned(name: str | None, value: Any) -> Any:
        if isinstance(value, dict):
            return {text(None, key): cleaned(key, item) for key, item in value.items()}
        if isinstance(value, list):
            pairs = zip(["", *value], value, strict=False)
            return [
                cleaned(before if _is_flag(before) and not _is_flag(item) else None, item) for before, item in pairs
            ]
        return text(name, value) if isinstance(value, str) else value

    return cleaned(None, data)


def _is_flag(word: object) -> bool:
    return isinstance(word, str) and word.startswith("-") and "=" not in word
