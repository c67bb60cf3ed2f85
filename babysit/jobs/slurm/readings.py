"""GPU, memory and disk readings from a job's own nodes."""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from babysit.jobs.slurm.probe import LONGEST_S, PREFIX
from babysit.model.clock import Clock
from babysit.model.codec import decode
from babysit.model.machine import Machine

_RUN_PROBE = "import sys; sys.path.insert(0, sys.argv[1]); from babysit.jobs.slurm.probe import main; main()"
# The step exits 0 whatever happens, ignores the warnings that Slurm sends the job, and is the first that the kernel
# kills when memory runs out.
_HARMLESS = 'trap "" USR1 USR2 HUP; trap "exit 0" TERM INT; echo 1000 >/proc/self/oom_score_adj; "$@"; exit 0'
_STEP_WAIT_S = 5
_TIGHT_BYTES, _RARER = 256 << 20, 30  # its memory counts as the job's, so it keeps away from a job with little to spare
_FIRST_ANSWER_WAIT_S = 10


def no_readings(why: str) -> Machine:
    return Machine(unknown=dict.fromkeys(("gpus", "disks", "memory", "load"), why))


@dataclass
class _Reading:
    machine: Machine
    began: float | None = None
    thread: threading.Thread | None = None


class Readings:
    """Each probe uses up one of the job's steps, so it is made seldom. It holds up no other run."""

    def __init__(self, clock: Clock, every_s: float) -> None:
        self._clock = clock
        self._every_s = every_s
        self._readings: dict[str, _Reading] = {}
        self._patience_ends: float | None = None

    def of(self, number: str, nodes: Sequence[str], places: Sequence[tuple[str, str]], logs: Sequence[str]) -> Machine:
        if not self._every_s:
            return no_readings("`slurm: {probe: 0s}` turns readings from the nodes off")
        key, now = f"{number} {nodes}", self._clock.now()
        reading = self._readings.setdefault(key, _Reading(no_readings("the job's nodes have not answered yet")))
        memory = reading.machine.memory
        wait_s = self._every_s * (_RARER if memory and memory.total - memory.used < _TIGHT_BYTES else 1)
        due = reading.began is None or not 0 <= now - reading.began < wait_s
        if not due or (reading.thread and reading.thread.is_alive()):
            return reading.machine
        reading.began = now

        def take() -> None:
            reading.machine = _probe(number, nodes, places, logs)

        reading.thread = threading.Thread(target=take, daemon=True)
        reading.thread.start()
        # A single `check` has no later look to wait for.
        self._patience_ends = self._patience_ends or now + _FIRST_ANSWER_WAIT_S
        reading.thread.join(max(self._patience_ends - now, 0))
        return reading.machine


def _probe(number: str, nodes: Sequence[str], places: Sequence[tuple[str, str]], logs: Sequence[str]) -> Machine:
    command = [
        *("srun", "--overlap", f"--jobid={number}", f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}"),
        *("--ntasks-per-node=1", f"--immediate={_STEP_WAIT_S}", "--job-name=babysit-probe", "--kill-on-bad-exit=0"),
        *("--mpi=none", "--cpu-bind=none", "--input=none", "--export=ALL", "--chdir=/", "--label", "--quiet"),
        *("/bin/sh", "-c", _HARMLESS, "sh", sys.executable, "-c", _RUN_PROBE, str(Path(__file__).parents[3])),
        json.dumps({"places": places, "logs": logs}),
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
                output, errors = srun.communicate(timeout=_STEP_WAIT_S + 2 * LONGEST_S)
            except subprocess.TimeoutExpired:
                srun.kill()
                return no_readings("the job's nodes did not answer")
    except OSError as problem:
        return no_readings(f"srun: {problem.strerror}")
    answers = parse_answers(output)
    silent = no_readings(f"no readings from a node: {(errors.strip().splitlines() or ['it gave no answer'])[-1]}")
    return Machine.of_nodes({node: answers.get(node, silent) for node in nodes})


def parse_answers(output: str) -> dict[str, Machine]:
    """srun breaks long lines up, and labels each piece with its task."""
    by_task: dict[str, str] = {}
    for task, piece in re.findall(r"^ *(\d+): (.*)$", output, re.M):
        by_task[task] = by_task.get(task, "") + piece
    answers: dict[str, Machine] = {}
    for text in by_task.values():
        with suppress(ValueError):
            answers |= {node: decode(Machine, data) for node, data in json.loads(text.partition(PREFIX)[2]).items()}
    return answers
