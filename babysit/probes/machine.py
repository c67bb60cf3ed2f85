"""Reads the machine that this process runs on, as it concerns one run."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import psutil

from babysit.model.machine import Gpu, Machine
from babysit.probes.disks import read_disks
from babysit.probes.nvidia import GpuUnavailable, read_gpus


def read_machine(pids: Collection[int], env: Mapping[str, str], places: Iterable[tuple[str, str]]) -> Machine:
    """`pids` and `env` are the job's; `places` are (what it holds, path) pairs."""
    disks = read_disks([*places, ("temp", env.get("TMPDIR") or "/tmp"), ("root", "/")])
    try:
        gpus = read_gpus()
    except GpuUnavailable as problem:
        return Machine(disks=disks, unknown={"gpus": str(problem)})
    return Machine(disks=disks, gpus=tuple(replace(gpu, in_use=_in_use(gpu, pids)) for gpu in gpus))


def _in_use(gpu: Gpu, pids: Collection[int]) -> bool | None:
    if not pids or gpu.processes is None:
        return None
    listed = {int(pid) for pid in gpu.processes}
    if listed.intersection(pids):
        return True
    # In a container the driver lists the host's pids, which say nothing about ours.
    return False if all(map(psutil.pid_exists, listed)) else None
