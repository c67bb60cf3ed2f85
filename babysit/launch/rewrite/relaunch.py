"""Makes the command for the next launch: the same, but for the knobs and the resume argument."""

import glob
import os
import re
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path, PurePath

from babysit.frozen import replace
from babysit.launch.rewrite.assign import Value, assign, unset
from babysit.launch.rewrite.shell_script import rewrap
from babysit.launch.script.arguments import is_flag, with_value
from babysit.launch.script.invocation import Invocation
from babysit.launch.script.knobs import is_negated
from babysit.launch.script.port import with_launcher_port, with_port
from babysit.launch.script.resume import OVERRIDES, assignments
from babysit.launch.shell.training import parse_launch
from babysit.model.job import Launch
from babysit.model.recipe import Recipe, Resume

# They stand for the files of a script whose names are not known.
_USUAL_NAMES = ("checkpoint-1", "last.ckpt", "last.pt", "last.pth")


def rewrite(
    launch: Launch,
    recipe: Recipe,
    knobs: Mapping[str, float],
    paths: Mapping[str, str] | None,
    scratch: Path,
    *,
    afresh: bool = False,
) -> Launch:
    """Returns the launch with `knobs` at their new values, and told to resume from `paths`.

    `paths` fills in `checkpoint`, `run_dir` and `number`; None adds no resume argument, and `afresh` takes one away.

    Writes nothing: see `Launch.files`. Raises Refusal if the script has no way to say it.
    """
    parsed = parse_launch(launch)
    inner = parsed.inner
    for name, value in knobs.items():
        inner = _turn(Invocation(inner), name, recipe.knobs[name].flag, value, scratch)
    for flag, template in assignments(recipe.resume.words) if recipe.resume else ():
        if recipe.resume and paths is not None:
            invocation = Invocation(inner)
            places = _places(invocation, recipe.resume, paths, launch.cwd)
            inner = _resuming(invocation, flag, template, places, scratch, again=recipe.resumes_from is not None)
        elif afresh:
            inner = _not_resuming(Invocation(inner), flag, template, recipe, scratch)
    if paths is None:
        return rewrap(parsed, inner, scratch)
    chosen = [os.path.normpath(os.path.join(launch.cwd, paths["checkpoint"]))] if "checkpoint" in paths else []
    usual = [f"{folder}/{name}" for folder in recipe.checkpoint_folders for name in _USUAL_NAMES]
    return rewrap(parsed, inner, scratch, [*chosen, *(recipe.checkpoint_files or usual)])


def _names_the_model(invocation: Invocation, template: str | None) -> bool:
    """As `model=` does for Ultralytics. The last one counts, so the user's own stays for a start from scratch."""
    return bool(invocation.installed and invocation.installed.style == "overrides" and "{{" in (template or ""))


def _not_resuming(invocation: Invocation, flag: str, template: str | None, recipe: Recipe, scratch: Path) -> Launch:
    launch, setting = invocation.launch, invocation.find(flag)
    if not _names_the_model(invocation, template):
        return unset(invocation, flag, scratch)
    if not (setting and setting.given and recipe.resumes_from):
        return launch
    return replace(launch, argv=(*launch.argv[: setting.given.start], *launch.argv[setting.given.end :]))


def _resuming(
    invocation: Invocation, flag: str, template: str | None, places: Mapping[str, str], scratch: Path, *, again: bool
) -> Launch:
    def filled(text: str) -> str:
        return re.sub(r"\{\{(\w+)\}\}", lambda name: places.get(name[1], name[0]), text)

    if template and _names_the_model(invocation, template) and not again:
        return replace(invocation.launch, argv=(*invocation.launch.argv, f"{flag}={filled(template)}"))
    if template is not None:
        return assign(invocation, flag, template == "True" or filled(template), scratch)
    if is_flag(flag) and flag != OVERRIDES:
        return assign(invocation, flag, True, scratch)
    launch, word = invocation.launch, filled(flag)
    if word in launch.argv:
        return launch
    # A positional path takes the place of the one that an earlier repair added.
    last = invocation.arguments.given[-1:]
    is_ours = (
        "{{" in flag and last and last[0].style == "positional" and Path(last[0].text).suffix == Path(word).suffix != ""
    )
    return replace(launch, argv=with_value(launch.argv, last[0], word) if is_ours else (*launch.argv, word))


def _turn(invocation: Invocation, name: str, flag: str, number: float, scratch: Path) -> Launch:
    setting = invocation.find(flag)
    value: Value = float(number) if name == "lr" else int(number)
    if name == "port" and invocation.command.launcher:
        return with_launcher_port(invocation, int(number))
    if name == "port" and setting and setting.text and setting.number is None:
        value = with_port(setting.text, int(number))
    elif name == "auto_batch":
        value = bool(number) != bool(setting and is_negated(setting))
    return assign(invocation, flag, value, scratch)


def _places(invocation: Invocation, resume: Resume, paths: Mapping[str, str], cwd: str) -> Mapping[str, str]:
    folder = _folder_to_name(resume, paths["checkpoint"], cwd) if "checkpoint" in paths else None
    places = {**paths, "run_dir": folder} if folder else paths
    if invocation.launch.cwd != cwd or invocation.is_hydra or invocation.source.called("chdir"):
        absolute = {
            name: os.path.normpath(os.path.join(cwd, path)) for name, path in places.items() if name != "number"
        }
        return {**places, **absolute}
    return places


def _folder_to_name(resume: Resume, checkpoint: str, cwd: str) -> str | None:
    """The folder from which the script's own paths lead to this checkpoint."""
    parts = PurePath(checkpoint).parts
    for below in resume.reads:
        depth = below.count("/") + 1
        if "*" not in below and os.path.exists(os.path.join(cwd, checkpoint, below)):
            return checkpoint
        if fnmatch("/".join(parts[-depth:]), below):
            return str(PurePath(*parts[:-depth]))
    # As in `rank*.pt`. A wildcard in a folder's name more likely stands for the checkpoint itself.
    files = [below for below in resume.reads if "*" not in os.path.dirname(below)]
    return checkpoint if any(glob.glob(below, root_dir=os.path.join(cwd, checkpoint)) for below in files) else None
