"""Everything that rules may look at. Plain data that round-trips through JSON."""

from collections.abc import Sequence
from dataclasses import field

from babysit.frozen import added_later, frozen, replace
from babysit.model import restarting
from babysit.model.checkpoint import Checkpoint
from babysit.model.config import Permission, RunConfig
from babysit.model.finding import Grade
from babysit.model.hook import Hook
from babysit.model.job import STOPPED_FOR_REPAIR, Job
from babysit.model.log import Attempt, EarlierAttempt, Progress, Series, Traceback, Trial
from babysit.model.machine import WANDB, Machine, StopFile, TrackedRun
from babysit.model.plan import Changes
from babysit.model.recipe import Recipe
from babysit.model.trend import Trends

SNAPSHOT_VERSION = 1
_ONE_SAVE_S = 2
_STALL_S, _STALL_PAUSES = 600, 3  # the defaults of `run-stalled`
_EVALUATION_WORDS = {"eval", "evaluate", "evaluation", "validate", "validation", "val", "predict", "prediction"}
_PART_OF_TRAINING = {"evaluate_actions"}  # the forward pass of a policy's update


@frozen
class Options:
    """What the user asked of one run, on the command line of `run` or in babysit.yaml."""

    resume_with: str | None = None
    max_restarts: int | None = None
    stall_after: float | None = None
    max_steps: int | None = None
    max_time: float | None = None
    hook: bool = added_later(True)
    allow: tuple[Permission, ...] = added_later(())  # besides what babysit.yaml or the defaults allow

    def applied_to(self, config: RunConfig) -> RunConfig:
        """A run's entry in babysit.yaml, as these flags change it."""
        allow = tuple(dict.fromkeys([*config.allow, *self.allow]))
        return replace(config, allow=allow, hook=config.hook and self.hook)


