"""The .babysit/ folder of a project, and each run's folder in it."""

import errno
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from babysit.codec import ShapeError, UnknownKey, decode, encode
from babysit.frozen import replace
from babysit.model.errors import BabysitError
from babysit.model.plan import ON_END
from babysit.model.record import RunRecord
from babysit.state.files import DamagedFile, read_state, write_state
from babysit.state.locks import exclusive
from babysit.state.sharing import harmless_part, ignores_modes, is_private, private_folder, token_of

FOLDER = ".babysit"
_PRIVATE_CACHES = ("given",)  # it holds an environment


def slug(text: str) -> str:
    """Turns text into something short and safe to use in a file name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:60] or "run"


class Store:
    """A project's .babysit/ folder, and the runs recorded in it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.path = root / FOLDER
        self._ignores_modes: bool | None = None

    @property
    def private(self) -> Path | None:
        """Where whole records lie instead, if this volume ignores chmod."""
        if self._ignores_modes is None:
            with suppress(OSError):
                self._ignores_modes = not is_private(self.path.stat()) and ignores_modes(self.path)
        return private_folder(self.root) if self._ignores_modes else None

    def require_own(self, log: Path | None = None) -> None:
        """Raises PermissionError where writing, as root can, would lock another user out of their folder.

        Before the folder exists, that is where neither the project nor this log is the caller's.
        """
        places = [self.path] if self.path.exists() else [self.root, log] if log and log.exists() else []
        if not places or any(place.stat().st_uid == os.getuid() for place in places):
            return
        if not (self.private if places == [self.path] else ignores_modes(self.root)):
            raise PermissionError(errno.EACCES, "it is another user's", str(self.path))

    def create(self) -> None:
        """Makes the folder if it is missing, private to the user and ignored by git."""
        self.require_own()
        self.path.mkdir(mode=0o700, exist_ok=True)
        if not (self.path / ".gitignore").exists():
            (self.path / ".gitignore").write_text("*\n")

    def distrust(self) -> str | None:
        """Why commands stored here must not be launched, if so."""
        path = self.private or self.path
        with suppress(FileNotFoundError):
            status = path.stat()
            if self.private and not is_private(status):
                return f"{self.path} and {path} are both open to other users; set XDG_STATE_HOME to a private folder"
            if status.st_uid != os.getuid():
                return f"{path} belongs to another user, so what it holds is not trusted"
            if not is_private(status):
                return f"{path} is open to other users, so what it holds is not trusted; run chmod 700 on it"
        return None

    def id_for(self, log: Path) -> str:
        """Returns the id of the run with this log. A run is known by its log, which stays the same across attempts."""
        place = log.relative_to(self.root) if log.is_relative_to(self.root) else log
        return f"{slug(log.stem)}-{hashlib.sha256(os.fsencode(place)).hexdigest()[:8]}"

    def run(self, run_id: str) -> "RunFolder":
        """Returns a run's folder, which need not exist."""
        return RunFolder(self, self.path / "runs" / run_id)

    def run_ids(self) -> list[str]:
        """Returns the names of the runs' folders."""
        with suppress(OSError):
            return sorted(os.listdir(self.path / "runs"))
        return []

    def records(self) -> list[RunRecord]:
        """Returns the record of each run that has one."""
        return [record for run_id in self.run_ids() if (record := self.run(run_id).load())]


