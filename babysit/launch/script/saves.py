"""Finds where a script saves its checkpoints: from the paths in its save calls, and from its folder settings."""

import ast
import glob
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from babysit.config.frameworks import known
from babysit.frozen import replace
from babysit.launch.script.frameworks import arguments_of, logged_trainer, trainer_lines
from babysit.launch.script.invocation import Invocation, Setting
from babysit.launch.script.pathpatterns import absolute, path_patterns
from babysit.launch.script.source import argument
from babysit.launch.script.writes import saved_patterns
from babysit.model.framework import CallArgument
from babysit.model.recipe import Recipe

_CHECKPOINT_FOLDER = r"(save|ckpt|chkpt|checkpoint|snapshot)s?_?(dir|folder|root|path)|dirpath"
_OUTPUT_FOLDER = (
    r"(out|output|run|work|exp|experiment|result|default_root|train)s?_?(dir|folder|root)|out|output(_path)?"
)
_FILE = r"\.(pth?|ckpt|keras|h5|hdf5)$"
# Calls that may save a checkpoint under a name that was not seen.
_SAVES_UNSEEN = r"(?i)save_?(checkpoint|ckpt|model|state|on_master)\w*|\w*Checkpoint(er|Saver|Manager|Callback|Hook)"


def saves_checkpoints(invocation: Invocation) -> bool | None:
    """Tells whether the script, as this command runs it, saves checkpoints.

    None where the saving, if any, happens in code that was not read.
    """
    source, facts = invocation.source, known().saves
    switches = filter(None, map(invocation.find, facts.off_flags))
    if any(switch.text is not None and not switch.is_on for switch in switches):
        return False
    if any(source.constant(node) in (False, "no") for node in arguments_of(source, facts.off_arguments)):
        return False
    if trainer_lines(source, invocation.command) or source.called(*facts.calls):
        return True
    if any(re.search(r"(?i)save(?!fig|txt|_hyper|_image)|checkpoint|Backup", name) for name in source.calls):
        return True
    if source.called("dump", "write_text", "write_bytes", "write") or not source.called("backward"):
        return None
    return None if _settings(invocation, _CHECKPOINT_FOLDER) else False


def with_places(recipe: Recipe, invocation: Invocation, configured: str | None) -> Recipe:
    """Returns the recipe with the folders, files and names of its checkpoints filled in.

    `configured` is the folder that babysit.yaml names.
    """
    saved = saved_patterns(invocation)
    files = [pattern for pattern in saved if not pattern.startswith("*")]
    folders = [invocation.path(configured)] if configured else _folders(invocation, saved)
    names = _names(invocation, saved)
    if configured and folders != _folders(invocation, saved):
        # What was read of the script holds only as far as it agrees with the user.
        files = [file for file in files if fnmatchcase(file, f"{folders[0]}/*")]
        names = names if files else []
    return replace(
        recipe, checkpoint_folders=tuple(folders), checkpoint_files=tuple(files), checkpoint_names=tuple(names)
    )


def never_overwritten(invocation: Invocation) -> list[str]:
    """Returns glob patterns of the files that each launch writes in the same place, and aborts on finding there."""
    source = invocation.source
    if "overwrite" in source.strings or any(
        argument(call, "overwrite") for calls in source.calls.values() for call in calls
    ):
        return []
    lines = trainer_lines(source, invocation.command)
    names = [name for line in lines for name in line.never_overwrites if name not in source.strings]
    settings = [setting for setting in invocation.settings.values() if setting.text] if names else []
    roots = [".", *(setting.pattern for setting in settings if setting.name in ("default_root_dir", "save_dir"))]
    # A logger makes a new folder for each launch, unless it is given a version.
    versions = [f"{prefix}{s.pattern}" for s in settings if s.name == "version" for prefix in ("", "version_")]
    below = [".", *versions, *(f"*/{version}" for version in versions)]
    return [absolute(invocation, f"{root}/{folder}/{name}") for root in roots for folder in below for name in names]


def _has_trainer(invocation: Invocation) -> bool:
    """A library's trainer saves in a place of its own, whatever else the script saves."""
    source = invocation.source
    called = [name for name in source.calls if name in known().saves.calls]
    own = {*source.classes, *source.functions}
    return any(name not in own for name in called) or bool(trainer_lines(source, invocation.command))


