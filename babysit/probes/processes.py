"""A job's processes: the part that each plays, and what they use."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

import psutil

from babysit.model.machine import Load

Role = Literal["main", "worker", "service"]

_SERVICES = ("wandb-core", "wandb-xpu", "wandb-service", "gpu_stats", "tee")


def with_roles(pids: Iterable[int]) -> list[tuple[psutil.Process, Role]]:
    """A `service` records or forwards what the job does, and is as busy in a hang as before it."""
    processes = []
    for pid in pids:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            processes.append((process, process.name(), process.cmdline(), process.ppid()))
    commands = {process.pid: command for process, _, command, _ in processes}

    def role(name: str, command: list[str], parent: int) -> Role:
        if name in _SERVICES or command[1:4] == ["-m", "wandb", "service"]:
            return "service"
        return "worker" if name == "pt_data_worker" or commands.get(parent) == command else "main"

    return [(process, role(name, command, parent)) for process, name, command, parent in processes]


def read_usage(pids: Iterable[int]) -> tuple[Load | None, int | None]:
    """The load, and the bytes of private memory. Mapped data sets are left out, since they are not a leak."""
    cpu: dict[Role, list[float]] = {"main": [], "worker": [], "service": []}
    private, waiting = 0, 0
    for process, role in with_roles(pids):
        with suppress(psutil.Error, OSError), process.oneshot():
            memory = process.memory_info()
            private += memory.rss - getattr(memory, "shared", 0)
            waiting += role != "service" and process.status() == psutil.STATUS_DISK_SLEEP
            cpu[role].append(100 * sum(process.cpu_times()[:2]) / max(time.time() - process.create_time(), 1))
    workers = cpu["worker"]
    if not cpu["main"]:
        return None, None
    load = Load(
        trainer_cpu=round(max(cpu["main"])),
        workers=len(workers),
        worker_cpu=round(sum(workers) / len(workers)) if workers else None,
        disk_wait=min(round(100 * waiting / max(len(workers), 1)), 100),
    )
    return load, private


def open_paths(pid: int) -> Iterator[tuple[int, str]]:
    """Descriptors and what they lead to. On Linux no file is touched, so a dead mount cannot hold this up."""
    with suppress(psutil.Error, OSError):
        if not psutil.LINUX:
            yield from ((file.fd, file.path) for file in psutil.Process(pid).open_files())
            return
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                yield int(descriptor), os.readlink(f"/proc/{pid}/fd/{descriptor}")
