"""Tells whether a job that was told to stop had come to its end anyway, and which good checkpoint a bad one leaves."""

from pathlib import Path

from babysit.checkpoints.keep import kept_copies
from babysit.frozen import replace
from babysit.model.checkpoint import USABLE
from babysit.model.hook import Hook
from babysit.model.job import Job
from babysit.model.record import RunRecord
from babysit.model.snapshot import Run


def unless_it_had_finished(run: Run, job: Job, hook: Hook, record: RunRecord) -> Run:
    """The run, which counts as finished and not as stopped if the stop cut nothing short.

    `job` and `hook` are as they were seen, with whatever the stop did to them.
    """
    by_user = record.stopped_by and not record.stopped_by.startswith("babysit, ")
    if not by_user or job.state != "gone" or run.short_of_total:
        return run
    progress = run.progress
    last_step = bool(progress.max_steps) and (progress.step or 0) >= (progress.max_steps or 0)
    # A script may answer a signal or a STOP file by saving and leaving in good order.
    through = run.short_of_total is False and (run.said_finished or (last_step and job.exit_code == 0))
    if job.exit_code == 0:
        finished = through or (record.hits_at_stop is None and not run.recipe.knows_stop_file)
    elif job.exit_code is None:
        finished = through
    else:  # the signal came as Python was shutting down. A shell around it might have had more to do
        finished = hook.returned and hook.pid == job.pid and not (run.recipe.knows_stop_file and not through)
    if not finished:
        return run
    ended_well = None if job.exit_code == 0 else f"{record.stopped_by}, when it had finished"
    seen = replace(run.job, stopped_by=None, exit_code=0 if job.exit_code == 0 else None)
    return replace(run, job=seen, ended_well=ended_well)


def last_good_checkpoint(run: Run, kept: Path) -> str | None:
    """The path of the newest sound checkpoint of a run whose weights or newest checkpoint have gone bad."""
    newest = (run.checkpoints or ())[-1:]
    spoilt = any(entry.contents.problem for entry in newest)
    if not (spoilt or run.hook.weights_finite is False or (run.loss and run.loss.nonfinite_streak)):
        return None
    # A copy was made only while the loss looked sound, and the script will not overwrite it.
    own = () if run.checkpoints_unclear else run.checkpoints or ()
    good = kept_copies(kept) or [entry for entry in own if entry.contents.health in USABLE]
    return good[-1].path if good else None
