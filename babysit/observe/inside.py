"""Puts the hook's records together into what is known from inside a job."""

import os
import re

from babysit.frozen import replace
from babysit.model.hook import Hook, Process
from babysit.model.job import Job, Launch
from babysit.model.log import Attempt
from babysit.model.supply import TrainerCall
from babysit.observe.standoff import find_standoff
from babysit.state.hookfolder import HookFolder

_TROUBLE = ("weights_finite", "weights_seen_at", "went_bad_at", "went_bad_step", "bad_parameters", "bad_count")
_RATE_WINDOW_S = 0.05


def read_hook(folder: HookFolder | None, launch: Launch | None, job: Job, *, wanted: bool) -> Hook:
    """What the hook has seen of a launch. `folder` is None for a job that babysit did not launch."""
    if folder is None or launch is None:
        return Hook(outside="babysit did not launch it")
    processes = folder.processes()
    hook = _together(_without_past_failures(processes, job), job)
    hook = replace(hook, standoff=find_standoff(folder.positions(), launch.cwd))
    if not hook.trains:
        return replace(hook, outside=_why_outside(folder, launch, processes, wanted), turned_off=not wanted)
    return replace(hook, steps_before=folder.steps_before() if hook.model_restored or hook.unrestored else 0)


def _without_past_failures(processes: list[Process], job: Job) -> list[Process]:
    """A shell script or launcher that lives on after its Pythons have died may be about to try again."""
    if not (job.live and job.pids):
        return processes
    others_wait = any(process.steps is not None and process.pid in job.pids for process in processes)
    return [
        process if process.pid in job.pids or (others_wait and not process.main) else replace(process, uncaught=None)
        for process in processes
    ]


def _together(processes: list[Process], job: Job) -> Hook:
    trainers = [process for process in processes if process.steps is not None]
    trainers = [process for process in trainers if process.passes] or trainers
    # A main process that went on to train has a newer record of its own.
    own = {(process.pid, process.started_at) for process in processes if process.steps is not None or process.problem}
    mains = [found for found in processes if found.steps is None and (found.pid, found.started_at) not in own]
    if not trainers:
        last = mains[-1] if mains else Process()
        return Hook(**vars(last), returned=last.ending == "returned" and _is_all_of(job, [last]))
    # Those that had fallen silent before the newest began are an earlier stage, trial or round of the launcher's.
    ranks = [process for process in trainers if process.updated_at >= trainers[-1].started_at]
    ranks.sort(key=lambda process: (process.rank or 0, -(process.trained_at or 0)))
    parents = [main for main in mains if main.started_at <= ranks[0].started_at and not ranks[0].main]
    went_bad = min((rank for rank in ranks if rank.went_bad_at), key=lambda rank: rank.went_bad_at or 0, default=None)
    ended_well = sum(process.ending == "returned" for process in trainers if process not in ranks)
    hook = Hook(
        **(vars(ranks[0]) | {name: getattr(went_bad or ranks[0], name) for name in _TROUBLE}),
        ranks=tuple(replace(rank, history=()) for rank in ranks),
        steps_per_s=_pace(ranks[0]),
        returned=_has_returned(ranks, parents, job),
        cut_short=_was_cut_short(ranks, parents, job),
    )
    unranked = sum(rank.rank is None for rank in ranks)
    raised = _raised(ranks, parents)
    return replace(
        hook,
        trainer=_with_earlier_calls(hook.trainer, [process for process in processes if process not in ranks]),
        models=hook.models + ended_well + max(unranked - 1, 0),
        trained_at=max(rank.trained_at or 0 for rank in ranks) or None,
        worked_at=max(rank.worked_at or 0 for rank in ranks) or None,
        data_wait=max(filter(None, (rank.data_wait for rank in ranks)), key=lambda wait: wait.percent, default=None),
        work=sum(rank.work + rank.passes for rank in ranks),
        uncaught=raised.uncaught if raised else None,
        ended_at=raised.ended_at if raised else hook.ended_at,
    )


