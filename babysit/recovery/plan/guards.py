"""The safety promises that decide whether a job may be started again. Each raises Refusal."""

import os
import re
import shutil
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from babysit.discovery.runs import config_for
from babysit.files import open_regular
from babysit.jobs.identity import is_running
from babysit.jobs.local.containers import why_not_again
from babysit.launch.infer import infer
from babysit.logs.files.find import modified
from babysit.model.checkpoint import Checkpoint
from babysit.model.config import RunConfig, run_entry
from babysit.model.errors import Refusal
from babysit.model.hook import Hook
from babysit.model.job import STOPPED_FOR_REPAIR, Launch
from babysit.model.plan import Action, Changes, Plan
from babysit.model.record import RunRecord
from babysit.model.restarting import restart_command
from babysit.model.snapshot import Run
from babysit.model.units import format_size
from babysit.observe.code import changed_files
from babysit.recovery.case import Case
from babysit.recovery.plan.neighbours import unknown_neighbour
from babysit.recovery.plan.twins import require_no_twin

DEFAULT_MAX_RESTARTS = 3
_START_OF_LOG = 1 << 20
_KNOB_IN_PATH = {
    "lr": r"(?i)\d+(?:\.\d+)?e-\d+|0\.\d+",
    "batch_size": r"(?i)(?<![a-z])(?:bsz?|b|batch(?:_?size)?)[-_=]?(\d+)",
}
_PERMISSION_FOR = {"lr": "lr", "batch_size": "batch", "grad_accum": "batch", "eval_batch_size": "batch"}


def position(run: Run) -> tuple[float, float]:
    """Returns how far a run has got as (step, epoch), with -1 for unknown. A sweep gives (-1, its last trial)."""
    if run.trials:
        return -1, run.trials[-1].number
    step, epoch = run.progress.step, run.progress.epoch
    if (went_bad := _bad_since_step(run.hook)) is not None:  # what came after is no progress
        return went_bad if step is None else min(step, went_bad), -1
    return -1 if step is None else step, -1 if epoch is None else epoch


def restarts_without_progress(case: Case) -> int:
    """Returns the count of automatic restarts since the run last passed its best step or epoch."""
    (step, epoch), (best_step, best_epoch) = position(case.run), case.record.best_position
    return 0 if step > best_step or epoch > best_epoch else case.record.restarts


def went_bad_no_further(hook: Hook, relaunch: Action) -> bool:
    """Whether the weights went bad again within the steps that a relaunch threw away. Later ones are no progress."""
    reached = relaunch.setback.reached if relaunch.setback else None
    went_bad = _bad_since_step(hook)
    return went_bad is not None and reached is not None and went_bad <= reached


def _bad_since_step(hook: Hook) -> int | None:
    """Counted from the start of the whole run. None unless the weights are bad now."""
    if hook.weights_finite is not False or hook.went_bad_step is None:
        return None
    return hook.steps_before + hook.went_bad_step


def require_trusted(case: Case) -> None:
    """Raises Refusal if what .babysit/ holds cannot be trusted."""
    if distrust := case.folder.store.distrust():
        raise Refusal(distrust)


def known_launch(case: Case) -> Launch:
    """Returns the run's launch. Raises Refusal if it is unknown or untrusted, or the run is in no state for it."""
    require_trusted(case)
    if case.launch is None:
        raise Refusal(
            "babysit never saw this job alive, so it does not know its command. "
            f"Add {run_entry(case.run.name, 'command: YOUR COMMAND')}"
        )
    if case.run.job.state == "unknown":
        raise Refusal(f"the job may still be running: {case.run.job.reason}")
    if case.verdict.state == "finished":
        raise Refusal("the run has finished")
    handle = case.record.handle
    if why := why_not_again(case.launch, handle.container if handle else None, case.run.job):
        raise Refusal(why)
    if _script_went_on(case) and not case.config.command:
        raise Refusal(
            "its script went on to a command that babysit has not seen, and the remembered one is of an earlier "
            f"training. Add {run_entry(case.run.name, 'command: YOUR COMMAND')}"
        )
    return case.launch


def _script_went_on(case: Case) -> bool:
    trainer = case.record.handle and case.record.handle.trainer
    if not trainer or is_running(trainer):
        return False
    return case.run.attempt.number > case.record.trainer_attempt or case.run.said_finished


