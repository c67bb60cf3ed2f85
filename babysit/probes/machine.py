"""Reads the machine that this process runs on, as it concerns one run."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import psutil

from babysit.frozen import replace
from babysit.model.machine import Activity, Gpu, HostMemory, Load, Machine
from babysit.probes.disks import in_temp, read_disks
from babysit.probes.gpus import GpuUnavailable, amd, apple, nvidia
from babysit.probes.gpus.join import join
from babysit.probes.memory import read_memory
from babysit.probes.processes import read_disk_wait, read_usage
from babysit.probes.timeout import Probe, ProbeTimeout, shared_probe
from babysit.scheduler_conventions import of_all_schedulers

T = TypeVar("T")
_BUSY_PERCENT = 80  # a GPU that is this busy is not waiting for the disk


def read_machine(
    pids: Collection[int], env: Mapping[str, str], places: Iterable[tuple[str, str]], logs: Sequence[str] | None = None
) -> Machine:
    """Reads the GPUs, disks, memory and load that concern a job.

    `pids` and `env` are the job's; `places` are (what it holds, path) pairs. With `logs`, adds the job's activity.

    Returns within the probes' timeout, whatever hangs.
    """
    unknown: dict[str, str] = {}
    timed_out: list[str] = []

    def outcome(probe: Probe[T], *fields: str) -> T | None:
        try:
            return probe.result()
        except (ProbeTimeout, GpuUnavailable, psutil.Error, OSError, ValueError) as problem:
            unknown.update(dict.fromkeys(fields, str(problem)))
            timed_out.extend([probe.what] if isinstance(problem, ProbeTimeout) else [])
            return None

    kept = list(places)
    gpu_probe = shared_probe("the GPU driver", _read_gpus)
    process_probe = Probe(_processes(pids), lambda: _read_processes(pids))
    disks, dead_mounts = read_disks([*kept, ("temp", env.get("TMPDIR") or "/tmp"), ("root", "/")])
    gpus = outcome(gpu_probe, "gpus")
    memory, load = outcome(process_probe, "memory", "load") or (None, None)
    gpus = gpus and join(gpus, pids, env)
    if load and any(gpu.in_use is not False and (gpu.utilization or 0) < _BUSY_PERCENT for gpu in gpus or ()):
        waiting = outcome(Probe(_processes(pids), lambda: read_disk_wait(pids)), "load")
        load = replace(load, disk_wait=waiting or 0)
    ends = (env.get(name, "") for name in of_all_schedulers(lambda scheduler: scheduler.end_time_variables))
    return Machine(
        gpus=gpus,
        disks=disks,
        memory=memory,
        load=load,
        activity=None if logs is None else probe_activity(pids, logs),
        in_temp=in_temp(kept, env),
        allocation_ends=min((int(end) for end in ends if end.isdigit()), default=None),
        timed_out=(*timed_out, *dead_mounts),
        unknown=unknown,
    )


def probe_activity(pids: Collection[int], logs: Sequence[str]) -> Activity | None:
    """Reads a job's activity within the probes' timeout; None if it hangs or no process can be read."""
    from babysit.probes.activity import read_activity

    with suppress(ProbeTimeout):
        return Probe(f"the files of {_processes(pids)}", lambda: read_activity(pids, logs)).result()
    return None


def _processes(pids: Collection[int]) -> str:
    return f"process {min(pids)}" if pids else "the memory counters"


def _read_gpus() -> tuple[Gpu, ...]:
    for maker in (nvidia.read_gpus, amd.read_gpus, apple.read_gpus):
        if gpus := maker():
            return tuple(gpus)
    raise GpuUnavailable("no GPU driver found")


def _read_processes(pids: Collection[int]) -> tuple[HostMemory, Load | None]:
    load, private = read_usage(pids)
    return read_memory(next(iter(pids), None), private), load
