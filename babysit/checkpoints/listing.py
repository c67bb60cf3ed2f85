"""Lists the files and subfolders of a folder that may be checkpoints. A folder is read again only once it changes."""

import os
import re
import time
from contextlib import suppress
from fnmatch import translate
from functools import lru_cache
from itertools import islice

from babysit.config.frameworks import known
from babysit.filenames import is_checkpoint_name, is_record_name
from babysit.probes.folders import shared_listing

_NOT_OUTPUT = ("data", "dataset", "datasets", "node_modules", "site-packages", "__pycache__")
_MOST_ENTRIES = 50_000
_MOST_STRANGERS = 2000  # a folder that has this many other files holds data
_SETTLED_S = 60  # a folder's time moves in ticks, by a clock that may be a file server's


def listing(folder: str, names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Returns the paths of the files that are named like checkpoints, or by `names`, and those of the subfolders.

    Of subfolders that differ only in their numbers, the highest come first, each series in turn.
    """
    with suppress(OSError):
        status = os.stat(folder)
        if time.time() - status.st_ctime > _SETTLED_S:
            return _remembered(folder, names, (status.st_ino, status.st_ctime_ns))
        return shared_listing(folder, names, lambda: _read(folder, names))
    return [], []


def _read(folder: str, names: tuple[str, ...], _version: object = None) -> tuple[list[str], list[str]]:
    facts = known().files
    skipped, unfinished = {*_NOT_OUTPUT, *facts.own_folders}, _any_of(facts.unfinished)
    files, subfolders, strangers = [], [], 0
    with os.scandir(folder) as entries:
        for entry in islice(entries, _MOST_ENTRIES):
            if entry.name.startswith(".") or entry.name in skipped or unfinished.match(entry.name):
                continue
            with suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    subfolders.append(entry.name)
                # The name comes first, since asking about a link waits for the mount that it leads to.
                elif _may_be_checkpoint(entry.name, names) and entry.is_file():
                    files.append(entry.path)
                elif (strangers := strangers + 1) > _MOST_STRANGERS:
                    break
    return files, [os.path.join(folder, name) for name in _latest_first(subfolders)]


_remembered = lru_cache(maxsize=1024)(_read)


@lru_cache(maxsize=4096)
def _may_be_checkpoint(name: str, names: tuple[str, ...]) -> bool:
    return is_checkpoint_name(name) or (_any_of(names).match(name) is not None and not is_record_name(name))


@lru_cache(maxsize=64)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)")


def _latest_first(names: list[str]) -> list[str]:
    series: dict[str, list[tuple[list[int], str]]] = {}
    split = re.compile(r"([0-9]+)").split
    for name in names:
        pieces = split(name)
        series.setdefault("0".join(pieces[::2]), []).append((list(map(int, pieces[1::2])), name))
    ranked = [(rank, name) for one in series.values() for rank, (_, name) in enumerate(sorted(one, reverse=True))]
    return [name for _, name in sorted(ranked)]
