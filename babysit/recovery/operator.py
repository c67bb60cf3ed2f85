"""Does what the user asks for outright: start, restart, suspend and stop."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

from babysit.clock import Stopwatch
from babysit.frozen import replace
from babysit.jobs.identity import visibility
from babysit.jobs.local.elsewhere import shows_life
from babysit.jobs.local.suspend import suspended
from babysit.model.errors import BabysitError, Refusal
from babysit.model.finding import Finding
from babysit.model.job import DECLARED_GONE, Handle, Launch
from babysit.model.plan import FIRST_LAUNCH, Plan
from babysit.model.playbook import Playbook
from babysit.model.snapshot import Run
from babysit.model.units import format_duration
from babysit.observe.code import changed_files
from babysit.probes.clock import clock_offset
from babysit.recovery.case import Case
from babysit.recovery.journal import Stepper, action_for, new_plan_id
from babysit.recovery.plan.guards import require_trusted
from babysit.recovery.plan.planner import Planner
from babysit.recovery.step import options_in, write_step
from babysit.recovery.steps.launch import Start
from babysit.recovery.steps.pick_checkpoint import PickCheckpoint
from babysit.recovery.steps.set_knob import SetKnob
from babysit.recovery.steps.stop import Stop
from babysit.recovery.steps.verify import Verify
from babysit.recovery.steps.write_issue import WriteIssue


class Operator:
    """Plans and carries out the user's own commands on a run."""

    def __init__(self) -> None:
        self._copier = ThreadPoolExecutor(2, thread_name_prefix="copier")
        self._stepper = Stepper(self._copier)
        self._first_offsets: dict[tuple[str, float], float] = {}

    def carry_on(self, case: Case) -> None:
        """Advances what was begun, and begins nothing."""
        self._stepper.advance(case)

    def start(self, case: Case, launch: Launch) -> None:
        """Makes the run's first launch, through the journal."""
        plan = Plan(id=new_plan_id(), playbook=FIRST_LAUNCH, steps=(write_step(Start()),), launch=launch, by_hand=True)
        self._carry_out(case, plan)

    def restart(self, case: Case, knobs: Mapping[str, float], *, afresh: bool = False) -> None:
        """Stops the job and resumes it with these knobs, or from step 0 if `afresh`. Records a refusal."""
        if case.record.intervening:
            raise BabysitError(f"a repair of {case.run.name} is under way; wait for it, or `babysit stop` first")
        if case.run.stop_file and case.run.asked_to_stop:
            raise BabysitError(f"{case.run.stop_file.path} asks the job to stop; remove it first")
        cause = next((finding for finding in case.verdict.findings if finding.rule == case.verdict.cause), None)
        steps = (
            write_step(_pick_for_restart(case, cause)),
            *(write_step(SetKnob(knob=name, to=value)) for name, value in knobs.items()),
            write_step(Stop()),
            write_step(Start()),
            write_step(Verify()),
            write_step(WriteIssue()),
        )
        plan_id = new_plan_id()
        try:
            plan = Planner(case, Playbook(id="restart", steps=steps), cause, by_hand=True, afresh=afresh).plan(plan_id)
        except Refusal as refusal:
            refused = action_for(case, Plan(id=plan_id, playbook="restart", finding=cause), "refused")
            case.update(actions=case.with_action(replace(refused, reason=str(refusal))))
            return
        self._abandon(case, "it was restarted by hand")
        case.update(stopped_by=None)
        edited = tuple(changed_files(case.record.code))
        self._carry_out(case, replace(plan, incident=cause.rule if cause else None, edited=edited))

    def run_again(self, case: Case) -> None:
        """Launches a dead job's command with no checkpoint, after preserving what it wrote. Raises Refusal."""
        steps = (PickCheckpoint(which="none"), Start(), Verify())
        playbook = Playbook(id="restart", steps=tuple(map(write_step, steps)))
        plan = Planner(case, playbook, None, by_hand=True).plan(new_plan_id())
        case.update(stopped_by=None)
        self._carry_out(case, plan)

    def stop(self, case: Case, who: str, how: Stop, *, success: bool = False) -> None:
        """Gives up any repair and begins to stop the job. With `success`, the run counts as having ended well.

        The intent is saved first, so that no babysit restarts the job from here on.
        """
        if case.run.job.state == "unknown":
            raise BabysitError(f"{case.run.name} cannot be stopped from here: {case.run.job.reason}")
        require_trusted(case)
        try:
            self._stop_on_record(case, who, how, success)
        except OSError:
            if success:
                raise
            _stop_unrecorded(case, who, how)

    def declare_gone(self, case: Case) -> None:
        """Takes the user's word that a job which cannot be seen from here is dead, unless it is known to live."""
        require_trusted(case)
        handle, job = case.record.handle, case.run.job
        if job.live:
            raise BabysitError(f"{case.run.name} is still running; `babysit stop` stops it")
        if handle is None or handle.job_id:
            raise BabysitError(f"{case.run.name} has no job on record that ran on another host")
        if visibility(handle.host) != "here" and (why := shows_life(handle, case.record.log, case.now)):
            raise BabysitError(f"{case.run.name} is not gone: {why}")
        container = handle.container and replace(handle.container, ended=True)
        case.update(handle=replace(handle, declared_gone=True, container=container), supervisor=None)
        if case.verdict.state != "finished":
            case.update(stopped_by=DECLARED_GONE)
        if case.record.journal:
            self._stepper.conclude(case, "unverified", "its job was declared gone")

    def _stop_on_record(self, case: Case, who: str, how: Stop, success: bool) -> None:
        if case.run.job.live or not (case.verdict.state == "finished" or case.record.stopped_by):
            case.update(**{"ended_well" if success else "stopped_by": who})
        self._abandon(case, f"it was stopped by {who}")
        if not (case.job_now().live or case.run.job.pids):
            return
        stop_file = Path(case.run.cwd or ".", "STOP")
        asks = how.polite and case.run.recipe.knows_stop_file and not stop_file.exists()
        plan = Plan(id=new_plan_id(), playbook="stop", steps=(write_step(how),), by_hand=True, notes=(f"by {who}",))
        self._carry_out(case, plan, str(stop_file) if asks else None)

    def suspended(self, handle: Handle) -> AbstractContextManager[None]:
        """Keeps the job's processes stopped for the length of a `with` block, as Ctrl-Z asks."""
        return suspended(handle)

    def enforce_limits(self, case: Case) -> None:
        """Ends a job at --max-steps or --max-time."""
        record, step = case.record, _step_reached(case.run)
        if case.run.job.state != "alive" or record.ended_well or record.stopped_by or record.intervening:
            return
        max_steps, max_time = record.options.max_steps, record.options.max_time
        if max_steps is not None and step is not None and step >= max_steps:
            self.stop(case, f"--max-steps {max_steps}", Stop(), success=True)
        elif max_time is not None and self._time_used(case) >= max_time:
            self.stop(case, f"--max-time {format_duration(max_time)}", Stop(), success=True)

    def _time_used(self, case: Case) -> float:
        """Without what the clock has skipped, or the machine slept through, under this babysit's eyes."""
        if (began_at := case.record.timed_from or case.record.began_at) is None:
            return 0
        offset = clock_offset()
        return case.now - began_at - (offset - self._first_offsets.setdefault((case.record.id, began_at), offset))

    def _abandon(self, case: Case, reason: str) -> None:
        if journal := case.record.journal:
            if journal.placed and journal.launched_at is None:
                self._stepper.advance(case)  # the job may have started unrecorded
            if case.record.journal:
                self._stepper.conclude(case, "unverified" if case.record.journal.launched_at else "refused", reason)

    def _carry_out(self, case: Case, plan: Plan, stop_file: str | None = None) -> None:
        self._stepper.begin(case, plan, stop_file)
        self._stepper.advance(case)


