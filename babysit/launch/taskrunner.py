"""Commands such as `make train`, whose words do not show the training that they start.

The hook tells which Python that is. A Makefile is read only to say what a relaunch of that Python leaves unrun.
"""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from babysit.launch.command.parse import parse_command
from babysit.launch.shell.commands import read_script
from babysit.launch.shell.training import ParsedLaunch
from babysit.model.job import Launch

_TASK_RUNNERS = ("make", "gmake", "just", "task", "npm", "pnpm", "yarn", "rake", "mise")
_PROJECT_RUNNERS = ("uv", "pixi", "pdm", "hatch", "pipenv", "poetry")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_TAKES_A_VALUE = ("-C", "-f", "--directory", "--file")
_MOST_NAMED = 3


def task_runner(parsed: ParsedLaunch, script: str | None) -> str | None:
    """Returns the program that starts the training, if the command does not show it. `script` is its Python file."""
    hidden = parsed.wrapper is not None and parsed.training is None
    for launch in [found.launch for found in parsed.commands] if hidden else [parsed.inner]:
        command = parse_command(launch.argv)
        if command.interpreted or script:
            return None
        names = map(os.path.basename, launch.argv[: command.program_at + 1])
        if runner := next((name for name in names if name in (*_TASK_RUNNERS, *_PROJECT_RUNNERS)), None):
            others = (parse_command(found.launch.argv) for found in parsed.commands)
            return None if any(other.interpreted for other in others) else runner
    return None


def left_out_note(outer: Launch, training: Sequence[str], *, went_on: bool) -> str:
    """Says that only the training is launched again, and what comes after it in the recipe.

    A recipe `went_on` to its end if something hid the failure from it, as a pipe into `tee` does.
    """
    said = f"only the training of `{shlex.join(outer.argv)}` is launched again"
    later = _later_in_makefile(outer, parse_command(training).program_name)
    fate = "run too early, and not again" if went_on else "left unrun"
    if later is None:
        return f"{said}; any commands after it are {fate}"
    named = ", ".join(f"`{command}`" for command in later[:_MOST_NAMED])
    more = f" and {len(later) - _MOST_NAMED} more" if len(later) > _MOST_NAMED else ""
    return f"{said}; {fate}: {named}{more}" if later else said


def _later_in_makefile(outer: Launch, program: str) -> list[str] | None:
    """None unless the training stands plainly in the recipe of the one goal."""
    words = outer.argv[1:]
    if os.path.basename(outer.argv[0]) not in ("make", "gmake") or any(re.match(r"-[Cf].|--\w+=", w) for w in words):
        return None
    values = {flag: words[at + 1] for at, flag in enumerate(words[:-1]) if flag in _TAKES_A_VALUE}
    goals = [word for word in words if not re.search(r"^-|=", word) and word not in values.values()]
    folder = Path(outer.cwd, values.get("-C") or values.get("--directory") or ".")
    names = filter(None, (values.get("-f"), values.get("--file"), *_MAKEFILES))
    text = next(filter(None, (read_script(folder / name) for name in names)), "")
    if len(goals) != 1:
        return None
    rule = rf"(?m)^{re.escape(goals[0])} *:(?![:=])[^;\n]*\n((?:\t.*\n|#.*\n|\n)*)(?!else|endif|if)"
    recipes = re.findall(rule, re.sub(r"\\\n\s*", " ", text) + "\n")
    if len(recipes) != 1 or re.search(r"(?m)^\s*(ifn?eq|ifn?def)\b|\b(for|while) .*\bdo\b|\$\(foreach", text):
        return None
    parts = (part.strip().lstrip("@-+") for part in re.split(r"\n|&&|;", recipes[0]))
    commands = [part for part in parts if part and not part.startswith("#")]
    named = rf"(?<![\w-]){re.escape(program)}(\.py)?(\s|$)"
    places = [at for at, command in enumerate(commands) if re.search(named, command) and not command.startswith("echo")]
    return commands[places[0] + 1 :] if len(places) == 1 else None
