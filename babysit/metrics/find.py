"""Finds the files that may hold metrics, without walking data folders."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice

from babysit.config.frameworks import known
from babysit.logs.files.find import is_metric_name, may_hold_output, modified
from babysit.logs.files.mlruns import main_metric_file
from babysit.probes.folders import shared_listing
from babysit.probes.mounts import leads_to_dead_mount, remote_mounts

_DEEPEST = 4
_MOST_FOLDERS = 120
_MOST_SUBFOLDERS = 12
_MOST_PER_FOLDER = 1500
_MOST_IN_ALL = 6000
_MOST_STRANGE_FILES = 200  # a folder that begins with this many other files holds data

_OUTPUT = r"(?i)(.*[_-])?(runs?|logs?|outputs?|out|results?|exps?|experiments?|metrics|tb|tensorboard|work_dirs|mlruns)"


def search(folders: Iterable[str], since: float) -> dict[str, float]:
    """Returns the metric files under `folders`, with when they were written.

    Goes into folders that are named for output or have changed `since`.
    """
    found: dict[str, float] = {}
    waiting = deque((folder, 0, False) for folder in dict.fromkeys(folders))
    seen: set[str] = set()
    budget = _MOST_IN_ALL
    while waiting and budget > 0 and len(seen) < _MOST_FOLDERS:
        place, depth, in_output = waiting.popleft()
        if (real := os.path.realpath(place)) in seen:
            continue
        seen.add(real)
        if metric := main_metric_file(real):
            found[metric] = modified(metric) or 0
            continue
        below: list[tuple[float, str, bool]] = []
        with suppress(OSError):
            count, files, subfolders = shared_listing(real, ("metrics", depth), partial(_sort_out, real, depth))
            budget -= count
            found |= {path: written for path in files if (written := modified(path)) is not None}
            for path, named in subfolders:
                if (changed := modified(path)) is not None and (named or in_output or changed >= since):
                    below.append((changed, path, named or in_output))
        if depth < _DEEPEST and not os.path.basename(real).startswith(("run-", "offline-run-", "checkpoint-")):
            waiting.extend((path, depth + 1, named) for _, path, named in sorted(below)[::-1][:_MOST_SUBFOLDERS])
    return found


def _sort_out(folder: str, depth: int) -> tuple[int, list[str], list[tuple[str, bool]]]:
    """How many entries were read, the metric files, and the subfolders, each with whether it is named for output."""
    facts, has_remote_mounts = known().files, bool(remote_mounts())
    meaning_of = _meanings(facts.metric_files, facts.own_folders, facts.output_folders)
    count, files, subfolders, strangers = 0, [], [], 0
    with os.scandir(folder) as entries:
        for entry in islice(entries, _MOST_PER_FOLDER):
            count += 1
            of_metrics, named, worth_entering = meaning_of(entry.name)
            try:  # `suppress` would take longer than the rest
                if has_remote_mounts and leads_to_dead_mount(entry):
                    continue
                if of_metrics and entry.is_file():
                    files.append(entry.path)
                elif not entry.is_dir():
                    strangers += 1
                elif named or worth_entering:
                    subfolders.append((entry.path, named))
            except OSError:
                continue
            if depth and strangers > _MOST_STRANGE_FILES:
                break
    return count, files, subfolders


@lru_cache(maxsize=1)
def _meanings(*_names_of_frameworks: tuple[str, ...]) -> Callable[[str], tuple[bool, bool, bool]]:
    """What a name says, remembered for as long as the frameworks' names stay: searches meet the same ones again."""
    return lru_cache(_MOST_IN_ALL)(
        lambda name: (is_metric_name(name), _is_named_for_output(name), may_hold_output(name))
    )


def _is_named_for_output(name: str) -> bool:
    facts = known().files
    return (
        bool(re.fullmatch(_OUTPUT, name)) or name.lower().removeprefix(".") in facts.own_folders + facts.output_folders
    )
