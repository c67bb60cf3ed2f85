"""Finds a project's runs and gives each its turn."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from babysit.clock import Clock, Stopwatch
from babysit.config.project import Project, load_project
from babysit.discovery.runs import Discovery, Target
from babysit.discovery.scope import Scope
from babysit.engine.validate import validate
from babysit.frozen import replace
from babysit.jobs.registry import make_backends
from babysit.logs.files.find import modified
from babysit.model.errors import BabysitError, NoRunError, suggest
from babysit.model.report import Report, RunReport
from babysit.observe.look import MACHINE_INTERVAL_S, Observer
from babysit.observe.patterns import patterns_for
from babysit.probes.mounts import DeadMount, MountGuard, dead_mounts
from babysit.probes.timeout import reusing_threads, sharing_probes
from babysit.recovery.case import Case
from babysit.report.phrases import describe_hook
from babysit.report.redact import known_secrets
from babysit.state.store import Store
from babysit.supervisor.spared_stacks import judge_by_stacks
from babysit.supervisor.watcher import Act, Turn, Watcher, unreadable
from babysit.trends.stillness import WINDOW_S

if TYPE_CHECKING:
    from babysit.recovery.on_end import OnEndRunner
    from babysit.recovery.responder import Responder

Mode = Literal["look", "plan", "fix"]

POLL_INTERVAL_S = 0.5
PROOF_WAIT_S = 90
_BUSY_INTERVAL_S = 0.05
_HOOK_WAIT_S = 60
_EAGER_INTERVAL_S = 0.1
_WARNING_PATIENCE_S = 60
_LOCK_WAIT_S = {"look": 0.2, "plan": 0.0, "fix": 2.0}
_COMMAND_LOCK_WAIT_S = 60
_FEW_RUNS = 10
_REST_PER_RUN_S = 1.5


def open_project(scope: Scope, extra_rules: Sequence[Path] = ()) -> Project:
    """Loads a project, and raises BabysitError for a mistake in any of the user's files."""
    project = load_project(scope.root, extra_rules)
    validate(project)
    if own := [name for name, document in project.playbook_files.items() if document.path in project.own_files]:
        from babysit.recovery.validate import validate_steps

        validate_steps(project, own)
    return project


