"""One run's turn of the loop: look, judge, act, announce."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress

from babysit.clock import Clock
from babysit.config.project import Project
from babysit.engine.judge import judge
from babysit.frozen import frozen
from babysit.jobs.backend import Backend
from babysit.jobs.identity import is_supervised
from babysit.model.errors import BabysitError
from babysit.model.finding import Verdict
from babysit.model.plan import Action
from babysit.model.record import RunRecord
from babysit.model.report import RunReport
from babysit.model.snapshot import Run
from babysit.observe.look import Observer
from babysit.recovery.case import Case
from babysit.state.silences import silenced_rules
from babysit.supervisor.announce import announce
from babysit.supervisor.guarded_observer import GuardedObserver
from babysit.supervisor.last_turn import LastTurn
from babysit.supervisor.spared_stacks import shows_stacks

Act = Callable[[Case], None]


@frozen
class Turn:
    """What is asked of one turn."""

    act: Act | None
    alone: bool  # no other run works in the project
    lock_wait_s: float
    writes: bool  # False in a dry run, which takes no lock
    by_hand: bool = False  # the user asked for `act`, so it is tried even if nothing has changed
    spares_stacks: bool = False  # those of a job at rest are taken only for a finding


@frozen
class _Seen:
    now: float
    run: Run
    record: RunRecord
    stored: RunRecord | None = None  # the record as it was on disk


class Watcher:
    """Takes one run through its turns, and holds what is remembered from one to the next."""

    def __init__(self, observer: Observer, project: Project, backends: Mapping[str, Backend], clock: Clock) -> None:
        self.observer = observer
        self.folder = observer.folder
        self.record: RunRecord | None = None
        self.held = False  # whether the last turn was the writer's
        self.unwritable = False
        self.owes_on_end = False
        self.notes: list[str] = []
        self._project = project
        self._backends = backends
        self._clock = clock
        self._guarded = GuardedObserver(observer)
        self._last: LastTurn | None = None
        self._settled: dict[str, Action] | None = None  # the actions that were over before this watcher began

    def turn(self, turn: Turn, rest_s: float = 0) -> RunReport:
        """Takes the run through the loop once. If another babysit holds it, or nothing can be written, only looks.

        For up to `rest_s`, a run that only prints more of the same keeps its last report.
        """
        signs = self._guarded.signs(self.record)
        if self._last and not turn.by_hand and self._last.still_holds(self._clock.now(), signs, rest_s):
            return self._last.report
        self.notes, self.unwritable = [], False
        with ExitStack() as lock:
            seen, held = self._look(turn, lock)
            case = self._judge(seen)
            if turn.spares_stacks and self.observer.lacks_stacks and shows_stacks(case.verdict, self._project.rules):
                run, record = self._guarded.look(seen.record, now := self._clock.now(), turn.alone, spare_stacks=False)
                case = self._judge(seen := _Seen(now=now, run=run, record=record, stored=seen.stored))
            with self._noting_write_errors():
                self._act(turn, case, seen, held)
                self._announce(case, held)
        self.record, self.held, report = case.record, held, self._report(case)
        self.owes_on_end = case.owes_on_end and not self.unwritable
        rests = self._rests(turn, case, seen)
        self._last = LastTurn(time=case.now, signs=signs, report=report) if signs and rests else None
        return report

    def _look(self, turn: Turn, lock: ExitStack) -> tuple[_Seen, bool]:
        """Returns what it saw, and whether it got the run's lock."""

        def look(stored: RunRecord | None) -> _Seen:
            now = self._clock.now()
            run, record = self._guarded.look(stored, now, turn.alone, turn.spares_stacks)
            return _Seen(now=now, run=run, record=record, stored=stored)

        # Locking makes the run's folder, and bad input must leave none behind.
        first = None if os.path.isdir(self.folder.path) else look(None)
        held = False
        with self._noting_write_errors():
            if turn.writes:
                self.folder.store.require_own(self.observer.target.log)
            held = turn.writes and lock.enter_context(self.folder.lock(turn.lock_wait_s))
        stored = self.folder.load()
        seen = first if first and not stored else look(stored)
        if self._settled is None:
            self._settled = {action.id: action for action in seen.record.actions if action.outcome != "pending"}
        return seen, held

    def _judge(self, seen: _Seen) -> Case:
        memory, config = self.observer.memory, self.observer.config
        silenced = silenced_rules(self.folder.store, seen.run.name, seen.now)
        verdict = judge(seen.run, self._project.enabled_rules, memory.timers, seen.now, silenced)
        memory.timers = verdict.timers
        self.notes += verdict.notes
        return Case(
            project=self._project,
            config=seen.record.options.applied_to(config),
            folder=self.folder,
            backends=self._backends,
            clock=self._clock,
            record=seen.record,
            run=seen.run,
            verdict=verdict,
            now=seen.now,
        )

    def _act(self, turn: Turn, case: Case, seen: _Seen, held: bool) -> None:
        if held and case.record != seen.stored:
            with suppress(OSError) if turn.by_hand else nullcontext():  # a job can be stopped on a full disk
                self.folder.save(case.record)
        if turn.act and (held or not turn.writes) and not self.cut_off:
            turn.act(case)
        if held and not self.cut_off and _may_have_leftovers(case):
            from babysit.recovery.leftovers import clear_away

            clear_away(case)

    def _announce(self, case: Case, held: bool) -> None:
        if held:
            case.update(unreported=False)
            announce(case, self._report(case))
            self._guarded.save_if_due(case.now)

    def _report(self, case: Case) -> RunReport:
        history, settled = case.record.actions, self._settled or {}
        recent = [action for action in history if settled.get(action.id) != action]
        job = case.run.job
        return RunReport(
            run=case.run,
            verdict=case.verdict,
            actions=(*recent, *case.passing),
            history=history,
            problem=job.reason if job.state == "unknown" else None,
        )

    def _rests(self, turn: Turn, case: Case, seen: _Seen) -> bool:
        """Whether the turn that has just ended left nothing to do."""
        unfinished = case.record.journal or case.passing or case.owes_on_end or self.unwritable or self.cut_off
        unfinished = unfinished or self.observer.awaits_window
        return not unfinished and (self.held or not turn.act) and case.record == seen.stored

    @contextmanager
    def _noting_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as problem:
            self.unwritable = True
            self.notes.append(
                f"cannot write to {self.folder.store.path} ({problem.strerror}); nothing is remembered or repaired"
            )

    @property
    def cut_off(self) -> bool:
        """Whether the last look met a dead mount."""
        return self._guarded.cut_off

    def close(self) -> None:
        """Saves what the looks have learnt."""
        self._guarded.close()


def unreadable(watcher: Watcher, problem: BabysitError) -> RunReport:
    """The report of a run whose turn failed."""
    target = watcher.observer.target
    run = Run(id=target.id, name=target.name, log=watcher.observer.shown(str(target.log)))
    return RunReport(run=run, verdict=Verdict(), problem=str(problem))


def _may_have_leftovers(case: Case) -> bool:
    """The run has ended well since a babysit that repairs last looked at it."""
    record, folder = case.record, case.folder
    if case.verdict.state != "finished" or case.run.job.state != "gone" or record.wrapped_up or record.journal:
        return False
    return (folder.kept.exists() or folder.repairs.exists()) and not is_supervised(record)
