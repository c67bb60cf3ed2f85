"""Finds the one training command inside a shell or batch script."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from babysit.config.frameworks import known
from babysit.frozen import frozen, replace
from babysit.launch.command.parse import runs_python
from babysit.launch.shell.commands import ShellCommand, read_script
from babysit.launch.shell.values import UNKNOWN
from babysit.launch.shell.words import ShellSyntaxError
from babysit.launch.shell.wrappers import Wrapper, program_index, wrapper_of
from babysit.model.config import run_entry
from babysit.model.errors import Refusal
from babysit.model.job import Launch
from babysit.scheduler_conventions import of_all_schedulers, submitted_to

_DEEPEST = 4
_NO_PROGRAM = ("echo", "printf", "which", "type", "command", "module", "ml", "pip", "tee", "trap", "[", "[[")
_SUBMIT_COMMANDS = of_all_schedulers(lambda scheduler: scheduler.submit_commands)
# A Python program is taken to train unless it is named like one of these and its text shows no training either.
_CHORE = (
    r"(pip|venv|ensurepip|setup|prep|download|fetch|tokeni[sz]e|convert|export|merge|upload|plot|eval|test|predict|"
    r"infer|generate|sample|check|clean|notify|report|summar|make_|build_|torch\.utils)"
)
_TRAINS = r"\.backward\(|\.fit\(|(?i:trainer)\.train\("


@frozen
class ScriptCall:
    """One command of a script, on the way to the training."""

    launch: Launch  # that runs the script
    wrapper: Wrapper
    commands: Sequence[ShellCommand]  # all of the script's
    index: int
    start: int  # the word at which the command proper starts


@frozen
class TrainingCommand:
    """A command in a script that may be the training."""

    launch: Launch
    route: tuple[ScriptCall, ...]  # from the outermost script inwards
    repeated: bool
    spelled: str  # as the script has it
    status_lost: bool  # the script's exit status is not this command's


@frozen
class ParsedLaunch:
    """A launch, with all that reading its shell scripts has shown."""

    launch: Launch
    wrapper: Wrapper | None = None
    commands: tuple[TrainingCommand, ...] = ()
    training: TrainingCommand | None = None
    unidentified: str | None = None  # why a script's training is not known; `{run}` stands for the run's name

    @property
    def inner(self) -> Launch:
        """The training command inside the scripts; the launch itself if it runs none, or if that is not known.

        A value that only the running shell knows shows as ⟦NAME⟧. `log` is where the script sends its output.
        """
        return self.training.launch if self.training else self.launch

    @property
    def scripts(self) -> tuple[str, ...]:
        """The paths of the user's shell scripts that it runs."""
        wrappers = [call.wrapper for call in self.training.route] if self.training else [self.wrapper]
        return tuple(one.path for one in wrappers if one and one.path and one.path not in self.launch.files)

    @property
    def hides_exit_status(self) -> bool:
        """Whether a script exits 0 however its training ends, as after `| tee` or `&`."""
        return self.training is not None and self.training.status_lost

    @property
    def trains_in_series(self) -> bool:
        """Whether a script runs one training several times with other values, which a retry loop does not."""
        trainings = [found for found in self.commands if _program(found.launch.argv) and not _is_chore(found.launch)]
        programs = [_program(found.launch.argv) for found in trainings]
        return len(set(programs)) < len(programs) or any(found.repeated and "$" in found.spelled for found in trainings)

    def require_identified(self, run_name: str = "RUN") -> None:
        """Raises Refusal for a script whose training command is not known."""
        if self.unidentified:
            raise Refusal(self.unidentified.replace("{run}", run_name))


def parse_launch(launch: Launch) -> ParsedLaunch:
    """Reads the shell scripts that a launch runs, and picks out the training. Pass the result on, not the launch."""
    wrapper = wrapper_of(launch)
    if wrapper is None:
        problem = "the batch script cannot be read" if submitted_to(launch.argv) else None
        return ParsedLaunch(launch=launch, unidentified=problem)
    where = os.path.basename(wrapper.path) if wrapper.path else "the command"
    parsed = ParsedLaunch(launch=launch, wrapper=wrapper)
    try:
        commands = tuple(_commands(launch, wrapper, 1))
    except ShellSyntaxError as error:
        return replace(parsed, unidentified=f"{where} cannot be read as a shell script: {error}")
    chosen = _choose(launch, commands, where)
    if isinstance(chosen, str):
        return replace(parsed, commands=commands, unidentified=chosen)
    return replace(parsed, commands=commands, training=chosen)


def require_identified(launch: Launch, run_name: str = "RUN") -> None:
    """Raises Refusal for a script whose training command is not known."""
    parse_launch(launch).require_identified(run_name)


