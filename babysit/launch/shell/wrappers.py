"""Finds the shell text that a command runs: `bash run.sh`, `./run.sh`, `bash -c`, `eval` and a submission."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from babysit.frozen import frozen, replace
from babysit.launch.command.parse import SHELL, is_wrapper, next_program, runs_python
from babysit.launch.shell.commands import ShellCommand, commands_of, read_script
from babysit.launch.shell.values import UNKNOWN
from babysit.model.job import Launch
from babysit.scheduler_conventions import Conventions, submitted_to


@frozen
class Wrapper:
    """Shell text, with the arguments, folder and environment in which it runs."""

    text: str
    words: range  # of the command line: they hold the text, or name its file
    path: str | None = None  # None where the text is on the command line
    name: str  # its $0
    arguments: tuple[str, ...] = ()
    cwd: str
    env: dict[str, str]
    submitted: bool = False  # a scheduler runs it, from a copy of its own
    text_option: str = ""  # what stands before submitted text in its word

    def read(self, text: str) -> list[ShellCommand]:
        """Returns the commands of `text`, its own or an edit of it, as they would run here."""
        return commands_of(text, self.name, self.arguments, self.cwd, self.env)


def program_index(argv: Sequence[str]) -> int:
    """Finds where the command proper starts, after `mpirun -n 2`, an unknown `$LAUNCHER` and the like."""
    wrapped = is_wrapper(argv[0]) or os.path.basename(argv[0]).startswith(UNKNOWN)
    return (next_program(argv, 0) or 0) if wrapped else 0


def wrapper_of(launch: Launch) -> Wrapper | None:
    """Reads the shell text that a launch runs. None if it runs none, or its script cannot be read."""
    argv = launch.argv
    if scheduler := submitted_to(argv):
        return _batch_script(launch, scheduler)
    at = program_index(argv)
    program, env = os.path.basename(argv[at]), launch.env | launch.job_variables
    if program == "eval":
        return Wrapper(text=" ".join(argv[1:]), words=range(1, len(argv)), name="bash", cwd=launch.cwd, env=env)
    if re.fullmatch(SHELL, program):
        inline, at = False, at + 1
        while at < len(argv) and argv[at].startswith(("-", "+")):
            short = "" if argv[at].startswith("--") else argv[at]
            inline |= "c" in short
            at += 1 + short.endswith(("o", "O"))
        if inline and at < len(argv):
            name, *arguments = argv[at + 1 :] or (program,)
            words = range(at, at + 1)
            return Wrapper(text=argv[at], words=words, name=name, arguments=tuple(arguments), cwd=launch.cwd, env=env)
        return _script(launch, at, launch.cwd, env)
    if runs_python(program) or program.endswith(".py") or not ("/" in argv[at] or program.endswith(".sh")):
        return None
    script = _script(launch, at, launch.cwd, env)
    return script if script and re.match(rf"#!.*\b{SHELL}\b", script.text) else None


def _script(launch: Launch, at: int, cwd: str, env: dict[str, str]) -> Wrapper | None:
    if at >= len(launch.argv):
        return None
    name = launch.argv[at]
    path = os.path.normpath(os.path.join(launch.cwd, name))
    text = launch.files[path] if path in launch.files else read_script(Path(path))
    if text is None:
        return None
    arguments = launch.argv[at + 1 :]
    return Wrapper(text=text, words=range(at, at + 1), path=path, name=name, arguments=arguments, cwd=cwd, env=env)


def _batch_script(launch: Launch, scheduler: Conventions) -> Wrapper | None:
    def text_at(at: int) -> str | None:
        script = _script(launch, at, launch.cwd, {})
        return script.text if script else None

    job = scheduler.read_submission(launch, text_at)
    if job.text is None:
        wrapper = _script(launch, job.words.start, job.cwd, job.env)
    else:
        wrapper = Wrapper(text=job.text, words=job.words, name="sh", cwd=job.cwd, env=job.env)
    return wrapper and replace(wrapper, submitted=True, text_option=job.text_option)
