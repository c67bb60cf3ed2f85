"""Finds the logs of jobs that ended beside a live one before babysit had seen them."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from babysit.files import open_regular
from babysit.jobs.processes import own_logs
from babysit.launch.infer import infer
from babysit.logs.files.companions import companions_of
from babysit.logs.files.find import is_metric_file, modified
from babysit.model.config import RunConfig
from babysit.model.job import Found
from babysit.model.log import Digest

_MOST_SAMPLED = 30
_MOST_CODE = 1 << 20


def ended_beside(
    live: Sequence[Found], candidates: Sequence[Path], taken: Collection[Path], sample: Callable[[Path], Digest | None]
) -> list[Path]:
    """Returns those candidates that show training, were written while a live job ran, and are not its own output.

    `taken` are the logs that are known to be some run's.
    """
    since = min((found.handle.started_at for found in live if found.handle.started_at), default=float("inf"))
    logs = [log for log in candidates if log not in taken and not is_metric_file(log)]
    if not (logs := [log for log in logs[:_MOST_SAMPLED] if (modified(log) or 0) >= since]):
        return []
    outputs = [log for found in live for log in (found.launch.log, found.launch.error_log, *found.other_logs) if log]
    outputs += own_logs(found.handle.root.pid for found in live if found.handle.root)  # which it may open at any time
    theirs = {*outputs, *(part for log in outputs for part in companions_of(log))}
    alike = {kind for log in outputs for kind in _kinds_of(Path(log))}
    named = "\n".join(map(_command_and_code, live))

    def is_a_job(log: Path) -> bool:
        if str(log) in theirs or log.name in named or not (digest := sample(log)) or not digest.shows_training:
            return False
        # A script may open a second log only to add a line, and so it has no writer and no ending either.
        return bool(digest.attempt.hits) or (bool(alike & _kinds_of(log)) and not _may_be_named(log, named))

    return list(filter(is_a_job, logs))


def _kinds_of(log: Path) -> set[Path]:
    """The logs of two jobs lie side by side, or have one name in folders that do."""
    return {log.parent / f"*{log.suffix}", log.parent.parent / "*" / log.name}


def _may_be_named(log: Path, code: str) -> bool:
    """As `f"{name}.log"` or `name + "_loss.log"` would name it."""
    endings = re.findall(rf"""(?:[}}"']|%\w)([\w.-]*{re.escape(log.suffix)})["']""", code)
    return log.name.endswith(tuple(endings))


def _command_and_code(found: Found) -> str:
    return "\n".join([*found.launch.argv, *map(_text_of, infer(found.launch, RunConfig()).code_files)])


def _text_of(path: str) -> str:
    with suppress(OSError), open_regular(path) as file:
        return file.read(_MOST_CODE).decode(errors="replace")
    return ""
