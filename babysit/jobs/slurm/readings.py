"""GPU, memory and disk readings from a job's own nodes, taken by a step that must not touch the job.

Besides what `_HARMLESS` does, the step has a time limit of a minute, and readings stop at half of `MaxStepCount`.
Under cgroups, none follows a reading with less than 256 MiB to spare, or a killed probe, until `sstat` shows room.
Under `OverMemoryKill`, which ends the whole job, none starts unless `sstat` shows that much on every node.

The first reading under cgroups is taken blind, and Slurm's daemon for the step counts towards the job's limit. A probe
that is killed shows in `sacct`, and with cgroup v1 as an out-of-memory event of the job. One that the job's end
overtakes has no exit code, which shows in the job's `DerivedExitCode` but not in its state.
"""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from babysit.clock import Clock
from babysit.codec import decode
from babysit.jobs.slurm.output import expand_nodes
from babysit.jobs.slurm.probe import PREFIX
from babysit.jobs.slurm.room import Room, no_readings
from babysit.model.errors import BabysitError
from babysit.model.job import Queued
from babysit.model.machine import Machine
from babysit.state.store import Store

_RUN_PROBE = "import sys; sys.path.insert(0, sys.argv[1]); from babysit.jobs.slurm.probe import main; main()"
_LONGEST_S = 20
_STEP = "babysit-step "
# The step ignores the warnings that Slurm sends the job, is the first that the kernel kills when memory runs out,
# ends even if Python hangs while loading, and exits 0 whatever happens.
_HARMLESS = (
    'trap "" USR1 USR2 HUP QUIT ALRM XCPU PIPE; trap "exit 0" TERM INT; echo 1000 >/proc/self/oom_score_adj; '
    f'ulimit -c 0; timeout -k 2 {_LONGEST_S} "$@"; echo "{_STEP}$SLURM_STEP_ID ended $?;"; exit 0'
)
_STEP_WAIT_S = 5
_FIRST_ANSWER_WAIT_S = 10


@dataclass
class _Reading:
    machine: Machine
    began: float | None = None
    thread: threading.Thread | None = None


class NodeReadings:
    """Takes readings from the nodes of jobs, by running `probe` there in the background.

    Each probe uses up one of the job's steps, so it is made seldom. It holds up no other run.
    """

    def __init__(self, store: Store, clock: Clock, every_s: float) -> None:
        self._room = Room(store)
        self._clock = clock
        self._every_s = every_s
        self._readings: dict[tuple[str, float | None], _Reading] = {}
        self._patience_ends: float | None = None

    def of(self, job: Queued, places: Sequence[tuple[str, str]], logs: Sequence[str]) -> Machine:
        """Returns the job's latest readings, and begins a new probe if one is due."""
        if not self._every_s:
            return no_readings("`slurm: {probe: 0s}` turns readings from the nodes off")
        key, now = (job.id, job.started), self._clock.now()
        reading = self._readings.setdefault(key, _Reading(no_readings("the job's nodes have not answered yet")))
        due = reading.began is None or not 0 <= now - reading.began < self._every_s
        if not due or (reading.thread and reading.thread.is_alive()):
            return reading.machine
        reading.began = now

        def take() -> None:
            try:
                reading.machine = self._room.instead_of_probing(job) or self._probe(job, places, logs)
            except BabysitError as problem:
                reading.machine = no_readings(str(problem))

        reading.thread = threading.Thread(target=take, daemon=True)
        reading.thread.start()
        # A single `check` has no later look to wait for.
        self._patience_ends = self._patience_ends or now + _FIRST_ANSWER_WAIT_S
        reading.thread.join(max(self._patience_ends - now, 0))
        return reading.machine

    def _probe(self, job: Queued, places: Sequence[tuple[str, str]], logs: Sequence[str]) -> Machine:
        nodes = expand_nodes(job.nodes)
        output, errors = _run_step(job.number, len(nodes), json.dumps({"places": places, "logs": logs}))
        answers = parse_answers(output)
        if ends := re.findall(rf"{_STEP}(\d+) ended (\d+);", output):
            killed = any(int(status) == 128 + signal.SIGKILL for _, status in ends)
            self._room.note(job, list(answers.values()), int(ends[0][0]), killed=killed)
        silent = no_readings(f"no readings from a node: {(errors.strip().splitlines() or ['it gave no answer'])[-1]}")
        return Machine.of_nodes({node: answers.get(node, silent) for node in nodes})


def _run_step(number: str, nodes: int, request: str) -> tuple[str, str]:
    """Its output and its errors. Raises BabysitError."""
    command = [
        *("srun", "--overlap", f"--jobid={number}", f"--nodes={nodes}", f"--ntasks={nodes}", "--mem=0", "--time=1"),
        *("--ntasks-per-node=1", f"--immediate={_STEP_WAIT_S}", "--job-name=babysit-probe", "--kill-on-bad-exit=0"),
        *("--mpi=none", "--cpu-bind=none", "--input=none", "--export=ALL", "--chdir=/", "--label", "--quiet"),
        *("/bin/sh", "-c", _HARMLESS, "sh", sys.executable, "-c", _RUN_PROBE, str(Path(__file__).parents[3])),
        request,
    ]
    env = {name: value for name, value in os.environ.items() if not re.match(r"SRUN_|SLURM_(?!CONF)", name)}
    try:
        with subprocess.Popen(
            command,
            env=env | {"BABYSIT_PROBE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as srun:
            try:
                return srun.communicate(timeout=_STEP_WAIT_S + 2 * _LONGEST_S)
            except subprocess.TimeoutExpired:
                srun.kill()
                raise BabysitError("the job's nodes did not answer") from None
    except OSError as problem:
        raise BabysitError(f"srun: {problem.strerror}") from None


def parse_answers(output: str) -> dict[str, Machine]:
    """Returns each node's readings from the probe's output, by the node's name.

    srun breaks long lines up, and labels each piece with its task.
    """
    by_task: dict[str, str] = {}
    for task, piece in re.findall(r"^ *(\d+): (.*)$", output, re.M):
        by_task[task] = by_task.get(task, "") + piece
    answers: dict[str, Machine] = {}
    for text in by_task.values():
        with suppress(ValueError):
            found, _ = json.JSONDecoder().raw_decode(text.partition(PREFIX)[2])
            answers |= {node: decode(Machine, data) for node, data in found.items()}
    return answers