class Monitor:
    """Watches the runs of one project.

    In mode `look` it changes nothing outside .babysit/, in `plan` nothing at all, and in `fix` it runs the playbooks.
    """

    def __init__(
        self, scope: Scope, mode: Mode = "look", clock: Clock | None = None, *, one_shot: bool = False
    ) -> None:
        self._one_shot = one_shot
        self._eager = False
        self.scope = scope
        self.mode = mode
        self.clock = clock or Clock()
        self.store = Store(scope.root)
        project = open_project(scope)
        self.backends = make_backends(scope.root, self.clock, project.config)
        self.watchers: dict[str, Watcher] = {}
        self.supervising = False  # enforces the run's limits, whatever the mode
        self.on_screen: str | None = None  # the id of the run that a user is looking at; any thread may set it
        self.has_news: Callable[[], bool] = lambda: False  # still to be told, which `--on-end` waits for
        self._begun: set[str] = set()  # runs on which the user began something by hand
        self._discovered_at: float | None = None
        self._config_problem: str | None = None
        self._guarded = MountGuard()
        self._search_problem: str | None = None
        self._use(project)

    @property
    def rest_s(self) -> float:
        """How long a run in which nothing out of the ordinary happens may go without a turn. None may among a few."""
        return _REST_PER_RUN_S * len(self.watchers) if len(self.watchers) > _FEW_RUNS else 0

    def tick(self) -> Report:
        """One turn for every run. Raises NoRunError if there is none."""
        self._refresh()
        with sharing_probes() if self.rest_s else nullcontext():
            entries = self._turns(list(self.watchers.values()))
        self._eager = self.mode == "fix" and any(
            self.responder.keeper.is_eager(entry.run, self.clock.now()) for entry in entries
        )
        return self._report(entries, dead_mounts(), [watcher.notes for watcher in self.watchers.values()])

    def tick_in_workers(self) -> Report:
        """A first and last `tick`, in which many runs are shared out among forked processes."""
        self._refresh()
        if not self.rest_s or self.mode != "look":
            return self.tick()
        from babysit.supervisor.workers import map_in_workers

        def visit(share: Sequence[Watcher]) -> list[tuple[RunReport, list[str], list[str], set[str]]]:
            entries = self._turns(share)
            for watcher in share:
                watcher.close()
            return [
                (entry, dead_mounts(), one.notes, known_secrets()) for entry, one in zip(entries, share, strict=True)
            ]

        with sharing_probes():
            entries, dead, notes, secrets = zip(*map_in_workers(visit, list(self.watchers.values())), strict=True)
        known_secrets().update(*secrets)
        return self._report(entries, chain(*dead), notes)

    def _report(self, entries: Sequence[RunReport], dead: Iterable[str], of_runs: Iterable[list[str]]) -> Report:
        notes = [self._config_problem, self._search_problem]
        notes += [f"the mount {mount} does not answer, so what is on it is passed over" for mount in dead]
        notes += chain(*of_runs)
        notes += [_outside_note(entry, self.clock.now()) for entry in entries if self.supervising]
        unique = tuple(dict.fromkeys(filter(None, notes)))
        return Report(project=str(self.scope.root), time=self.clock.now(), runs=tuple(entries), notes=unique)

    def settle(self, timeout_s: float = PROOF_WAIT_S) -> Report:
        """Ticks until no repair is under way. One that outlasts the timeout stays `pending`, for a later call."""
        waited = Stopwatch(self.clock)
        report = self.tick()
        while (self.owes_on_end or any(entry.repairing for entry in report.runs)) and waited.read() < timeout_s:
            self.pause()
            report = self.tick()
        return report

    @property
    def owes_on_end(self) -> bool:
        """Whether the `--on-end` command of a run that is over is yet to start, or to end."""
        return any(watcher.owes_on_end for watcher in self.watchers.values())

    def pause(self, seconds: float = POLL_INTERVAL_S) -> None:
        """Waits for the next tick, which comes sooner during a repair and as soon as a job of ours ends."""
        records = [watcher.record for watcher in self.watchers.values() if watcher.record]
        if any(record.intervening for record in records):
            busy = any(record.journal and record.journal.signalled for record in records)
            seconds = min(seconds, _BUSY_INTERVAL_S if busy else 4 * _BUSY_INTERVAL_S)
        seconds = min(seconds, _EAGER_INTERVAL_S) if self._eager else seconds
        endings = [f"{r.handle.receipt}.exit" for r in records if r.handle and r.handle.receipt and not r.ended_at]
        slices = max(round(seconds / 0.1), 1) if endings else 1
        for _ in range(slices):
            self.clock.sleep(seconds / slices)
            if any(map(os.path.exists, endings)):
                return

    def command(self, run: str | None, act: Callable[["Responder", Case], None]) -> RunReport:
        """Does something to one run by hand, such as `responder.restart`. Later ticks carry it through."""
        watcher, done = self.watcher_for(run), []

        def once(case: Case) -> None:
            act(self.responder, case)
            done.append(True)

        self._begun.add(watcher.observer.target.id)
        entry = watcher.turn(
            Turn(act=once, alone=self.alone, lock_wait_s=_COMMAND_LOCK_WAIT_S, writes=True, by_hand=True)
        )
        if not done:
            why = entry.problem if watcher.cut_off else next(reversed(watcher.notes), None)
            raise BabysitError(why or f"another babysit is holding {entry.run.name}")
        return entry

    def watcher_for(self, run: str | None) -> Watcher:
        """Returns a run's watcher, by name, id or log. None stands for the only run, or the only live one."""
        self._refresh()
        targets = {watcher: watcher.observer.target for watcher in self.watchers.values()}
        names = [target.name for target in targets.values()]
        if run is None:
            chosen = list(targets) if len(targets) == 1 else [watcher for watcher in targets if targets[watcher].found]
            if len(chosen) != 1:
                raise BabysitError(f"there are several runs; name one of: {', '.join(names)}")
            return chosen[0]
        for watcher, target in targets.items():
            if run in (target.name, target.id) or os.path.realpath(run) == str(target.log):
                return watcher
        for record in self.store.records():
            if run in (record.name, record.id):
                self.focus(record.id)
                return self.watcher_for(None)
        raise BabysitError(f"there is no run called '{run}'{suggest(run, names)}")

    def focus(self, run_id: str) -> None:
        """From now on, watches this run alone."""
        self.scope = replace(self.scope, run_id=run_id)
        self._discovered_at = None

    def close(self) -> None:
        """Saves what each watcher's looks have learnt."""
        for watcher in self.watchers.values():
            watcher.close()

    @cached_property
    def responder(self) -> "Responder":
        """What acts on the runs. It is loaded at first use, and made anew when the config changes."""
        from babysit.recovery.responder import Responder

        return Responder(0 if self._one_shot else _WARNING_PATIENCE_S)

    @cached_property
    def _on_end(self) -> "OnEndRunner":
        from babysit.recovery.on_end import OnEndRunner

        return OnEndRunner()

    def _use(self, project: Project) -> None:
        self.close()
        self.project = project
        self._stamps = [modified(path) for path in project.own_files]
        self._patterns = patterns_for(project.enabled_rules)
        self._judges_by_stacks = judge_by_stacks(project.enabled_rules)
        self._discovery = Discovery(project, self.store, self.backends, self._patterns)
        self._discovered_at = None
        self.alone = True
        self.watchers = {}
        self.__dict__.pop("responder", None)  # a new config may lift a refusal

    def _refresh(self) -> None:
        now = self.clock.now()
        interval_s = max(MACHINE_INTERVAL_S, self.rest_s / 2)
        if self._discovered_at is not None and 0 <= now - self._discovered_at < interval_s:
            return
        if (stamps := [modified(path) for path in self.project.own_files]) != self._stamps:
            try:
                self._use(open_project(self.scope))
                self._config_problem = None
            except BabysitError as problem:
                self._stamps, self._config_problem = stamps, f"keeping the last good config: {problem}"
        self._search_problem = None
        try:
            targets = self._guarded(lambda: self._discovery.targets(self.scope))
        except DeadMount as problem:
            self._search_problem = f"new runs cannot be looked for: {problem}"
            targets = [] if self.watchers and not self.scope.run_id else self._discovery.remembered(self.scope)
            if not (targets or self.watchers):
                raise
        except NoRunError:
            if not self.watchers:
                raise
            targets = []
        except BabysitError:
            if self._discovered_at is None:
                raise
            targets = []  # the job that --pid or --job named has ended since
        self._watch(targets or [watcher.observer.target for watcher in self.watchers.values()])
        self._discovered_at = now

    def _watch(self, targets: list[Target]) -> None:
        before, self.watchers = self.watchers, {}
        for target in targets:
            folder = self.store.run(target.id)
            watcher = before.pop(target.id, None) or Watcher(
                Observer(target, self.project, folder, self.backends, self._patterns),
                self.project,
                self.backends,
                self.clock,
            )
            watcher.observer.target = target
            self.watchers[target.id] = watcher
        for watcher in before.values():
            watcher.close()
        records = [watcher.record for watcher in self.watchers.values() if watcher.record]
        starts = [record.began_at or 0 for record in records if record.began_at or not record.command]
        stored = self.store.records() if len(targets) == 1 else []
        others = [record for record in stored if record.id not in self.watchers]
        began, self.alone = min(starts, default=self.clock.now()), False
        with suppress(DeadMount):
            self.alone = len(targets) == 1 and self._guarded(
                lambda: all((modified(r.log) or 0) <= began for r in others)
            )

    def _turns(self, watchers: Sequence[Watcher]) -> list[RunReport]:
        with reusing_threads():
            entries = {watcher: self._turn(watcher) for watcher in watchers}
            if waiting := [watcher for watcher in watchers if watcher.observer.awaits_window and not watcher.cut_off]:
                time.sleep(WINDOW_S)
                entries |= {watcher: self._turn(watcher) for watcher in waiting}
        return list(entries.values())

    def _turn(self, watcher: Watcher) -> RunReport:
        act = self._act_for(watcher.observer.target.id)
        turn = Turn(
            act=act,
            alone=self.alone,
            lock_wait_s=_LOCK_WAIT_S[self.mode],
            writes=self.mode != "plan",
            spares_stacks=bool(self.rest_s) and not self._judges_by_stacks,
        )
        try:
            return watcher.turn(turn, 0 if watcher.observer.target.id == self.on_screen else self.rest_s)
        except BabysitError as problem:
            if len(self.watchers) == 1 and watcher.record is None:
                raise
            return unreadable(watcher, problem)

    def _act_for(self, run_id: str) -> Act | None:
        if self.mode == "plan":
            return self.responder.preview
        if self.mode == "look" and run_id not in self._begun and not self.supervising:
            return None

        def act(case: Case) -> None:
            (self.responder.respond if self.mode == "fix" else self.responder.carry_on)(case)
            if self.mode == "fix" or self.supervising:
                from babysit.recovery.ownlogs import follow_own_logs

                follow_own_logs(case)
                self.responder.enforce_limits(case)
                if case.record.on_end or case.config.on_end:
                    self._on_end.attend(case, has_news=self.has_news())
            if self.mode == "fix" and self.supervising:
                from babysit.recovery.requeue import hand_over_if_due

                hand_over_if_due(self.responder, case)

        return act


def _outside_note(entry: RunReport, now: float) -> str | None:
    """Once the hook should have reported. A user who turned it off needs no telling."""
    run, job = entry.run, entry.run.job
    if not (run.hook.outside and job.ours) or run.hook.turned_off or run.hook.steps is not None:
        return None
    unloaded = not run.hook.pid and job.state == "alive" and now - (job.started_at or now) > _HOOK_WAIT_S
    due = (
        run.hook.problem
        or unloaded
        or (run.loss and run.loss.count > 2)
        or (job.state == "gone" and not run.hook.uncaught)
    )
    return describe_hook(run.hook) if due else None


def combine(reports: Sequence[Report]) -> Report:
    """Several projects as one report."""
    runs = tuple(entry for report in reports for entry in report.runs)
    return replace(reports[0], runs=runs, notes=tuple(note for report in reports for note in report.notes))
