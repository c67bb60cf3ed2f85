"""Turns a playbook into a plan for one run. It changes nothing, so a dry run is the same code."""

import math
import os
from pathlib import Path
from typing import Any

from babysit.checkpoints.find import run_folder_of
from babysit.engine.expressions import evaluate, render
from babysit.filenames import relative_if_inside
from babysit.frozen import replace
from babysit.launch.rewrite.relaunch import rewrite
from babysit.launch.shell.training import parse_launch
from babysit.model.errors import Refusal
from babysit.model.finding import Finding
from babysit.model.job import Launch
from babysit.model.plan import Baseline, Plan, Rollback
from babysit.model.playbook import Playbook
from babysit.model.recipe import BY_HOOK
from babysit.observe.code import git_state
from babysit.recovery import scheduled
from babysit.recovery.case import Case
from babysit.recovery.plan import guards
from babysit.recovery.plan.adjustments import Adjustments
from babysit.recovery.plan.delivery import deliveries_of, lr_scale_at, path_to_name
from babysit.recovery.plan.names import expression_names
from babysit.recovery.plan.picker import Pick, Picker, require_clearable
from babysit.recovery.plan.rollback import number_for
from babysit.recovery.plan.supply import supply_notes, with_supplied
from babysit.recovery.plan.tracking import with_trackers_continued
from babysit.recovery.plan.twins import require_no_twin
from babysit.recovery.plan.undo import variables_to_undo, with_restored
from babysit.recovery.proof.changes import counts_in
from babysit.recovery.step import Step, options_in, read_step, write_step
from babysit.recovery.steps.launch import Start, require_preservable
from babysit.recovery.steps.scale_knob import ScaleKnob
from babysit.recovery.steps.stop import Stop

FIRST_BACK_OFF_S = 5
_HIGH_OPEN_FILES_LIMIT = 1 << 20