def require_not_stopped(case: Case) -> None:
    """Raises Refusal if the job was stopped on purpose, other than for a repair."""
    who = case.record.stopped_by or ("a STOP file" if case.run.asked_to_stop else case.run.stopped_by)
    if case.verdict.meant or who not in (None, STOPPED_FOR_REPAIR):
        raise Refusal(f"it was stopped on purpose{f', by {who}' if who else ''}; {case.run.how_to_restart}")


def require_training_left(case: Case, changes: Changes) -> None:
    """Raises Refusal if training had finished, unless the repair goes back to train or evaluate differently."""
    if case.launch and case.launch.ended_well and "lr" not in changes and not _ended_diverged(case.run):
        raise Refusal("its training had ended well, so it is a later command that failed")
    trained_to_the_end = case.run.said_finished and case.run.short_of_total is False and not case.run.trials
    if trained_to_the_end and not ({"lr", "eval_batch_size"}.intersection(changes) or _ended_diverged(case.run)):
        raise Refusal(f"its training had finished; `{restart_command(case.run)}` runs it again")


def require_automatic_stop(case: Case) -> None:
    """Raises Refusal unless babysit may end the job without being asked."""
    if case.run.job.live and case.launch and case.launch.in_a_series:
        raise Refusal(
            "its script runs a series of trainings, and stopping it would lose those still to come. Put "
            f"`babysit run --` before the training command in the script. For this one, {case.run.how_to_restart}"
        )
    if "restart" not in case.config.allow:
        raise Refusal("`restart` is not in this run's `allow` list in babysit.yaml")


def _ended_diverged(run: Run) -> bool:
    if run.hook.weights_finite:
        return run.exited_cleanly and bool(run.hook.rescues) and not run.hook.rescues[-1].held
    return run.has_bad_weights or bool(run.loss and run.loss.nonfinite_streak)


def require_automatic_restart(case: Case, changes: Changes) -> None:
    """Raises Refusal unless babysit may restart the job with these changes without being asked."""
    require_not_stopped(case)
    require_automatic_stop(case)
    allowed = case.config.allow
    for needed in (_PERMISSION_FOR[knob] for knob in changes if knob in _PERMISSION_FOR):
        if needed not in allowed:
            raise Refusal(f"`{needed}` is not in this run's `allow` list in babysit.yaml")
    for knob in set(changes).intersection(case.record.ineffective):
        raise Refusal(f"the script overrides {knob}: the last change to it did not take effect")
    limits = (case.record.options.max_restarts, case.config.max_restarts, DEFAULT_MAX_RESTARTS)
    budget = next(limit for limit in limits if limit is not None)
    if restarts_without_progress(case) >= budget:
        raise Refusal(f"the restart budget is used up: {budget} restarts without passing the best step so far")
    if "changed-code" not in allowed and (changed := changed_files(case.record.code)):
        raise Refusal(
            f"{', '.join(Path(file).name for file in changed)} changed since the launch. With the new code, "
            f"{case.run.how_to_restart}; or add `changed-code` to this run's `allow` list"
        )


def knobs_in_path(run: Run, checkpoint: Checkpoint) -> set[str]:
    """Returns the knobs whose values are in the checkpoint's path, if the script works that path out itself.

    A script that names its checkpoint after a knob, and is not told where it is, would look elsewhere.
    """
    resume = run.recipe.resume
    if resume is None or resume.names_checkpoint or any("{{" in word for word in resume.words):
        return set()
    place = os.path.relpath(checkpoint.origin, run.cwd)
    if any(word.rpartition("=")[2].strip("./") in (place, os.path.dirname(place)) for word in run.command[1:]):
        return set()
    return {
        name
        for name, pattern in _KNOB_IN_PATH.items()
        if name in run.recipe.knobs and run.recipe.knobs[name].value in set(map(float, re.findall(pattern, place)))
    }


def require_not_anothers(case: Case, checkpoint: Checkpoint) -> None:
    """Raises Refusal if another run may have written the checkpoint."""
    if other := rival_for(case, checkpoint):
        if case.launch:  # that would be the plainer reason
            require_no_twin(case, case.launch)
        who = other if other.startswith("pid ") else f"run {other}"
        raise Refusal(
            f"{who} saves under the same names, so {Path(checkpoint.origin).name} may be its checkpoint. "
            f"Add {run_entry(case.run.name, 'checkpoints: PATTERN')}"
        )


