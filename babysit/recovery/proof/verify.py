"""Decides whether a repair has been seen to work. Pure."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from babysit.frozen import replace
from babysit.model.checkpoint import USABLE, Checkpoint
from babysit.model.finding import Verdict
from babysit.model.log import Series
from babysit.model.plan import Outcome, Plan
from babysit.model.snapshot import Run
from babysit.model.units import format_duration, format_number
from babysit.recovery.proof.changes import Observation, ProofSources, observe_change
from babysit.recovery.proof.resumed import observe_resume

if TYPE_CHECKING:
    from babysit.recovery.steps.verify import Verify

_WAITING = "waiting for training to advance"
_BLOWN_UP = 3
_FAILED_ATTEMPTS = 3
_SAME_LOOK_S = 0.1
_HOOK_LAG_S = 10
_LASTING_S = 60
_SLOWER = 0.8
_SPEED_WAIT_S = 60


@dataclass(frozen=True)
class Proof:
    outcome: Outcome
    reason: str
    started_over: bool = False
    ineffective: tuple[str, ...] = ()  # knobs that the job was seen to ignore


def prove(plan: Plan, step: "Verify", seen: ProofSources, verdict: Verdict, launched_at: float, now: float) -> Proof:
    """The outcome of a relaunch so far. `seen.run` is as of the launch that the plan made."""
    run = seen.run
    written = [entry for entry in run.checkpoints or () if entry.modified > launched_at]
    timed_out = run.job.state != "pending" and now - launched_at > step.timeout
    cause = next((f for f in (*verdict.findings, *verdict.silenced) if f.rule == verdict.cause), None)
    if cause and not _worked_until_other_trouble(plan, step, run, cause.rule, written):
        if run.job.live and (cause.from_error or cause.unconfirmed) and not timed_out:
            return Proof("pending", "the relaunched job's log shows trouble; waiting to see whether it goes on")
        # One that has blown up again still shows the rate that it was trained with.
        observation = (
            observe_change("lr", plan, replace(seen, saved=written, final=True)) if "lr" in plan.changes else None
        )
        if observation and observation.in_force is False:
            return Proof("failed", observation.reason, ineffective=("lr",))
        return Proof("failed", f"the job was relaunched, and then: {cause.message}")
    over = run.job.state == "gone" or timed_out
    if not over and _hook_lags(run, now):
        return Proof("pending", _WAITING)
    resume = observe_resume(plan, plan.rollback, run) if plan.rollback else None
    if resume and resume.in_force is False:
        return Proof("failed", resume.reason, started_over=True)
    saved = [entry for entry in written if entry.contents.health in USABLE]
    # The log was read first, so it may not yet show the loss that led to a checkpoint of this very moment.
    settled = [entry for entry in saved if over or entry.modified < now - _SAME_LOOK_S]
    if not _advanced(plan, step, run, settled, over):
        return _without_progress(plan, run, verdict, now - launched_at) if over else Proof("pending", _WAITING)
    changes = {name: observe_change(name, plan, replace(seen, saved=saved, final=over)) for name in plan.changes}
    if wrong := {name: observation.reason for name, observation in changes.items() if observation.in_force is False}:
        return Proof("failed", "; ".join(wrong.values()), ineffective=tuple(wrong))
    observations = [_progress(run, settled, now - launched_at), *filter(None, [resume]), *changes.values()]
    if unseen := [observation for observation in observations if observation.in_force is None]:
        waiting = not over and any(observation.may_show_later for observation in unseen)
        reasons = "; ".join(observation.reason for observation in unseen)
        return Proof("pending" if waiting else "unverified", f"training advances, but {reasons}")
    proof = Proof("verified", "; ".join(observation.reason for observation in observations))
    return (
        _with_speed(proof, plan, run, not over and now - launched_at < _SPEED_WAIT_S) if step.compare_speed else proof
    )


def _worked_until_other_trouble(plan: Plan, step: "Verify", run: Run, rule: str, written: list[Checkpoint]) -> bool:
    """The outcome must not depend on whether a look fell before a trouble that the repair was not about."""
    trained = (run.hook.steps or 0) >= step.advances and bool(run.hook.weights_finite)
    is_other = run.job.state == "gone" and plan.finding is not None and rule != plan.finding.rule
    return is_other and trained and any(entry.contents.health in USABLE for entry in written)


def _hook_lags(run: Run, now: float) -> bool:
    """Its first record of training is written a moment after the first step."""
    return run.hook.steps == 0 and not run.hook.trains and now - run.hook.updated_at < _HOOK_LAG_S


def _without_progress(plan: Plan, run: Run, verdict: Verdict, waited: float) -> Proof:
    if verdict.state == "failed" or (plan.baseline.loss and verdict.state == "finished" and run.short_of_total):
        return Proof("failed", "the relaunched job ended without training")
    if verdict.state == "finished":
        return Proof("unverified", "the job ended soundly, with no more training to show")
    return Proof("unverified", f"training was not seen to advance within {format_duration(waited)}")


def _with_speed(proof: Proof, plan: Plan, run: Run, may_wait: bool) -> Proof:
    before, after = plan.baseline.steps_per_s, run.trends.steps_per_s
    if before and after is None and may_wait:
        return Proof("pending", "training advances; measuring its speed")
    if not (before and after):
        return proof
    change = "the fix made the run slower" if after < _SLOWER * before else "speed held"
    return replace(proof, reason=f"{proof.reason}; {change}: {format_number(before)} -> {format_number(after)} steps/s")


def _advanced(plan: Plan, step: "Verify", run: Run, saved: list[Checkpoint], over: bool) -> bool:
    enough, hook = 1 if over else step.advances, run.hook
    if hook.trains and ((hook.steps or 0) < enough or hook.weights_finite is False):
        return False
    if run.loss and run.loss.last is not None:
        if not math.isfinite(run.loss.last) or ("lr" in plan.changes and not over and _is_blowing_up(plan, run)):
            return False
        return run.loss.count >= enough
    if hook.trains:  # whether a lower rate has helped shows in the loss, where there will be one
        return over or bool(saved) or not ("lr" in plan.changes and plan.baseline.loss)
    return bool(saved) or (plan.baseline.loss is None and run.attempt.advances >= enough)


def _is_blowing_up(plan: Plan, run: Run) -> bool:
    """Far above both where this attempt began and where the failed ones did. One of those may have begun blown up."""

    def starts(*losses: Series | None) -> list[float]:
        return [abs(loss.values[0]) for loss in losses if loss and loss.values and math.isfinite(loss.values[0])]

    failed = starts(plan.baseline.loss, *(earlier.train_loss for earlier in run.earlier[-_FAILED_ATTEMPTS:]))
    level = max([*starts(run.loss), *sorted(failed)[:1]], default=math.inf)
    return (run.train_loss or 0) > _BLOWN_UP * level


def _progress(run: Run, saved: list[Checkpoint], lived_s: float) -> Observation:
    """Without the hook, the log's word is confirmed by a new checkpoint, by the exit status or by time."""
    step, epoch = run.progress.step, run.progress.epoch
    where = f" to step {step}" if step is not None else f" to epoch {epoch:g}" if epoch is not None else ""
    said = f"training advanced{where}" + (f" with loss {format_number(run.loss.last or 0)}" if run.loss else "")
    if run.hook.trains:
        return Observation(
            True, f"{said}; the hook saw {run.hook.steps} steps{' with finite weights' * bool(run.hook.weights_finite)}"
        )
    if saved or run.exited_cleanly:
        return Observation(True, f"{said}, and {'a new checkpoint was saved' if saved else 'the job exited 0'}")
    if run.job.state == "alive" and lived_s >= _LASTING_S:
        return Observation(True, f"{said}, and the job has run for {format_duration(lived_s)}")
    return Observation(None, "only its log says so: it has saved no checkpoint since", may_show_later=True)
