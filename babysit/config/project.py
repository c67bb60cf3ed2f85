"""Loads a project's config, rules, playbooks and frameworks, and applies its overrides."""

import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args

from babysit.codec import KeyPath, meaning_of
from babysit.config.document import Document
from babysit.config.precompiled import precompiled
from babysit.frozen import frozen, replace
from babysit.model.config import Config
from babysit.model.framework import Framework
from babysit.model.playbook import Playbook
from babysit.model.recipe import KnobName
from babysit.model.rule import Rule
from babysit.model.units import parse_duration

CONFIG_NAMES = ("babysit.yaml", "babysit.yml")
NO_PLAYBOOK = "none"

Definition = TypeVar("Definition", Rule, Playbook, Framework)


@frozen
class Project:
    """A project's config, with the bundled and its own definitions as the config overrides them."""

    root: Path
    config: Config
    rules: dict[str, Rule]  # disabled ones included
    playbooks: dict[str, Playbook]
    rule_files: dict[str, Document]
    playbook_files: dict[str, Document]
    own_frameworks: dict[str, tuple[Framework, str]]  # with the file of each
    own_files: tuple[Path, ...]  # the user's files and folders that all this came from

    def is_enabled(self, rule_id: str) -> bool:
        """Whether babysit.yaml leaves this rule on."""
        return rule_id not in self.config.rules or self.config.rules[rule_id].enabled

    @property
    def enabled_rules(self) -> list[Rule]:
        return [rule for rule in self.rules.values() if self.is_enabled(rule.id)]


def bundled(name: str) -> Path:
    """Returns a top-level data folder: inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    installed = package / "bundled" / name
    return installed if installed.is_dir() else package.parent / name


def load_project(root: Path, extra_rules: Sequence[Path] = ()) -> Project:
    """Loads the config in `root`, if it has one, and all definitions. Raises BabysitError for a mistake in them.

    `extra_rules` are files or folders to load besides those that the config names.
    """
    path = next((root / name for name in CONFIG_NAMES if os.path.lexists(root / name)), None)
    document = Document(path or root / CONFIG_NAMES[0])
    config = document.as_a(Config) if path else Config()
    rule_dirs = [*_folders(root, document, "rule_dirs", config.rule_dirs), *extra_rules]
    playbook_dirs = _folders(root, document, "playbook_dirs", config.playbook_dirs)
    framework_dirs = _folders(root, document, "framework_dirs", config.framework_dirs)
    rules, rule_files = _load_all(Rule, "rules", rule_dirs)
    playbooks, playbook_files = _load_all(Playbook, "playbooks", playbook_dirs)
    _check_runs(document, config)
    _override_rules(document, config, rules, playbooks)
    _override_playbooks(document, config, playbooks)
    own_dirs = rule_dirs + playbook_dirs + framework_dirs
    own = [path for folder in own_dirs for path in _yaml_files(folder)]
    return Project(
        root=root,
        config=config,
        rules=rules,
        playbooks=playbooks,
        rule_files=rule_files,
        playbook_files=playbook_files,
        own_frameworks=_load(Framework, [file for folder in framework_dirs for file in _yaml_files(folder)]),
        own_files=(document.path, *own_dirs, *map(Path, own)),
    )


def _folders(root: Path, document: Document, key: str, names: tuple[str, ...]) -> list[Path]:
    folders = [root / Path(name).expanduser() for name in names]
    for at, folder in enumerate(folders):
        if not folder.is_dir():
            raise document.error((key, at), f"{key}: there is no folder '{names[at]}'")
    return folders


def bundled_files(name: str) -> list[str]:
    """Returns the sorted paths of the YAML files in a bundled folder, such as `rules`."""
    return _yaml_files(bundled(name))


def bundled_definitions(cls: type[Definition], name: str) -> dict[str, tuple[Definition, str]]:
    """Returns the bundled rules, playbooks or frameworks by id, with the file of each."""
    files: list[str] = bundled_files(name)
    model = str(sys.modules[cls.__module__].__file__)
    return precompiled(name, [*files, model], lambda: _load(cls, files)) or _load(cls, files)


def _yaml_files(place: Path) -> list[str]:
    files = [os.path.join(folder, name) for folder, _, names in os.walk(place) for name in names if name[0] != "."]
    wanted = (file for file in files if file.endswith((".yaml", ".yml")) and os.path.basename(file) not in CONFIG_NAMES)
    return sorted(wanted) if place.is_dir() else [str(place)]


def _load_all(
    cls: type[Definition], name: str, folders: list[Path]
) -> tuple[dict[str, Definition], dict[str, Document]]:
    """A later folder replaces an earlier one's definition of the same id."""
    loaded = bundled_definitions(cls, name)
    for folder in folders:
        loaded |= _load(cls, _yaml_files(folder))
    definitions = {key: definition for key, (definition, _) in loaded.items()}
    return definitions, {key: Document(Path(file)) for key, (_, file) in loaded.items()}


