"""What only repeated looks at a run can tell."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Trends:
    idle_s: float | None = None  # since training last advanced
    longest_pause_s: float = 0  # between two advances, start-up included
    # The files and I/O of the job stand still too, and it is idle or stuck: only then may a silent job be stopped.
    standing_still: bool | None = None  # None until it has been watched for long enough
    epochs_since_checkpoint: float | None = None
    stacks: tuple[str, ...] = ()  # of a job that seems hung, as lines for people to read
    steps_per_s: float | None = None  # of late, in this attempt
