"""Keeps copies of recent good checkpoints, because scripts rotate and overwrite their own."""

import json
import math
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from babysit.checkpoints.catalog import examined, is_unchanged, version_of
from babysit.checkpoints.clone import clone, remove
from babysit.checkpoints.find import describe
from babysit.checkpoints.parts import name_beside
from babysit.codec import decode, encode
from babysit.frozen import replace
from babysit.model.checkpoint import USABLE, Checkpoint

KEPT = 3
SHARE_OF_FREE_SPACE = 0.25
_SPREAD = 5  # in intervals between checkpoints
_TRIES = 3
_SMALL = 16 << 20
_LABEL = "kept.json"
_ABANDONED_S = 3600


def kept_copies(kept: Path) -> list[Checkpoint]:
    """Lists the copies in `kept`: one for each save, oldest first."""
    with suppress(PermissionError):  # it is another user's
        return _labelled(kept.glob(f"[0-9]*/{_LABEL}"))
    return []


def kept_companions(copy: Checkpoint) -> list[Checkpoint]:
    """Lists the other files that were kept from the same save as `copy`."""
    return _labelled(Path(copy.path).parent.glob(f"*.{_LABEL}"))


def _labelled(labels: Iterable[Path]) -> list[Checkpoint]:
    copies = []
    for label in labels:
        with suppress(OSError, ValueError, LookupError, TypeError):
            copy = decode(Checkpoint, json.loads(label.read_bytes())["checkpoint"])
            # The project may have been moved since.
            copies.append(replace(copy, path=str(label.with_name(Path(copy.path).name))))
    return sorted(copies, key=lambda copy: copy.modified)


def worth_keeping(checkpoints: Iterable[Checkpoint]) -> Checkpoint | None:
    """Picks the checkpoint to copy: the newest that training could go on from, or None."""
    usable = [entry for entry in checkpoints if _may_be_whole(entry) and not entry.contents.optimizer_only]
    return max(
        usable,
        key=lambda entry: (entry.contents.resumable is not False, not entry.is_best, entry.modified),
        default=None,
    )


def _may_be_whole(entry: Checkpoint) -> bool:
    """A small file that was being written has usually been finished by now. A folder may only look whole."""
    if entry.contents.health != "writing":
        return entry.contents.health in USABLE
    return not is_unchanged(entry) and os.path.isfile(entry.path) and entry.size < _SMALL


def keep(checkpoint: Checkpoint, kept: Path, companions: Sequence[Checkpoint] = ()) -> None:
    """Copies a checkpoint into `kept` if it proves sound and there is room, and drops the copies that are too many."""
    copies = kept_copies(kept)
    if checkpoint.contents.resumable is False and any(copy.contents.resumable for copy in copies):
        return
    kept.mkdir(exist_ok=True)
    allowance = _allowance(copies, kept)
    if checkpoint.size + sum(companion.size for companion in companions) > allowance:
        return
    if version_of(checkpoint) not in map(version_of, copies):
        _drop_abandoned_drafts(kept)
        if not (copy := _copy_between_saves(checkpoint, kept)):
            return
        copies.append(copy)
    if version_of(copies[-1]) == version_of(checkpoint):
        _add_companions(copies, companions, kept)
    while copies and (len(copies) > KEPT or _size(copies) > allowance):
        discard(copies.pop(_most_dispensable(copies)))


def _add_companions(copies: list[Checkpoint], companions: Sequence[Checkpoint], kept: Path) -> None:
    """A save may be seen half done, so of each file the version that is nearest in time wins."""
    main = copies[-1]
    held = {copy.origin: abs(copy.modified - main.modified) for copy in kept_companions(main)}
    last_save = max((part.modified for copy in copies[-2:-1] for part in (copy, *kept_companions(copy))), default=0)
    for companion in companions:
        is_nearer = abs(companion.modified - main.modified) < held.get(companion.origin, math.inf)
        if is_nearer and companion.modified > last_save:
            _copy(companion, kept, beside=main)


def _size(copies: list[Checkpoint]) -> int:
    return sum(part.size for copy in copies for part in (copy, *kept_companions(copy)))


def make_room(kept: Path, checkpoint_size: int) -> None:
    """Gives space back as the disk fills, so that the copies are never why the job cannot save."""
    copies = kept_copies(kept)
    while copies and (_size(copies) > _allowance(copies, kept) or shutil.disk_usage(kept).free < 2 * checkpoint_size):
        discard(copies.pop(0))


def discard(copy: Checkpoint) -> None:
    """Deletes a kept copy, with the other files of its save."""
    remove(Path(copy.path).parent)


def _allowance(copies: list[Checkpoint], kept: Path) -> float:
    return SHARE_OF_FREE_SPACE * (shutil.disk_usage(kept).free + _size(copies))


def _most_dispensable(copies: list[Checkpoint]) -> int:
    """Spreads the copies out in time, since trouble often begins long before it shows. The newest always stays."""
    if len(copies) <= KEPT:
        return 0
    _, second, third, newest = (copy.modified for copy in copies[-4:])
    # The oldest goes only once the second has aged enough to take its place.
    return 0 if newest - second >= _SPREAD * (newest - third) else 2


def _drop_abandoned_drafts(kept: Path) -> None:
    for draft in kept.glob("draft-*"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_S:
                remove(draft)


def _copy_between_saves(checkpoint: Checkpoint, kept: Path) -> Checkpoint | None:
    """A file that is overwritten often may have moved on since it was seen; then its next version will do."""
    for _ in range(_TRIES):
        if (copy := _copy(checkpoint, kept)) or is_unchanged(checkpoint):
            return copy
        checkpoint = describe(checkpoint.path) or checkpoint
    return None


def _copy(checkpoint: Checkpoint, kept: Path, beside: Checkpoint | None = None) -> Checkpoint | None:
    folder = Path(beside.path).parent if beside else kept / f"{checkpoint.modified:.6f}"
    name = name_beside(checkpoint, beside or checkpoint)
    draft = kept / f"draft-{os.getpid()}"
    try:
        remove(draft)
        draft.mkdir()
        clone(Path(checkpoint.path), draft / name)
        if not is_unchanged(checkpoint):
            return None
        copy = examined(replace(checkpoint, path=str(draft / name), copy_of=checkpoint.path), deep=True)
        if copy.contents.problem:
            return None
        copy = replace(copy, path=str(folder / name))
        (draft / _LABEL).write_text(json.dumps({"version": 1, "checkpoint": encode(copy)}))
        if beside:
            os.replace(draft / name, folder / name)
            os.replace(draft / _LABEL, folder / f"{name}.{_LABEL}")
        else:
            os.rename(draft, folder)
    except OSError:
        return None
    finally:
        remove(draft)
    return copy
