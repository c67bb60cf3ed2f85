"""What ties a metric file to one run, and what speaks for another."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import psutil

from babysit.frozen import frozen
from babysit.logs.files.companions import options_in
from babysit.logs.files.find import candidate_logs, is_metric_name, is_shared_store, modified
from babysit.metrics.find import search
from babysit.model.config import RunConfig
from babysit.model.job import Job
from babysit.model.log import Digest
from babysit.model.recipe import Recipe
from babysit.probes.processes import open_paths

SAME_END_S = 60

_MOST_MATCHES = 1000
_OUTPUT_FLAG = r"(?i)(.*[._-])?(out|output|log|logging|save|work|run|exp|root|results?|tb|project)([_-]?(dir|path))?"


@frozen
class Clues:
    """What is known of a run that helps to tell its metric files from another run's."""

    job: Job
    cwd: Path
    script: str | None
    alone: bool
    logs: Sequence[str]
    log_written: float
    crashed_early: bool  # the log shows an error and no training
    named: set[str]  # by the user
    held: set[str]  # open in the job
    own: list[str]  # files and folders that the command, its log or the user points to
    shared: list[str]  # files and folders in which any run of the project may write

    def own_files(self) -> dict[str, float]:
        """The metric files that the run points to or holds open, with when they were written."""
        return self._files([*self.named, *self.held, *self.own], 0)

    def shared_files(self, since: float) -> dict[str, float]:
        """The metric files in places where any run may write, with when they were written."""
        return self._files(self.shared, since)

    def is_contested(self, path: str, writer: int | None, in_own_folder: bool) -> bool:
        """Whether a process outside the job may be the one that writes a file. `writer` is the pid in its name."""
        if not self.job.pids:
            return False
        if writer and psutil.pid_exists(writer) and not self._is_child(writer):
            return True
        script = os.path.basename(self.script or "")
        for pid, command in self._neighbours.items():
            twin = script in map(os.path.basename, command) and "python" in os.path.basename(command[0]).lower()
            same_place = any(Path(path).is_relative_to(folder) for folder in _folders_named(command, self.cwd))
            if (twin and not in_own_folder) or same_place or path in _held_open([pid]):
                return True
        return False

    def suits_another_log(self, path: str, written: float) -> bool:
        """For a run that nobody saw: whether another log ended with the file too, and lies at least as near it."""

        def nearness(log: str) -> tuple[bool, int]:
            named_alike = Path(log).stem in (*Path(path).parent.parts, *re.split(r"[._-]", Path(path).name))
            return named_alike, len(os.path.commonpath([log, path]))

        rivals = [log for log in self._other_logs if abs((modified(log) or 0) - written) <= SAME_END_S]
        return any(nearness(rival) >= nearness(self.logs[0]) for rival in rivals)

    def _files(self, places: list[str], since: float) -> dict[str, float]:
        files = {place: modified(place) or 0 for place in places if os.path.isfile(place)}
        found = search([place for place in places if place not in files], since) | files
        return {path: written for path, written in found.items() if path not in self.logs}

    def _is_child(self, pid: int) -> bool:
        """A rank may be newer than the job's list of processes."""
        with suppress(psutil.Error):
            return any(parent.pid in self.job.pids for parent in psutil.Process(pid).parents())
        return False

    @cached_property
    def _neighbours(self) -> dict[int, list[str]]:
        """The commands of the other processes in the job's working directory."""
        family, commands = {os.getpid(), *self.job.pids}, {}
        with suppress(psutil.Error):
            family.update(parent.pid for parent in psutil.Process(self.job.pids[0]).parents())
        for pid in set(psutil.pids()) - family:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                command = process.cmdline() if process.cwd() == str(self.cwd) else []
                if command and "babysit" not in map(os.path.basename, command[:3]) and not self._is_child(pid):
                    commands[pid] = command
        return commands

    @cached_property
    def _other_logs(self) -> list[str]:
        logs = (
            str(log) for log in candidate_logs(self.cwd) if log.suffix in (".log", ".out", Path(self.logs[0]).suffix)
        )
        return [log for log in logs if log not in self.logs]


def gather_clues(
    logs: Sequence[str],
    main_is_metric_file: bool,
    digest: Digest,
    cwd: Path,
    job: Job,
    argv: Sequence[str],
    recipe: Recipe,
    config: RunConfig,
    alone: bool,
) -> Clues:
    """Collects where a run's metric files may be, from its logs, job, command, script and config."""
    named: set[str] = set()
    own = _folders_named(argv, cwd)
    shared = _expand(recipe.checkpoint_folders, cwd)
    if printed := digest.marked("run_dir", "path"):
        own += _expand([glob.escape(printed)], cwd)
    for pattern in config.metric_files:
        matches = _expand([pattern], cwd)
        if "*" not in os.path.dirname(pattern):
            named.update(filter(os.path.isfile, matches))
        (shared if "*" in os.path.dirname(pattern) else own).extend(matches)
    log_folders = [os.path.dirname(log) for log in logs[:1]]
    if not main_is_metric_file:
        shared += [*log_folders, str(cwd)]
    elif os.path.basename(log_folders[0]) == "train":
        own.append(os.path.join(os.path.dirname(log_folders[0]), "validation"))  # as Keras has it
    return Clues(
        job=job,
        cwd=cwd,
        script=recipe.script,
        alone=alone,
        logs=logs,
        log_written=max((modified(log) or 0 for log in logs), default=0),
        crashed_early=bool(digest.attempt.tracebacks) and not digest.attempt.advances,
        named=named,
        held=_held_open(job.pids),
        own=[place for place in own if not cwd.is_relative_to(place)],
        shared=shared,
    )


def event_writer(path: str) -> tuple[int, int | None] | None:
    """When an event file was made, and by which process if that was on this host. Its name says so."""
    name = re.search(r"tfevents\.(\d{9,10})\.(.+?)(?:\.(\d{1,9})\.\d+(?:\.v2)?)?$", os.path.basename(path))
    return (int(name[1]), int(name[3]) if name[3] and name[2] == os.uname().nodename else None) if name else None


def _expand(patterns: Iterable[str], cwd: Path) -> list[str]:
    matches = (glob.iglob(os.path.expanduser(pattern), root_dir=cwd, recursive=True) for pattern in patterns)
    return [os.path.realpath(cwd / path) for paths in matches for path in islice(paths, _MOST_MATCHES)]


def _folders_named(argv: Sequence[str], cwd: Path) -> list[str]:
    """The folders that a command's options name for output."""
    values = [value for flag, value in options_in(argv) if value and re.fullmatch(_OUTPUT_FLAG, flag)]
    return [os.path.realpath(cwd / value) for value in values if os.path.isdir(cwd / value)]


def _held_open(pids: Iterable[int]) -> set[str]:
    """The metric files that these processes write to. Only the few with such a name are asked how they are open."""
    held: set[str] = set()
    for pid in pids:
        if named := {path for _, path in open_paths(pid) if is_metric_name(os.path.basename(path))}:
            with suppress(psutil.Error, OSError):
                files = psutil.Process(pid).open_files()
                held |= named.intersection(file.path for file in files if getattr(file, "mode", "w") != "r")
    return {path for path in held if not is_shared_store(path)}
