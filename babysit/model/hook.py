"""What the hook witnessed inside a job. docs/hook.md explains each fact."""

from dataclasses import field
from typing import Any, Literal

from babysit.frozen import added_later, frozen
from babysit.model.collectives import Standoff
from babysit.model.log import Frame, Series
from babysit.model.plan import steps_lost
from babysit.model.rescue import Rescue
from babysit.model.supply import TrainerCall

_SAME_MOMENT_S = 0.5

# What the hook is to do, by section. Values are finite numbers, text, None, and lists and dicts of them.
HookSettings = dict[str, dict[str, Any]]


@frozen
class Uncaught:
    exception: str
    message: str = ""
    frames: tuple[Frame, ...] = ()
    causes: tuple[str, ...] = ()  # the exceptions that it was raised from, or during

    @property
    def user_frame(self) -> Frame | None:
        return next((frame for frame in reversed(self.frames) if frame.is_users), None)


@frozen
class Point:
    """One backward pass. Its loss may be scaled or divided, so it shows a trend and not the script's own number."""

    step: int
    time: float
    loss: float
    lr: float | None = None
    weight_norm: float | None = added_later(None)  # as last sampled


@frozen
class Save:
    path: str
    time: float
    step: int
    modified: float | None = added_later(None)  # by the clock of its file system, which may be another machine's


@frozen
class StartedCommand:
    """A Python that the job started. It holds the environment, so it is never part of a snapshot."""

    version: int = 1
    pid: int
    host: str
    mounts: str | None = None  # its mount namespace, which tells a container
    started_at: float
    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    returned_at: float | None = None  # if it ended well


@frozen
class Frozen:
    """A sample of the weights has stayed the same through the optimizers' latest steps."""

    steps: int
    steps_before: int = 0
    lr: float | None = None  # the highest of any parameter group
    planned_lr: float | None = None  # that the optimizer was made with
    no_gradients: str | None = None  # why: other-parameters, detached, cleared or no-backward


@frozen
class BadModel:
    """One whose weights were NaN or inf after its last step, before the process went on to the next."""

    number: int
    step: int  # of its own, by which they were bad


@frozen
class DataWait:
    """The time that the latest backward passes took in all, and how much of it went to waiting for a loader."""

    passes: int
    seconds: float
    waited_s: float

    @property
    def percent(self) -> int:
        return round(100 * self.waited_s / self.seconds) if self.seconds else 0


@frozen
class Process:
    """The record of one Python process. Steps are counted from its start."""

    version: int = 1
    pid: int = 0
    rank: int | None = None
    main: bool = False  # no other Python of the job started it
    started_at: float = 0
    updated_at: float = 0
    problem: str | None = None  # why the hook switched itself off
    env: dict[str, str | None] = field(default_factory=dict)  # only the variables that repairs have changed

    steps: int | None = None  # None where it never set out to train
    passes: int = 0
    trained_at: float | None = None  # its latest pass or step
    stepped_at: float | None = None
    work: int = 0  # batches fetched and files saved
    worked_at: float | None = None
    models: int = 1  # trained one after another, as in a sweep
    bad_models: tuple[BadModel, ...] = added_later(())  # the first few
    bad_model_count: int = added_later(0)
    settings_vary: bool = added_later(False)  # those of its models' optimizers
    left_as_trial: bool = added_later(False)  # the present one blew up, and may be a sweep's
    newest_optimizer_at: int | None = added_later(None)  # the steps up to its first
    losses_in_turn: int = added_later(1)  # that optimizers take turns with
    passes_per_step: int | None = None
    batch_size: int | None = None
    loader_batch_sizes: tuple[int, ...] = ()  # of every loader that it has read from, an evaluation's too
    workers: int | None = None
    lr: float | None = None
    lrs: tuple[float, ...] = ()  # of each parameter group
    base_lrs: tuple[float, ...] = ()  # that the schedule multiplies
    searching_rate: bool = False
    has_grad_scaler: bool = added_later(False)
    uses_fp16: bool | None = added_later(None)
    history: tuple[Point, ...] = ()
    frozen: Frozen | None = added_later(None)
    data_wait: DataWait | None = added_later(None)
    in_first_epoch: bool | None = added_later(None)

    weights_finite: bool | None = None
    weights_seen_at: float | None = None
    gradients_finite: bool | None = None
    grad_norm: float | None = None
    weight_norm: float | None = None
    first_weight_norm: float | None = None
    went_bad_at: float | None = None
    went_bad_step: int | None = None
    bad_parameters: tuple[str, ...] = ()  # the first few of those that went bad first
    bad_count: int = 0
    longest_recovery_s: float = 0  # of the times that the script mended bad weights by itself

    rescues: tuple[Rescue, ...] = ()
    lr_scale: float = 1  # that the hook multiplies `lr` by, within each step
    no_rescue: str | None = None  # why it makes no rescue, or no more
    rolls_back_itself: bool = False  # a running loop looks for NaN, and loads earlier weights
    snapshot_bytes: int = 0

    loaded: tuple[str, ...] = ()  # before it began to train
    restored_from: str | None = None
    model_restored: bool | None = None
    unrestored: int = 0  # parameters that `restored_from` left as they were
    optimizer_restored: bool | None = None
    saved: tuple[Save, ...] = ()
    trainer: TrainerCall | None = added_later(None)

    ending: Literal["returned", "raised", "exited"] | None = None
    ended_at: float | None = None
    uncaught: Uncaught | None = None
    trains_in_thread: bool = False

    @property
    def unrecovered(self) -> tuple[Rescue, ...]:
        """The rescues of earlier models that blew up, and ended before they were seen to have got over it."""
        blow_ups = (rescue for rescue in self.rescues if rescue.model_ended and rescue.cause != "batch")
        return tuple(rescue for rescue in blow_ups if not (rescue.held or rescue.overruled))


