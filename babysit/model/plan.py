"""A repair: what is going to be done, and what came of it."""

from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import Literal

from babysit.frozen import added_later, frozen
from babysit.model.checkpoint import Checkpoint, Settings
from babysit.model.finding import Finding
from babysit.model.job import Launch
from babysit.model.log import Series
from babysit.model.playbook import WrittenStep

Outcome = Literal["planned", "pending", "verified", "unverified", "failed", "refused", "reported"]
Changes = dict[str, tuple[float | str | None, float | str]]

FIRST_LAUNCH = "start"  # in place of a playbook's id
IN_PLACE = "rescue-in-place"  # likewise
ON_END = "on-end"  # likewise
STOP_CRASHED = "stop-crashed"  # the playbook


def variables_in(changes: Changes) -> list[str]:
    """The environment variables in which a job shows these changes. Launchers pass their port on in one."""
    names = [name for name, (_, after) in changes.items() if isinstance(after, str)]
    return names + ["MASTER_PORT"] * ("port" in changes)


@frozen
class Setback:
    """The training that a repair threw away, and the time from where it went back to until training went on."""

    reached: int | None = None  # steps
    back_to: int | None = None
    since: float
    until: float
    in_place: bool = added_later(False)  # the count of steps then runs on

    @property
    def steps(self) -> int | None:
        known = self.reached is not None and self.back_to is not None and self.back_to <= self.reached
        return (self.reached or 0) - (self.back_to or 0) if known else None


def steps_lost(setbacks: Sequence[Setback]) -> int:
    """Two rescues in place may go back to one snapshot, and the steps that they share count once."""
    dropped = {step for one in setbacks if one.in_place for step in range(one.back_to or 0, one.reached or 0)}
    return len(dropped) + sum(one.steps or 0 for one in setbacks if not one.in_place)


def seconds_lost(setbacks: Iterable[Setback]) -> float:
    """Two repairs may go back to one checkpoint, and the time that they share counts once."""
    total, counted_until = 0.0, 0.0
    for setback in sorted(setbacks, key=lambda setback: setback.since):
        total += max(setback.until - max(setback.since, counted_until), 0)
        counted_until = max(counted_until, setback.until)
    return total


@frozen
class Action:
    id: str
    playbook: str
    run: str
    rule: str | None = None
    outcome: Outcome
    reason: str | None = None  # why it was refused or failed, what it waits for, or the proof
    changes: Changes = field(default_factory=dict)
    checkpoint: str | None = None
    command: tuple[str, ...] = ()
    issue: str | None = None
    notes: tuple[str, ...] = ()
    time: float = 0
    setback: Setback | None = added_later(None)
    overwritten: tuple[str, ...] = added_later(())  # files that its relaunch replaced or deleted


@frozen
class Rollback:
    """The checkpoint to resume from, and how it gets to where the script will look."""

    source: Checkpoint
    resume_path: str  # what the script will load
    staged: str | None = None  # where a copy is made, if one is needed
    lr_factor: float = 1
    batch_size: int | None = None
    exact: bool = False  # nothing else will do at `resume_path`, not even a newer sound checkpoint
    settings: Settings = added_later(())  # the stored hyperparameters to change


@frozen
class Baseline:
    """The run before the repair, for comparison."""

    loss: Series | None = None
    lr: Series | None = None
    steps_per_s: float | None = None
    counts: tuple[int, ...] = ()  # the totals that it counted batches up to, as in `3/40`
    # As the hook saw them.
    batch_size: int | None = added_later(None)
    passes_per_step: int | None = added_later(None)
    witnessed_lr: Series | None = added_later(None)


@frozen
class Plan:
    id: str
    playbook: str
    finding: Finding | None = None  # None for a restart or a stop by hand
    incident: str | None = None  # the rule whose issue file this belongs to
    steps: tuple[WrittenStep, ...] = ()  # only those that act, with their templates filled in
    launch: Launch | None = None
    rollback: Rollback | None = None
    companions: tuple[Rollback, ...] = ()  # the other files of the same save, such as the optimizer's
    set_aside_after: float | None = None  # checkpoints written later are moved out of the script's sight
    takes_later_save: bool = added_later(False)  # one that the job makes before it has stopped
    by_hand: bool = False
    edited: tuple[str, ...] = ()  # code that somebody changed since the last launch
    made_at: float = 0
    changes: Changes = field(default_factory=dict)
    lr_scale: float | None = None  # the new rate, as a multiple of the run's original one
    delay_s: float = 0
    baseline: Baseline = Baseline()
    undone: tuple[str, ...] = added_later(())  # variables that an earlier repair set, and that are as before again
    notes: tuple[str, ...] = ()

    @property
    def deliveries(self) -> list[Rollback]:
        return [back for back in (self.rollback, *self.companions) if back]
