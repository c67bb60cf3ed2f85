"""Tells which GPUs belong to a run."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import psutil

from babysit.frozen import replace
from babysit.model.machine import Gpu

_UNOWNED_MEMORY_PERCENT = 5  # the driver keeps a little for itself
_HOSTS_PID_NAMESPACE = "pid:[4026531836]"  # the kernel gives the first one this number


def join(gpus: Sequence[Gpu], pids: Collection[int], env: Mapping[str, str]) -> tuple[Gpu, ...]:
    """Marks each GPU with whether the job can see it and whether it uses it. `pids` and `env` are the job's."""
    ours = {gpu.index for gpu in gpus if any(int(pid) in pids for pid in gpu.processes or ())}
    visible = _visible(gpus, env)

    def in_use(gpu: Gpu) -> bool | None:
        # A script may choose its GPUs after it has started, so the driver's word outranks the environment.
        if gpu.index in ours:
            return True
        if gpu.index not in visible:
            return False
        if not pids:
            return None
        return False if (ours and gpu.processes is not None) or _is_accounted_for(gpu) else None

    return tuple(replace(gpu, visible=gpu.index in visible | ours, in_use=in_use(gpu)) for gpu in gpus)


def _is_accounted_for(gpu: Gpu) -> bool:
    """In a container the driver lists the host's pids or none at all, which says nothing about ours."""
    if gpu.processes:
        return not _in_pid_namespace() and all(int(pid) > 1 and psutil.pid_exists(int(pid)) for pid in gpu.processes)
    return not gpu.utilization and gpu.memory_percent is not None and gpu.memory_percent < _UNOWNED_MEMORY_PERCENT


def _in_pid_namespace() -> bool:
    with suppress(OSError):
        return os.readlink("/proc/self/ns/pid") != _HOSTS_PID_NAMESPACE
    return False


def _visible(gpus: Sequence[Gpu], env: Mapping[str, str]) -> set[int]:
    """All of them, where the environment cannot be matched to the driver's numbers."""
    everything = {gpu.index for gpu in gpus}
    names = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    listed = next((env[name] for name in names if name in env), None)
    if listed is None:
        return everything
    # CUDA numbers the fastest card first, and the driver goes by the bus.
    same_order = env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({gpu.model for gpu in gpus if gpu.model}) <= 1
    visible: set[int] = set()
    for word in (word.strip() for word in listed.split(",")):
        if word.startswith("MIG-") or (word.isdigit() and not same_order):
            return everything
        named = {gpu.index for gpu in gpus if word.startswith("GPU-") and (gpu.uuid or "").startswith(word)}
        chosen = {int(word)} & everything if word.isdigit() else named
        if not chosen:  # CUDA stops at the first entry that is not valid
            # A scheduler may hide the other cards, and leave the numbers as they were on the host.
            return everything if not visible and (word.isdigit() or word.startswith("GPU-")) else visible
        visible |= chosen
    return visible
