"""Says how a run can be restarted by hand, so that no advice names a command that would be refused."""

from typing import TYPE_CHECKING

from babysit.model.checkpoint import USABLE

if TYPE_CHECKING:
    from babysit.model.snapshot import Run

RESUME, START_OVER = "babysit restart", "babysit restart --from-scratch"


def restart_command(run: "Run") -> str | None:
    """The command that restarts the run; None if babysit does not know how the job is started."""
    if run.log_only or not run.command:
        return None
    stored_sweep = run.trends.sweep is not None and run.trends.sweep.stored
    barely_began = run.attempt.advances <= 1 and not run.checkpoints and not any(old.advances for old in run.earlier)
    return RESUME if can_resume(run) or stored_sweep or barely_began else START_OVER


def can_resume(run: "Run") -> bool:
    """Whether the run has a checkpoint of its own, and its script a way to go on from it."""
    usable = run.last_good_checkpoint or any(entry.contents.health in USABLE for entry in run.checkpoints or ())
    return bool(usable) and run.recipe.resume is not None and not (run.checkpoints_unclear or run.in_a_later_model)


def how_to_restart(run: "Run") -> str:
    """A clause for the end of a sentence."""
    command = restart_command(run)
    if command is None:
        return "start it again with its own command"
    if command == START_OVER:
        return f"`{command}` starts it over, since it cannot be resumed"
    return f"`{command}` {'resumes it' if can_resume(run) or run.trials else 'starts it again'}"


def how_to_lower_rate(run: "Run") -> str:
    """A clause for the end of a sentence."""
    if run.exited_cleanly and not run.has_bad_weights:  # it may count as finished, which `restart` refuses
        return "run it again with a lower rate"
    command = restart_command(run)
    in_checkpoint = can_resume(run) and any(entry.contents.lrs for entry in run.checkpoints or ())
    if command and ("lr" in run.recipe.knobs or in_checkpoint):
        effect = "goes back to a sound checkpoint" if can_resume(run) else "starts it over"
        return f"`{command} --set lr=...` {effect} with a lower rate"
    if command:
        return f"lower the rate in the script, and then {how_to_restart(run)}"
    return "start it again with a lower rate, and mind that a checkpoint restores the old one"