@frozen
class Hook(Process):
    """The job as a whole: its first rank's facts, but for trouble, which is that of any rank."""

    ranks: tuple[Process, ...] = ()
    outside: str | None = None  # why nothing is known of its training
    turned_off: bool = False  # by the user
    steps_before: int = 0  # that the checkpoint which it resumed from had behind it
    steps_per_s: float | None = None
    standoff: Standoff | None = added_later(None)
    returned: bool = False  # its main program is over, and ended well
    cut_short: bool = False  # the job is over, and a trainer in it never came to any ending of its own

    @property
    def trains(self) -> bool:
        return self.passes > 0

    @property
    def step(self) -> int | None:
        return self.steps_before + (self.steps or 0) if self.trains else None

    @property
    def loss(self) -> Series | None:
        """The trend of what was passed to `backward`."""
        return self._series("loss", [(point.step, point.loss) for point in self.history])

    @property
    def rates(self) -> Series | None:
        return self._series("lr", [(point.step, point.lr) for point in self.history if point.lr is not None])

    def _series(self, name: str, points: list[tuple[int, float]]) -> Series | None:
        steps, blanks = tuple(self.steps_before + step for step, _ in points), (None,) * len(points)
        values = tuple(value for _, value in points)
        series = Series(name=name, values=values, steps=steps, epochs=blanks, lines=blanks, count=len(points))
        return series if points else None

    @property
    def weight_growth(self) -> float | None:
        """The norm of the weights, as a multiple of what it was at the first step."""
        if self.weight_norm is None or self.first_weight_norm is None:
            return None
        return self.weight_norm / max(self.first_weight_norm, 1)

    @property
    def dropped(self) -> int:
        """How many steps its rescues have dropped."""
        return steps_lost([rescue.setback(self.steps_before) for rescue in self.rescues])

    @property
    def is_rescued(self) -> bool:
        """It has been rescued in place, and its weights and its loss are in order since."""
        last = self.rescues[-1] if self.rescues else None
        return bool(last and self.weights_finite and not last.overruled and not last.loss_is_high)

    def bad_for_s(self, now: float) -> float:
        """How long the weights are known to have been bad. They are as last seen, unless it has trained since."""
        if self.went_bad_at is None or self.weights_seen_at is None:
            return 0
        trained_since = (self.trained_at or 0) > self.weights_seen_at + _SAME_MOMENT_S
        return (self.weights_seen_at if trained_since else now) - self.went_bad_at
