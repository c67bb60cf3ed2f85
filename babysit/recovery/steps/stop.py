"""`stop`: ends every process of the job."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from babysit.frozen import added_later, frozen, replace
from babysit.model.record import Journal
from babysit.model.units import Seconds
from babysit.observe.look import UNCAUGHT
from babysit.recovery.case import Case
from babysit.recovery.plan import guards
from babysit.recovery.step import StepFailed, StepKind

if TYPE_CHECKING:
    from babysit.recovery.plan.planner import Planner

_KILL_WAIT_S = 120
_GPU_WAIT_S = 30


@frozen
class Stop:
    grace: Seconds = Seconds(30)
    polite: Seconds = Seconds(0)
    signal: Literal["terminate", "interrupt"] = "terminate"
    if_allowed: bool = added_later(False)  # refuses where a restart by babysit would not be allowed to stop it


def plan(planner: "Planner", step: Stop) -> Stop:
    """Raises Refusal if the step needs a permission that the run does not give."""
    if step.if_allowed:
        guards.require_automatic_stop(planner.case)
    return step


def act(case: Case, journal: Journal, step: Stop) -> str | None:
    """Asks through the STOP file, then signals, then kills, each when the wait for the one before is over."""
    guards.require_trusted(case)
    job, waited, handle = case.job_now(), case.now - journal.step_began, case.record.handle
    if job.state == "unknown":
        return f"cannot tell whether the job has stopped: {job.reason}"
    polite = step.polite if case.run.recipe.knows_stop_file and journal.stop_file else 0
    if handle is None or not (job.live or job.pids):
        lingers = journal.signalled and waited < _GPU_WAIT_S and _is_on_a_gpu(case)
        return "waiting for its GPU memory to be freed" if lingers else None
    if waited < polite and journal.stop_file:
        Path(journal.stop_file).touch()
        return "asked the job to stop through its STOP file"
    if journal.killed and waited > polite + step.grace + _KILL_WAIT_S:
        raise StepFailed(f"the job has not ended although it was killed (pids {list(job.pids)})")
    if job.live and case.record.hits_at_stop is None:
        case.update(hits_at_stop=(*case.run.attempt.hits, *([UNCAUGHT] if case.run.hook.uncaught else [])))
    # Each wait counts from its signal, which is late if a babysit was killed meanwhile or the clock has jumped.
    # What is left of a dead job, such as loader workers, has nothing to save.
    if not job.live or not step.grace or (journal.signalled and waited >= polite + step.grace):
        case.backends[handle.backend].stop(handle, "kill")
        if not journal.killed:
            began = case.now - (polite + step.grace if journal.signalled else polite)
            case.update(journal=replace(journal, signalled=True, killed=True, step_began=began))
    elif not journal.signalled:
        case.backends[handle.backend].stop(handle, step.signal)
        case.update(journal=replace(journal, signalled=True, step_began=case.now - polite))
    return "stopping the job"


def _is_on_a_gpu(case: Case) -> bool:
    listed = {pid for gpu in case.run.machine.gpus or () for pid in gpu.processes or ()}
    handle = case.record.handle
    return handle is not None and any(str(process.pid) in listed for process in handle.processes)


STEP = StepKind(options=Stop, plan=plan, act=act)
