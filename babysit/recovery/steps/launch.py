"""`launch`: puts the checkpoint in place and starts the job."""

from typing import Literal

from babysit.frozen import frozen, replace
from babysit.jobs.registry import scheduler_of
from babysit.launch.infer import infer
from babysit.model.errors import Refusal
from babysit.model.job import Handle, Launch
from babysit.model.plan import FIRST_LAUNCH, Plan, Setback, variables_in
from babysit.model.record import Journal
from babysit.model.units import format_duration
from babysit.observe.code import fingerprints, git_state
from babysit.recovery import placement, scheduled, staging
from babysit.recovery.case import Case
from babysit.recovery.last_save import follow_last_save
from babysit.recovery.ownlogs import mark_own_logs
from babysit.recovery.plan import guards
from babysit.recovery.plan.supply import supply_settings
from babysit.recovery.plan.twins import is_log_still, require_no_twin
from babysit.recovery.preserve.copies import NoRoom, preserve, require_room
from babysit.recovery.preserve.review import review
from babysit.recovery.rescues import rescue_settings
from babysit.recovery.step import StepKind, keep, options_in
from babysit.recovery.steps.wait_for import WaitFor
from babysit.state.hookfolder import HookFolder, without_hook

_MOST_SCALES = 50
_SAVE_S, _FILE_TIME_ERROR_S = 1, 0.1
_FRESH_PLAN_S = 1  # what the planner checked is checked again for an older one


@frozen
class Start:
    """The options of the `launch` step."""

    open_files: Literal["same", "maximum"] = "same"
    avoid_nodes: bool = False


def act(case: Case, journal: Journal, step: Start) -> str | None:
    """Starts the job, unless its receipt shows that this was done, and records the launch."""
    plan, receipt = journal.plan, case.folder.receipt(journal.plan.id)
    assert plan.launch
    backend = case.backends[plan.launch.backend]
    if journal.launched_at is not None:
        return None
    handle = backend.started(receipt)
    if handle is None:
        if 0 <= case.now - journal.step_began < plan.delay_s:
            return f"backing off for {format_duration(plan.delay_s)}"
        if not (journal.placed or is_log_still(case, plan)):
            return "making sure that nothing writes its log any more"
        if case.run.job.state in ("alive", "suspended") and not journal.placed:
            return "looking for what the job saved as it ended"
        _require_clear_way(case, plan)
        journal = follow_last_save(case, journal)
        plan = journal.plan
        assert plan.launch
        if not journal.placed:
            review(case)  # what the last launch overwrote, before anything is moved
            if waiting := _await_room(case, journal):
                return waiting
            scales = (*case.record.lr_scales, (case.now, plan.lr_scale)) if plan.lr_scale else case.record.lr_scales
            placement.place(case, plan)
            if not scheduler_of(plan.launch):
                mark_own_logs(case, plan)
            journal = replace(journal, placed=True)
            resumed_from = staging.resumed_copy(case, plan)
            if plan.by_hand and "lr" in plan.changes:  # the rate that the user names is the whole rate
                case.update(journal=journal, lr_scale_in_place=1.0)
            case.update(journal=journal, lr_scales=scales[-_MOST_SCALES:], resumed_from=resumed_from)
        if plan.playbook != FIRST_LAUNCH and not preserve(case, plan):
            return "preserving what the job has written"
        handle = backend.start(_with_hook(case, plan, plan.launch), receipt)
    assert plan.launch
    _record_launch(case, journal, plan.launch, handle)
    case.update(staged=staging.tidy_staged(case, plan))
    return "relaunched; waiting for training to advance"


def _await_room(case: Case, journal: Journal) -> str | None:
    """A playbook that has waited for something, such as disk space, waits for this room too."""
    try:
        if journal.plan.playbook != FIRST_LAUNCH:
            require_room(case, journal.plan)
    except NoRoom as problem:
        if case.now - journal.step_began < max(_waits(journal.plan), default=0):
            return f"waiting, since {problem}"
        raise
    return None


def _waits(plan: Plan) -> list[float]:
    return [step.timeout for step in options_in(plan.steps, WaitFor)]


def require_preservable(case: Case, plan: Plan) -> None:
    """Raises Refusal if there is no room for the run's outputs, and the plan will not wait for any."""
    if not _waits(plan):
        require_room(case, plan)


