"""Copies of recent good checkpoints, because scripts rotate and overwrite their own."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from babysit.checkpoints.catalog import version_of
from babysit.checkpoints.find import describe
from babysit.model.checkpoint import Checkpoint
from babysit.model.codec import decode, encode

_LABEL = "kept.json"


def kept_copies(shelf: Path) -> list[Checkpoint]:
    """Oldest first."""
    copies = []
    for label in shelf.glob(f"[0-9]*/{_LABEL}"):
        with suppress(OSError, ValueError, LookupError):
            copies.append(decode(Checkpoint, json.loads(label.read_bytes())["checkpoint"]))
    return sorted(copies, key=lambda copy: copy.modified)


def keep(checkpoints: Iterable[Checkpoint], shelf: Path, count: int = 3, share: float = 0.25) -> None:
    """Copies the newest sound checkpoint. At most `count` copies stay, within `share` of the free space."""
    sound = [checkpoint for checkpoint in checkpoints if checkpoint.contents.health == "sound"]
    newest = max(sound, key=lambda entry: (bool(entry.contents.resumable), entry.modified), default=None)
    copies = kept_copies(shelf)
    if newest is None or version_of(newest) in map(version_of, copies):
        return
    shelf.mkdir(exist_ok=True)
    held = sum(copy.size for copy in copies)
    if held + newest.size <= share * (shutil.disk_usage(shelf).free + held) and _copy(newest, shelf):
        for _ in range(len(copies) + 1 - count):
            discard(copies.pop(_most_crowded([*copies, newest])))


def discard(copy: Checkpoint) -> None:
    shutil.rmtree(Path(copy.path).parent, ignore_errors=True)


def _most_crowded(copies: list[Checkpoint]) -> int:
    """Keeps one copy well in the past, since trouble often begins long before it shows."""
    oldest, second, *_, newest = copies
    return 0 if second.modified - oldest.modified < newest.modified - second.modified else 1


def _copy(checkpoint: Checkpoint, shelf: Path) -> bool:
    folder = shelf / f"{checkpoint.modified:.6f}"
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=shelf))
    try:
        name = Path(checkpoint.path).name
        shutil.copy2(checkpoint.path, draft / name)
        if version_of(describe(checkpoint.path)) != version_of(checkpoint):
            return False
        copy = replace(checkpoint, path=str(folder / name), copy_of=checkpoint.path)
        (draft / _LABEL).write_text(json.dumps({"version": 1, "checkpoint": encode(copy)}))
        os.rename(draft, folder)
    except OSError:
        return False
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return True
