"""Picks the training out of the Pythons that `make`, `uv run` or the like started. A repair relaunches that alone."""

import os
import re
from contextlib import suppress
from itertools import pairwise

from babysit.frozen import replace
from babysit.launch.infer import infer
from babysit.launch.taskrunner import left_out_note
from babysit.model.config import RunConfig
from babysit.model.hook import Hook, StartedCommand
from babysit.model.job import Job, Launch
from babysit.model.record import RunRecord
from babysit.observe.code import fingerprints
from babysit.state.hookfolder import HookFolder

_OF_MAKE = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
_OF_A_RANK = r"(LOCAL_)?RANK|(OMPI_COMM_WORLD|PMIX?|HOROVOD)_RANK|\w+_PROCID"


class TrainingWitness:
    """Keeps `RunRecord.witnessed` up to date, and reads the hook's files only when they have changed."""

    def __init__(self) -> None:
        self._seen: object = None
        self._training: Launch | None = None
        self._started_at = 0.0

    def update(self, record: RunRecord, folder: HookFolder | None, hook: Hook, job: Job) -> RunRecord:
        """Returns the record with the latest launch's training command, and the fingerprints of its code."""
        if not (folder and record.launch and (files := folder.command_files())):
            return record
        trained = {rank.pid for rank in hook.ranks if rank.passes}
        if self._seen != (folder.path, files, trained, job.exit_code):
            self._seen = folder.path, files, trained, job.exit_code
            command = _the_training(folder.commands(), record.launch, trained)
            self._training = _launch_of(command, record.launch, job) if command else None
            self._started_at = command.started_at if command else 0
        if record.witnessed == self._training:
            return record
        code = infer(self._training, RunConfig()).code_files if self._training else ()
        return replace(record, witnessed=self._training, code=fingerprints(code, self._started_at) | record.code)


def _the_training(commands: list[StartedCommand], outer: Launch, trained: set[int]) -> StartedCommand | None:
    """The latest that trains. None where it cannot stand for the job: one of several at once, or in a container."""
    trainings = [
        command
        for command in commands
        if command.pid in trained
        or infer(Launch(argv=command.argv, cwd=command.cwd, env=command.env), RunConfig()).trains
    ]
    overlap = any(one.returned_at is None or one.returned_at > other.started_at for one, other in pairwise(trainings))
    if not trainings or overlap:
        return None
    last = trainings[-1]
    is_rank = any(re.fullmatch(_OF_A_RANK, name) for name in last.env.keys() - outer.env.keys())
    return None if is_rank or (last.host, last.mounts) != (os.uname().nodename, _own_mounts()) else last


def _own_mounts() -> str | None:
    with suppress(OSError):
        return os.readlink("/proc/self/ns/mnt")
    return None


def _launch_of(command: StartedCommand, outer: Launch, job: Job) -> Launch:
    env = {name: value for name, value in command.env.items() if name not in _OF_MAKE}
    note = left_out_note(outer, command.argv, went_on=job.exit_code == 0 and command.returned_at is None)
    return replace(
        outer,
        argv=command.argv,
        cwd=command.cwd,
        env=env,
        caveats=(*outer.caveats, note),
        ended_well=command.returned_at is not None,
    )
