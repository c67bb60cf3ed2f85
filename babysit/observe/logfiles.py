"""Finds the files in a project that may be logs, without walking its data."""

import os
import re
from collections import deque
from contextlib import suppress
from itertools import islice
from pathlib import Path

from babysit.observe.companions import runs_among

_LOG = (
    r"(?i)(?!requirements|readme|license|vocab|merges|cmakelists)"
    r"(.*\.(log|txt|out|err|stdout|stderr|[oe]\d{3,})|log|stdout|stderr|workerlog\.\d+)(\.rank\d+)?"
)
_METRICS = (
    r"(?i).*\.(csv|tsv|jsonl|ndjson|wandb)|.*tfevents\..*|trainer_state\.json"
    r"|.*(metrics|history|log|scalars|losses|result|progress|stats)\.json"
)
_NOT_OUTPUT = r"\..*|wandb|issues|node_modules|site-packages|__pycache__|venv|env|data|datasets?|tests?|docs"
_DEEPEST = 4
_MOST_PER_FOLDER = 2000
_MOST_IN_ALL = 20_000
_MOST_METRIC_FILES = 8


def candidate_logs(folder: Path) -> list[Path]:
    """The main log of each run, newest first; then metric files, which stand in where no log shows training."""
    written: dict[str, float] = {}
    metrics: list[tuple[float, str]] = []
    waiting, budget = deque([(str(folder), 0)]), _MOST_IN_ALL
    while waiting and budget > 0:
        place, depth = waiting.popleft()
        with suppress(OSError), os.scandir(place) as entries:
            for entry in islice(entries, _MOST_PER_FOLDER):
                budget -= 1
                with suppress(OSError):
                    if entry.name in ("wandb", ".wandb"):
                        metrics += [(modified(run) or 0, str(run)) for run in Path(entry).glob("latest-run/*.wandb")]
                    elif entry.is_dir(follow_symlinks=depth == 0):
                        if depth < _DEEPEST and may_hold_output(entry.name):
                            waiting.append((entry.path, depth + 1))
                    elif re.fullmatch(_LOG, entry.name) and entry.is_file() and entry.stat().st_size:
                        written[entry.path] = entry.stat().st_mtime
                    elif is_metric_name(entry.name) and entry.is_file() and entry.stat().st_size:
                        metrics.append((entry.stat().st_mtime, entry.path))
    logs = [(max(map(written.__getitem__, run)), run[0]) for run in runs_among(written)]
    newest = [*sorted(logs, reverse=True), *sorted(metrics, reverse=True)[:_MOST_METRIC_FILES]]
    return [Path(path).resolve() for _, path in newest]


def is_metric_name(name: str) -> bool:
    return re.fullmatch(_METRICS, name) is not None


def may_hold_output(folder_name: str) -> bool:
    return re.fullmatch(_NOT_OUTPUT, folder_name) is None


def modified(path: Path | str) -> float | None:
    with suppress(OSError):
        return os.stat(path).st_mtime
    return None