def rival_for(case: Case, checkpoint: Checkpoint) -> str | None:
    """Another run that may have written it: one that was at work at the time, and saves under the same names."""
    run, origin = case.run, checkpoint.origin
    others = [other for other in case.folder.store.records() if other.id != run.id]
    for other in others:
        if _is_sibling(case, other) and _saves_alongside(case, other, checkpoint):
            return other.name
    if neighbour := unknown_neighbour(case, checkpoint):
        return neighbour
    if case.config.checkpoints or (run.run_dir and Path(origin).is_relative_to(run.run_dir)):
        return None
    for other in others:
        if _is_sibling(case, other) or other.launch is None or (other.began_at or 0) > checkpoint.modified:
            continue
        patterns = infer(other.launch, RunConfig()).checkpoint_files if _was_at_work(case, other) else ()
        if any(fnmatch(origin, pattern) and pattern in run.recipe.checkpoint_files for pattern in patterns):
            named = any(word in Path(origin).parent.name for word in set(run.command[1:]) - set(other.launch.argv))
            if not named:
                return other.name
    return None


def _is_sibling(case: Case, other: RunRecord) -> bool:
    return bool(other.command) and other.command[1:] == case.record.command[1:]


def _saves_alongside(case: Case, other: RunRecord, checkpoint: Checkpoint) -> bool:
    """A run of the same command, as with another seed, saves in the same place unless something shows otherwise."""
    run, origin = case.run, Path(checkpoint.origin)
    # A rollback also moves the later checkpoints aside.
    latest = max(entry.modified for entry in (checkpoint, *(run.checkpoints or ())))
    if other.launch is None or (other.began_at or 0) > latest or not _was_at_work(case, other):
        return False
    config = config_for(case.project.config, case.project.root, other.name, Path(other.log))[1]
    if case.config.checkpoints and config.checkpoints != case.config.checkpoints:
        return False
    folder = os.path.relpath(run.run_dir, run.cwd) if run.run_dir and origin.is_relative_to(run.run_dir) else None
    if (folder and not _mentions(other.current_log, folder)) or _is_named_by_variable(case, other.launch, origin):
        return False
    if patterns := infer(other.launch, RunConfig()).checkpoint_files:
        return any(fnmatch(str(path), pattern) for path in (origin, *origin.glob("*")) for pattern in patterns)
    return other.launch.cwd == (case.launch or other.launch).cwd


def _is_named_by_variable(case: Case, other: Launch, origin: Path) -> bool:
    """As `OUT=runs/a` or `SEED=1` may name runs/a/last.pt or seed1/last.pt."""
    cwd, ours = Path(case.run.cwd or ""), case.launch.env if case.launch else {}

    def names_it(name: str, value: str) -> bool:
        if value.isdecimal():
            return bool(re.search(rf"(?i){re.escape(name)}[-_=]?{value}(?!\d)", os.path.relpath(origin, cwd)))
        return origin.is_relative_to(cwd / value) and not cwd.is_relative_to(cwd / value)

    shared = (ours.keys() & other.env.keys()) - {"PWD", "OLDPWD"}
    return any(names_it(name, ours[name]) and not names_it(name, other.env[name]) for name in shared)


def _mentions(log: str, folder: str) -> bool:
    with suppress(OSError), open_regular(log) as file:
        text = file.read(_START_OF_LOG).decode(errors="replace")
        return re.search(rf"(?<![\w-]){re.escape(folder)}(?![\w-])", text) is not None
    return True


def _was_at_work(case: Case, other: RunRecord) -> bool:
    if (modified(other.log) or 0) >= (case.record.began_at or 0):
        return True
    return other.handle is not None and case.backends[other.handle.backend].status(other.handle)[0].live


def require_launchable(case: Case, plan: Plan) -> None:
    """Raises Refusal if the launch's folder or program is missing, or there is no room to copy the checkpoint.

    These would otherwise come to light only after a live job had been stopped.
    """
    assert plan.launch
    program, cwd = plan.launch.argv[0], Path(plan.launch.cwd)
    if not cwd.is_dir():
        raise Refusal(f"the job's working directory {cwd} is gone")
    if not shutil.which(str(cwd / program) if "/" in program else program, path=plan.launch.env.get("PATH")):
        raise Refusal(f"{program} cannot be found or is not executable")
    if copied := [back for back in plan.deliveries if back.staged]:
        needed = sum(back.source.size * (1 + (back.staged != back.resume_path)) for back in copied)
        free = shutil.disk_usage(case.project.root).free
        if free < needed + sum(back.source.size for back in copied):
            raise Refusal(f"copying the checkpoint needs {format_size(needed)}, and only {format_size(free)} is free")