class RunFolder:
    """One run's folder: its record, lock, caches, events, launches and kept checkpoints."""

    def __init__(self, store: Store, path: Path) -> None:
        self.store = store
        self.path = path
        self.kept = path / "kept"
        self.launches = path / "launches"
        self.repairs = path / "repairs"
        self.on_end = path / ON_END  # each such command's receipt, output and report
        self.events = path / "events.jsonl"
        self._stop_note = path / "stopped-by"

    def receipt(self, launch_id: str) -> Path:
        """The path from which the files of one launch take their names."""
        return self.launches / launch_id

    def scratch(self, plan_id: str) -> Path:
        """The folder for one repair's copies: the checkpoint and config files that the job resumes from."""
        return self.path / "repairs" / plan_id

    @contextmanager
    def lock(self, wait_s: float) -> Iterator[bool]:
        """Yields whether this process is now the run's one writer. Raises OSError if nothing can be written."""
        self.store.create()
        self.launches.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path / "lock", wait_s) as held:
            yield held

    def load(self) -> RunRecord | None:
        """Returns the run's record; None if there is none, or nothing of it can be recovered.

        The record is stored twice, so that damage to one file loses nothing.
        """
        damaged = False
        for name in ("record.json", "record.spare.json"):
            try:
                if (data := read_state(self.path / name)) is not None:
                    return self._with_stop_note(self._at_home(self._trusted(decode(RunRecord, data))))
            except (DamagedFile, ShapeError) as problem:
                if isinstance(problem, UnknownKey):
                    raise BabysitError(
                        f"{self.path / name} was written by a newer babysit; upgrade to read it"
                    ) from None
                damaged = True
        return self._salvaged() if damaged else None

    def _trusted(self, record: RunRecord) -> RunRecord:
        """On a volume that ignores chmod, anybody may have written it."""
        if private := self.store.private:
            if record.private_copy and record.private_copy == token_of(private):
                with suppress(DamagedFile, ShapeError):
                    return decode(RunRecord, read_state(private / f"{self.path.name}.record.json"))
            record = harmless_part(record)
        return replace(record, private_copy=None) if record.private_copy else record

    def _salvaged(self) -> RunRecord | None:
        """A log in the project is found again by itself. One in our own folder would be lost with its record."""
        logs = (log for log in self.store.path.glob("logs/*.log") if self.store.id_for(log) == self.path.name)
        return next((RunRecord(id=self.path.name, name=log.stem, log=str(log)) for log in logs), None)

    def note_stop(self, who: str) -> None:
        """Notes who stopped the run, beside its record.

        For when the record cannot be saved. A short symbolic link takes no room on a full disk.
        """
        with suppress(FileExistsError):
            self._stop_note.symlink_to(who)

    def _with_stop_note(self, record: RunRecord) -> RunRecord:
        with suppress(OSError):
            return replace(record, stopped_by=os.readlink(self._stop_note))
        return record

    def _at_home(self, record: RunRecord) -> RunRecord:
        """The project may have been moved or copied. A copy must not take the original's job for its own."""
        was, root = record.project, str(self.store.root)
        record = replace(record, project=None)
        if was is None or was == root:
            return record
        record = decode(RunRecord, _rebased(encode(record), was, root))
        if os.path.isdir(os.path.join(was, FOLDER)) and not os.path.samefile(was, root):
            return replace(record, handle=None, journal=None, supervisor=None, launch=None)
        return record

    def save(self, record: RunRecord) -> None:
        """Writes the record durably, then its spare copy, and clears any note of a stop."""
        record = replace(record, project=str(self.store.root))
        if private := self.store.private:
            token = _private_token(private)
            write_state(private / f"{self.path.name}.record.json", encode(record), durable=True)
            record = replace(harmless_part(record), private_copy=token)
        data = encode(record)
        write_state(self.path / "record.json", data, durable=True)
        self._stop_note.unlink(missing_ok=True)
        with suppress(OSError):
            write_state(self.path / "record.spare.json", data)

    def load_cache(self, name: str) -> Any:
        """Returns cached data, which can be worked out again: None if it is missing or damaged."""
        with suppress(DamagedFile):
            return read_state(self._cache(name))
        return None

    def save_cache(self, name: str, data: Any) -> None:
        """Stores data that could be worked out again."""
        self.store.require_own()
        if name in _PRIVATE_CACHES and (private := self.store.private):
            _private_token(private)
        write_state(self._cache(name), data)

    def _cache(self, name: str) -> Path:
        private = self.store.private if name in _PRIVATE_CACHES else None
        return private / f"{self.path.name}.{name}.json" if private else self.path / f"{name}.json"


def _rebased(data: Any, old: str, new: str) -> Any:
    if isinstance(data, dict):
        return {_rebased(key, old, new): _rebased(value, old, new) for key, value in data.items()}
    if isinstance(data, list):
        return [_rebased(item, old, new) for item in data]
    return new + data.removeprefix(old) if isinstance(data, str) and f"{data}/".startswith(f"{old}/") else data


def _private_token(private: Path) -> str:
    if (token := token_of(private, create=True)) is None:
        raise PermissionError(errno.EACCES, "not private; set XDG_STATE_HOME to a private folder", str(private))
    return token
