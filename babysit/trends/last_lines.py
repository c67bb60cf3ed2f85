"""Tells what a job has to say from what a tracker prints for as long as the process lives."""

import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse

from babysit.config.frameworks import known

_TAIL_BYTES = 8192
_UPLOADED = rb"([\d.]+ ?[KMG]?B) ?(?:of|/) ?[\d.]+ ?[KMG]?B"
_OF_WORK = rb"(?i)eval|valid|\btest|scor|generat|predict|infer|sampl|decod|\bsav|export|\d ?(?:/|of) ?\d|\d%"
_OF_WAITING = rb"(?i)wait|retry|alive|heartbeat|keep.?alive|time.?out|timed out|warn|error|nccl|gloo|\bgpu|\bcpu|\bmem"


def last_words(logs: Iterable[str]) -> dict[str, int]:
    """Digests of each log's last line of its own, and of how much a tracker last said that it had uploaded."""
    words: dict[str, int] = {}
    for log in logs:
        own, heartbeats = _sorted_tail(log)
        if own:
            words[log] = zlib.crc32(own[-1])
        if amounts := [amount for line in heartbeats if (amount := re.search(_UPLOADED, line))]:
            words[f"{log} uploaded"] = zlib.crc32(amounts[-1][1])
    return words


def account_of_work(logs: Iterable[str], *, evaluating: bool) -> int | None:
    """A digest of the last lines that tell of work, as an evaluation's do. A heartbeat only repeats its words."""
    accounts = []
    for log in logs:
        lines, _ = _sorted_tail(log)
        if lines and not re.search(_OF_WAITING, last := lines[-1]):
            repeated = _wording(last) in map(_wording, lines[:-1])
            accounts += [last] if evaluating or not repeated or re.search(_OF_WORK, last) else []
    return zlib.crc32(b"".join(accounts)) if accounts else None


def _wording(line: bytes) -> list[bytes]:
    return re.findall(rb"\b[^\W\d]+\b", line)


def ends_in_heartbeat(log: str) -> bool:
    """Whether a log's last line is one that a tracker prints for as long as the process lives."""
    return any(map(_is_heartbeat, _tail(log)[-1:]))


def _sorted_tail(log: str) -> tuple[list[bytes], list[bytes]]:
    """The job's own last lines, and a tracker's. Most logs have none of a tracker's, which one search shows."""
    lines, facts = _tail(log), known().log
    whole = b"\n".join(lines)
    if not any(word.encode() in whole for word in (*facts.tags, *facts.heartbeats)):
        return lines, []
    return list(filterfalse(_is_heartbeat, lines)), list(filter(_is_heartbeat, lines))


def _is_heartbeat(line: bytes) -> bool:
    facts = known().log
    return any(tag.encode() in line[:80] for tag in facts.tags) or any(w.encode() in line for w in facts.heartbeats)


def _tail(log: str) -> list[bytes]:
    with suppress(OSError), open(log, "rb") as file:
        cut = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        lines = file.read(_TAIL_BYTES).splitlines()
        return [line for line in (lines[1:] if cut and len(lines) > 1 else lines) if line.strip()]
    return []
