"""Puts a recipe together from what the other modules find."""

from babysit.frozen import replace
from babysit.launch.script import facts, saves
from babysit.launch.script.frameworks import trainer_lines
from babysit.launch.script.invocation import Invocation
from babysit.launch.script.knobs import find_knobs, find_limits
from babysit.launch.script.port import launcher_options
from babysit.launch.script.resume import assignments, infer_resume, stated_resume, with_script_facts
from babysit.launch.script.several import resumed_in_each_turn, tells_models_apart
from babysit.launch.script.trackers import runs_not_continued, trackers_used
from babysit.launch.script.trainer import find_trainer
from babysit.launch.shell.training import ParsedLaunch
from babysit.launch.taskrunner import task_runner
from babysit.model.config import RunConfig
from babysit.model.recipe import Recipe, Resume


def assemble(parsed: ParsedLaunch, config: RunConfig, stated: str | None) -> Recipe:
    """Builds a launch's recipe from its command, script and config. `stated` is the user's resume arguments."""
    invocation = Invocation(parsed.inner)
    resume = infer_resume(invocation)
    if stated is not None:
        resume = with_script_facts(stated_resume(stated), resume)
    script = str(invocation.script) if invocation.script else None
    files = [script, *invocation.config_files, *parsed.scripts]
    restarts = launcher_options(invocation).get("max_restarts")
    lines = trainer_lines(invocation.source, invocation.command)
    recipe = Recipe(
        script=script,
        trains=facts.trains(invocation),
        resume=resume,
        knobs=find_knobs(invocation, config.knobs),
        trainer=find_trainer(invocation) if config.hook else None,
        limits=find_limits(invocation),
        code_files=tuple(file for file in dict.fromkeys(files) if file and file not in parsed.launch.files),
        saves_checkpoints=saves.saves_checkpoints(invocation),
        keeps_effective_batch=any(line.keeps_effective_batch for line in lines),
        mends_nan=any(line.mends_nan for line in lines),
        uses_torch=facts.uses_torch(invocation),
        shards_state=facts.shards_state(invocation),
        knows_stop_file=facts.knows_stop_file(invocation),
        new_tracker_runs=tuple(runs_not_continued(invocation).items()),
        never_overwrites=tuple(saves.never_overwritten(invocation)),
        sweep=facts.find_sweep(invocation),
        launcher=invocation.command.launcher,
        task_runner=None if stated is None and resume else task_runner(parsed, script),
        launcher_restarts=int(restarts.text) if restarts and restarts.text.isdecimal() else 0,
        unidentified=parsed.unidentified,
        hides_exit_status=parsed.hides_exit_status,
    ).logging_to(trackers_used(invocation))
    recipe = saves.with_places(recipe, invocation, config.checkpoints)
    if resume is None:
        return recipe
    recipe = _with_starting_point(recipe, invocation, resume)
    if not recipe.sweep and (loop := resumed_in_each_turn(invocation, resume)):
        why = f"the script trains several models (`{loop}`), and would start each from the same checkpoint"
        return replace(recipe, resume=None, cannot_resume=why)
    return replace(recipe, tells_models_apart=tells_models_apart(invocation, resume))


def _with_starting_point(recipe: Recipe, invocation: Invocation, resume: Resume) -> Recipe:
    """What this very command resumes from, if anything."""
    continues = True
    for flag, value in assignments(resume.words):
        setting = invocation.find(flag)
        if value and "{{number}}" in value:
            is_given = setting is not None and setting.source != "default" and (setting.number or 0) > 0
            return replace(recipe, continues=continues and is_given)
        if value and "{{" in value:
            if invocation.installed and not continues:
                return recipe  # without its switch, that is only the model to start from
            path = invocation.path(setting.text) if setting and setting.text else None
            return replace(recipe, resumes_from=path, continues=bool(setting and setting.text in ("auto", "latest")))
        is_set = setting is not None and (setting.is_on if value in (None, "True") else setting.text == value)
        continues = continues and is_set
    return replace(recipe, continues=continues)
