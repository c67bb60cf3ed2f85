"""Finds checkpoints on disk, without walking the data sets that may lie beside them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from babysit.model.checkpoint import Checkpoint

_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".keras", ".h5", ".pth.tar", ".pt.tar")
# Files of these kinds are checkpoints only if their name says so.
_NAMED_FILE = (
    r"(?i)(.*(ckpt|checkpoint|snapshot).*|(train(ing)?_)?state|last|latest|(step|epoch)[-_]?\d+)"
    r"\.(pkl|pickle|npz|msgpack|bin|tar|json)"
)
_NUMBERED_FOLDER = r"(?i)(checkpoint|ckpt|(global_)?step|epoch|iter)[-_]?\d+|.*\.ckpt"
_FOLDER_PARTS = (*_SUFFIXES, ".bin", ".distcp", ".metadata", "trainer_state.json")
_NOT_OUTPUT = ("wandb", "data", "dataset", "datasets", "node_modules", "site-packages", "__pycache__")
_MOST_ENTRIES = 2000
_MOST_FOLDERS = 200


def find_checkpoints(folders: Iterable[str], depth: int = 3) -> list[Checkpoint]:
    """Oldest first, and not yet inspected. `folders` may be glob patterns, and may name checkpoints outright."""
    places = [place for folder in folders for place in ([folder] if os.path.exists(folder) else glob.glob(folder))]
    paths = {path for place in places for path in _search(place, depth)}
    return sorted(filter(None, map(describe, paths)), key=lambda checkpoint: (checkpoint.modified, checkpoint.path))


def describe(path: str) -> Checkpoint | None:
    """The checkpoint at a path as it is now; None if it has gone."""
    with suppress(OSError):
        parts = [entry.stat() for entry in files_in(path)] if os.path.isdir(path) else []
        size = sum(part.st_size for part in parts) if os.path.isdir(path) else os.stat(path).st_size
        return Checkpoint(path=path, size=size, modified=max(part.st_mtime for part in parts or [os.stat(path)]))
    return None


def files_in(folder: str, depth: int = 2) -> Iterator[os.DirEntry[str]]:
    for entry in _entries(folder):
        if entry.is_file():
            yield entry
        elif depth and entry.is_dir(follow_symlinks=False):
            yield from files_in(entry.path, depth - 1)


def run_folder_of(checkpoint: str) -> str:
    """The folder that a script means by its run folder, where only a checkpoint in it is known."""
    folder = Path(checkpoint).parent
    return str(folder.parent if folder.name in ("checkpoints", "ckpts", "weights") else folder)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(islice(entries, _MOST_ENTRIES))
    return []


def _is_one_checkpoint(folder: str) -> bool:
    """A folder of parts that are only of use together."""
    if not re.fullmatch(_NUMBERED_FOLDER, os.path.basename(folder)):
        names = {entry.name for entry in _entries(folder)}
        return ".metadata" in names or {"trainer_state.json", "optimizer.pt"} <= names or "random_states_0.pkl" in names
    names = {entry.name for entry in files_in(folder)}
    parts = [name for name in names if name.endswith(_FOLDER_PARTS)]
    return len(parts) > 1 or "config.json" in names or any(name.endswith((".distcp", ".safetensors")) for name in parts)


def _search(place: str, depth: int) -> Iterator[str]:
    if os.path.isfile(place) or _is_one_checkpoint(place):
        yield place
        return
    waiting, budget = [(place, depth)], _MOST_FOLDERS
    for folder, left in waiting:
        for entry in _entries(folder):
            with suppress(OSError):
                if entry.name.startswith(".") or entry.name in _NOT_OUTPUT:
                    continue
                if entry.is_file():
                    if entry.name.endswith(_SUFFIXES) or re.fullmatch(_NAMED_FILE, entry.name):
                        yield entry.path
                elif entry.is_dir(follow_symlinks=False) and (budget := budget - 1) >= 0:
                    if _is_one_checkpoint(entry.path):
                        yield entry.path
                    elif left > 0:
                        waiting.append((entry.path, left - 1))