def _names(invocation: Invocation, saved: list[str]) -> list[str]:
    source, names = invocation.source, [os.path.basename(pattern) for pattern in saved]
    unseen = [name for name in source.calls if re.fullmatch(_SAVES_UNSEEN, name)]
    if any(name not in source.functions and name not in source.classes for name in unseen):
        return []
    if (trainer := logged_trainer(source)) and (callbacks := source.called(trainer.callback)):
        stems = _patterns(invocation, [argument(call, "filename", at=1) for call in callbacks])
        keeps_last = any(source.constant(argument(call, "save_last")) for call in callbacks)
        stems = [os.path.basename(absolute(invocation, stem)) for stem in stems] + ["last"] * keeps_last
        names += [f"{stem}{version}.ckpt" for stem in stems for version in ("", "-v[0-9]*")]
        names += [trainer.last_save] if stems and trainer.last_save else []
    elif _has_trainer(invocation):
        return []
    # Some libraries add the suffix themselves.
    names += [f"{name}.{suffix}" for name in names if "." not in name for suffix in ("np[yz]", "zip")]
    return [] if "*" in names else list(dict.fromkeys(names))


def _folders(invocation: Invocation, saved: list[str]) -> list[str]:
    """Absolute; a folder is a glob pattern only where the script makes up a part of its name."""
    folders = [os.path.dirname(pattern) for pattern in saved if not pattern.startswith("*")]
    if not folders or len(folders) < len(saved) or _has_trainer(invocation):
        folders += next(filter(None, (_known(invocation, found) for found in _stated_folders(invocation))), [])
    return list(dict.fromkeys(map(_unescaped, folders)))


def _stated_folders(invocation: Invocation) -> Iterator[list[str]]:
    """From the likeliest to the least likely."""
    source = invocation.source

    def passed(*places: CallArgument) -> list[str]:
        patterns = _patterns(invocation, arguments_of(source, places))
        return [pattern for pattern in patterns if not re.search(_FILE, pattern)]

    def named(names: str) -> list[str]:
        patterns = [setting.pattern for setting in _settings(invocation, names)]
        return [os.path.dirname(text) or "." if re.search(_FILE, text) else text for text in patterns]

    yield passed(*known().saves.folder_arguments)
    yield named("|".join([_CHECKPOINT_FOLDER, *map(re.escape, known().saves.folder_settings)]))
    trainer = logged_trainer(source)
    if not trainer or not (trainer_lines(source, invocation.command) or source.called(trainer.call)):
        yield named(_OUTPUT_FOLDER)
        return
    loggers = [s for s in invocation.settings.values() if s.name == "save_dir" and "logger" in s.group]
    yield [setting.pattern for setting in loggers if setting.text][:1]
    yield passed(*trainer.logger_folders)[:1]
    yield passed(CallArgument(call=trainer.call, keyword=trainer.root_keyword))
    yield named(_OUTPUT_FOLDER)
    if not any(argument(call, "logger") for call in source.called(trainer.call)):
        logger = invocation.find(trainer.logger_flag)
        yield [trainer.default_folder] if logger is None else [] if logger.is_on else [trainer.folder_without_logger]


def _patterns(invocation: Invocation, nodes: Iterable[ast.expr | None]) -> list[str]:
    return [pattern for node in nodes for pattern in path_patterns(invocation, node)]


def _known(invocation: Invocation, folders: list[str]) -> list[str]:
    return [absolute(invocation, f"{folder or '.'}/") for folder in folders if not folder.startswith("*")]


def _settings(invocation: Invocation, pattern: str) -> list[Setting]:
    return [
        setting
        for setting in invocation.settings.values()
        if re.fullmatch(pattern, setting.name)
        and setting.text
        and not setting.is_switch
        and "://" not in setting.text
        and not any(word in setting.group for word in ("logger", "data", *known().script.own_settings))
        and not re.fullmatch(r"(ckpt|checkpoint)_path|train_dir", setting.name)  # as often an input
    ]


def _unescaped(pattern: str) -> str:
    plain = re.sub(r"\[([*?\[])\]", r"\1", pattern)
    return plain if glob.escape(plain) == pattern else pattern
