"""Copies a run's outputs before its relaunch, within the free space."""

import math
import os
import shutil
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from babysit.checkpoints.clone import can_share_blocks, clone, remove
from babysit.filenames import relative_if_inside
from babysit.frozen import replace
from babysit.model.errors import Refusal
from babysit.model.plan import Plan
from babysit.model.units import format_size
from babysit.recovery.case import Case
from babysit.recovery.preserve import manifest
from babysit.recovery.preserve.manifest import Manifest, Preserved
from babysit.recovery.preserve.outputs import Output, outputs_of

_PATIENCE_S = 0.5
_MOST_SPARE_BYTES = 4 << 30  # of files that are not required; the job waits while they are copied

_copier = ThreadPoolExecutor(2, thread_name_prefix="preserver")
_under_way: dict[str, Future[None]] = {}


class NoRoom(Refusal):
    """The files that a relaunch might destroy cannot be copied for want of space."""


def require_room(case: Case, plan: Plan) -> None:
    """Raises NoRoom if the run's outputs could not be preserved now."""
    _allot(case, plan)


def preserve(case: Case, plan: Plan) -> bool:
    """Copies the run's outputs in the background, and returns whether that is done. Safe to repeat.

    Raises Refusal if it cannot be done.
    """
    if plan.id not in _under_way:
        if manifest.path_of(case.folder, plan.id).exists():
            return True
        _under_way[plan.id] = _copier.submit(_copy_all, case, plan)
    if not wait([_under_way[plan.id]], timeout=_PATIENCE_S).done:
        return False
    _under_way.pop(plan.id).result()
    return True


def largest_checkpoint(case: Case) -> int:
    """The room that the job needs for a save."""
    return max((entry.size for entry in case.run.checkpoints or ()), default=0)


def _allot(case: Case, plan: Plan) -> list[tuple[Output, Path, bool]]:
    """Each output, the folder for its copy, and whether there is room for more than a hard link."""
    inside, home = manifest.folder_of(case.folder, plan.id), _nearest(case.folder.path).stat().st_dev
    room, spare = {home: _room(case, inside)}, _MOST_SPARE_BYTES
    outputs = outputs_of(case, plan)
    total = sum(output.size for output in outputs)
    shares = total > min(room[home], spare) and can_share_blocks(_nearest(case.folder.path))
    allotted = []
    for output in outputs:
        cost = 0 if shares and output.device == home else output.size
        wanted = output.required or cost <= spare
        folder, device = inside, home
        if output.device != home and (cost > room[home] or not wanted):
            folder, device = _top_folder(output) / manifest.OTHER_VOLUME / plan.id, output.device
            room[device] = room[device] if device in room else _room(case, folder)
        fits = wanted and cost <= room[device]
        if output.required and not fits:
            needed = sum(each.size for each in outputs if each.required)
            raise NoRoom(
                f"a relaunch might overwrite {relative_if_inside(output.path, case.project.root)}, and there is no "
                f"room to preserve it: the run's outputs take {format_size(needed)}, and "
                f"{format_size(_room(case, folder))} can be spared. Free some space, or move that file away"
            )
        room[device] -= cost * fits
        spare -= cost * (fits and not output.required)
        allotted.append((output, folder, fits))
    return allotted


def _room(case: Case, folder: Path) -> int:
    """Half of what is free, and not what the job needs for two saves. A tenth can always be spared."""
    free = shutil.disk_usage(_nearest(folder)).free
    return math.floor(max(min(free / 2, free - 2 * largest_checkpoint(case)), free / 10))


def _nearest(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _top_folder(output: Output) -> Path:
    """The user's highest folder above a file on its volume, which is the least likely to be cleared."""
    top = Path(output.path).parent
    while top != top.parent and (above := top.parent.stat()).st_dev == output.device and above.st_uid == os.getuid():
        top = top.parent
    return top


def _copy_all(case: Case, plan: Plan) -> None:
    root, path = case.project.root, manifest.path_of(case.folder, plan.id)
    allotted, files = _allot(case, plan), []
    try:
        for number, (output, folder, fits) in enumerate(allotted):
            if path.exists():  # another babysit has carried the repair on, and the job may be running
                return
            if copied := _copy(output, folder, path.parent / "links" / str(number), root, fits=fits):
                files.append(copied)
        own = plan.rollback and plan.rollback.resume_path != plan.rollback.staged
        source = replace(plan.rollback.source, path=plan.rollback.resume_path) if own and plan.rollback else None
        path.parent.mkdir(parents=True, exist_ok=True)
        manifest.save(path, Manifest(launch_id=plan.id, made_at=case.now, files=tuple(files), resumes_from=source))
    except OSError as problem:
        for folder in {path.parent / "links", *(folder for _, folder, _ in allotted)} if not path.exists() else ():
            remove(folder)
        name = relative_if_inside(str(problem.filename or "the run's outputs"), root)
        raise Refusal(f"a relaunch might overwrite {name}, which cannot be preserved: {problem.strerror}") from None


def _copy(output: Output, folder: Path, link: Path, root: Path, *, fits: bool) -> Preserved | None:
    name = relative_if_inside(output.path, root)
    copy = folder / (f"outside-the-project{name}" if os.path.isabs(name) else name)
    if fits:
        draft = copy.with_name(f".{os.getpid()}.tmp")
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            clone(Path(output.path), draft)
            if not copy.exists():
                os.replace(draft, copy)
        except OSError:
            if output.required and os.access(output.path, os.W_OK):
                raise
            return None
        finally:
            draft.unlink(missing_ok=True)
    elif not _link(output.path, copy):
        return None
    timed = fits and (output.may_be_deleted or output.may_be_overwritten) and _link(output.path, link)
    return Preserved(
        path=name,
        copy=relative_if_inside(str(copy), root),
        size=output.size,
        modified_ns=output.modified_ns,
        required=output.required,
        linked=not fits,
        may_be_deleted=output.may_be_deleted,
        may_be_overwritten=output.may_be_overwritten,
        link=relative_if_inside(str(link if timed else copy), root) if timed or not fits else None,
    )


def _link(path: str, link: Path) -> bool:
    with suppress(OSError):  # not every file system has hard links
        link.parent.mkdir(parents=True, exist_ok=True)
        os.link(path, link)
    return link.exists()
