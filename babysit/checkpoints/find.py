"""Finds checkpoints on disk, without walking the data sets that may lie beside them."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from babysit.model.checkpoint import Checkpoint

_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".keras", ".h5", ".pth.tar")
_MOST_ENTRIES = 2000


def find_checkpoints(folders: Iterable[str], depth: int = 3) -> list[Checkpoint]:
    """Oldest first, and not yet inspected. `folders` may be glob patterns."""
    places = [place for folder in folders for place in ([folder] if os.path.exists(folder) else glob.glob(folder))]
    found = {checkpoint.path: checkpoint for place in places for checkpoint in _search(place, depth)}
    return sorted(found.values(), key=lambda checkpoint: checkpoint.modified)


def describe(path: str) -> Checkpoint | None:
    """The checkpoint at a path as it is now; None if it has gone."""
    with suppress(OSError):
        status = os.stat(path)
        return Checkpoint(path=path, size=status.st_size, modified=status.st_mtime)
    return None


def run_folder_of(checkpoint: str) -> str:
    """The folder that a script means by its run folder, where only a checkpoint in it is known."""
    folder = Path(checkpoint).parent
    return str(folder.parent if folder.name in ("checkpoints", "ckpts", "weights") else folder)


def _search(folder: str, depth: int) -> Iterator[Checkpoint]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, _MOST_ENTRIES):
            if entry.name.startswith(".") or entry.name in ("wandb", "data"):
                continue
            if entry.name.endswith(_SUFFIXES) and entry.is_file():
                yield from filter(None, [describe(entry.path)])
            elif depth > 0 and entry.is_dir(follow_symlinks=False):
                yield from _search(entry.path, depth - 1)
