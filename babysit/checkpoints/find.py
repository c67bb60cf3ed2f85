"""Finds checkpoints on disk, without walking the data sets that may lie beside them."""

import glob
import heapq
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from babysit.checkpoints.listing import listing
from babysit.config.frameworks import known
from babysit.filenames import WEIGHT_SUFFIXES
from babysit.model.checkpoint import Checkpoint
from babysit.probes.folders import names_in

_NUMBERED_FOLDER = r"(?i)(checkpoint|ckpt|(global_)?step|epoch|iter)[-_]?\d+|.*\.ckpt"
_FOLDER_PARTS = (*WEIGHT_SUFFIXES, ".bin", ".distcp", ".metadata")
_COMPONENT = r"(?i)model|optim|sched|rng|state|shard|rank|weights|params|adapter|ema"
_WHOLE = r"(?i)(.*[^a-z])?(last|latest|best|final)([^a-z].*)?"
_SHARD = (
    r"(?i)rank|shard|-of-|states?[-_.]|consolidated|(optimizer|scheduler|model|sampler)_\d\.(bin|safetensors)|distcp"
)
_PROJECT_MARKS = {".babysit", ".git", "babysit.yaml", "pyproject.toml", "train.py"}
_MOST_ENTRIES = 2000
_MOST_FOLDERS = 200
_MOST_BY_TIME = 100


def find_checkpoints(folders: Iterable[str], depth: int = 3, names: Sequence[str] = ()) -> list[Checkpoint]:
    """Lists the checkpoints in `folders`, oldest first and not yet inspected.

    `folders` may be glob patterns, and may name checkpoints outright.
    `names` are glob patterns of further files that count, whatever their kind.
    """
    places = [place for folder in folders for place in ([folder] if os.path.exists(folder) else glob.glob(folder))]
    paths = {path for place in places for path in _search(place, depth, names)}
    # A link such as latest.pt only points to one of the others.
    if links := set(filter(os.path.islink, paths)):
        targets = set(map(os.path.realpath, paths - links))
        paths -= {link for link in links if os.path.realpath(link) in targets}
    return sorted(filter(None, map(describe, paths)), key=lambda checkpoint: (checkpoint.modified, checkpoint.path))


def describe(path: str) -> Checkpoint | None:
    """The checkpoint at a path as it is now; None if it has gone."""
    with suppress(OSError):
        whole = os.stat(path)
        parts = [entry.stat() for entry in files_in(path)] if stat.S_ISDIR(whole.st_mode) else [whole]
        size = sum(part.st_size for part in parts)
        return Checkpoint(path=path, size=size, modified=max(part.st_mtime for part in parts or [whole]))
    return None


def files_in(folder: str, depth: int = 2) -> Iterator[os.DirEntry[str]]:
    """Yields the files in a folder, and in its subfolders down to `depth`."""
    for entry in _entries(folder):
        if entry.is_file():
            yield entry
        elif depth and entry.is_dir(follow_symlinks=False):
            yield from files_in(entry.path, depth - 1)


def run_folder_of(checkpoint: str) -> str:
    """The folder that a script means by its run folder, where only a checkpoint in it is known."""
    return _run_folder_around(os.path.dirname(checkpoint.rstrip("/")))


@lru_cache(maxsize=256)
def _run_folder_around(place: str) -> str:
    folder = Path(place)
    return str(folder.parent if folder.name in ("checkpoints", "ckpts", "weights") else folder)


def pointer_for(checkpoint: str) -> str | None:
    """The name of the file beside this checkpoint that must name it, for a library that is given the folder above."""
    for name, marks in known().files.pointers.items():
        if any(os.path.isfile(os.path.join(checkpoint, mark)) for mark in marks):
            return name
    return None


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(islice(entries, _MOST_ENTRIES))
    return []


def _is_one_checkpoint(folder: str) -> bool:
    """A folder of parts that are only of use together."""
    names = names_in(folder, _MOST_ENTRIES)
    if names & _PROJECT_MARKS:
        return False
    facts = known().files
    if any(map(names.issuperset, facts.checkpoint_folders)):
        return True
    if not re.fullmatch(_NUMBERED_FOLDER, os.path.basename(folder)):
        return False
    files = [entry.name for entry in files_in(folder)]
    parts = {name for name in files if name.endswith((*_FOLDER_PARTS, *facts.state_files))}
    if names.isdisjoint(facts.state_files) and _are_alternatives(parts):
        return False
    has_several = len(parts) > 1 and any(re.search(_COMPONENT, name) for name in parts)
    return has_several or "config.json" in files or any(name.endswith((".distcp", ".safetensors")) for name in parts)


def _are_alternatives(names: set[str]) -> bool:
    """Such as last.pt and best.pt, or model_5.pt and model_10.pt."""
    series = [re.sub(r"\d+", "0", name) for name in names if not re.search(_SHARD, name)]
    return len(set(series)) < len(series) or any(re.fullmatch(_WHOLE, name) for name in names)


def _search(place: str, depth: int, names: Sequence[str]) -> Iterator[str]:
    if os.path.isfile(place) or _is_one_checkpoint(place):
        yield place
        return
    names = (*names, *known().files.checkpoint_files)
    waiting, budget = [(place, depth)], _MOST_FOLDERS
    for folder, left in waiting:
        files, subfolders = listing(folder, tuple(names))
        yield from files
        if len(subfolders) > budget > 0:  # a run that went back to an earlier save has its newest among lower numbers
            newest = heapq.nlargest(_MOST_BY_TIME, subfolders, key=_changed)
            subfolders = list(dict.fromkeys([*newest, *subfolders[:budget]]))
        for path in subfolders[:budget]:
            budget -= 1
            if _is_one_checkpoint(path):
                yield path
            elif left > 0:
                waiting.append((path, left - 1))


def _changed(folder: str) -> float:
    try:  # for thousands of folders, `suppress` would take as long as the rest
        return os.stat(folder).st_mtime
    except OSError:
        return 0
