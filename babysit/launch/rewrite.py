"""The command for the next launch: the same, but for the knobs and the resume argument."""

import os
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path, PurePath

from babysit.launch.assign import Value, assign, unset
from babysit.launch.invocation import Invocation
from babysit.launch.knobs import is_negated
from babysit.launch.port import with_launcher_port, with_port
from babysit.launch.resume import assignments
from babysit.launch.shell import rewrap, unwrap
from babysit.model.job import Launch
from babysit.model.recipe import Recipe, Resume


def rewrite(
    launch: Launch,
    recipe: Recipe,
    knobs: Mapping[str, float],
    paths: Mapping[str, str] | None,
    scratch: Path,
    *,
    afresh: bool = False,
) -> Launch:
    """`paths` fills in `checkpoint` and `run_dir`; None adds no resume argument, and `afresh` takes one away.

    Writes nothing: see `Launch.files`. Raises Refusal if the script has no way to say it.
    """
    inner = unwrap(launch)
    for name, value in knobs.items():
        inner = _turn(Invocation(inner), name, recipe.knobs[name].flag, value, scratch)
    if recipe.resume and (paths is not None or afresh):
        for flag, template in assignments(recipe.resume.words):
            invocation = Invocation(inner)
            if paths is None:
                inner = unset(invocation, flag, scratch)
            else:
                flag = _filled(flag, recipe.resume, paths, inner.cwd)
                filled = True if template in (None, "True") else _filled(str(template), recipe.resume, paths, inner.cwd)
                inner = (
                    assign(invocation, flag, filled, scratch) if _is_named(flag, template) else _appended(inner, flag)
                )
    return rewrap(launch, inner, scratch)


def _is_named(flag: str, template: str | None) -> bool:
    return template is not None or flag.startswith("-")


def _appended(launch: Launch, word: str) -> Launch:
    """A bare word of the user's own resume arguments, such as a positional path."""
    return launch if word in launch.argv else replace(launch, argv=(*launch.argv, word))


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


def _filled(template: str, resume: Resume, paths: Mapping[str, str], cwd: str) -> str:
    places = dict(paths)
    if "checkpoint" in paths and (folder := _folder_to_name(resume, paths["checkpoint"], cwd)):
        places["run_dir"] = folder
    for name, path in places.items():
        template = template.replace(f"{{{{{name}}}}}", path)
    return template


def _folder_to_name(resume: Resume, checkpoint: str, cwd: str) -> str | None:
    """The folder from which the script's own paths lead to this checkpoint."""
    parts = PurePath(checkpoint).parts
    for below in resume.reads:
        depth = below.count("/") + 1
        if "*" not in below and os.path.exists(os.path.join(cwd, checkpoint, below)):
            return checkpoint
        if fnmatch("/".join(parts[-depth:]), below):
            return str(PurePath(*parts[:-depth]))
    return None