def _load(cls: type[Definition], files: list[str]) -> dict[str, tuple[Definition, str]]:
    loaded: dict[str, tuple[Definition, str]] = {}
    for file in files:
        document = Document(Path(file))
        definition = document.as_a(cls)
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,79}", definition.id):
            raise document.error(("id",), "an id is made of letters, digits and hyphens, such as loss-nan")
        if definition.id in loaded:
            raise document.error(("id",), f"id '{definition.id}' is already used by {loaded[definition.id][1]}")
        loaded[definition.id] = definition, file
    return loaded


def _check_runs(document: Document, config: Config) -> None:
    import shlex

    for name, run in config.runs.items():
        for knob in run.knobs:
            document.require_known(("runs", name, "knobs", knob), "knob", knob, get_args(KnobName))
        for key, words in (("command", run.command), ("resume", run.resume)):
            try:
                shlex.split(words or "")
            except ValueError as error:
                raise document.error(("runs", name, key), f"{key}: {error}") from None
        if isinstance(meaning_of(run.resume or ""), bool):  # else the word would be added to the job's command
            raise document.error(
                ("runs", name, "resume"), f"resume: expected flags, such as --resume, found {run.resume}"
            )
        for placeholder in re.findall(r"\{\{\s*(.*?)\s*\}\}", run.resume or ""):
            document.require_known(("runs", name, "resume"), "name", placeholder, ("checkpoint", "run_dir"))


def _override_rules(document: Document, config: Config, rules: dict[str, Rule], playbooks: dict[str, Playbook]) -> None:
    for rule_id, override in config.rules.items():
        keys = ("rules", rule_id)
        document.require_known(keys, "rule", rule_id, rules)
        if override.playbook is not None and override.playbook != NO_PLAYBOOK:
            document.require_known((*keys, "playbook"), "playbook", override.playbook, playbooks)
        rule = rules[rule_id]
        rules[rule_id] = replace(
            rule,
            params=_merged_params(document, keys, rule.params, override.params),
            for_=rule.for_ if override.for_ is None else override.for_,
            severity=override.severity or rule.severity,
            playbook=override.playbook or rule.playbook,
            playbook_if_alive=None if override.playbook else rule.playbook_if_alive,
        )


def _override_playbooks(document: Document, config: Config, playbooks: dict[str, Playbook]) -> None:
    for name, override in config.playbooks.items():
        document.require_known(("playbooks", name), "playbook", name, playbooks)
        params = _merged_params(document, ("playbooks", name), playbooks[name].params, override.params)
        playbooks[name] = replace(playbooks[name], params=params)


def _merged_params(document: Document, keys: KeyPath, base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    merged = base | given
    for name, value in given.items():
        where = (*keys, "params", name)
        document.require_known(where, "parameter", name, base)
        if type(param_value(base[name])) in (int, float) and type(param_value(value)) not in (int, float):
            raise document.error(where, f"{name}: expected a value like {base[name]}, found {value!r}")
        usual = base[name] if isinstance(base[name], list) else [base[name]]
        if usual and all(isinstance(param_value(item), str) for item in usual):
            merged[name] = document.text_at(where) or value
    return merged


def param_value(written: object) -> object:
    """Returns a parameter as expressions see it: `10m` is 600 and `90%` is 90."""
    return _text_value(written) if isinstance(written, str) else written


@cache
def _text_value(written: str) -> object:
    if percent := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", written):
        return float(percent[1])
    try:
        return parse_duration(written)
    except ValueError:
        return written