class Planner:
    """Builds the plan for one playbook and run, by giving each step its say.

    What has a public name here is for the steps' `plan` functions.
    """

    def __init__(
        self, case: Case, playbook: Playbook, finding: Finding | None, *, by_hand: bool = False, afresh: bool = False
    ) -> None:
        """`afresh` means that the user asked to start from step 0."""
        self.case = case
        self._run = case.run
        self._playbook = playbook
        self._finding = finding
        self._by_hand = by_hand
        self._afresh = afresh
        self._names = expression_names(case, playbook, finding)
        self._picked: Pick | None = None
        self._undone = variables_to_undo(case, finding)
        self.adjust = Adjustments(case)
        self.notes: list[str] = []

    def plan(self, plan_id: str) -> Plan:
        """Works the playbook out. Raises Refusal if any part of it is not possible or not allowed."""
        written = map(read_step, self._playbook.steps)
        steps = [step for step in written if step.when is None or self.evaluate(step.when)]
        launches = any(isinstance(step.options, Start) for step in steps)
        if launches:
            scheduled.require_resubmittable(self.case, guards.known_launch(self.case), by_hand=self._by_hand)
            if not self._by_hand:
                guards.require_automatic_restart(self.case, {})
        acting = [planned for step in steps if (planned := self._take(step))]
        if not all(step.kind.harmless for step in acting):
            guards.require_trusted(self.case)
        stored = tuple(write_step(step.options) for step in acting)
        plan = Plan(id=plan_id, playbook=self._playbook.id, finding=self._finding, steps=stored, by_hand=self._by_hand)
        return self._with_launch(plan) if launches else plan

    def _take(self, step: Step) -> Step | None:
        """Lets a step shape the plan. Returns it, with its templates filled in, if it is to act."""
        options = step.kind.plan(self, step.options)
        if options is not None and step.kind.act is None:
            raise TypeError(f"step {step.name} has no `act`, so its `plan` must return None")
        return None if options is None else replace(step, options=options)

    def evaluate(self, expression: float | str) -> Any:
        """The value of one of the playbook's expressions."""
        return evaluate(expression, self._names)

    def render(self, template: str) -> str:
        """One of the playbook's templates, filled in."""
        return render(template, self._names)

    def sentence(self, template: str) -> str:
        """A template filled in, on one line."""
        return " ".join(self.render(template).split())

    def pick(self, which: str) -> Pick:
        """Chooses the checkpoint to resume from. Raises Refusal or TooEarly."""
        if self._afresh:
            require_clearable(self.case)
        if self._afresh or which == "none":
            self._picked = Pick(which=which)
        else:
            shrinks = any("batch" in step.knob for step in options_in(self._playbook.steps, ScaleKnob))
            picker = Picker(self.case, which, by_hand=self._by_hand, used_before=bool(self._names["uses"]))
            self._picked = picker.pick(shrinks_batch=shrinks)
            self.adjust.source = self._picked.with_rates
        return self._picked

    def _with_launch(self, plan: Plan) -> Plan:
        case, run = self.case, self._run
        pick = self._picked or self.pick("latest")
        if not self._by_hand:
            guards.require_automatic_restart(case, self.adjust.changes)
            guards.require_training_left(case, self.adjust.changes)
        if run.job.live and not options_in(plan.steps, Stop):
            raise Refusal(f"the job is still running, and playbook {plan.playbook} has no `stop` step")
        launch = guards.known_launch(case)
        require_no_twin(case, launch)
        if pick.source:
            self.adjust.keep_flags(guards.knobs_in_path(run, pick.source), os.path.relpath(pick.source.origin, run.cwd))
        scale = lr_scale_at(case, math.inf) * self.adjust.lr_factor
        knobs = self.adjust.knobs
        deliveries = deliveries_of(case, pick.source, pick.companions, plan.id, scale, knobs, pick.which != "latest")
        back = deliveries[0] if deliveries else None
        if case.record.git and (git := git_state(launch.cwd)) != case.record.git:
            self.notes.append(f"the git checkout changed since the launch ({case.record.git} -> {git})")
        restarts = 0 if self._by_hand else guards.restarts_without_progress(case)
        rolls_back = self._afresh or pick.which not in ("latest", "none") or any(each.exact for each in deliveries)
        following = self._next_launch(launch, plan, back)
        plan = replace(
            plan,
            launch=replace(following, caveats=()),
            rollback=back,
            companions=tuple(deliveries[1:]),
            set_aside_after=max((each.source.modified for each in deliveries), default=0) if rolls_back else None,
            takes_later_save=run.job.live and pick.which == "latest" and back is not None,
            changes=self.adjust.changes,
            undone=tuple(name for name in self._undone if name not in self.adjust.env),
            lr_scale=scale,
            delay_s=FIRST_BACK_OFF_S * 2 ** min(restarts - 1, 6) if restarts and not self.adjust.changes else 0,
            baseline=Baseline(
                loss=run.loss,
                lr=next(iter(run.attempt.with_role("lr")), None),
                steps_per_s=run.trends.steps_per_s,
                counts=counts_in(run),
                batch_size=run.hook.batch_size,
                passes_per_step=run.hook.passes_per_step,
                witnessed_lr=run.hook.rates,
            ),
            notes=(
                *self.notes,
                *self.adjust.notes,
                *launch.caveats,
                *following.caveats,
                *supply_notes(case, following),
                *([] if back or pick.which == "none" else ["it starts from step 0"]),
            ),
        )
        guards.require_launchable(case, plan)
        require_preservable(case, plan)
        return plan

    def with_later_save(self, plan: Plan) -> Plan | None:
        """The plan of a job that has since been stopped, moved on to its latest checkpoint. None if it has that."""
        assert plan.launch and plan.rollback
        pick = self.pick("latest")
        if pick.source is None or pick.source.modified <= plan.rollback.source.modified or pick.source.copy_of:
            return None
        knobs = {name: float(value) for name, (_, value) in plan.changes.items() if not isinstance(value, str)}
        scale, scratch = plan.lr_scale or 1, f"{plan.id}-later"
        back, *companions = deliveries_of(self.case, pick.source, pick.companions, scratch, scale, knobs, False)
        exact = [each.source.modified for each in (back, *companions) if each.exact]
        return replace(
            plan,
            launch=replace(self._next_launch(plan.launch, plan, back), caveats=()),
            rollback=back,
            companions=tuple(companions),
            set_aside_after=max(exact, default=None),
            takes_later_save=False,
            notes=(*plan.notes, f"it saved {Path(pick.source.path).name} before it stopped"),
        )

    def _next_launch(self, launch: Launch, plan: Plan, back: Rollback | None) -> Launch:
        run, paths = self._run, None
        if back:
            folder = run_folder_of(back.source.origin)
            run_dir = run.run_dir if run.run_dir and Path(folder).is_relative_to(run.run_dir) else folder
            places = {"checkpoint": path_to_name(self.case, back), "run_dir": run_dir}
            # A shell script may change folder first.
            wrapped = parse_launch(launch).training is not None
            paths = {name: path if wrapped else relative_if_inside(path, launch.cwd) for name, path in places.items()}
            if (resume := run.recipe.resume) and resume.names_number:
                parts = (back.source, *(self._picked.companions if self._picked else ()))
                numbers = (number_for(part, resume) for part in parts)
                paths["number"] = str(next(number for number in numbers if number is not None))
        env = with_restored(launch.env, self._undone, self.notes) | self.adjust.env
        env = with_trackers_continued(run, env, plan.id, self.notes) if back else env
        if any(step.avoid_nodes for step in options_in(plan.steps, Start)):
            nodes, note = scheduled.faulty_nodes(self.case, self._finding)
            launch = replace(launch, avoid_nodes=tuple(dict.fromkeys([*launch.avoid_nodes, *nodes])))
            self.notes.append(note)
        more_files = any(step.open_files == "maximum" for step in options_in(plan.steps, Start))
        launch = replace(
            launch,
            env=env,
            log=launch.log or str(self.case.folder.path / "output.log"),
            open_files_limit=_HIGH_OPEN_FILES_LIMIT if more_files else launch.open_files_limit,
            caveats=(),
            in_a_series=False,
            ended_well=False,
        )
        launch = with_supplied(self.case, launch, self.adjust.knobs, back)
        flags = {name: value for name, value in self.adjust.knobs.items() if run.recipe.knobs[name].source != BY_HOOK}
        return rewrite(launch, run.recipe, flags, paths, self.case.folder.scratch(plan.id), afresh=self._afresh)