def _step_reached(run: Run) -> int | None:
    """The hook's count, where the log only shows every so many of the same steps. They may else be rollouts."""
    logged, witnessed = run.steps_taken, run.hook.step
    if logged is None or witnessed is None:
        return logged
    readings = [step for step in run.loss.steps[-3:] if step is not None] if run.loss else []
    stride = readings[-1] - readings[-2] if len(readings) == 3 else logged + 1 if run.hook.trainer else 0
    return witnessed if stride > 1 and logged < witnessed <= logged + stride + 1 else logged


def _stop_unrecorded(case: Case, who: str, how: Stop) -> None:
    """On a full disk, which the job itself may be filling, no journal can be kept. So this waits for the job's end."""
    case.folder.note_stop(who)
    if handle := case.record.handle:
        backend, waited = case.backends[handle.backend], Stopwatch(case.clock)
        backend.stop(handle, how.signal)
        while backend.status(handle)[0].live and waited.read() < how.grace:
            case.clock.sleep(0.1)
        backend.stop(handle, "kill")


def _pick_for_restart(case: Case, cause: Finding | None) -> PickCheckpoint:
    """A restart by hand goes back as far as the cause's own remedy would."""
    if case.run.trends.sweep and case.run.trends.sweep.stored:
        return PickCheckpoint(which="none")
    if cause and any(cause.rule in other.follows_up for other in case.project.playbooks.values()):
        return PickCheckpoint(which="before-blow-up")
    remedy = case.project.playbooks.get(cause.playbook or "") if cause else None
    picks = options_in(remedy.steps, PickCheckpoint) if remedy else []
    return picks[0] if len(picks) == 1 else PickCheckpoint()
