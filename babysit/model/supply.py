"""What the hook gives a framework's trainer in place of the flags that a script lacks. docs/trainers.md lists them."""

from dataclasses import field
from typing import Any

from babysit.frozen import added_later, frozen


@frozen
class TrainerCall:
    """A process's calls of a trainer, such as `Trainer.train`, as the hook saw them."""

    adapter: str
    program: str = ""  # tells the commands of a shell script apart
    calls: int = 1
    returned: bool = False  # the latest one has
    knobs: dict[str, float] = field(default_factory=dict)  # that the hook can turn, with the script's own values
    cannot_resume: str | None = None
    memory: dict[str, Any] = field(default_factory=dict)  # what no checkpoint holds; the next launch gets it back
    resumed_from: str | None = None  # the supplied checkpoint, once the trainer has restored it
    not_restored: tuple[str, ...] = ()


@frozen
class Supplied:
    """What one launch's first training call is given."""

    call: TrainerCall  # as last seen
    checkpoint: str | None = None  # absolute
    origin: str | None = None  # where the script wrote it
    knobs: dict[str, float] = field(default_factory=dict)


@frozen
class Trainer:
    """The trainer that a script uses, by its source. The hook's word replaces this once the job runs."""

    name: str
    adapter: str
    knobs: tuple[str, ...] = ()  # that the hook can turn
    checkpoints: tuple[str, ...] = ()  # glob patterns of the names of those that it can resume from
    once: bool = False  # there is one call, and no loop round it
    uneven_pieces: bool = added_later(False)  # a batch can be split by a size that does not divide it
