"""Keeps commands and environments off volumes that ignore chmod, where anybody could read or replace them.

There, a run's folder holds only what cannot be launched, and the whole record lies in the user's home folder.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from babysit.frozen import replace
from babysit.model.job import Handle
from babysit.model.record import RunRecord
from babysit.state.files import write_atomically


def is_private(status: os.stat_result) -> bool:
    """Whether a file or folder is this user's, and closed to all others."""
    return status.st_uid == os.getuid() and not status.st_mode & 0o077


def ignores_modes(folder: Path) -> bool:
    """Whether even a file that is made private in this folder turns out to be open to others, or another's."""
    with suppress(OSError), tempfile.NamedTemporaryFile(dir=folder, prefix=".mode-") as trial:
        return not is_private(os.stat(trial.name))
    return False


def private_folder(root: Path) -> Path:
    """Where a project's records lie if its own volume cannot keep them private."""
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(home, "babysit", hashlib.sha256(os.fsencode(root)).hexdigest()[:16])


def token_of(private: Path, *, create: bool = False) -> str | None:
    """Tells this private folder from the one of the same path in another container. None if missing or not private."""
    path = private / "token"
    if create and not path.exists():
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, os.urandom(8).hex())
    with suppress(OSError):
        return path.read_text() if is_private(private.stat()) else None
    return None


def harmless_part(record: RunRecord) -> RunRecord:
    """What may be believed whoever wrote it: nothing that is run, loaded, deleted or signalled.

    It is enough to report the run, to tell whether its job lives, and for the same `babysit run` to resume it.
    """
    return RunRecord(
        id=record.id,
        name=record.name,
        log=record.log,
        project=record.project,
        private_copy=record.private_copy,
        command=record.command,
        handle=record.handle and _without_processes(record.handle),
        supervisor=record.supervisor,
        stopped_by=record.stopped_by,
        ended_well=record.ended_well,
        ended_at=record.ended_at,
        began_at=record.began_at,
        changes={name: change for name, change in record.changes.items() if name.islower()},  # no variables
        lr_scales=record.lr_scales,
        best_position=record.best_position,
        actions=tuple(replace(action, issue=None) for action in record.actions),
    )


def _without_processes(handle: Handle) -> Handle | None:
    """A scheduler's job is found again through the scheduler, and a local one by its launch id."""
    if handle.job_id:
        return None
    return Handle(
        host=handle.host,
        launch_id=handle.launch_id,
        receipt=handle.receipt,
        started_at=handle.started_at,
        silence=handle.silence,
        declared_gone=handle.declared_gone,
    )
