"""Settles which checkpoint a plan resumes from, and that the script can be made to."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from babysit.checkpoints.catalog import examined
from babysit.checkpoints.find import describe
from babysit.checkpoints.keep import kept_companions, kept_copies
from babysit.checkpoints.parts import companions_of
from babysit.frozen import frozen, replace
from babysit.launch.describe import how_to_start_over, how_to_state_resume
from babysit.launch.shell.training import require_identified
from babysit.model.checkpoint import DAMAGED, USABLE, Checkpoint
from babysit.model.config import run_entry
from babysit.model.errors import Refusal
from babysit.model.snapshot import Run
from babysit.observe.rescued import without_bad_spells
from babysit.recovery.case import Case
from babysit.recovery.plan import guards, rollback
from babysit.recovery.plan.neighbours import trace_of_a_neighbour

_LOOKS_AT_A_SAVE, _SAVE_WAIT_S = 100, 0.05
_FRESH_S = 2


class TooEarly(Exception):
    """The playbook wants to see more before it acts."""


@frozen
class Pick:
    """The checkpoint that was chosen, if any, and those that it was chosen from."""

    which: str
    source: Checkpoint | None = None
    companions: tuple[Checkpoint, ...] = ()  # the other files of the same save
    considered: tuple[Checkpoint, ...] = ()

    @property
    def with_rates(self) -> Checkpoint | None:
        """The part that holds the learning rate, else the source."""
        return next((part for part in (self.source, *self.companions) if part and part.contents.lrs), self.source)


class Picker:
    """Chooses among a run's checkpoints and babysit's copies of them, in the way that `which` names."""

    def __init__(self, case: Case, which: str, *, by_hand: bool, used_before: bool) -> None:
        """`used_before`: the playbook has relaunched this run already."""
        self._case = case
        self._run = case.run
        self._which = which
        self._by_hand = by_hand
        unhelpful = used_before and guards.restarts_without_progress(case)
        self._tried = case.record.resumed_from if unhelpful else None

    def pick(self, *, shrinks_batch: bool) -> Pick:
        """Returns the checkpoint to resume from. Raises Refusal or TooEarly.

        The pick has no source only where starting from step 0 is in order.
        """
        run = self._run
        if "from-scratch" in self._case.config.allow and self._cannot_resume():
            return Pick(which=self._which)
        _require_clear_owner(run)
        may_mend = run.recipe.mends_nan and run.job.live and self._which == "before-blow-up" and not self._by_hand
        if may_mend and not any(entry.contents.health == "nonfinite" for entry in run.checkpoints or ()):
            raise TooEarly("this trainer goes back to its last checkpoint by itself; waiting for the end of its epoch")
        pick = self._choose(run.checkpoints or ())
        for _ in range(_LOOKS_AT_A_SAVE if self._by_hand else 0):
            if self._awaited(pick):
                time.sleep(_SAVE_WAIT_S)
                pick = self._choose([*filter(None, (describe(entry.path) for entry in run.checkpoints or ()))])
        if pick.source:
            self._require_resumable()
            self._require_out_of_reach(pick)
        elif name := self._awaited(pick):
            if not self._by_hand:
                raise TooEarly(f"waiting for {name} to be written")
            raise Refusal(f"{name} is being written; try again in a moment")
        elif "from-scratch" not in self._case.config.allow:
            if run.attempt.advances:
                require_identified(guards.known_launch(self._case), run.name)
            rollback.require_nothing_to_lose(
                replace(run, checkpoints=pick.considered),
                blew_up=self._which == "before-blow-up",
                now=self._case.now,
                lost_already=shrinks_batch and run.job.state == "gone" and bool(run.recipe.saves_checkpoints),
            )
        return pick

    def _choose(self, on_disk: Sequence[Checkpoint]) -> Pick:
        case, run = self._case, self._run
        copies = [part for copy in kept_copies(case.folder.kept) for part in (copy, *kept_companions(copy))]
        copies += filter(None, [case.record.resumed_from])
        candidates = [examined(entry, deep=False) for entry in (*on_disk, *copies) if os.path.exists(entry.path)]
        candidates = list(without_bad_spells(candidates, case.record))
        # Scanning weights takes long, so only the one that would be used is scanned.
        while chosen := rollback.choose(self._which, candidates, run, tried=self._tried):
            parts = [chosen, *companions_of(chosen, candidates, run.recipe.checkpoint_names)]
            scanned = [examined(part, deep=True) for part in parts]
            for part, found in zip(parts, scanned, strict=True):
                candidates[candidates.index(part)] = found
            if all(part.contents.health in USABLE for part in scanned):
                source, companions = scanned[0], tuple(scanned[1:])
                guards.require_not_anothers(case, source)
                if not self._by_hand and (trace := trace_of_a_neighbour(case, source)):
                    raise Refusal(f"{trace}. If {Path(source.origin).name} is this run's, `babysit restart` resumes it")
                return Pick(which=self._which, source=source, companions=companions, considered=tuple(candidates))
        return Pick(which=self._which, considered=tuple(candidates))

    def _awaited(self, pick: Pick) -> str | None:
        """The checkpoint that the job is in the middle of saving, unless the source is at most one save behind it."""
        lags = pick.source is None or (self._which == "latest" and pick.source.copy_of is not None)
        for entry in pick.considered if lags and self._run.job.live else ():
            cut_just_now = entry.contents.health in DAMAGED and self._case.now - entry.modified < _FRESH_S
            if entry.contents.health == "writing" or cut_just_now:
                return Path(entry.path).name
        return None

    def _cannot_resume(self) -> bool:
        """Whatever checkpoints there are. A script that resumes by itself would not start over either."""
        resume = self._run.recipe.resume
        if resume is None:
            return not self._run.recipe.continues
        return self._run.in_a_later_model and not resume.by_itself

    def _require_out_of_reach(self, pick: Pick) -> None:
        """A script that clears its folder as it starts can only be given a copy that lies elsewhere."""
        resume = self._run.recipe.resume
        as_a_copy = resume and resume.names_checkpoint and not (pick.companions or resume.in_place)
        if self._case.record.cleared_by and not (as_a_copy or self._by_hand):
            raise Refusal("the script deletes its checkpoints when it starts; make it skip that when it resumes")

    def _require_resumable(self) -> None:
        name, recipe = self._run.name, self._run.recipe
        if recipe.cannot_resume:
            raise Refusal(f"{recipe.cannot_resume}. {how_to_start_over(recipe)}")
        if self._run.in_a_later_model:
            raise Refusal(
                "it has trained several models in turn, and its script may start each of them from this one's "
                f"checkpoint. If it does not, add {run_entry(name, 'resume: ITS ARGUMENTS')}"
            )
        if recipe.resume is None and recipe.trainer:
            why = self._run.hook.outside or f"it never saw {recipe.trainer.name} at work"
            raise Refusal(f"the script has no resume flag, and the hook cannot stand in for one: {why}")
        if recipe.resume is None or recipe.resume.words:
            require_identified(guards.known_launch(self._case), name)
        if recipe.resume is None:
            unknown = recipe.fault or "babysit cannot tell how this script resumes"
            raise Refusal(f"{unknown}. {how_to_state_resume(name)}. {how_to_start_over(recipe)}")


def require_clearable(case: Case) -> None:
    """Raises Refusal if starting afresh would move aside checkpoints that may be another run's.

    A script that resumes by itself starts afresh only once its checkpoints have been moved aside.
    """
    run = case.run
    if run.recipe.resume and run.recipe.resume.by_itself:
        _require_clear_owner(run)
        if run.checkpoints:
            guards.require_not_anothers(case, run.checkpoints[-1])


def _require_clear_owner(run: Run) -> None:
    if run.checkpoints_unclear:
        raise Refusal(
            "several runs save checkpoints here, and it is not clear which are this run's. "
            f"Add {run_entry(run.name, 'checkpoints: FOLDER')}"
        )
