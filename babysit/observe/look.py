"""One look at one run: its log, job, checkpoints and machine, as the data that rules judge."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field
from functools import partial
from pathlib import Path

from babysit.checkpoints.catalog import update_catalog
from babysit.checkpoints.ownership import locate
from babysit.codec import ShapeError, decode, encode
from babysit.config.project import Project
from babysit.discovery.runs import Target, config_for
from babysit.filenames import relative_if_inside
from babysit.frozen import mutable, replace
from babysit.jobs.backend import Backend
from babysit.jobs.identity import is_gone
from babysit.jobs.registry import unanswered
from babysit.launch.infer import infer
from babysit.launch.shell.training import ParsedLaunch, parse_launch
from babysit.launch.supply import with_supply
from babysit.logs.files.find import modified
from babysit.logs.line.prefilter import Patterns
from babysit.model.checkpoint import Checkpoint
from babysit.model.config import RunConfig
from babysit.model.hook import Hook
from babysit.model.job import STOPPED_FOR_REPAIR, Job, Launch
from babysit.model.log import Attempt, Progress
from babysit.model.machine import Machine, StopFile, TrackedRun
from babysit.model.recipe import Recipe
from babysit.model.record import RunRecord
from babysit.model.snapshot import Run
from babysit.observe.ending import last_good_checkpoint, unless_it_had_finished
from babysit.observe.inside import read_hook, with_witnessed_progress
from babysit.observe.many_checkpoints import LastSearch
from babysit.observe.records import launch_of, started_afresh, synchronise, with_trainer_seen
from babysit.observe.rescued import changes_in_force, with_rescues, without_bad_spells
from babysit.observe.sources import Sources, tells_the_same
from babysit.observe.trackers import tracked_runs, trackers_in_log
from babysit.observe.witnessed import TrainingWitness
from babysit.observe.written import written_by
from babysit.state.hookfolder import HookFolder
from babysit.state.store import RunFolder
from babysit.trends.history import History, update_history

MACHINE_INTERVAL_S = 5
UNCAUGHT = "hook/uncaught"  # among `hits_at_stop`: the job had raised its exception before babysit stopped it


@mutable
class Memory:
    """Carried from one look to the next. Losing it loses timers and trends, never a run."""

    timers: dict[str, float] = field(default_factory=dict)
    history: History = field(default_factory=History)
    checkpoints: tuple[Checkpoint, ...] = ()
    stop_seen: tuple[float, float | None] | None = None  # the STOP file's time, and the epoch when it was seen


class Observer:
    def __init__(
        self, target: Target, project: Project, folder: RunFolder, backends: Mapping[str, Backend], patterns: Patterns
    ) -> None:
        self.target = target
        self.folder = folder
        self._project = project
        self._backends = backends
        self.config: RunConfig = config_for(project.config, project.root, target.name, target.log)[1]
        self._patterns = patterns
        self._sources: Sources | None = None
        self._cursor: object = None  # as it was last loaded or saved
        self.memory = Memory()
        self.watched_paths: list[str] = []  # the files and folders in which news of the run would show
        self._hook_folder: HookFolder | None = None
        self._witness = TrainingWitness()
        self._last_search = LastSearch()
        self._recipe: tuple[object, Recipe] | None = None
        self._surroundings: tuple[float, object, Machine, list[TrackedRun]] | None = None

    def save(self) -> None:
        """Stores the timers and trends, and how far the logs were read."""
        if self._sources:
            self.folder.save_cache("memory", encode(self.memory))
            if not tells_the_same(cursor := self._sources.save(), self._cursor):
                self.folder.save_cache("cursor", cursor)
                self._cursor = cursor

    def _recall(self) -> Sources:
        """Reads what earlier looks have saved. This waits for the first look, which a worker may take."""
        if self._sources is None:
            with suppress(ShapeError):
                self.memory = decode(Memory, self.folder.load_cache("memory"))
            reading, self._cursor = self.config.read or self._project.config.read, self.folder.load_cache("cursor")
            self._sources = Sources(self._patterns, reading, self.config, self._cursor, self.shown, self.folder.path)
        return self._sources

    def look(
        self, stored: RunRecord | None, now: float, *, alone: bool, spare_stacks: bool = False
    ) -> tuple[Run, RunRecord]:
        """`alone` says that the project has no other run. The job is asked first: once it is gone, the log is whole."""
        sources = self._recall()
        record, job = synchronise(stored, self.target, self._backends)
        if job.state == "gone" and not (record.handle or record.command) and (why := unanswered(self._backends)):
            job = Job(reason=why)
        hook = self._read_hook(record, launch_of(record, self.config, self._project.root), job)
        record = self._witness.update(record, self._hook_folder, hook, job)
        launch = launch_of(record, self.config, self._project.root)
        parsed = parse_launch(launch) if launch else None
        recipe = self._infer(parsed, record)
        training = parsed.inner if parsed else None
        cwd = Path(training.cwd if training else self._project.root)
        argv = launch.argv if launch else ()
        recipe = with_supply(recipe, hook, launch.supplied, launched=job.ours) if launch else recipe
        digest, logs = sources.read(self._logs(record), cwd, job, launch, recipe, now, alone, hook)
        record = with_rescues(with_trainer_seen(record, digest.attempt.number), hook)
        written = max((modified(log) or 0 for log in logs), default=0)
        record, job = _with_ending(record, job, digest.attempt.progress, written, now)
        said = [hit.evidence for name, hit in digest.attempt.markers.items() if name in ("checkpoint", "run_dir")]
        facts = (said, recipe, hook.saved, job.started_at) if job.live and not record.journal else None
        words, seen = training.argv if training else (), partial(written_by, self.folder, record, job, hook)
        search = partial(locate, digest, recipe, self.config, words, cwd, record.began_at, seen)
        places = self._last_search.result(search, facts, now)
        if places.checkpoints is not None:
            known = self.memory.checkpoints
            self.memory.checkpoints = update_catalog(places.checkpoints, known, digest.attempt, job, now)
        run = Run(
            id=record.id,
            name=self.target.name,
            log=self.shown(logs[0] if logs else record.current_log),
            other_logs=tuple(map(self.shown, logs[1:])),
            log_age_s=max(now - written, 0) if logs else None,
            began_at=record.began_at,
            cwd=str(cwd),
            run_dir=places.run_dir,
            command=argv,
            job=_as_babysit_left_it(job, record),
            options=replace(record.options, stall_after=record.options.stall_after or self.config.stall_after),
            recipe=recipe,
            progress=_completed(digest.attempt.progress, recipe, hook),
            attempt=with_witnessed_progress(_without_our_noise(digest.attempt, record), hook),
            hook=_before_our_stop(hook, record),
            earlier=digest.earlier,
            script_since=record.adopted_in_attempt if record.handle and record.handle.trainer else None,
            trials=digest.trials,
            checkpoints=None if places.checkpoints is None else without_bad_spells(self.memory.checkpoints, record),
            checkpoints_unclear=places.contested or (places.guessed and not alone),
            stop_file=self._stop_file([cwd, Path(places.run_dir or cwd)], digest.attempt, record.began_at, now),
            changes=changes_in_force(record),
            lost_supervisor=job.live and record.supervisor is not None and is_gone(record.supervisor),
            ended_well=record.ended_well,
        )
        run = unless_it_had_finished(run, job, hook, record)
        if good := last_good_checkpoint(run, self.folder.kept):
            run = replace(run, last_good_checkpoint=self.shown(good))
        newest = [entry.path for entry in (run.checkpoints or ())[-2:]]
        self.watched_paths = [
            *(logs or [record.log]),
            *record.launch_logs,
            str(cwd),
            *newest,
            *{os.path.dirname(path) for path in newest},
        ]
        run = self._with_surroundings(run, launch, record, now, alone)
        self.memory.history, trends = update_history(self.memory.history, run, now, spare_stacks=spare_stacks)
        return replace(run, trends=trends), record

    @property
    def hook_records(self) -> str | None:
        """The folder in which the hook writes what it sees, every few seconds."""
        return str(self._hook_folder.records) if self._hook_folder else None

    @property
    def lacks_stacks(self) -> bool:
        """Whether the job is silent, and no stacks have been taken in this silence."""
        return (stillness := self.memory.history.stillness) is not None and not stillness.stacks.count

    @property
    def awaits_window(self) -> bool:
        """Whether the last look began a measurement that only another one can end."""
        return (stillness := self.memory.history.stillness) is not None and stillness.awaits_window

    def excuse_absence(self) -> None:
        """Whatever kept babysit from looking may have held the job up too, so that time is no silence of the job's."""
        if clock := self.memory.history.clock:
            self.memory.history = replace(self.memory.history, clock=replace(clock, paused=True))

    def shown(self, path: str) -> str:
        """A path as reports give it: relative, if it is below the working directory."""
        return relative_if_inside(path, Path.cwd())

    def _logs(self, record: RunRecord) -> list[str]:
        logs = record.launch_logs or (record.log, *record.other_logs)
        # A job that is queued or starting may not have made its log yet.
        return [log for log in logs if os.path.exists(log) or not (record.handle or record.command)]

    def _read_hook(self, record: RunRecord, launch: Launch | None, job: Job) -> Hook:
        folder = HookFolder(record.handle.receipt) if record.handle and record.handle.receipt else None
        if not (folder and self._hook_folder and folder.path == self._hook_folder.path):
            self._hook_folder = folder
        return read_hook(self._hook_folder, launch, job, wanted=record.options.hook and self.config.hook)

    def _infer(self, parsed: ParsedLaunch | None, record: RunRecord) -> Recipe:
        def key(recipe: Recipe) -> object:
            return parsed and parsed.launch, record.options, [modified(file) for file in recipe.code_files]

        if self._recipe is None or self._recipe[0] != key(self._recipe[1]):
            recipe = infer(parsed, self.config, record.options.resume_with) if parsed else Recipe()
            self._recipe = key(recipe), recipe
        return self._recipe[1]

    def _stop_file(self, folders: list[Path], attempt: Attempt, began_at: float | None, now: float) -> StopFile | None:
        for path in (folder / "STOP" for folder in folders):
            if (written := modified(path)) is not None and path.is_file():
                if self.memory.stop_seen is None or self.memory.stop_seen[0] != written:
                    self.memory.stop_seen = written, attempt.progress.epoch
                then, epoch = self.memory.stop_seen[1], attempt.progress.epoch
                since = None if then is None or epoch is None else epoch - then
                return StopFile(
                    path=str(path), age_s=now - written, left_over=written < (began_at or 0), epochs_since=since
                )
        return None

    def _with_surroundings(self, run: Run, launch: Launch | None, record: RunRecord, now: float, alone: bool) -> Run:
        last, phase = self._surroundings, (run.job.state, run.training, trackers_in_log(run))
        if last is None or not 0 <= now - last[0] < MACHINE_INTERVAL_S or last[1] != phase:
            saves_in = run.checkpoints[-1].path if run.checkpoints else run.run_dir
            places = [("log", _on_its_volume(record.current_log)), *([("checkpoints", saves_in)] if saves_in else [])]
            machine = self._backends[run.job.backend].machine(run.job, launch, places)
            last = self._surroundings = now, phase, machine, tracked_runs(run, now, alone)
        return replace(run, machine=last[2]).with_trackers(last[3])


