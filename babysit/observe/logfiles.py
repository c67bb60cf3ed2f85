"""Finds the files in a project that may be logs, without walking its data."""

import os
import re
from collections import deque
from contextlib import suppress
from itertools import islice
from pathlib import Path

_LOG = re.compile(r"(?!requirements|readme|license|vocab|merges|cmakelists).*\.(log|txt|out|err)|log|stdout", re.I)
_NOT_OUTPUT = re.compile(
    r"\..*|wandb|issues|node_modules|site-packages|__pycache__|venv|env|data|datasets?|tests?|docs"
)
_DEEPEST = 4
_MOST_PER_FOLDER = 2000
_MOST_IN_ALL = 20_000


def candidate_logs(folder: Path) -> list[Path]:
    """Newest first."""
    found: list[tuple[float, str]] = []
    waiting, budget = deque([(str(folder), 0)]), _MOST_IN_ALL
    while waiting and budget > 0:
        place, depth = waiting.popleft()
        with suppress(OSError), os.scandir(place) as entries:
            for entry in islice(entries, _MOST_PER_FOLDER):
                budget -= 1
                with suppress(OSError):
                    if entry.is_dir(follow_symlinks=depth == 0):
                        if depth < _DEEPEST and not _NOT_OUTPUT.fullmatch(entry.name):
                            waiting.append((entry.path, depth + 1))
                    elif _LOG.fullmatch(entry.name) and entry.is_file() and entry.stat().st_size:
                        found.append((entry.stat().st_mtime, entry.path))
    return [Path(path).resolve() for _, path in sorted(found, reverse=True)]


def modified(path: Path | str) -> float | None:
    with suppress(OSError):
        return os.stat(path).st_mtime
    return None
