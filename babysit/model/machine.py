"""Readings of the machine that a run is on. What could not be read is None, never 0."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Gpu:
    index: int = 0
    uuid: str | None = None
    model: str | None = None
    node: str | None = None
    utilization: float | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    temperature: float | None = None
    processes: dict[str, int | None] | None = None  # pid -> bytes
    in_use: bool | None = None  # by this run

    @property
    def name(self) -> str:
        return f"GPU {self.index}" + (f" on {self.node}" if self.node else "")

    @property
    def memory_percent(self) -> float | None:
        return (
            100 * self.memory_used / self.memory_total if self.memory_used is not None and self.memory_total else None
        )


@dataclass(frozen=True, kw_only=True)
class Disk:
    name: str  # the mount point
    holds: tuple[str, ...] = ()  # log, checkpoints, temp, root
    percent: float | None = None
    inodes_percent: float | None = None
    free: int | None = None
    total: int | None = None


@dataclass(frozen=True, kw_only=True)
class Machine:
    gpus: tuple[Gpu, ...] | None = None
    disks: tuple[Disk, ...] | None = None
    unknown: dict[str, str] = field(default_factory=dict)  # field -> why it is None


@dataclass(frozen=True, kw_only=True)
class Wandb:
    folder: str
    run_id: str | None = None
    offline: bool = False
    age_s: float | None = None  # since anything in it was written


@dataclass(frozen=True, kw_only=True)
class StopFile:
    path: str
    age_s: float = 0
    epochs_since: float | None = None  # since it was first seen