def _with_earlier_calls(call: TrainerCall | None, others: list[Process]) -> TrainerCall | None:
    """A shell script's earlier commands count too. The same command again is a retry, unless it had come to its end."""
    earlier = {other.trainer.program: other.trainer for other in others if other.trainer}.values()
    if call is None:
        return None
    return replace(call, calls=call.calls + sum(c.calls for c in earlier if c.program != call.program or c.returned))


def _raised(ranks: list[Process], parents: list[Process]) -> Process | None:
    """The first process whose exception nothing dealt with. A script may well deal with that of a child."""
    if any(parent.ending == "returned" for parent in parents):
        return None
    failed = any(parent.ending for parent in parents)
    own = [rank for rank in ranks if rank.uncaught and (failed or rank.main or rank.rank is not None or not parents)]
    suspects = own or [parent for parent in parents if parent.uncaught]
    return min(suspects, key=lambda process: process.ended_at or 0, default=None)


def _has_returned(ranks: list[Process], parents: list[Process], job: Job) -> bool:
    if any(rank.trains_in_thread or rank.ending is None for rank in ranks):
        return False
    if any(parent.ending == "returned" for parent in parents):
        return _is_all_of(job, parents)
    # A launcher only waits for its ranks. Any other parent may have more to do.
    alone = all(rank.main or rank.rank is not None for rank in ranks)
    return alone and all(rank.ending == "returned" for rank in ranks) and _is_all_of(job, ranks)


def _was_cut_short(ranks: list[Process], parents: list[Process], job: Job) -> bool:
    """Where the trainer is the job's own process, the exit status says it better."""
    if job.state != "gone" or any(parent.ending == "returned" for parent in parents):
        return False
    return any(rank.ending is None and rank.pid != job.pid for rank in ranks)


def _is_all_of(job: Job, processes: list[Process]) -> bool:
    """A job that lives on after these have exited is at its next command."""
    return job.state == "gone" or any(process.pid in job.pids for process in processes)


def _pace(process: Process) -> float | None:
    """Over the last third of its history."""
    points = process.history
    if len(points) < 2:
        return None
    last = points[-1]
    since = next(point for point in reversed(points) if point.time <= (points[0].time + 2 * last.time) / 3 + 1e-3)
    steps, seconds = last.step - since.step, last.time - since.time
    return steps / seconds if steps > 0 and seconds >= _RATE_WINDOW_S else None


def _why_outside(folder: HookFolder, launch: Launch, processes: list[Process], wanted: bool) -> str:
    if problem := next((process.problem for process in processes if process.problem), None):
        return f"the hook switched itself off ({problem})"
    if processes:
        return "no PyTorch training has been seen in it"
    if not folder.path.exists():
        return "the hook is turned off" if not wanted else "it was launched without the hook, or that has been deleted"
    if flag := _isolating_flag(launch.argv):
        return f"under `python {flag}` the hook cannot be loaded"
    if os.pathsep in str(folder.path):
        return f"the project's path holds a '{os.pathsep}', so it cannot be put on PYTHONPATH"
    return "no Python has loaded the hook; the job may replace PYTHONPATH, run in a container, or not be Python"


def _isolating_flag(argv: tuple[str, ...]) -> str | None:
    found = re.search(r"(?:^|[ /])python[\d.]*(?: -\w+)*? (-[a-zA-Z]*[IES][a-zA-Z]*)\b", " ".join(argv))
    return found[1] if found else None


def with_witnessed_progress(attempt: Attempt, hook: Hook) -> Attempt:
    """The log's attempt, in which the job's steps count as progress whether it prints them or not."""
    if not hook.trains:
        return attempt
    return replace(
        attempt,
        advances=attempt.advances or hook.steps or 0,
        activity=attempt.activity + hook.work,
        filed_at=max(attempt.filed_at or 0, hook.trained_at or 0, hook.worked_at or 0),
    )
