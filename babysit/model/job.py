"""How a job is started, which job it is, and how it is doing, for any back end."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Holds the environment, so it is stored only inside .babysit/ and is never part of a snapshot."""

    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str] = field(default_factory=dict)
    log: str = ""
    error_log: str | None = None  # where stderr goes, if not to `log`
    backend: str = "local"
    files: dict[str, str] = field(default_factory=dict)  # edited copies that argv names: path -> text
    open_files_limit: int | None = None
    caveats: tuple[str, ...] = ()  # ways in which a relaunch differs from what the user started
    avoid_nodes: tuple[str, ...] = ()  # nodes that a scheduler must not place it on


@dataclass(frozen=True, kw_only=True)
class ProcessId:
    pid: int
    started: float  # tells a reused pid apart; its unit depends on the platform
    helper: bool = False  # a loader worker or the like: does not keep the job alive


@dataclass(frozen=True, kw_only=True)
class Host:
    name: str = ""
    boot: str = ""
    pid_namespace: str = ""


@dataclass(frozen=True, kw_only=True)
class Handle:
    """Names one launch of a job."""

    backend: str = "local"
    host: Host = Host()
    root: ProcessId | None = None
    members: tuple[ProcessId, ...] = ()  # descendants, which may outlive the root
    job_id: str | None = None
    launch_id: str | None = None  # set where babysit launched it
    receipt: str | None = None  # the path under which its start and end are recorded
    started_at: float | None = None
    logs: tuple[str, ...] = ()  # where the back end gives each launch fresh log files: this one's, stdout first


@dataclass(frozen=True, kw_only=True)
class Found:
    """A job that a back end came across."""

    handle: Handle
    launch: Launch
    other_logs: tuple[str, ...] = ()  # further files that it writes to, which may be its real log


@dataclass(frozen=True, kw_only=True)
class Job:
    state: Literal["pending", "alive", "suspended", "gone", "unknown"] = "unknown"
    reason: str | None = None  # why it is pending or unknown, or the scheduler's word for its end
    backend: str = "local"
    seen: bool = False  # babysit saw this job alive at some time
    ours: bool = False  # babysit launched it
    pid: int | None = None
    pids: tuple[int, ...] = ()  # every live process, leftovers of a dead job included
    job_id: str | None = None
    nodes: tuple[str, ...] = ()
    exit_code: int | None = None  # negative for a signal
    started_at: float | None = None
    deadline: float | None = None
    stopped_by: str | None = None  # somebody is known to have stopped it

    @property
    def live(self) -> bool:
        return self.state in ("pending", "alive", "suspended")