def _with_hook(case: Case, plan: Plan, launch: Launch) -> Launch:
    if not (case.record.options.hook and case.config.hook):
        return without_hook(launch)
    folder = HookFolder(case.folder.receipt(plan.id))
    try:
        steps = _steps_behind(case, plan)
        folder.install(
            variables_in(plan.changes), steps, supply_settings(case, launch) | rescue_settings(case, plan, steps)
        )
        if not scheduler_of(launch) and infer(launch, case.config).task_runner:
            folder.ask_for_commands()
    except OSError as problem:
        why = f"the hook could not be installed ({problem.strerror or problem})"
        if launch.supplied:
            raise Refusal(f"{why}, and without it the script would start over") from None
        case.notices.append(why)
        return without_hook(launch)
    return folder.loaded_by(launch)


def _steps_behind(case: Case, plan: Plan) -> int:
    """Those that led to the checkpoint: by the hook's count when it was saved, else by what it says itself."""
    if plan.rollback is None:
        return 0
    source, hook = plan.rollback.source, case.run.hook
    saves = [save for save in hook.saved if -_FILE_TIME_ERROR_S < save.time - source.modified < _SAVE_S]
    if nearest := min(saves, key=lambda save: abs(save.time - source.modified), default=None):
        return hook.steps_before + nearest.step
    inherited = source.modified <= (case.run.job.started_at or 0) and hook.steps_before
    return inherited or source.contents.step or 0


def _setback(case: Case, plan: Plan, launched_at: float) -> Setback | None:
    """None where babysit chose no checkpoint, and the job goes on from wherever it does by itself."""
    run, began_at = case.run, case.record.began_at or launched_at
    if plan.rollback is None:
        starts_over = not (run.trends.sweep or run.checkpoints)
        return Setback(reached=run.steps_taken, back_to=0, since=began_at, until=launched_at) if starts_over else None
    source, witnessed = plan.rollback.source, run.hook.trains and _steps_behind(case, plan)
    reached, back_to = (run.hook.step, witnessed) if witnessed else (run.steps_taken, source.contents.step)
    if witnessed and run.hook.ending is None:  # it was killed, and its record may be a few steps old
        counts_alike = source.contents.step == witnessed and run.hook.passes_per_step == 1
        reached = max(reached or 0, (run.steps_taken or 0) if counts_alike else 0)
        reached = reached if reached > witnessed else None
    return Setback(reached=reached, back_to=back_to, since=max(source.modified, began_at), until=launched_at)


def _require_clear_way(case: Case, plan: Plan) -> None:
    assert plan.launch
    guards.require_trusted(case)
    if case.job_now().state != "gone":
        raise Refusal("the job is running again, or may be")
    if case.record.stopped_by:
        raise Refusal(f"it was stopped by {case.record.stopped_by}")
    if not plan.by_hand:
        guards.require_not_stopped(case)
    late = abs(case.now - plan.made_at) > _FRESH_PLAN_S
    if late:
        if not plan.by_hand:
            guards.require_automatic_restart(case, plan.changes)
            guards.require_training_left(case, plan.changes)
        scheduled.require_resubmittable(case, plan.launch, by_hand=plan.by_hand)
    if late or not scheduler_of(plan.launch):  # a scheduler is slow to ask
        require_no_twin(case, plan.launch)


def _record_launch(case: Case, journal: Journal, launched: Launch, handle: Handle) -> None:
    record, plan = case.record, journal.plan
    changes = {name: (record.changes.get(name, change)[0], change[1]) for name, change in plan.changes.items()}
    (step, epoch), (best_step, best_epoch) = guards.position(case.run), record.best_position
    outputs = [] if handle.logs else [launched.log, launched.error_log]
    action, actions = case.action(plan.id), record.actions
    if action and plan.finding:
        actions = case.with_action(replace(action, setback=_setback(case, plan, handle.started_at or case.now)))
    case.update(
        actions=actions,
        journal=replace(journal, launched_at=handle.started_at or case.now),
        launch=launched,
        witnessed=None,
        handle=handle,
        other_logs=tuple(log for log in dict.fromkeys([*record.other_logs, *outputs]) if log and log != record.log),
        began_at=record.began_at or handle.started_at,
        code=fingerprints({*record.code, *infer(launched, case.config).code_files}),
        git=git_state(launched.cwd),
        changes={name: change for name, change in (record.changes | changes).items() if name not in plan.undone},
        restarts=0 if plan.by_hand else guards.restarts_without_progress(case) + 1,
        best_position=(-1, -1) if plan.playbook == FIRST_LAUNCH else (max(step, best_step), max(epoch, best_epoch)),
        ended_well=None,
        ended_at=None,
        hits_at_stop=None,
        answered={},
        wrapped_up=False,
    )


# The planner works out the launch itself last, when every other step has had its say.
STEP = StepKind(options=Start, plan=keep, act=act)
