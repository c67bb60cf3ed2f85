"""Readings of the machine that a run is on. What could not be read is None, never 0."""

from collections.abc import Mapping
from dataclasses import field

from babysit.frozen import added_later, frozen, replace

WANDB = "wandb"  # the tracker that has snapshot fields of its own, since users' rules read them


@frozen
class Gpu:
    index: int = 0
    uuid: str | None = None
    model: str | None = None
    node: str | None = None
    utilization: float | None = None
    memory_traffic: float | None = None  # percent of the time; about 0 in a hung collective, which shows 100% use
    memory_used: int | None = None
    memory_total: int | None = None
    temperature: float | None = None
    throttled: tuple[str, ...] | None = None  # why its clocks are held down; idling and the power cap do not count
    ecc_errors: int | None = None  # uncorrected, since the driver was loaded
    lost: bool = False  # it has fallen off the bus
    processes: dict[str, int | None] | None = None  # pid -> bytes
    visible: bool = True  # the job's environment lets it use this GPU
    in_use: bool | None = None  # by this run
    unknown: dict[str, str] = field(default_factory=dict)  # field -> why it is None

    @property
    def name(self) -> str:
        return f"GPU {self.index}" + (f" on {self.node}" if self.node else "")

    @property
    def memory_percent(self) -> float | None:
        return (
            100 * self.memory_used / self.memory_total if self.memory_used is not None and self.memory_total else None
        )


@frozen
class Disk:
    name: str  # the mount point
    holds: tuple[str, ...] = ()  # log, checkpoints, temp, root
    percent: float | None = None
    inodes_percent: float | None = None
    free: int | None = None
    total: int | None = None
    unknown: dict[str, str] = field(default_factory=dict)


@frozen
class HostMemory:
    """Without the page cache, which the kernel gives back."""

    used: int
    total: int
    limited: bool = False  # `total` is the limit of a container or a batch job, not the machine's
    swap_used: int | None = None
    job: int | None = None  # the private memory of the run's processes

    @property
    def percent(self) -> float:
        return 100 * self.used / self.total


@frozen
class Load:
    """What a job's processes spend their time on. CPU use is the percent of its life that each ran or was ready to."""

    trainer_cpu: float | None = None  # of the busiest process that is not a loader worker
    workers: int = 0
    worker_cpu: float | None = None  # their mean
    disk_wait: float = 0  # percent of the processes that wait for a disk; read only while a GPU has time to spare


@frozen
class Activity:
    """A job's running totals. Two readings tell whether it did anything in between."""

    time: float
    cpu: dict[str, tuple[float, float]] = field(default_factory=dict)  # pid -> seconds run, seconds queued for a core
    read: int = 0
    written: int = 0  # apart from its logs and a tracker's records
    network: int = 0
    files: str = ""  # a digest of the sizes of its open files and of its positions in them
    stopped: bool = False  # one of its processes is suspended or held by a debugger


@frozen
class Machine:
    gpus: tuple[Gpu, ...] | None = None
    disks: tuple[Disk, ...] | None = None
    memory: HostMemory | None = None
    load: Load | None = None
    activity: Activity | None = None  # only for a job on other hosts; a local one is sampled when it falls silent
    in_temp: dict[str, str] = field(default_factory=dict)  # log or checkpoints -> the temp folder that holds it
    allocation_ends: float | None = None  # of the batch job that it runs inside
    timed_out: tuple[str, ...] = ()  # what did not answer
    unknown: dict[str, str] = field(default_factory=dict)  # field -> why it is None

    @property
    def passed_over(self) -> Gpu | None:
        """The idlest GPU that the run could use, if it is known to use none."""
        if any(gpu.in_use is not False for gpu in self.gpus or ()):
            return None
        usable = [gpu for gpu in self.gpus or () if gpu.visible and gpu.utilization is not None]
        return min(usable, key=lambda gpu: gpu.utilization or 0, default=None)

    @staticmethod
    def of_nodes(nodes: Mapping[str, "Machine"]) -> "Machine":
        """Several hosts as one. Memory and load are those of the host that is worst off."""
        machines = list(nodes.values())
        gpus = [replace(gpu, node=node) for node, machine in nodes.items() for gpu in machine.gpus or ()]
        disks = sorted((disk for machine in machines for disk in machine.disks or ()), key=lambda d: d.percent or 0)
        activities = {node: machine.activity for node, machine in nodes.items() if machine.activity}
        return Machine(
            gpus=tuple(gpus) or None,
            disks=tuple({disk.name: disk for disk in disks}.values()) or None,
            memory=max((m.memory for m in machines if m.memory), key=lambda memory: memory.percent, default=None),
            load=max((m.load for m in machines if m.load), key=lambda load: load.worker_cpu or 0, default=None),
            # A host that could not be read may be the one at work.
            activity=_total(activities) if activities and len(activities) == len(nodes) else None,
            in_temp={role: folder for machine in machines for role, folder in machine.in_temp.items()},
            timed_out=tuple(f"{what} on {node}" for node, machine in nodes.items() for what in machine.timed_out),
            unknown={name: why for machine in machines for name, why in machine.unknown.items()},
        )


def _total(nodes: Mapping[str, Activity]) -> Activity:
    parts = [nodes[node] for node in sorted(nodes)]
    return Activity(
        time=parts[0].time,
        cpu={f"{node}:{pid}": times for node, part in nodes.items() for pid, times in part.cpu.items()},
        read=sum(part.read for part in parts),
        written=sum(part.written for part in parts),
        network=sum(part.network for part in parts),
        files="".join(part.files for part in parts),
        stopped=any(part.stopped for part in parts),
    )


@frozen
class TrackedRun:
    """The local folder in which an experiment tracker keeps a run."""

    folder: str
    run_id: str | None = None
    offline: bool = False
    age_s: float | None = None  # since anything in it was written
    tracker: str = added_later(WANDB)


@frozen
class StopFile:
    path: str
    age_s: float = 0
    left_over: bool = False  # older than the run
    epochs_since: float | None = None  # since it was first seen
