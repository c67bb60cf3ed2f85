"""Compares preserved files with their copies. Drops the copies that are not needed, and names those that stay."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from babysit.checkpoints.find import describe
from babysit.frozen import replace
from babysit.model.units import format_size
from babysit.recovery import incidents
from babysit.recovery.case import Case
from babysit.recovery.preserve import manifest
from babysit.recovery.preserve.copies import largest_checkpoint
from babysit.recovery.preserve.manifest import Manifest, Preserved

Fate = Literal["open", "needless", "overwritten", "deleted", "rewritten"]

DID_NOT_RESUME = "babysit, because it did not resume"

_BLOCK = 1 << 20
_WRITING_S = 2
_SAME_SAVE_S = 0.01
_WORTH_GIVING_UP = 256 << 10
_MOST_NAMED = 20


def review(case: Case, *, in_issue: bool = True) -> None:
    """Settles what can be settled of each relaunch's copies. Once its job is over, that is nearly all.

    Those that stay are named in the issue file, or else in the action's notes.
    """
    for listed in manifest.manifests(case.folder):
        journal, handle = case.record.journal, case.record.handle
        if journal and journal.plan.id == listed.launch_id and journal.launched_at is None:
            continue
        latest = handle is not None and handle.launch_id == listed.launch_id
        if not latest or case.now != listed.made_at:  # else `case.run` is still the launch before
            with suppress(OSError):  # as on a full disk; the copies stay, and the next review tries again
                _Review(case, listed, latest=latest, over=not latest or case.run.job.state == "gone").run(in_issue)


class _Review:
    def __init__(self, case: Case, listed: Manifest, *, latest: bool, over: bool) -> None:
        self._case, self._root, self._listed, self._over, self._latest = case, case.project.root, listed, over, latest
        self._action = case.action(listed.launch_id)
        self._trained_by = self._start_up_ended() if latest else listed.trained_by
        self._started_over = latest and case.record.stopped_by == DID_NOT_RESUME
        went_on = self._action is not None and self._action.outcome in ("verified", "unverified")
        self._went_on = went_on or (case.verdict.state == "finished" and not case.run.job.live)

    def run(self, in_issue: bool) -> None:
        fates = [(file, self._fate(file)) for file in self._listed.files]
        left = [file for file, fate in fates if fate == "open"]
        lost = [(file, fate) for file, fate in fates if fate in ("overwritten", "deleted")]
        notes = [self._describe(file, fate) for file, fate in lost[:_MOST_NAMED]]
        if len(lost) > _MOST_NAMED:
            folder = os.path.commonpath([self._root / file.copy for file, _ in lost])
            notes.append(f"{len(lost) - _MOST_NAMED} more files that the relaunch changed are in {folder}")
        for file, fate in fates:
            if fate in ("needless", "rewritten"):
                self._drop(file)
            if fate == "rewritten":
                notes.append(f"{file.path}: overwritten after the relaunch, and too large to have been copied")
        notes += self._give_up_room(left)
        self._note_cleared_checkpoint([file for file, fate in lost if fate == "deleted"])
        if notes and self._action:
            incidents.record_files(self._case, self._action, notes, in_issue=in_issue)
        self._note_overwritten([file.path for file, _ in lost[:_MOST_NAMED]])
        for file, _ in lost:
            if file.link and file.link != file.copy:
                manifest.remove_copy(self._root / file.link)
        path, now = manifest.path_of(self._case.folder, self._listed.launch_id), tuple(left)
        if not left:
            manifest.remove_copy(path)
        elif (now, self._trained_by) != (self._listed.files, self._listed.trained_by):
            manifest.save(path, replace(self._listed, files=now, trained_by=self._trained_by))

    def _note_overwritten(self, paths: list[str]) -> None:
        if paths and (action := self._case.action(self._listed.launch_id)):
            overwritten = tuple(dict.fromkeys([*action.overwritten, *paths]))
            self._case.update(actions=self._case.with_action(replace(action, overwritten=overwritten)))

    def _start_up_ended(self) -> float | None:
        run, listed = self._case.run, self._listed
        began = max(listed.made_at, run.job.started_at or 0)
        times = [entry.modified - _SAME_SAVE_S for entry in run.checkpoints or () if entry.modified > began]
        times += [point.time for point in run.hook.history[:1]]
        if run.attempt.advances and (run.attempt.launch_id == listed.launch_id or self._case.record.launch_logs):
            times.append(time.time())
        return min(filter(None, [listed.trained_by, *times]), default=None)

    def _fate(self, file: Preserved) -> Fate:
        path, copy = self._root / file.path, self._root / file.copy
        unharmed: Fate = "needless" if self._over else "open"
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return self._checkpoints_fate(file, "deleted", file.may_be_deleted) if copy.exists() else "needless"
        if (status.st_size, status.st_mtime_ns) == (file.size, file.modified_ns) or not copy.exists():
            return unharmed
        if file.may_be_overwritten:
            return self._checkpoints_fate(file, "overwritten", ordinary=True)
        if file.linked and os.path.samefile(path, copy):
            return "rewritten" if file.may_be_deleted or status.st_size <= file.size else "needless"
        if path.is_file() and _begins_alike(path, copy, min(file.size, status.st_size), thoroughly=self._over):
            being_written = not self._over and time.time() - status.st_mtime < _WRITING_S
            if status.st_size >= file.size or being_written:
                return unharmed
        return "overwritten"

    def _checkpoints_fate(self, file: Preserved, fate: Fate, ordinary: bool) -> Fate:
        """A checkpoint that is replaced by later ones is no loss. One that the script's start-up removed is."""
        if not ordinary or self._started_over:
            return fate
        unlinked_at = None
        with suppress(OSError):
            status = (self._root / (file.link or "")).stat()
            unlinked_at = status.st_ctime if file.link and status.st_nlink == 1 else None
        if unlinked_at is not None and self._trained_by is None and not self._over and unlinked_at >= self._case.now:
            return "open"  # it happened after this turn's look
        if unlinked_at is not None and unlinked_at < (self._trained_by or float("inf")):
            return "deleted"
        # With no link to tell the time, the file must have been seen whole after the start-up.
        if unlinked_at is None and fate == "deleted" and self._listed.trained_by is None:
            return fate
        return "needless" if self._went_on else "open"

    def _give_up_room(self, left: list[Preserved]) -> list[str]:
        """Takes copies out of `left` as their disk fills. Those that the relaunch could not do without go last."""
        notes, save = [], largest_checkpoint(self._case)
        large = [file for file in left if file.size >= _WORTH_GIVING_UP and not file.linked]
        held = sum(file.size for file in large)
        for file in sorted(large, key=lambda file: (file.required, -file.size)) if self._trained_by else ():
            with suppress(OSError):
                free = shutil.disk_usage(self._root / file.copy).free
                if free < (max(1.5 * save, held / 2) if file.required else max(4 * save, 3 * held)):
                    self._drop(file)
                    left.remove(file)
                    held -= file.size
                    if file.required:
                        notes.append(f"{file.path}: its copy was given up, as only {format_size(free)} was free")
        return notes

    def _note_cleared_checkpoint(self, deleted: list[Preserved]) -> None:
        """The next launch must then be given a copy that is out of the script's reach."""
        source = self._listed.resumes_from
        place = Path(os.path.realpath(source.path)) if source else None
        parts = [file for file in deleted if place and (self._root / file.path).is_relative_to(place)]
        if not (source and place and parts and self._latest):
            return
        depth = len((self._root / parts[0].path).relative_to(place).parts)
        copy = describe(str(Path(*(self._root / parts[0].copy).parts[: -depth or None])))
        preserved = replace(source, path=copy.path, copy_of=source.path) if copy else None
        case = self._case
        case.update(cleared_by=self._listed.launch_id, resumed_from=case.record.resumed_from or preserved)

    def _describe(self, file: Preserved, fate: Fate) -> str:
        return f"{file.path}: {fate} after the relaunch; what it held before is in {file.copy}"

    def _drop(self, file: Preserved) -> None:
        for name in filter(None, {file.copy, file.link}):
            manifest.remove_copy(self._root / name)


def _begins_alike(one: Path, other: Path, size: int, *, thoroughly: bool) -> bool:
    """Whether two files' first `size` bytes are the same: all of them, or else the first and the last block."""
    with one.open("rb") as first, other.open("rb") as second:
        for start in range(0, size, _BLOCK) if thoroughly else {0, max(size - _BLOCK, 0)}:
            length = min(_BLOCK, size - start)
            if os.pread(first.fileno(), length, start) != os.pread(second.fileno(), length, start):
                return False
    return True
