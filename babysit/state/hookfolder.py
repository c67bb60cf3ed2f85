"""A launch's copy of the hook, and the records that the job writes beside it."""

import ast
import os
import py_compile
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from babysit.codec import decode, keyed_fields
from babysit.frozen import replace
from babysit.model.collectives import Position
from babysit.model.hook import HookSettings, Process, StartedCommand
from babysit.model.job import Launch
from babysit.state.files import MISSHAPEN

# As in babysit/hook/record.py, which must not be imported here: it is written to run inside a job.
_VERSION, _RECORDS, _VARIABLES, _MAIN_PID = 1, "records", "variables", "BABYSIT_MAIN_PID"
_SETTINGS = "settings"  # as in babysit/hook/settings.py
_WRITTEN = "written"  # as in babysit/hook/written.py
_COMMANDS = "commands"
_COLLECTIVES = "collectives"  # as in babysit/hook/collectives.py
_SUFFIX = ".hook"
_SOURCE = Path(__file__).parents[1] / "hook"
_LOADED_BY_EVERY_PYTHON = ("__init__", "record", "guard", "imports", "ending", "written")
_LARGEST_RECORD = 1 << 20


class HookFolder:
    """The folder beside a launch's receipt that holds its copy of the hook and the hook's records."""

    def __init__(self, receipt: str | Path) -> None:
        self.path = Path(f"{receipt}{_SUFFIX}")
        self.records = self.path / _RECORDS
        self._read: dict[str, tuple[object, Process | None]] = {}
        self._positions: dict[tuple[str, int, int], Position] = {}

    def install(self, variables: Iterable[str], steps_before: int, settings: HookSettings | None = None) -> None:
        """Copies the hook into the folder, unless that exists already.

        Safe to repeat. `variables` are those of the job's environment that it is to record.
        """
        if self.path.exists():
            return
        draft = self.path.with_name(f"{self.path.name}.{os.getpid()}.tmp")
        package = draft / "_babysit_hook"
        try:
            shutil.copytree(_SOURCE, package, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
            (package / "sitecustomize.py").rename(draft / "sitecustomize.py")
            # Under PYTHONDONTWRITEBYTECODE, each Python of the job would otherwise compile them again.
            for name in _LOADED_BY_EVERY_PYTHON:
                py_compile.compile(str(package / f"{name}.py"))
            (draft / _RECORDS).mkdir(exist_ok=True)
            (draft / _COLLECTIVES).mkdir(exist_ok=True)
            (draft / _VARIABLES).write_bytes(b"\n".join(map(os.fsencode, variables)))
            (draft / _SETTINGS).write_text(ascii(settings or {}))
            (draft / "steps-before").write_text(str(steps_before))
            draft.rename(self.path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def loaded_by(self, launch: Launch) -> Launch:
        """Returns the launch with this folder first on its PYTHONPATH, in place of any other hook."""
        launch = without_hook(launch)
        path = os.pathsep.join(filter(None, [str(self.path), launch.env.get("PYTHONPATH")]))
        return replace(launch, env=launch.env | {"PYTHONPATH": path})

    def ask_for_commands(self) -> None:
        """Has the hook record the command of each Python that the job starts."""
        (self.path / _COMMANDS).mkdir(mode=0o700, exist_ok=True)

    def command_files(self) -> dict[str, int]:
        """Returns the names of the recorded commands, each with its inode. Empty if none were asked for."""
        with suppress(OSError), os.scandir(self.path / _COMMANDS) as entries:
            return {entry.name: entry.inode() for entry in entries if not entry.name.endswith(".tmp")}
        return {}

    def commands(self) -> list[StartedCommand]:
        """Returns the recorded commands that can be read, in the order of their starts."""
        found = []
        for name in self.command_files():
            with suppress(SyntaxError, MemoryError, *MISSHAPEN), open(self.path / _COMMANDS / name, "rb") as file:
                command = decode(StartedCommand, ast.literal_eval(file.read(_LARGEST_RECORD).decode("ascii")))
                renamed_at = os.fstat(file.fileno()).st_ctime if name.endswith(".returned") else None
                found += [replace(command, returned_at=renamed_at)] if command.version == _VERSION else []
        return sorted(found, key=lambda command: command.started_at)

    def steps_before(self) -> int:
        """The count of earlier steps that `install` was given; 0 if it cannot be read."""
        with suppress(OSError, ValueError):
            return int((self.path / "steps-before").read_text())
        return 0

    def positions(self) -> list[Position]:
        """Returns where each rank stands that has stopped entering collectives. Damaged files are left out."""
        known, self._positions = self._positions, {}
        with suppress(OSError), os.scandir(self.path / _COLLECTIVES) as entries:
            for entry in (entry for entry in entries if not entry.name.endswith(".tmp")):
                with suppress(OSError, SyntaxError, MemoryError, *MISSHAPEN):
                    key = entry.name, entry.inode(), entry.stat().st_mtime_ns
                    found = known.get(key) or decode(Position, ast.literal_eval(Path(entry).read_text("ascii")))
                    self._positions[key] = found
        return [position for position in self._positions.values() if position.version == _VERSION]

    def processes(self) -> list[Process]:
        """Returns the record of each hooked process, in the order of their starts.

        A file is read again only once it has changed.
        """
        known, self._read = self._read, {}
        with suppress(OSError), os.scandir(self.records) as entries:
            for entry in (entry for entry in entries if not entry.name.endswith(".tmp")):
                with suppress(OSError):
                    status = entry.stat()
                    stamp, before = (status.st_ino, status.st_mtime_ns, status.st_size), known.get(entry.name)
                    self._read[entry.name] = before if before and before[0] == stamp else (stamp, _parse(entry.path))
        return sorted((found for _, found in self._read.values() if found), key=lambda found: found.started_at)


def written_paths(launches: Path) -> frozenset[str]:
    """The paths that the hook saw any of a run's launches write. One that ends with a slash is a whole folder."""
    found: set[str] = set()
    for file in (*launches.glob(f"*{_SUFFIX}/{_WRITTEN}"), launches / _WRITTEN):
        with suppress(OSError):
            found.update(os.fsdecode(file.read_bytes()).split("\0")[:-1])
    return frozenset(found)


def note_written(launches: Path, path: Path) -> None:
    """Lists a file that babysit puts in place for the job along with those that the job wrote."""
    with suppress(OSError), (launches / _WRITTEN).open("ab") as file:
        file.write(os.fsencode(path) + b"\0")


def lists_every_launch(launches: Path) -> bool:
    """Whether each of a run's launches had a hook that listed what it wrote."""
    return all((start.with_suffix(_SUFFIX) / _WRITTEN).exists() for start in launches.glob("*.start"))


def without_hook(launch: Launch) -> Launch:
    """Returns the launch with every hook folder, and the hook's main pid, taken out of its environment.

    An environment may have been taken from a process that an earlier launch, or an outer babysit, hooked.
    """
    env = {name: value for name, value in launch.env.items() if name != _MAIN_PID}
    entries = env.get("PYTHONPATH", "").split(os.pathsep)
    others = [entry for entry in entries if not (entry.endswith(_SUFFIX) and Path(entry).parent.name == "launches")]
    if others != entries:
        del env["PYTHONPATH"]
        env |= {"PYTHONPATH": os.pathsep.join(others)} if others else {}
    return replace(launch, env=env)


def _parse(path: str) -> Process | None:
    """None for a damaged one. Within a version, a later hook may only add keys."""
    with suppress(SyntaxError, MemoryError, *MISSHAPEN), open(path, "rb") as file:
        data = ast.literal_eval(file.read(_LARGEST_RECORD).decode("ascii"))
        if data["version"] != _VERSION:
            return Process(problem=f"its records are in format {data['version']}; upgrade babysit to read them")
        return decode(Process, {key: value for key, value in data.items() if key in keyed_fields(Process)})
    return None