def _on_its_volume(log: str) -> str:
    """The log's folder where that will do, since the runs that share one need only one reading of its volume."""
    with suppress(OSError):
        if os.stat(log).st_dev == os.stat(folder := os.path.dirname(log)).st_dev:
            return folder
    return log


def _with_ending(record: RunRecord, job: Job, progress: Progress, written: float, now: float) -> tuple[RunRecord, Job]:
    if job.state != "gone" or record.handle is None:
        return replace(record, ended_at=None), job
    if record.ended_at is None:
        return replace(record, ended_at=(now, progress)), job
    then, reached = record.ended_at
    if written > then and (progress.epoch, progress.step) != (reached.epoch, reached.step) and not record.journal:
        # A job that babysit never saw has trained on this log since, so the remembered command is not its command.
        return started_afresh(record), Job(state="gone")
    return record, job


def _as_babysit_left_it(job: Job, record: RunRecord) -> Job:
    if record.ended_well:
        return replace(job, exit_code=None, stopped_by=None)
    if record.hits_at_stop is None:
        return replace(job, stopped_by=record.stopped_by or job.stopped_by)
    return replace(job, exit_code=None, stopped_by=record.stopped_by or STOPPED_FOR_REPAIR)


def _before_our_stop(hook: Hook, record: RunRecord) -> Hook:
    if record.hits_at_stop is None:
        return hook
    return replace(hook, uncaught=hook.uncaught if UNCAUGHT in record.hits_at_stop else None, returned=False)


def _without_our_noise(attempt: Attempt, record: RunRecord) -> Attempt:
    if record.hits_at_stop is None:
        return attempt
    hits = {key: hit for key, hit in attempt.hits.items() if key in record.hits_at_stop}
    return replace(attempt, hits=hits, tracebacks=attempt.tracebacks if hits else ())


def _completed(progress: Progress, recipe: Recipe, hook: Hook) -> Progress:
    epochs, steps = (
        recipe.limits[name].value if name in recipe.limits else None for name in ("max_epochs", "max_steps")
    )
    step = hook.step if progress.step is None else progress.step
    if progress.step is None and step and steps and step > steps and recipe.limits["max_steps"].source != "command":
        steps = None  # the script's default is that of one stage, and the hook counts them all
    return replace(
        progress,
        step=step,
        max_epochs=progress.max_epochs or (epochs if epochs and epochs > 0 else None),
        max_steps=progress.max_steps or (int(steps) if steps and steps > 0 else None),
    )