@frozen
class Run:
    id: str = "run"
    name: str = "run"
    log: str = ""
    other_logs: tuple[str, ...] = ()  # stderr, other ranks, metric files
    log_only: bool = False
    log_age_s: float | None = None
    began_at: float | None = None  # the first launch; restarts do not move it
    cwd: str | None = None
    run_dir: str | None = None
    command: tuple[str, ...] = ()
    job: Job = Job()
    options: Options = Options()
    recipe: Recipe = field(default_factory=Recipe)
    progress: Progress = Progress()  # the attempt's; what the log lacks comes from the hook and the command line
    attempt: Attempt = field(default_factory=Attempt)
    hook: Hook = field(default_factory=Hook)
    earlier: tuple[EarlierAttempt, ...] = ()
    script_since: int | None = None  # attempts from this one on are those of an adopted script of several trainings
    trials: tuple[Trial, ...] = ()
    checkpoints: tuple[Checkpoint, ...] | None = None  # oldest first
    machine: Machine = field(default_factory=Machine)
    wandb: TrackedRun | None = None
    other_trackers: tuple[TrackedRun, ...] = added_later(())
    stop_file: StopFile | None = None
    trends: Trends = field(default_factory=Trends)
    changes: Changes = field(default_factory=dict)  # original, present
    lost_supervisor: bool = False
    ended_well: str | None = None  # why babysit ended it, where that counts as success
    checkpoints_unclear: bool = False  # they may belong to another run
    last_good_checkpoint: str | None = added_later(None)  # once the newest is not; it may be babysit's copy

    @property
    def trackers(self) -> tuple[TrackedRun, ...]:
        """What each experiment tracker keeps of this run."""
        return (self.wandb, *self.other_trackers) if self.wandb else self.other_trackers

    def with_trackers(self, tracked: Sequence[TrackedRun]) -> "Run":
        """The run with these as its `trackers`."""
        wandb = next((one for one in tracked if one.tracker == WANDB), None)
        return replace(self, wandb=wandb, other_trackers=tuple(one for one in tracked if one is not wandb))

    @property
    def loss(self) -> Series | None:
        """The training loss of the latest attempt."""
        return self.attempt.loss

    @property
    def eval_loss(self) -> Series | None:
        return self.attempt.series.get(self.attempt.eval_loss_name or "")

    @property
    def train_loss(self) -> float | None:
        """The last training loss of the latest attempt that printed one."""
        candidates = (self.loss, *(attempt.train_loss for attempt in reversed(self.earlier)))
        return next((series.last for series in candidates if series), None)

    @property
    def metrics(self) -> dict[str, Series]:
        return {name: s for name, s in self.attempt.series.items() if s.role in ("metric", "eval_loss")}

    @property
    def scores(self) -> dict[str, Series]:
        """The evaluation series, and the rewards of training."""
        return {series.name: series for series in self.attempt.with_role("reward")} | self.metrics

    @property
    def reward(self) -> Series | None:
        """The mean reward of the latest attempt, in reinforcement learning."""
        return self.attempt.reward

    @property
    def eta_s(self) -> float | None:
        """By the log's own word, else by the pace that babysit has seen."""
        return self.trends.eta_s if self.progress.eta_s is None and self.job.live else self.progress.eta_s

    @property
    def last_text(self) -> str:
        """The text of the log's last line."""
        return self.attempt.last_words.text if self.attempt.last_words else ""

    @property
    def final_tracebacks(self) -> list[Traceback]:
        """Those that no training followed."""
        return [traceback for traceback in self.attempt.tracebacks if not traceback.trained_after]

    @property
    def in_sweep(self) -> bool:
        """Its log shows a sweep, in which a trial may fail without harm."""
        return bool(self.trials) or "study" in self.attempt.markers

    @property
    def ended_early(self) -> bool:
        """The job is over, and did not come to its end by itself."""
        return not self.job.live and not self.completed

    def setting(self, name: str) -> float | None:
        """The value of a knob or a limit of its command."""
        found = self.recipe.knobs.get(name) or self.recipe.limits.get(name)
        return found.value if found else None

    @property
    def training(self) -> bool:
        return self.job.state == "alive" and self.attempt.advances > 0 and not self.said_finished

    @property
    def hung(self) -> bool:
        """It has made no progress for as long as a stall takes, or babysit has had to stop it."""
        limit = self.options.stall_after or max(_STALL_S, _STALL_PAUSES * self.trends.longest_pause_s)
        idle_s = self.trends.still_s if self.trends.phase == "starting" else self.trends.idle_s  # start-up may be long
        return (idle_s or 0) > limit or self.job.stopped_by == STOPPED_FOR_REPAIR

    @property
    def steps_taken(self) -> int | None:
        """The global step; where the log only counts within epochs, as many steps as those batches make."""
        if self.progress.step is not None or self.attempt.batches is None:
            return self.progress.step
        return int(self.attempt.batches / max(self.setting("grad_accum") or 1, 1))

    @property
    def counts_by_epoch(self) -> bool:
        """Its totals are in epochs: `progress.step` is unknown, or only the hook's count."""
        own_step = self.attempt.progress.step if self.hook.trains else self.progress.step
        return own_step is None and self.progress.epoch is not None

    @property
    def in_evaluation(self) -> bool:
        """Whether it was evaluating when it last wrote, by its traceback if there is one."""
        for traceback in self.attempt.tracebacks[-1:]:
            if traceback.frames and not traceback.trained_after:
                functions = {frame.function.lower() for frame in traceback.frames} - _PART_OF_TRAINING
                words = {word for function in functions for word in function.split("_")}
                if words & _EVALUATION_WORDS:
                    return True
        return self._has_just_said("evaluating")

    @property
    def says_it_skips(self) -> bool:
        """The last line of a job that goes on says that it skips a batch or tries again."""
        said, last = self.attempt.markers.get("carrying_on"), self.attempt.last_words
        at_the_end = said is not None and last is not None and said.evidence.line == last.line
        return at_the_end and self._has_just_said("carrying_on") and self.job.state != "gone"

    @property
    def trains_several(self) -> bool:
        """This launch trains one model after another, so one that goes wrong need not be the job's failure."""
        if self.hook.trains:
            return self.hook.models > 1 or (self.hook.left_as_trial and self.job.live)
        launch_id = self.attempt.launch_id
        return launch_id is not None and any(old.launch_id == launch_id and old.advances for old in self.earlier)

    @property
    def in_a_later_model(self) -> bool:
        """One process has trained several models, and the script's resume flag is not known to tell them apart."""
        resume = self.recipe.resume
        inferred = resume is not None and resume.source == "script" and not self.recipe.tells_models_apart
        return inferred and not self.trends.sweep and any(rank.models > 1 for rank in self.hook.ranks)

    @property
    def has_bad_weights(self) -> bool:
        """The hook saw NaN or inf in them, or the last save holds some."""
        saved_bad = self.last_save is not None and self.last_save.contents.health == "nonfinite"
        return self.hook.weights_finite is False or saved_bad

    @property
    def how_to_restart(self) -> str:
        return restarting.how_to_restart(self)

    @property
    def how_to_lower_rate(self) -> str:
        return restarting.how_to_lower_rate(self)

    @property
    def said_finished(self) -> bool:
        return self._has_just_said("finished")

    def _has_just_said(self, marker: str) -> bool:
        hit = self.attempt.markers.get(marker)
        return hit is not None and not hit.trained_after

    @property
    def short_of_total(self) -> bool | None:
        """Whether training has yet to reach its planned end; None where that end is not known."""
        short = self._is_before_total()
        between_trials = self.trends.sweep is not None and self.trends.sweep.in_trial is False
        return None if short and (between_trials or self._may_have_stopped_early()) else short

    def _may_have_stopped_early(self) -> bool:
        """Its patience has run out, give or take an evaluation that is printed late."""
        patience = self.recipe.limits.get("patience")
        if not (patience and patience.value):
            return False
        # A metric that has never moved, or that it has trained on well past, is not the one that it watches.
        metrics = list(self.metrics.values())
        moving = [series for series in metrics if len(set(series.values)) > 1]
        waits = [series.since_best for series in moving or metrics]
        waits = [wait for wait in waits if wait <= 2 * patience.value] or waits
        return max(waits, default=0) >= max(patience.value - 1, 1)

    def _is_before_total(self) -> bool | None:
        """Counters may begin at 0, and steps are often printed only every so many."""
        progress, first = self.progress, self.attempt.first_progress
        before = [earlier.train_loss for earlier in self.earlier if earlier.train_loss]
        if progress.step is not None and progress.max_steps and not self.counts_by_epoch:
            steps = [step for step in (self.loss.steps[-2:] if self.loss else ()) if step is not None]
            stride = max(steps[1] - steps[0] if len(steps) == 2 else 1, 1)
            starts = [first.step, *(step for loss in before for step in loss.steps[:1])]
            return _is_short(progress.max_steps - progress.step, stride, starts)
        if progress.epoch is not None and progress.max_epochs:
            if progress.epoch != int(progress.epoch):
                return progress.epoch < progress.max_epochs
            if self.attempt.within_epoch:
                return True
            epochs = [first.epoch, *(epoch for loss in before for epoch in loss.epochs[:1])]
            return _is_short(progress.max_epochs - progress.epoch, 1, epochs)
        return None

    @property
    def asked_to_stop(self) -> bool:
        """There is a STOP file, other than one left from before the launch that the job has trained past."""
        return self.stop_file is not None and not (self.stop_file.left_over and self.attempt.advances > 2)

    @property
    def stopped_by(self) -> str | None:
        """Who or what is known to have asked this run to stop."""
        if self.job.stopped_by:
            return self.job.stopped_by
        acknowledged = self.attempt.markers.get("stop_acknowledged")
        if (acknowledged and not self.job.live) or (self.asked_to_stop and self.job.state == "gone"):
            return "a STOP file"
        return None

    @property
    def completed(self) -> bool:
        """It came to its end by itself. Whether soundly is for the rules to say."""
        if self.ended_well:
            return not self.job.live
        if self.job.live or self.job.exit_code not in (None, 0):
            return False
        if self.trends.sweep and self.trends.sweep.in_trial and self.job.exit_code is None:
            return False  # a trial came to its end, but its agent did not live to say so
        return self._is_through() or self._exit_status_vouches()

    def _is_through(self) -> bool:
        return self.said_finished or self.short_of_total is False

    def _exit_status_vouches(self) -> bool:
        hidden = self.recipe.hides_exit_status and self.short_of_total and not self.hook.returned
        return not self.job.live and self.job.exit_code == 0 and not hidden

    @property
    def exited_cleanly(self) -> bool:
        """It exited 0, and that is not merely the status of a shell script whose training was seen to fail."""
        seen_to_fail = self.hook.uncaught or self.hook.cut_short
        return self._exit_status_vouches() and not (seen_to_fail and not self._is_through())

    @property
    def last_save(self) -> Checkpoint | None:
        """The newest checkpoint that this launch is known to have written. Of one save's files, any that is bad."""
        own = [] if self.checkpoints_unclear else self.checkpoints or ()
        own = [entry for entry in own if entry.modified >= (self.job.started_at or 0)]
        save = [entry for entry in own if entry.modified >= own[-1].modified - _ONE_SAVE_S]
        return max(save, key=lambda entry: (entry.contents.health == "nonfinite", entry.modified), default=None)

    @property
    def failure_grade(self) -> Grade:
        """What it rests on, besides any error in its log, that the job has failed."""
        if self.exited_cleanly or self.log_only:
            return "read"
        if self.hook.uncaught:
            return "witnessed"
        unseen = self.attempt.only_metrics and self.job.exit_code is None  # a live job need not hold that file open
        return "measured" if self.job.state == "gone" and not unseen else "read"


def _is_short(left: float, stride: int, starts: Sequence[float | None]) -> bool | None:
    """One stride from the total is the end where counting began at 0, which a resumed attempt alone does not show."""
    if left != stride:
        return left > stride
    began = min((start for start in starts if start is not None), default=stride)
    return None if began > stride else began != 0


@frozen
class Snapshot:
    version: int = SNAPSHOT_VERSION
    time: float = 0
    project: str = ""
    runs: tuple[Run, ...] = ()
    timers: dict[str, dict[str, float]] = field(default_factory=dict)  # run id -> finding key -> true since
