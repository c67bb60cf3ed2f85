"""What is known about a command: its script, its knobs and how it resumes."""

from collections.abc import Sequence
from dataclasses import field
from typing import Literal

from babysit.frozen import added_later, frozen, replace
from babysit.model.machine import WANDB
from babysit.model.supply import Trainer

KnobName = Literal["lr", "batch_size", "grad_accum", "eval_batch_size", "workers"]
BY_HOOK = "hook"  # the source of a knob or a resume that the hook supplies, with no flag


@frozen
class Knob:
    flag: str  # as the user would write it: --lr, optim.lr, TRAIN.BATCH_SIZE, $MASTER_PORT
    value: float | None = None
    source: str = "command"  # command, default, or the config file that holds it


@frozen
class Resume:
    # Words to add. They may hold {{ checkpoint }} and {{ run_dir }}; none means that the script resumes by itself.
    words: tuple[str, ...] = ()
    source: str = "script"
    # The script derives other paths from the checkpoint's, so a patched copy must take the original's place.
    in_place: bool = False
    reads: tuple[str, ...] = ()  # glob patterns of what the script loads below {{ run_dir }}
    # For {{ number }}: a glob pattern of what the script loads, with that placeholder, and what it adds to the number.
    numbered: str | None = added_later(None)
    number_offset: int = added_later(0)
    ignores: tuple[str, ...] = added_later(())  # knobs that a resumed run takes from elsewhere

    @property
    def names_number(self) -> bool:
        return any("{{number}}" in word for word in self.words)

    @property
    def names_checkpoint(self) -> bool:
        return self.source == BY_HOOK or any("checkpoint" in word.partition("{{")[2] for word in self.words)

    @property
    def by_itself(self) -> bool:
        return not self.words and self.source != BY_HOOK


@frozen
class SweepTool:
    tool: str  # as its framework file names it
    saved: bool | None = None  # its trials are stored outside the process, so that a restart keeps them


@frozen
class Recipe:
    script: str | None = None
    trains: bool = False  # the command or its script looks like training
    resume: Resume | None = None
    cannot_resume: str | None = None  # why `resume` is None whatever the user states
    tells_models_apart: bool = added_later(False)  # on resuming, it minds which fold or stage a checkpoint is of
    resumes_from: str | None = None  # the absolute path that this command is told to resume from
    continues: bool = False  # this command picks up whatever it finds in its checkpoint folder
    checkpoint_folders: tuple[str, ...] = ()  # absolute; may be glob patterns
    checkpoint_files: tuple[str, ...] = ()  # absolute glob patterns of what it saves, with this command's values
    checkpoint_names: tuple[str, ...] = ()  # glob patterns of the names of all that it saves; none if not all are known
    # Also `port`, and `auto_batch` for a script's own batch size search (1 on, 0 off).
    knobs: dict[str, Knob] = field(default_factory=dict)
    # max_epochs, max_steps, patience, save_every
    limits: dict[str, Knob] = field(default_factory=dict)
    code_files: tuple[str, ...] = ()  # the script and the config files on its command line
    saves_checkpoints: bool | None = None
    keeps_effective_batch: bool = added_later(False)  # it accumulates more for a smaller batch by itself
    mends_nan: bool = added_later(False)  # it goes back to its last checkpoint by itself
    knows_stop_file: bool = False
    uses_wandb: bool = False
    other_trackers: tuple[str, ...] = added_later(())  # the names of those that it surely logs to
    new_tracker_runs: tuple[tuple[str, str], ...] = added_later(())  # those whose run cannot be continued, and why
    never_overwrites: tuple[str, ...] = added_later(())  # glob patterns of files that it writes, and cannot start with
    sweep: SweepTool | None = None
    launcher: str | None = None  # torchrun, accelerate or deepspeed
    task_runner: str | None = added_later(None)  # such as make: the rest is known once it has started the training
    launcher_restarts: int = 0  # its own --max-restarts
    unidentified: str | None = None  # why a shell script's training command is not known
    hides_exit_status: bool = False  # it is a shell script that exits 0 however its training ends
    trainer: Trainer | None = added_later(None)  # a framework's, that the hook can resume and resize
    uses_torch: bool | None = added_later(None)
    shards_state: bool = added_later(False)  # as FSDP and DeepSpeed do
    fault: str | None = added_later(None)  # how babysit failed to read the command, so that the rest is unknown

    def logging_to(self, trackers: Sequence[str]) -> "Recipe":
        """The recipe of a script that logs to the trackers of these names."""
        return replace(
            self, uses_wandb=WANDB in trackers, other_trackers=tuple(one for one in trackers if one != WANDB)
        )

    @property
    def hook_resumes(self) -> bool:
        """The hook stands in for a resume flag. Unless `trainer.once`, only during the script's first training."""
        flagless = self.resume is None or self.resume.source == BY_HOOK
        return bool(self.trainer) and flagless and not self.cannot_resume and self.saves_checkpoints is not False

    @property
    def hook_resizes(self) -> bool:
        """The hook stands in for the flags of the batch size and of accumulation."""
        flags = {name for name, knob in self.knobs.items() if knob.source != BY_HOOK}
        return bool(self.trainer and "batch_size" in self.trainer.knobs and not flags >= {"batch_size", "grad_accum"})
