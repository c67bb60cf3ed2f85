"""Reads a command together with its script and config files: every setting, its value, and where that comes from."""

import ast
import glob
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from babysit.config.frameworks import known
from babysit.frozen import replace
from babysit.launch.command.parse import Command, parse_command
from babysit.launch.script import hydra
from babysit.launch.script.arguments import Arguments, Given, key_of
from babysit.launch.script.configfiles import SUFFIXES, read_values
from babysit.launch.script.frameworks import installed_trainer, parses_dataclasses, trainer_lines
from babysit.launch.script.options import Option, declared_options
from babysit.launch.script.pythonconfig import python_values
from babysit.launch.script.signatures import derived_options, options_of
from babysit.launch.script.source import Source, find_module, last_name, stamp_of
from babysit.launch.shell.values import UNKNOWN
from babysit.model.framework import Framework
from babysit.model.job import Launch

_MOST_CACHED = 16
_NAMES_CONFIG = (
    r"(?i)(.*[._])?(c|conf|configs?|cfg|hparams|hyp|params|opt|args|recipe|settings|ya?ml|json|toml|deepspeed)(_\w+)?|"
)
_scripts: dict[tuple[Path, ...], tuple[Source, list[Option], Framework]] = {}


@dataclass(frozen=True, kw_only=True)
class Setting:
    """One option or config key, with the value that it has for this command and where that comes from."""

    key: str
    flag: str  # as the user would write it
    value: object = None
    source: str = "default"  # or command, or the config file that holds it
    option: Option | None = None
    given: Given | None = None
    file: "Setting | None" = None  # the argument that names the config file to edit

    @property
    def name(self) -> str:
        """The last part of its key, in snake case."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.key.rpartition(".")[2]).replace("-", "_").lower()

    @property
    def group(self) -> str:
        """Its key without the last part, in lower case: `optim` for `optim.lr`."""
        return self.key.rpartition(".")[0].lower()

    @property
    def help(self) -> str:
        return self.option.help if self.option else ""

    @property
    def text(self) -> str | None:
        """Its value as text, without single quotes around it. None where it is unset."""
        text = str(self.value)
        return None if text.lower() in ("", "none", "null", "~", "???") else re.sub(r"^'(.*)'$", r"\1", text)

    @property
    def is_unknown(self) -> bool:
        """Whether its value is known only to the shell that runs the command."""
        return UNKNOWN in str(self.value)

    @property
    def pattern(self) -> str:
        """Its text as a glob pattern, with `*` for the parts that a shell or Hydra fills in."""
        return re.sub(rf"\$\{{.*\}}|{UNKNOWN}[^/]*", "*", glob.escape(self.text or ""))

    @property
    def number(self) -> float | None:
        """Its value as a finite number, an int if it is whole. None if it is no such number."""
        with suppress(ValueError, OverflowError):
            number = float(self.text or "")
            return int(number) if number == int(number) else number
        return None

    @property
    def is_on(self) -> bool:
        """Whether the script would take its value for true."""
        if self.option and self.option.type == "bool" and self.given:
            return bool(self.value)  # argparse's type=bool takes any text but the empty one for true
        return (self.text or "no").lower() not in ("false", "no", "off", "0", "f", "n")

    @property
    def is_switch(self) -> bool:
        """Whether it is only ever on or off."""
        if self.option and self.option.takes == "optional" and not self.option.type:
            return False  # argparse's `--resume [PATH]`
        if self.option and (self.option.takes == "nothing" or isinstance(self.option.default, bool)):
            return True
        return str(self.value).lower() in ("true", "false") or bool(self.option and "bool" in self.option.type)


class Invocation:
    """A training command with its script's source, its arguments and all its settings."""

    def __init__(self, launch: Launch) -> None:
        """`launch` is the training command itself, outside any shell."""
        self.launch = launch
        self.command: Command = parse_command(launch.argv)
        inline = {name: launch.argv[at].partition("=")[2] for name, at in self.command.variables.items()}
        self.env = launch.env | inline
        self._roots = [Path(self.path(name)) for name in (".", "src", *self.env.get("PYTHONPATH", "").split(":"))]
        self.installed = installed_trainer(self.command)
        self.script = None if self.installed else self._find_script()
        self.source, options = _read_script(self.script, self._roots) if self.script else (Source(), [])
        options = options_of(self.installed) if self.installed else options
        self.arguments = Arguments(launch.argv, self.command.program_at + 1, options)
        if not (self.installed or self.arguments.override_list):  # then there is no way to give a framework's overrides
            lines = trainer_lines(self.source, self.command)
            overrides = {key for line in lines if line.style == "overrides" for key in line.options}
            self.arguments.options = [option for option in self.arguments.options if option.flag not in overrides]
        self.is_hydra = hydra.hydra_main(self.source) is not None
        self.config_files: list[str] = []  # those on the command line
        self.settings: dict[str, Setting] = {}
        self._gather()

    def path(self, name: str) -> str:
        """Resolves a path as the command would: from its folder, with `~` expanded."""
        return os.path.normpath(os.path.join(self.launch.cwd, os.path.expanduser(name)))

    def find(self, flag: str) -> Setting | None:
        """Returns the setting that a flag or key means, in any of its spellings."""
        option = self.arguments.find_option(flag)
        found = self.settings.get(_plain(option.key if option else key_of(flag)))
        return found if found and found.flag.startswith("$") == flag.startswith("$") else None

    def read_by(self, node: ast.AST) -> Setting | None:
        """Returns the setting that an expression such as `args.lr` or `cfg.get("lr")` stands for."""
        name = last_name(node)
        if isinstance(node, ast.Call):
            keys = node.args[name == "getattr" :][:1] if name in ("get", "getattr", "getenv") else []
            name = str(self.source.constant(keys[0])) if keys else ""
        matches = self._by_last_name.get(name, [])
        if isinstance(node, ast.Name):
            matches = [setting for setting in matches if setting.option and setting.option.holder]
        elif len(matches) > 1 and isinstance(node, ast.Attribute | ast.Subscript):
            matches = [setting for setting in matches if setting.group.endswith(last_name(node.value).lower())]
            matches = [setting for setting in matches if setting.group] or matches
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _by_last_name(self) -> dict[str, list[Setting]]:
        index: dict[str, list[Setting]] = {}
        for setting in self.settings.values():
            index.setdefault(setting.key.rpartition(".")[2], []).append(setting)
        return index

    def _find_script(self) -> Path | None:
        command = self.command
        if command.is_module:
            path, rest = find_module([*command.program.split("."), "__main__"], self._roots)
            return path if len(rest) <= 1 else None
        path = Path(self.path(command.program))
        if command.interpreted or path.suffix == ".py":
            path = path / "__main__.py" if os.path.isdir(path) else path
            return path if stamp_of(path) else None
        if "/" not in command.program:
            by_uv = "uv" in map(os.path.basename, command.argv[: command.program_at])
            found = shutil.which(command.program, path=self.path(".venv/bin")) if by_uv else None
            path = Path(self.path(found or shutil.which(command.program, path=self.env.get("PATH")) or "."))
        with suppress(OSError):
            if stamp_of(path):
                with path.open("rb") as file:
                    return path if re.match(rb"#!.*(python|uv run)", file.read(200)) else None
        return None

    def _gather(self) -> None:
        """Later sources override earlier ones: defaults, config files, the command."""
        for option in self.arguments.options:
            variable = self.env.get(option.key) if option.flag.startswith("$") else None
            value, source = (option.default, "default") if variable is None else (variable, "command")
            if _plain(option.key) not in self.settings:
                self._put(Setting(key=option.key, flag=option.flag, value=value, source=source, option=option))
        for key, (text, file) in hydra.compose(self.source, self.script or Path(), self.arguments.given).items():
            self._put(Setting(key=key, flag=key, value=text, source=file))
        given = [
            Setting(key=g.key, flag=g.flag, value=g.value, source="command", option=g.option, given=g)
            for g in self.arguments.given
        ]
        unnamed = [setting for setting in self.settings.values() if all(setting.key != g.key for g in given)]
        for setting in (*unnamed, *given):
            self._read_config(setting)
        for setting in given:
            if setting.key:
                self._put(setting)

    def _put(self, setting: Setting) -> None:
        before = self.settings.get(_plain(setting.key))
        if before and before.option and not setting.option and not before.flag.startswith("$"):
            setting = replace(setting, option=before.option)
        self.settings[_plain(setting.key)] = setting

    def _read_config(self, argument: Setting) -> None:
        name = argument.text or ""
        if not name.endswith((*SUFFIXES, ".py")) or self.is_hydra or not re.fullmatch(_NAMES_CONFIG, argument.key):
            return
        if self.installed and argument.key != self.installed.config:
            return
        path = self.path(name)
        if path not in self.launch.files and not stamp_of(Path(path)):
            return
        self.config_files += [path] if argument.given else []
        if argument.key == "deepspeed":
            return  # it repeats the flags' values, or says "auto"
        if name.endswith(".py"):
            self._read_variables(path)
            return
        is_overridden = self.installed is not None and self.installed.style == "overrides"
        is_alone = parses_dataclasses(self.source) and len(self.launch.argv) == self.command.program_at + 2
        if is_alone or (self.installed and not is_overridden):
            # Such a parser reads a file only while it is the one argument, so new values go in the file too.
            self.settings = {
                key: replace(s, file=argument) if s.flag[0] == "-" else s for key, s in self.settings.items()
            }
        for key, text in read_values(path, self.launch.files).items():
            self._put(Setting(key=key, flag=key, value=text, source=path, file=None if is_overridden else argument))

    def _read_variables(self, path: str) -> None:
        """A Python config is not edited: it only gives values to options that a flag can override."""
        if any(line.style == "overrides" for line in trainer_lines(self.source, self.command)):
            for key, value in python_values(path).items():
                if (setting := self.settings.get(_plain(key))) and setting.flag == key:
                    self._put(replace(setting, value=value, source=path))
        config = Source(Path(path))
        for key, pairs in config.assignments.items():
            if (setting := self.settings.get(_plain(key))) and setting.option and setting.option.needs_equals:
                self._put(replace(setting, value=config.constant(pairs[-1][1]), source=path))


def _plain(key: str) -> str:
    """One spelling for a key, however a parser lets it be written."""
    return re.sub(r"^fit\.|init_args\.", "", key).replace("-", "_").lower()


def _read_script(script: Path, roots: list[Path]) -> tuple[Source, list[Option]]:
    places = tuple(dict.fromkeys([script.parent, *roots, script.parent.parent]))
    cached = _scripts.get((script, *places))
    stamps = cached[0].stamps if cached else {}
    if cached is None or cached[2] is not known() or any(stamp_of(path) != stamp for path, stamp in stamps.items()):
        if len(_scripts) >= _MOST_CACHED:
            _scripts.clear()
        source = Source(script, places)
        cached = _scripts[(script, *places)] = source, [*derived_options(source), *declared_options(source)], known()
    return cached[0], cached[1]
