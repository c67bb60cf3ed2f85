"""How a job is started, which job it is, and how it is doing, for any back end."""

from dataclasses import field
from typing import Literal

from babysit.frozen import added_later, frozen
from babysit.model.errors import BabysitError
from babysit.model.supply import Supplied

WAITING_FOR_INPUT = "waiting for input"  # the reason of a job that is suspended at a prompt
DECLARED_GONE = "babysit stop --gone"  # who stopped a job that the user said was dead
STOPPED_FOR_REPAIR = "babysit, for a repair"


class SchedulerUnreachable(BabysitError):
    """Says nothing about any job. Asking again later may work."""


@frozen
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
    training_command: str | None = None  # words that single out the training among a shell script's commands
    job_variables: dict[str, str] = field(default_factory=dict)  # what the scheduler set for its latest job
    replaces: tuple[str, ...] = ()  # the scheduler's jobs that it ran as so far
    in_a_series: bool = False  # the script that started it runs it again with other values, as for each seed
    supplied: Supplied | None = added_later(None)  # by the hook, in place of flags
    lacks_arguments: bool = False  # its script reads arguments, and the scheduler does not show which it was given
    ended_well: bool = added_later(False)  # it did, as one command of a job that went on to others


@frozen
class ProcessId:
    pid: int
    started: float  # tells a reused pid apart; its unit depends on the platform
    helper: bool = False  # a loader worker or the like: does not keep the job alive


@frozen
class Host:
    name: str = ""
    boot: str = ""
    pid_namespace: str = ""


@frozen
class Queued:
    """What a scheduler last said of a job. Kept, because it may forget a job minutes after it ends."""

    id: str  # as users write it: 25_0 for an array task
    number: str = ""  # the id that its processes know it by
    name: str = ""
    state: str = "PENDING"
    reason: str | None = None
    exit_code: int | None = None  # negative for a signal
    restarts: int = 0
    batch: bool = True
    may_requeue: bool = False
    nodes: str = ""  # a host list: n[1-2]
    submitted: float | None = None
    started: float | None = None
    ends: float | None = None  # its time limit while it runs, then its end
    dependency: str | None = None
    comment: str | None = None
    folder: str = ""
    command: str = ""
    output: str | None = None  # the patterns of its log files
    error: str | None = None

    @property
    def array(self) -> str:
        """The id of its array; its own, if it is in none."""
        return self.id.partition("_")[0]

    @property
    def task(self) -> str:
        """Its index in its array; empty if it is in none."""
        return self.id.partition("_")[2]


@frozen
class Silence:
    """Since when nothing has moved of a job that cannot be seen."""

    signs: str  # a digest of its heartbeat and its files
    observer: str  # the host by whose clock it is counted
    since: float
    moved: bool = False  # they were seen to change then


@frozen
class Container:
    """The container that a job's `docker run` started."""

    engine: str
    daemon: str = ""  # the variables that choose it
    id: str | None = None
    id_file: str | None = None
    name: str | None = None
    ended: bool = False
    outlives_client: bool = False  # so that the client's exit status is not the job's
    exit_code: int | None = None  # its own, unless it was removed first


@frozen
class Handle:
    """Names one launch of a job."""

    backend: str = "local"
    host: Host = Host()
    root: ProcessId | None = None
    members: tuple[ProcessId, ...] = ()  # descendants, which may outlive the root
    trainer: ProcessId | None = None  # whose command was taken, where the root is a script that may run others
    job_id: str | None = None
    launch_id: str | None = None  # set where babysit launched it
    receipt: str | None = None  # the path under which its start and end are recorded
    started_at: float | None = None
    logs: tuple[str, ...] = ()  # where the back end gives each launch fresh log files: this one's, stdout first
    log_patterns: tuple[str, ...] = ()  # the same, with what is not known until the job runs
    queued: Queued | None = None  # its scheduler's job, or the one that it runs inside
    handed_over: bool = False  # babysit stopped it in order to requeue the job that it runs inside
    followers: tuple[str, ...] = ()  # copies of that job that were queued to start after it
    dependents: tuple[str, ...] = ()  # other jobs that wait for it
    silence: Silence | None = added_later(None)
    declared_gone: bool = added_later(False)  # by `babysit stop --gone`
    container: Container | None = added_later(None)
    oom_count: tuple[str, int] | None = added_later(None)  # of an adopted job while it lives: the file, and its count
    oom_killed: bool = added_later(False)

    @property
    def processes(self) -> tuple[ProcessId, ...]:
        return (self.root, *self.members) if self.root else self.members


@frozen
class Found:
    """A job that a back end came across."""

    handle: Handle
    launch: Launch
    other_logs: tuple[str, ...] = ()  # further files that it writes to, which may be its real log


@frozen
class Job:
    state: Literal["pending", "alive", "suspended", "gone", "unknown"] = "unknown"
    reason: str | None = None  # why it is pending, suspended or unknown, or the scheduler's word for its end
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
    successor: str | None = None  # a job that somebody else has queued to carry on from this one
    oom_killed: bool = added_later(False)  # the kernel killed a process of its cgroup for memory as it ended
    being_ended: bool = added_later(False)  # it is alive, but its scheduler has told it to stop

    @property
    def live(self) -> bool:
        return self.state in ("pending", "alive", "suspended")