def _choose(launch: Launch, commands: Sequence[TrainingCommand], where: str) -> TrainingCommand | str:
    """The training, or why it is not known."""
    if launch.training_command:
        chosen = [found for found in commands if _is_named(found, launch.training_command)]
    else:
        programs = [found for found in commands if _program(found.launch.argv)]
        chosen = [found for found in programs if not _is_chore(found.launch)] or programs
        chosen = chosen or [found for found in commands if re.search(r"\$\{?@", found.spelled)]
    if len(chosen) == 1 and not chosen[0].repeated:
        return chosen[0]
    if len(chosen) == 1:
        return (
            f"{where} runs its training several times, so no one change fits them all. "
            "Put `babysit run --` before the training command in the script"
        )
    setting = run_entry("{run}", "training_command: WORDS")
    if not chosen:
        return (
            f"{where} has no command that is known to be the training. Add {setting}, "
            "with words that only the training command has"
        )
    examples = ", ".join(filter(None, (_example(one, chosen) for one in chosen)))
    return (
        f"{where} has {len(chosen)} commands that may be the training. Put `babysit run --` before each training in "
        f"the script. If only one of them trains, you can instead add {setting}, with words that only it has"
        + (f" (one of {examples})" if examples else "")
    )


def _commands(launch: Launch, wrapper: Wrapper, depth: int) -> Iterator[TrainingCommand]:
    commands = wrapper.read(wrapper.text)
    for index, command in enumerate(commands):
        if command.argv[0] in _NO_PROGRAM or command.argv[0] in _SUBMIT_COMMANDS:
            continue
        calls = [call for call in commands if call.argv[0] == command.function]
        repeated = command.repeated or len(calls) > 1 or any(call.repeated for call in calls)
        start = program_index(command.argv)
        if not start and not wrapper_of(replace(launch, argv=command.argv, cwd=command.cwd)):
            start = next((at for at, word in enumerate(command.argv) if runs_python(word)), 0)  # an unknown prefix
        inner = _inner_launch(launch, wrapper, commands, index, start)
        route = (ScriptCall(launch=launch, wrapper=wrapper, commands=commands, index=index, start=start),)
        lost = _loses_status(wrapper, commands, index)
        if depth < _DEEPEST and (nested := wrapper_of(inner)):
            for found in _commands(inner, nested, depth + 1):
                yield replace(
                    found,
                    route=route + found.route,
                    repeated=repeated or found.repeated,
                    status_lost=lost or found.status_lost,
                )
        else:
            yield TrainingCommand(
                launch=inner, route=route, repeated=repeated, spelled=command.spelled, status_lost=lost
            )


def _loses_status(wrapper: Wrapper, commands: Sequence[ShellCommand], index: int) -> bool:
    if commands[index].piped:
        return not re.search("pipefail|PIPESTATUS", wrapper.text)
    waits_for_it = any(later.argv[0] == "wait" and later.argv[1:] for later in commands[index + 1 :])
    return commands[index].backgrounded and not waits_for_it


def _inner_launch(launch: Launch, wrapper: Wrapper, commands: Sequence[ShellCommand], index: int, start: int) -> Launch:
    """One command of a script, from its word number `start` on."""
    command = commands[index]
    env = {name: value for name, value in (wrapper.env | command.env).items() if UNKNOWN not in value}
    inner = replace(launch, argv=command.argv[start:], cwd=command.cwd, env=env, training_command=None)
    files = [file for operator, file in command.redirects if operator.text.lstrip("1&") in (">", ">>", ">|")]
    if command.piped and index + 1 < len(commands) and commands[index + 1].argv[0] == "tee":
        files = [word for word in commands[index + 1].argv[1:] if not word.startswith("-")]
    errors = [file for operator, file in command.redirects if operator.text in ("2>", "2>>")]
    log, error_log = (
        next((os.path.join(command.cwd, n) for n in names if UNKNOWN not in n and not n.startswith("/dev/")), None)
        for names in (files, errors)
    )
    return replace(inner, log=log or launch.log, error_log=error_log or launch.error_log)


def _program(argv: Sequence[str]) -> str | None:
    """The Python file, module or tool that a command runs."""
    if not (runs_python(argv[0]) or argv[0].endswith(".py")) or "-c" in argv[1:3]:
        return None
    script = next((word for word in argv if word.endswith(".py")), None)
    modules = [argv[at + 1] for at, word in enumerate(argv[:-1]) if word == "-m"]
    operands = [word for word in argv[1:] if not word.startswith("-")]
    return script or next(iter(modules or operands), None)


def _is_chore(launch: Launch) -> bool:
    program = _program(launch.argv) or ""
    name = os.path.basename(program)
    if not (re.match(_CHORE, name) or name.startswith(known().script.chores)):
        return False
    return not re.search(_TRAINS, read_script(Path(launch.cwd, program)) or "")


def _is_named(found: TrainingCommand, words: str) -> bool:
    """Whether the command has these words in this order, as written or as expanded."""

    def has(argv: Sequence[str]) -> bool:
        rest = iter(argv)
        return all(any(word in (given, os.path.basename(given)) for given in rest) for word in words.split())

    return has(found.launch.argv) or has(found.spelled.split())


def _example(one: TrainingCommand, chosen: Sequence[TrainingCommand]) -> str:
    """The shortest start of a command that names it alone."""
    argv = one.launch.argv
    words = [word for word in argv[argv.index(_program(argv) or argv[0]) :] if UNKNOWN not in word]
    starts = (" ".join(words[:count]) for count in range(1, len(words) + 1))
    unique = next((start for start in starts if sum(_is_named(found, start) for found in chosen) == 1), None)
    return "'{}'".format(unique.replace("'", "''")) if unique else ""
