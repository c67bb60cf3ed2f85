"""Turns a playbook into a plan for one run. It changes nothing, so a dry run is the same code."""

import math
import os
from dataclasses import replace
from pathlib import Path

from babysit.checkpoints.catalog import examined
from babysit.checkpoints.find import run_folder_of
from babysit.checkpoints.keep import kept_copies
from babysit.engine.expressions import evaluate, render
from babysit.launch.rewrite import rewrite
from babysit.launch.shell import require_identified, unwrap
from babysit.model.checkpoint import Checkpoint
from babysit.model.errors import Refusal
from babysit.model.finding import Finding
from babysit.model.job import Launch
from babysit.model.plan import Baseline, Changes, Plan, Rollback
from babysit.model.playbook import Playbook, ScaleKnob, SetEnv, Step
from babysit.observe.code import git_state
from babysit.recovery import guards, rollback, slurm
from babysit.recovery.case import Case
from babysit.recovery.names import expression_names

FIRST_BACK_OFF_S = 5
_HIGH_OPEN_FILES_LIMIT = 1 << 20


class Planner:
    def __init__(
        self, case: Case, playbook: Playbook, finding: Finding | None, *, by_hand: bool = False, afresh: bool = False
    ) -> None:
        """`afresh` means that the user asked to start from step 0."""
        self._case = case
        self._run = case.run
        self._playbook = playbook
        self._finding = finding
        self._by_hand = by_hand
        self._afresh = afresh
        self._names = expression_names(case, playbook, finding)
        self._which = "latest"
        self._source: Checkpoint | None = None
        self._picked = False
        self._changes: Changes = {}
        self._knobs: dict[str, float] = {}
        self._env: dict[str, str] = {}
        self._lr_factor = 1.0
        self._notes: list[str] = []

    def plan(self, plan_id: str) -> Plan:
        """Raises Refusal if any part of it is not possible or not allowed."""
        steps = [step for step in self._playbook.steps if step.when is None or evaluate(step.when, self._names)]
        launches = any(step.launch for step in steps)
        if launches:
            slurm.require_resubmittable(self._case, guards.known_launch(self._case), by_hand=self._by_hand)
            if not self._by_hand:
                guards.require_automatic_restart(self._case, {})
        acting = tuple(planned for step in steps if (planned := self._take(step)))
        plan = Plan(id=plan_id, playbook=self._playbook.id, finding=self._finding, steps=acting, by_hand=self._by_hand)
        if any(step.stop or step.run_command for step in acting) and (distrust := self._case.folder.store.distrust()):
            raise Refusal(distrust)
        return self._with_launch(plan) if launches else plan

    def _take(self, step: Step) -> Step | None:
        """Applies a step that only shapes the plan; returns one that acts, with its templates filled in."""
        if step.refuse:
            raise Refusal(" ".join(render(step.refuse.reason, self._names).split()))
        if step.note:
            self._notes.append(" ".join(render(step.note.text, self._names).split()))
        elif step.pick_checkpoint:
            self._pick(step.pick_checkpoint.which)
        elif step.scale_knob:
            self._scale(step.scale_knob)
        elif step.set_knob:
            self._set(step.set_knob.knob, float(evaluate(step.set_knob.to, self._names)))
        elif step.set_env:
            self._set_env(step.set_env)
        elif command := step.run_command:
            return replace(step, run_command=replace(command, argv=tuple(render(w, self._names) for w in command.argv)))
        elif step.notify:
            return replace(step, notify=replace(step.notify, message=render(step.notify.message, self._names)))
        else:
            return step
        return None

    def _pick(self, which: str) -> None:
        self._which, self._picked = which, True
        if self._afresh or which == "none":
            return
        run, record = self._run, self._case.record
        if run.checkpoints_unclear:
            raise Refusal(
                "several runs save checkpoints here, and it is not clear which are this run's. "
                f"Add `runs: {{{run.name}: {{checkpoints: FOLDER}}}}` to babysit.yaml"
            )
        copies = [*kept_copies(self._case.folder.kept), *filter(None, [record.resumed_from])]
        candidates = [
            examined(entry, deep=False) for entry in (*(run.checkpoints or ()), *copies) if os.path.exists(entry.path)
        ]
        unhelpful = self._names["uses"] and guards.restarts_without_progress(self._case)
        # Scanning weights takes long, so only the one that would be used is scanned.
        while chosen := rollback.choose(which, candidates, run, tried=record.resumed_from if unhelpful else None):
            candidates[candidates.index(chosen)] = scanned = examined(chosen, deep=True)
            if scanned.contents.health in ("sound", "unchecked"):
                self._source = scanned
                break
        if self._source is None and "from-scratch" not in self._case.config.allow:
            if run.attempt.advances:
                require_identified(guards.known_launch(self._case), run.name)
            rollback.require_nothing_to_lose(
                replace(run, checkpoints=tuple(candidates)), blew_up=which == "before-blow-up", now=self._case.now
            )
        if self._source and (run.recipe.resume is None or run.recipe.resume.words):
            require_identified(guards.known_launch(self._case), run.name)
        if self._source and run.recipe.resume is None:
            raise Refusal(
                f"babysit cannot tell how this script resumes. Add `runs: {{{run.name}: "
                '{resume: "--resume {{ checkpoint }}"}}` to babysit.yaml, with the script\'s own flag '
                "(or `resume: ''` if it resumes by itself), or pass --resume-with"
            )

    def _value(self, name: str) -> float:
        knob = self._run.recipe.knobs.get(name)
        if name in self._knobs:
            return self._knobs[name]
        if knob and knob.value is not None:
            return knob.value
        if name in self._case.record.changes:
            return float(self._case.record.changes[name][1])
        contents = self._source.contents if self._source else None
        if name == "lr" and contents and contents.lrs:
            return max(contents.base_lrs or contents.lrs)
        if name == "batch_size" and knob and contents and contents.batch_size:
            return contents.batch_size
        require_identified(guards.known_launch(self._case), self._run.name)
        raise Refusal(
            f"babysit cannot tell how to set {name} for this script, or what it is now. Give it on the command line, "
            f"and add `runs: {{{self._run.name}: {{knobs: {{{name}: --THE-FLAG}}}}}}` to babysit.yaml"
        )

    def _scale(self, step: ScaleKnob) -> None:
        before, factor = self._value(step.knob), float(evaluate(step.by, self._names))
        after = max(before * factor if step.knob == "lr" else math.floor(before * factor), step.minimum)
        if after == before:
            raise Refusal(f"{step.knob} is already {before:g}, and cannot go lower")
        self._set(step.knob, after)
        partner = self._run.recipe.knobs.get(step.compensate or "")
        if step.compensate and partner:
            was = partner.value or 1
            self._set(step.compensate, round(was * before / after), before=was)
            if (product := self._knobs[step.compensate] * after) != was * before:
                self._notes.append(f"the effective batch goes from {was * before:g} to {product:g}")
        elif step.compensate:
            self._notes.append("the script has no gradient accumulation knob, so the effective batch shrinks too")

    def _set(self, name: str, value: float, before: float | None = None) -> None:
        known = self._run.recipe.knobs.get(name)
        if before is None:
            before = known.value if known and name != "lr" else self._value(name)
        value = float(f"{value:.10g}") if name == "lr" else int(value)
        if name == "lr" and before:
            self._lr_factor *= value / before
        if known:
            self._knobs[name] = value
        elif name != "lr" or self._source is None:
            raise Refusal(f"add `runs: {{{self._run.name}: {{knobs: {{{name}: --THE-FLAG}}}}}}` to babysit.yaml")
        self._changes[name] = (self._changes.get(name, (before,))[0], value)

    def _set_env(self, step: SetEnv) -> None:
        before, value = self._names["env"].get(step.name), render(step.value, self._names)
        if step.merge:
            present = self._env.get(step.name, before) or ""
            options = dict(option.strip().partition(":")[::2] for option in f"{present},{value}".split(","))
            value = ",".join(f"{key}:{setting}" if setting else key for key, setting in options.items() if key)
        self._env[step.name] = value
        if value != before:
            self._changes[step.name] = (before, value)

    def _with_launch(self, plan: Plan) -> Plan:
        case, run = self._case, self._run
        if not self._picked:
            self._pick("latest")
        if not self._by_hand:
            guards.require_automatic_restart(case, self._changes)
        if run.job.live and not any(step.stop for step in plan.steps):
            raise Refusal(f"the job is still running, and playbook {plan.playbook} has no `stop` step")
        launch = guards.known_launch(case)
        guards.require_no_twin(case, launch)
        scale = _lr_scale_at(case, math.inf) * self._lr_factor
        back = self._rollback(plan.id, scale) if self._source else None
        if case.record.git and (git := git_state(launch.cwd)) != case.record.git:
            self._notes.append(f"the git checkout changed since the launch ({case.record.git} -> {git})")
        restarts = 0 if self._by_hand else guards.restarts_without_progress(case)
        rolls_back = self._which not in ("latest", "none") or (back is not None and back.exact)
        plan = replace(
            plan,
            launch=self._next_launch(launch, plan, back),
            rollback=back,
            set_aside_after=(self._source.modified if self._source else 0) if rolls_back else None,
            changes=self._changes,
            lr_scale=scale,
            delay_s=FIRST_BACK_OFF_S * 2 ** min(restarts - 1, 6) if restarts and not self._changes else 0,
            baseline=Baseline(
                progress=run.progress,
                began=run.attempt.first_progress,
                loss=run.loss,
                lr=next(iter(run.attempt.with_role("lr")), None),
                steps_per_s=run.trends.steps_per_s,
            ),
            notes=(
                *self._notes,
                *launch.caveats,
                *([] if back or self._which == "none" else ["it starts from step 0"]),
            ),
        )
        guards.require_launchable(case, plan)
        return plan

    def _rollback(self, plan_id: str, scale: float) -> Rollback:
        source, resume = self._source, self._run.recipe.resume
        assert source and resume
        # A checkpoint from before an earlier repair still holds the rate of its own time.
        factor = scale / _lr_scale_at(self._case, source.modified)
        factor = 1 if math.isclose(factor, 1) else factor
        batch = self._knobs.get("batch_size", self._case.record.changes.get("batch_size", (None, None))[1])
        batch_size = int(batch) if batch and source.contents.batch_size not in (None, batch) else None
        on_disk = any(
            (entry.path, entry.modified) == (source.origin, source.modified) for entry in self._run.checkpoints or ()
        )
        patched = bool(factor != 1 and (source.contents.lrs or source.contents.resumable is not False)) or bool(
            batch_size
        )
        by_name = resume.names_checkpoint and not resume.in_place
        path = source.origin if resume.names_checkpoint else rollback.fixed_path(source, self._run)
        exact = patched or not on_disk or path != source.origin or (self._which != "latest" and self._run.job.live)
        # Stopping a live job may catch it overwriting the very checkpoint that was chosen.
        needs_copy = exact or self._run.job.live
        staged = str(self._case.folder.scratch(plan_id) / Path(source.origin).name) if needs_copy else None
        return Rollback(
            source=source,
            resume_path=staged if staged and by_name and exact else path,
            staged=staged,
            lr_factor=factor,
            batch_size=batch_size,
            exact=exact,
        )

    def _next_launch(self, launch: Launch, plan: Plan, back: Rollback | None) -> Launch:
        run, paths = self._run, None
        if back:
            folder = run_folder_of(back.source.origin)
            run_dir = run.run_dir if run.run_dir and Path(folder).is_relative_to(run.run_dir) else folder
            places = {"checkpoint": back.resume_path, "run_dir": run_dir}
            # A shell script may change folder first.
            wrapped = unwrap(launch) is not launch
            paths = places if wrapped else {name: _from(launch.cwd, place) for name, place in places.items()}
        env = launch.env | self._env
        if run.wandb and run.wandb.run_id and back:
            env = {"WANDB_RESUME": "allow"} | env | {"WANDB_RUN_ID": run.wandb.run_id}
        if any(step.launch and step.launch.avoid_nodes for step in plan.steps):
            nodes, note = slurm.faulty_nodes(self._case, self._finding)
            launch = replace(launch, avoid_nodes=tuple(dict.fromkeys([*launch.avoid_nodes, *nodes])))
            self._notes.append(note)
        more_files = any(step.launch and step.launch.open_files == "maximum" for step in plan.steps)
        launch = replace(
            launch,
            env=env,
            log=launch.log or str(self._case.folder.path / "output.log"),
            open_files_limit=_HIGH_OPEN_FILES_LIMIT if more_files else launch.open_files_limit,
            caveats=(),
        )
        return rewrite(launch, run.recipe, self._knobs, paths, self._case.folder.scratch(plan.id), afresh=self._afresh)


def _lr_scale_at(case: Case, time: float) -> float:
    return next((scale for since, scale in reversed(case.record.lr_scales) if since <= time), 1)


def _from(cwd: str, path: str) -> str:
    return os.path.relpath(path, cwd) if Path(path).is_relative_to(cwd) else path
